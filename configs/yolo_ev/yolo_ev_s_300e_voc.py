# Tables 2 and 3: YOLO-EV on VOC 2012.
_base_ = [
    '../_base_/models/yolo_ev_s.py',
    '../_base_/datasets/voc2012.py',
    '../_base_/recipes/sgd_300e.py',
    '../_base_/default_runtime.py',
]

batch_size = 40
