# YOLOv8s, the model from which both papers start.
_base_ = [
    '../../_base_/models/yolov8_s.py',
    '../../_base_/datasets/generated.py',
    '../../_base_/recipes/sgd_300e.py',
    '../../_base_/default_runtime.py',
]
