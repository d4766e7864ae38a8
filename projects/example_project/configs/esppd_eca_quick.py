# ESPPD-YOLO with our own gate in place of Coordinate Attention.
_base_ = 'mmagri::esppd/esppd_s_quick.py'

custom_imports = dict(imports=['eca_gate'])
model = dict(backbone=dict(gate_cfg=dict(type='ECAGate', kernel_size=3)))
