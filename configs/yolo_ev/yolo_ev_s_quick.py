# YOLO-EV for a run of minutes.
_base_ = [
    '../_base_/models/yolo_ev_s.py',
    '../_base_/datasets/generated.py',
    '../_base_/recipes/quick.py',
    '../_base_/default_runtime.py',
]
