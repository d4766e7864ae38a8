# YOLOv8m.
_base_ = './yolov8_s_300e.py'

_channels = [256, 512, 768]
model = dict(
    backbone=dict(last_stage_out_channels=768, deepen_factor=0.67, widen_factor=0.75),
    neck=dict(in_channels=_channels, out_channels=_channels, deepen_factor=0.67, widen_factor=0.75),
    bbox_head=dict(head_module=dict(in_channels=_channels, widen_factor=0.75)),
)
