# Table 4, EFFF: YOLOv8s with the new neck alone.
_base_ = './esppd_yolov8s_300e.py'

model = dict(
    neck=dict(_delete_=True, type='EFFF', in_channels=[128, 256, 512], out_channels=128),
    bbox_head=dict(head_module=dict(in_channels=[128, 128, 128], widen_factor=1.0)),
)
