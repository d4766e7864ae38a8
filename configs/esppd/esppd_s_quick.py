# ESPPD-YOLO with the recipe for a run of minutes.
_base_ = [
    '../_base_/models/esppd_s.py',
    '../_base_/datasets/generated.py',
    '../_base_/recipes/quick.py',
    '../_base_/default_runtime.py',
]
img_size = 256
