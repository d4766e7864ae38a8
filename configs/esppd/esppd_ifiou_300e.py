# Table 4, IFIoU: YOLOv8s with the new box loss alone.
_base_ = './esppd_yolov8s_300e.py'

model = dict(bbox_head=dict(loss_bbox=dict(_delete_=True, type='IFIoULoss')))
