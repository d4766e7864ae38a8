_norm = dict(type='BN', momentum=0.03, eps=0.001)
_act = dict(type='SiLU', inplace=True)

family = dict(
    stride=32,
    min_size=64,
    loss_reduction='sum',
    fit=[dict(step='yolo_anchors', at='bbox_head.prior_generator'), dict(step='yolov5_loss_weights', at='bbox_head')],
)

model = dict(
    type='YOLODetector',
    use_syncbn=False,
    data_preprocessor=dict(type='mmdet.DetDataPreprocessor', mean=[0, 0, 0], std=[255, 255, 255], bgr_to_rgb=True),
    backbone=dict(type='YOLOv5CSPDarknet', deepen_factor=0.33, widen_factor=0.5, norm_cfg=_norm, act_cfg=_act),
    neck=dict(
        type='YOLOv5PAFPN',
        in_channels=[256, 512, 1024],
        out_channels=[256, 512, 1024],
        deepen_factor=0.33,
        widen_factor=0.5,
        num_csp_blocks=3,
        norm_cfg=_norm,
        act_cfg=_act,
    ),
    bbox_head=dict(
        type='AgriYOLOv5Head',
        head_module=dict(type='YOLOv5HeadModule', num_classes=None, in_channels=[256, 512, 1024], widen_factor=0.5),
        # None is fitted to the data. To choose them, set three (width, height) pairs in pixels for each stride.
        prior_generator=dict(type='mmdet.YOLOAnchorGenerator', base_sizes=None, strides=[8, 16, 32]),
        # The class and objectness weights are for 80 classes at 640 px, and are rescaled from there.
        loss_cls=dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True, loss_weight=0.5),
        loss_obj=dict(type='mmdet.CrossEntropyLoss', use_sigmoid=True, loss_weight=1.0),
        loss_bbox=dict(type='IoULoss', iou_mode='ciou', bbox_format='xywh', loss_weight=0.05, return_iou=True),
    ),
    test_cfg=dict(
        multi_label=True, nms_pre=30000, score_thr=0.001, nms=dict(type='nms', iou_threshold=0.65), max_per_img=300
    ),
)
