# Tables 2 and 3: the unchanged YOLOv8s on VOC 2012.
_base_ = [
    '../_base_/models/yolov8_s.py',
    '../_base_/datasets/voc2012.py',
    '../_base_/recipes/sgd_300e.py',
    '../_base_/default_runtime.py',
]

batch_size = 40
