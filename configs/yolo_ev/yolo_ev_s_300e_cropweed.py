# Table 5: YOLO-EV on CropWeed.
_base_ = [
    '../_base_/models/yolo_ev_s.py',
    '../_base_/datasets/cropweed.py',
    '../_base_/recipes/sgd_300e.py',
    '../_base_/default_runtime.py',
]
