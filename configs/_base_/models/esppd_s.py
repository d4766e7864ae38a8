# ESPPD-YOLO: YOLOv8s with the EMCA backbone, the EFFF neck and the IFIoU loss.
_base_ = './yolov8_s.py'

model = dict(
    backbone=dict(_delete_=True, type='EMO', gate_cfg=dict(type='CoordinateAttention')),
    neck=dict(_delete_=True, type='EFFF', in_channels=[48, 80, 512], out_channels=128),
    bbox_head=dict(
        head_module=dict(in_channels=[128, 128, 128], widen_factor=1.0),
        loss_bbox=dict(_delete_=True, type='IFIoULoss', ratio=0.7, lower=0.0, upper=0.95, loss_weight=7.5),
    ),
)
