# YOLOv6m, release 2.0.
_base_ = [
    '../../_base_/models/yolov6_m.py',
    '../../_base_/datasets/generated.py',
    '../../_base_/recipes/sgd_300e.py',
    '../../_base_/default_runtime.py',
]

schedule = dict(decay='cosine')
augment = dict(scale=0.9, mixup=0.1, plain_epochs=15)
