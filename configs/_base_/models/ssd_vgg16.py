_channels = (512, 1024, 512, 256, 256, 256)

# At 256 px or less, the last unpadded convolution has an empty output.
family = dict(
    stride=4,
    min_size=260,
    loss_reduction='mean',
    keeps_optimizer=True,
    centred=False,
    fit=[dict(step='ssd_anchors', at='bbox_head.anchor_generator')],
)

model = dict(
    type='mmdet.SingleStageDetector',
    data_preprocessor=dict(
        type='mmdet.DetDataPreprocessor', mean=[123.675, 116.28, 103.53], std=[1, 1, 1], bgr_to_rgb=True
    ),
    backbone=dict(type='mmdet.SSDVGG', depth=16),
    neck=dict(
        type='mmdet.SSDNeck',
        in_channels=_channels[:2],
        out_channels=_channels,
        level_strides=(2, 2, 1, 1),
        level_paddings=(1, 1, 0, 0),
        l2_norm_scale=20,
    ),
    bbox_head=dict(
        type='AgriSSDHead',
        num_classes=None,
        in_channels=_channels,
        anchor_generator=dict(
            type='mmdet.SSDAnchorGenerator',
            # Each None follows img_size.
            strides=None,
            min_sizes=None,
            max_sizes=None,
            ratios=[[2], [2, 3], [2, 3], [2, 3], [2], [2]],
            scale_major=False,
        ),
        bbox_coder=dict(type='mmdet.DeltaXYWHBBoxCoder', target_stds=[0.1, 0.1, 0.2, 0.2]),
    ),
    train_cfg=dict(
        assigner=dict(
            type='mmdet.MaxIoUAssigner',
            pos_iou_thr=0.5,
            neg_iou_thr=0.5,
            gt_max_assign_all=False,
            iou_calculator=dict(type='mmdet.BboxOverlaps2D'),
        ),
        smoothl1_beta=1.0,
        neg_pos_ratio=3,
        allowed_border=-1,
        pos_weight=-1,
    ),
    test_cfg=dict(
        nms_pre=3000, min_bbox_size=0, score_thr=0.001, nms=dict(type='nms', iou_threshold=0.45), max_per_img=300
    ),
)
