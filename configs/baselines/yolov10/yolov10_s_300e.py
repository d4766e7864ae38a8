# YOLOv10s: trained with two heads, and run with one and no NMS.
_base_ = '../yolov8/yolov8_s_300e.py'

model = dict(
    backbone=dict(_delete_=True, type='YOLOv10Backbone'),
    neck=dict(_delete_=True, type='YOLOv10PAN', in_channels=[128, 256, 512]),
    bbox_head=dict(type='YOLOv10Head', head_module=dict(type='YOLOv10HeadModule')),
    test_cfg=dict(_delete_=True, score_thr=0.001, max_per_img=300),
)
