# Table 3, YOLO-EMSE.
_base_ = './esppd_emca_300e.py'

model = dict(backbone=dict(gate_cfg=dict(type='SEGate')))
