# YOLOv5l, with the stronger augmentation that MMYOLO gives its larger sizes.
_base_ = './yolov5_s_300e.py'

model = dict(
    backbone=dict(deepen_factor=1.0, widen_factor=1.0),
    neck=dict(deepen_factor=1.0, widen_factor=1.0),
    bbox_head=dict(head_module=dict(widen_factor=1.0), loss_cls=dict(loss_weight=0.3), loss_obj=dict(loss_weight=0.7)),
)
augment = dict(scale=0.9, mixup=0.1)
