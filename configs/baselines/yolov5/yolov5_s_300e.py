# YOLOv5s, release 6.1.
_base_ = [
    '../../_base_/models/yolov5_s.py',
    '../../_base_/datasets/generated.py',
    '../../_base_/recipes/sgd_300e.py',
    '../../_base_/default_runtime.py',
]

augment = dict(plain_epochs=0)
