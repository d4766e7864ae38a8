family = dict(
    stride=32, min_size=64, loss_reduction='mean', keeps_optimizer=True, fit=[dict(step='detr_queries', at='bbox_head')]
)

model = dict(
    type='YOLODetector',
    use_syncbn=False,
    data_preprocessor=dict(type='mmdet.DetDataPreprocessor', mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True),
    backbone=dict(type='ResNetVd', depth=18, out_indices=(1, 2, 3), norm_eval=False),
    neck=dict(type='HybridEncoder', in_channels=[128, 256, 512]),
    bbox_head=dict(
        type='RTDETRHead',
        num_classes=None,
        num_layers=3,
        num_queries=300,
        loss=dict(type='RTDETRLoss', cls_weight=1.0, l1_weight=5.0, giou_weight=2.0),
    ),
    train_cfg=dict(
        assigner=dict(
            type='mmdet.HungarianAssigner',
            match_costs=[
                dict(type='mmdet.FocalLossCost', weight=2.0),
                dict(type='mmdet.BBoxL1Cost', weight=5.0, box_format='xywh'),
                dict(type='mmdet.IoUCost', weight=2.0, iou_mode='giou'),
            ],
        ),
        # A label is resampled with half of label_noise_scale as its probability.
        denoising=dict(label_noise_scale=0.5, box_noise_scale=1.0, group_cfg=dict(num_dn_queries=100)),
    ),
    test_cfg=dict(score_thr=0.001, max_per_img=300),
)
