# SSD300 on VGG-16, from scratch.
_base_ = [
    '../../_base_/models/ssd_vgg16.py',
    '../../_base_/datasets/generated.py',
    '../../_base_/recipes/adamw_300e.py',
    '../../_base_/default_runtime.py',
]

img_size = 300
