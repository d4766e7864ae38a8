# Table 3, YOLO-EMCA, and Table 4, EMCA: YOLOv8s with the new backbone alone.
_base_ = './esppd_yolov8s_300e.py'

model = dict(
    backbone=dict(_delete_=True, type='EMO', gate_cfg=dict(type='CoordinateAttention')),
    neck=dict(_delete_=True, type='PAN', in_channels=[48, 80, 512], out_channels=[128, 256, 512]),
)
