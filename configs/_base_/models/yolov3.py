_layers = dict(norm_cfg=dict(type='BN'), act_cfg=dict(type='LeakyReLU', negative_slope=0.1))
_bce = dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True, reduction='sum')

family = dict(
    stride=32,
    min_size=64,
    loss_reduction='sum',
    centred=False,
    fit=[dict(step='yolo_anchors', at='bbox_head.anchor_generator')],
)

model = dict(
    type='mmdet.YOLOV3',
    data_preprocessor=dict(type='mmdet.DetDataPreprocessor', mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True),
    # The default, norm_eval=True, freezes BatchNorm's statistics, which is right only with ImageNet weights.
    backbone=dict(type='mmdet.Darknet', depth=53, out_indices=(3, 4, 5), norm_eval=False, **_layers),
    neck=dict(
        type='mmdet.YOLOV3Neck', num_scales=3, in_channels=[1024, 512, 256], out_channels=[512, 256, 128], **_layers
    ),
    bbox_head=dict(
        type='AgriYOLOv3Head',
        num_classes=None,
        in_channels=[512, 256, 128],
        out_channels=[1024, 512, 256],
        featmap_strides=[32, 16, 8],
        # None is fitted to the data. To choose them, set three (width, height) pairs in pixels for each stride.
        anchor_generator=dict(type='mmdet.YOLOAnchorGenerator', base_sizes=None, strides=[32, 16, 8]),
        bbox_coder=dict(type='mmdet.YOLOBBoxCoder'),
        loss_cls=dict(loss_weight=1.0, **_bce),
        loss_conf=dict(loss_weight=1.0, **_bce),
        loss_xy=dict(loss_weight=2.0, **_bce),
        loss_wh=dict(type='mmdet.MSELoss', reduction='sum', loss_weight=2.0),
        **_layers,
    ),
    train_cfg=dict(
        assigner=dict(
            type='mmdet.GridAssigner',
            pos_iou_thr=0.5,
            neg_iou_thr=0.5,
            min_pos_iou=0.0,
            iou_calculator=dict(type='mmdet.BboxOverlaps2D'),
        )
    ),
    test_cfg=dict(
        nms_pre=30000,
        min_bbox_size=0,
        conf_thr=0.001,
        score_thr=0.001,
        nms=dict(type='nms', iou_threshold=0.45),
        max_per_img=300,
    ),
)
