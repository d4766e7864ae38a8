# YOLO-EV with the paper's recipe for its weed data sets, on the generated field unless --data names other data.
_base_ = [
    '../_base_/models/yolo_ev_s.py',
    '../_base_/datasets/generated.py',
    '../_base_/recipes/sgd_300e.py',
    '../_base_/default_runtime.py',
]
