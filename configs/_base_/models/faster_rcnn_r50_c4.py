# ResNet-50 up to stride 16; its last stage runs on each region. style='pytorch' strides in the 3x3 convolutions, and
# the pixel statistics are ImageNet's, as timm's weights expect.
_resnet = dict(depth=50, style='pytorch', norm_cfg=dict(type='BN'), norm_eval=False)
_assigner = dict(type='mmdet.MaxIoUAssigner', iou_calculator=dict(type='mmdet.BboxOverlaps2D'))
_proposals = dict(nms=dict(type='nms', iou_threshold=0.7), min_bbox_size=0)

family = dict(
    stride=8,
    min_size=64,
    loss_reduction='mean',
    keeps_optimizer=True,
    centred=False,
    fit=[dict(step='rpn_anchors', at='rpn_head.anchor_generator')],
)

model = dict(
    type='mmdet.FasterRCNN',
    data_preprocessor=dict(
        type='mmdet.DetDataPreprocessor', mean=[123.675, 116.28, 103.53], std=[58.395, 57.12, 57.375], bgr_to_rgb=True
    ),
    backbone=dict(
        type='mmdet.ResNet', num_stages=3, strides=(1, 2, 2), dilations=(1, 1, 1), out_indices=(2,), **_resnet
    ),
    rpn_head=dict(
        type='mmdet.RPNHead',
        in_channels=1024,
        feat_channels=512,
        # None is fitted to the data. To choose them, set three sizes in units of the stride, such as [8, 16, 32].
        anchor_generator=dict(type='mmdet.AnchorGenerator', scales=None, ratios=[0.5, 1.0, 2.0], strides=[16]),
        bbox_coder=dict(type='mmdet.DeltaXYWHBBoxCoder'),
        loss_cls=dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True),
        loss_bbox=dict(type='mmdet.L1Loss'),
    ),
    roi_head=dict(
        type='mmdet.StandardRoIHead',
        shared_head=dict(type='mmdet.ResLayer', stage=3, stride=2, **_resnet),
        bbox_roi_extractor=dict(
            type='FloatRoIExtractor',
            roi_layer=dict(type='RoIAlign', output_size=14, sampling_ratio=0, use_torchvision=True),
            out_channels=1024,
            featmap_strides=[16],
        ),
        bbox_head=dict(
            type='mmdet.BBoxHead',
            num_classes=None,
            in_channels=2048,
            with_avg_pool=True,
            roi_feat_size=7,
            cls_predictor_cfg=dict(type='mmdet.Linear'),
            reg_predictor_cfg=dict(type='mmdet.Linear'),
            bbox_coder=dict(type='mmdet.DeltaXYWHBBoxCoder', target_stds=[0.1, 0.1, 0.2, 0.2]),
            loss_cls=dict(type='mmdet.CrossEntropyLoss'),
            loss_bbox=dict(type='mmdet.L1Loss'),
        ),
    ),
    train_cfg=dict(
        rpn=dict(
            assigner=dict(pos_iou_thr=0.7, neg_iou_thr=0.3, min_pos_iou=0.3, **_assigner),
            sampler=dict(type='mmdet.RandomSampler', num=256, pos_fraction=0.5, add_gt_as_proposals=False),
            allowed_border=-1,
            pos_weight=-1,
        ),
        rpn_proposal=dict(nms_pre=12000, max_per_img=2000, **_proposals),
        rcnn=dict(
            assigner=dict(pos_iou_thr=0.5, neg_iou_thr=0.5, match_low_quality=False, **_assigner),
            # Each region runs the last stage, so MMDetection's 512 per image would cost over three times as much.
            sampler=dict(type='mmdet.RandomSampler', num=128, pos_fraction=0.25, add_gt_as_proposals=True),
            pos_weight=-1,
        ),
    ),
    test_cfg=dict(
        rpn=dict(nms_pre=6000, max_per_img=300, **_proposals),
        rcnn=dict(score_thr=0.001, nms=dict(type='nms', iou_threshold=0.5), max_per_img=300),
    ),
)
