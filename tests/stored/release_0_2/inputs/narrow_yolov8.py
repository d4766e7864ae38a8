# A YOLOv8 that is 8 channels wide throughout, with the SGD recipe and its mosaic augmentation.
_base_ = 'mmagri::baselines/yolov8/yolov8_s_300e.py'

_widths = [8, 8, 8]

img_size = 96
epochs = 75
batch_size = 4
optimizer = dict(lr=0.04)
schedule = dict(val_interval=25, final_lr_ratio=0.1)
augment = dict(mosaic=0.3, scale=0.3, plain_epochs=2)
machine = dict(device='cpu', precision='float32')

model = dict(
    backbone=dict(widen_factor=1 / 128),
    neck=dict(in_channels=_widths, out_channels=_widths, widen_factor=1.0),
    bbox_head=dict(head_module=dict(in_channels=_widths, widen_factor=1.0, reg_max=4)),
)
