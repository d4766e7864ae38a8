# Table 4: YOLO-EV on CottonWeedDet12.
_base_ = [
    '../_base_/models/yolo_ev_s.py',
    '../_base_/datasets/cottonweeddet12.py',
    '../_base_/recipes/sgd_300e.py',
    '../_base_/default_runtime.py',
]
