# YOLOv9s as the ESPPD-YOLO paper ran it: with YOLOv8's head and recipe, and without PGI.
_base_ = '../yolov8/yolov8_s_300e.py'

model = dict(
    backbone=dict(_delete_=True, type='YOLOv9Backbone'),
    neck=dict(_delete_=True, type='YOLOv9PAN', in_channels=[128, 192, 256]),
    bbox_head=dict(head_module=dict(in_channels=[128, 192, 256], widen_factor=1.0)),
)
