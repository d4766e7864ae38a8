# Faster R-CNN with every layer trained from scratch. It downloads nothing.
_base_ = [
    '../../_base_/models/faster_rcnn_r50_c4.py',
    '../../_base_/datasets/generated.py',
    '../../_base_/recipes/adamw_300e.py',
    '../../_base_/default_runtime.py',
]

img_size = 600
