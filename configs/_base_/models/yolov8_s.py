_norm = dict(type='BN', momentum=0.03, eps=0.001)
_act = dict(type='SiLU', inplace=True)

family = dict(stride=32, min_size=64, loss_reduction='sum')

# Every num_classes=None is filled in from the data.
model = dict(
    type='YOLODetector',
    use_syncbn=False,
    data_preprocessor=dict(type='mmdet.DetDataPreprocessor', mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True),
    backbone=dict(
        type='YOLOv8CSPDarknet',
        last_stage_out_channels=1024,
        deepen_factor=0.33,
        widen_factor=0.5,
        norm_cfg=_norm,
        act_cfg=_act,
    ),
    neck=dict(
        type='YOLOv8PAFPN',
        in_channels=[256, 512, 1024],
        out_channels=[256, 512, 1024],
        deepen_factor=0.33,
        widen_factor=0.5,
        num_csp_blocks=3,
        norm_cfg=_norm,
        act_cfg=_act,
    ),
    bbox_head=dict(
        type='YOLOv8Head',
        head_module=dict(
            type='YOLOv8HeadModule',
            num_classes=None,
            in_channels=[256, 512, 1024],
            widen_factor=0.5,
            reg_max=16,
            featmap_strides=[8, 16, 32],
            norm_cfg=_norm,
            act_cfg=_act,
        ),
        prior_generator=dict(type='mmdet.MlvlPointGenerator', offset=0.5, strides=[8, 16, 32]),
        bbox_coder=dict(type='DistancePointBBoxCoder'),
        loss_cls=dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True, reduction='none', loss_weight=0.5),
        loss_bbox=dict(
            type='IoULoss', iou_mode='ciou', bbox_format='xyxy', reduction='sum', loss_weight=7.5, return_iou=False
        ),
        # MMYOLO sums this loss over the four edges of a box.
        loss_dfl=dict(type='mmdet.DistributionFocalLoss', reduction='mean', loss_weight=1.5 / 4),
    ),
    train_cfg=dict(assigner=dict(type='SparseTaskAlignedAssigner', num_classes=None, topk=10, alpha=0.5, beta=6.0)),
    test_cfg=dict(
        multi_label=True, nms_pre=30000, score_thr=0.001, nms=dict(type='nms', iou_threshold=0.7), max_per_img=300
    ),
)
