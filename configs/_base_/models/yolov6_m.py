_norm = dict(type='BN', momentum=0.03, eps=0.001)
_relu = dict(type='ReLU', inplace=True)
_blocks = dict(deepen_factor=0.6, widen_factor=0.75, hidden_ratio=2 / 3, block_cfg=dict(type='RepVGGBlock'))

# Unlike the other YOLOs' losses, this one is not multiplied by the batch size.
family = dict(stride=32, min_size=64, loss_reduction='mean')

model = dict(
    type='YOLODetector',
    use_syncbn=False,
    data_preprocessor=dict(type='mmdet.DetDataPreprocessor', mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True),
    backbone=dict(type='AgriYOLOv6CSPBep', norm_cfg=_norm, act_cfg=_relu, **_blocks),
    neck=dict(
        type='YOLOv6CSPRepPAFPN',
        in_channels=[256, 512, 1024],
        out_channels=[128, 256, 512],
        num_csp_blocks=12,
        norm_cfg=_norm,
        act_cfg=_relu,
        block_act_cfg=_relu,
        **_blocks,
    ),
    bbox_head=dict(
        type='AgriYOLOv6Head',
        head_module=dict(
            type='YOLOv6HeadModule',
            num_classes=None,
            in_channels=[128, 256, 512],
            widen_factor=0.75,
            norm_cfg=_norm,
            act_cfg=dict(type='SiLU', inplace=True),
        ),
        loss_bbox=dict(type='IoULoss', iou_mode='giou', bbox_format='xyxy', loss_weight=2.5, return_iou=False),
    ),
    train_cfg=dict(
        initial_epoch=4,  # epochs with the initial assigner
        initial_assigner=dict(type='SparseATSSAssigner', num_classes=None, topk=9),
        assigner=dict(type='SparseTaskAlignedAssigner', num_classes=None, topk=13, alpha=1.0, beta=6.0),
    ),
    test_cfg=dict(
        multi_label=True, nms_pre=30000, score_thr=0.001, nms=dict(type='nms', iou_threshold=0.65), max_per_img=300
    ),
)
