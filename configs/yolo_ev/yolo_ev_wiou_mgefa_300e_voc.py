# Table 2, WIoU + MGEFA.
_base_ = './yolo_ev_wiou_mgefa_lska_300e_voc.py'

model = dict(backbone=dict(lska=False))
