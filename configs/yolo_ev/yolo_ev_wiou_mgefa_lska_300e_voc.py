# Table 2, WIoU + MGEFA + LSKA: the full model on YOLOv8's three levels.
_base_ = './yolo_ev_wiou_300e_voc.py'

model = dict(
    backbone=dict(_delete_=True, type='YOLOEVBackbone', widths=[32, 64, 128, 256, 512], num_blocks=[1, 2, 2, 1])
)
