# Table 4, EMCA + EFFF: the full model with YOLOv8's CIoU loss.
_base_ = './esppd_s_300e.py'

_ciou = dict(type='IoULoss', iou_mode='ciou', bbox_format='xyxy', reduction='sum', loss_weight=7.5, return_iou=False)
model = dict(bbox_head=dict(loss_bbox=dict(_delete_=True, **_ciou)))
