# The YOLOv4 network, trained with YOLOv5's head, losses and recipe rather than Darknet's.
_base_ = '../yolov5/yolov5_s_300e.py'

_norm = dict(type='BN', momentum=0.03, eps=0.001)

model = dict(
    backbone=dict(_delete_=True, type='CSPDarknet53', norm_cfg=_norm, act_cfg=dict(type='Mish')),
    neck=dict(
        _delete_=True,
        type='YOLOv4Neck',
        in_channels=[256, 512, 1024],
        norm_cfg=_norm,
        act_cfg=dict(type='LeakyReLU', negative_slope=0.1),
    ),
    bbox_head=dict(head_module=dict(widen_factor=1.0)),
)
