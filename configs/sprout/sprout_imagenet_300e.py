# Sprout on a timm backbone with ImageNet weights, at full size and length.
_base_ = './sprout_imagenet_quick.py'

img_size = 640
epochs = 300
optimizer = dict(lr=0.001)
schedule = dict(warmup_epochs=3)
augment = dict(mosaic=1.0, plain_epochs=30, scale=0.5)
