# Table 2, WIoU + MGEFA + P6.
_base_ = './yolo_ev_s_300e_voc.py'

model = dict(backbone=dict(lska=False))
