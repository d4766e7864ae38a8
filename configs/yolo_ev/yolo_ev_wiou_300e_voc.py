# Table 2, WIoU.
_base_ = './yolo_ev_yolov8s_300e_voc.py'

model = dict(bbox_head=dict(loss_bbox=dict(_delete_=True, type='WiseIoULoss')))
