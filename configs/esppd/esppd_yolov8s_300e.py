# Table 4: the unchanged YOLOv8s, under the paper's recipe.
_base_ = [
    '../_base_/models/yolov8_s.py',
    '../_base_/datasets/generated.py',
    '../_base_/recipes/esppd_300e.py',
    '../_base_/default_runtime.py',
]
