# YOLOv7, which MMYOLO calls size l. It shares YOLOv5's anchors, losses and decoding, and assigns with SimOTA.
_base_ = '../yolov5/yolov5_s_300e.py'

_norm = dict(type='BN', momentum=0.03, eps=0.001)
_act = dict(type='SiLU', inplace=True)

model = dict(
    backbone=dict(_delete_=True, type='YOLOv7Backbone', arch='L', norm_cfg=_norm, act_cfg=_act),
    neck=dict(
        _delete_=True,
        type='YOLOv7PAFPN',
        in_channels=[512, 1024, 1024],
        out_channels=[128, 256, 512],  # the neck's outputs are twice as wide
        block_cfg=dict(type='ELANBlock', middle_ratio=0.5, block_ratio=0.25, num_blocks=4, num_convs_in_block=1),
        upsample_feats_cat_first=False,
        norm_cfg=_norm,
        act_cfg=_act,
    ),
    bbox_head=dict(
        type='AgriYOLOv7Head',
        head_module=dict(type='YOLOv7HeadModule', widen_factor=1.0),
        loss_cls=dict(loss_weight=0.3),
        loss_obj=dict(loss_weight=0.7),
        simota_candidate_topk=10,
    ),
)
schedule = dict(decay='cosine', final_lr_ratio=0.1)
augment = dict(scale=0.9, shift=0.2, mixup=0.15)

quick_lr = 0.0005  # at the quick recipe's rate it predicts the same boxes for every image
