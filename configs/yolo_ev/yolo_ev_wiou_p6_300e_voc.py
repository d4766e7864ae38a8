# Table 2, WIoU + P6.
_base_ = './yolo_ev_s_300e_voc.py'

model = dict(backbone=dict(mgefa=False, lska=False))
