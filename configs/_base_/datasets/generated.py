# A rendered field of young crop plants among weeds. Its scores say nothing of accuracy on real crops.
data = 'generated'
# Describes the default data only, and is dropped when --data names other data.
default_data = dict(num_classes=1)
