# YOLOv3 on Darknet-53, from scratch, with MMDetection's optimizer.
_base_ = [
    '../../_base_/models/yolov3.py',
    '../../_base_/datasets/generated.py',
    '../../_base_/recipes/sgd_300e.py',
    '../../_base_/default_runtime.py',
]

optimizer = dict(lr=0.001, momentum=0.9, nesterov=False)
schedule = dict(max_grad_norm=35.0)
augment = dict(mosaic=0.0, plain_epochs=0)
