_widths = [32, 64, 128, 192]
_levels = [64, 96, 128]

family = dict(stride=32, min_size=64, loss_reduction='sum')

model = dict(
    type='YOLODetector',
    use_syncbn=False,
    data_preprocessor=dict(type='mmdet.DetDataPreprocessor', mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True),
    backbone=dict(type='SproutNet', widths=_widths, depths=[1, 1, 1], expansions=[0.5, 1, 1]),
    neck=dict(type='SproutNeck', in_channels=_widths[1:], out_channels=_levels),
    bbox_head=dict(
        type='SproutHead',
        head_module=dict(type='SproutHeadModule', num_classes=None, in_channels=_levels, depths=[0, 1, 2]),
        prior_generator=dict(type='mmdet.MlvlPointGenerator', offset=0.5, strides=[8, 16, 32]),
        bbox_coder=dict(type='DistancePointBBoxCoder'),
        loss_cls=dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True, reduction='none', loss_weight=0.5),
        loss_bbox=dict(type='WiseIoULoss', version=3, loss_weight=7.5),
        side_weight=1.0,
    ),
    train_cfg=dict(
        assigner=dict(type='SparseTaskAlignedAssigner', num_classes=None, topk=10, alpha=0.5, beta=6.0, min_side=9)
    ),
    test_cfg=dict(
        multi_label=True, nms_pre=30000, score_thr=0.001, nms=dict(type='nms', iou_threshold=0.7), max_per_img=300
    ),
)
