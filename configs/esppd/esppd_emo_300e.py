# Table 3, YOLO-EMO: no gate.
_base_ = './esppd_emca_300e.py'

model = dict(backbone=dict(gate_cfg=None))
