_base_ = './sprout_quick.py'

epochs = 300

optimizer = dict(lr=0.002, weight_decay=0.1)
schedule = dict(warmup_epochs=3)
augment = dict(mosaic=1.0, plain_epochs=30, scale=0.5)
