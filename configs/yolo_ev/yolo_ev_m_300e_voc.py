# Table 3, YOLOv8m-EV.
_base_ = './yolo_ev_s_300e_voc.py'

_widths = [48, 96, 192, 384, 576, 576]
model = dict(
    backbone=dict(widths=_widths, num_blocks=[2, 4, 4, 2, 2]),
    neck=dict(in_channels=_widths[2:], out_channels=_widths[2:], num_blocks=2),
    bbox_head=dict(head_module=dict(in_channels=_widths[2:])),
)
