# A YOLOv8 that is 8 channels wide throughout, so that its files are small.
_base_ = 'mmagri::baselines/yolov8/yolov8_s_300e.py'

_widths = [8, 8, 8]

model = dict(
    backbone=dict(widen_factor=1 / 128),
    neck=dict(in_channels=_widths, out_channels=_widths, widen_factor=1.0),
    bbox_head=dict(head_module=dict(in_channels=_widths, widen_factor=1.0, reg_max=4)),
)
