# Table 3, YOLOv8n-EV.
_base_ = './yolo_ev_s_300e_voc.py'

_widths = [16, 32, 64, 128, 192, 256]
model = dict(
    backbone=dict(widths=_widths),
    neck=dict(in_channels=_widths[2:], out_channels=_widths[2:]),
    bbox_head=dict(head_module=dict(in_channels=_widths[2:])),
)
