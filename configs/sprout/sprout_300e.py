# Sprout from scratch, at full size and length.
_base_ = [
    '../_base_/models/sprout.py',
    '../_base_/datasets/generated.py',
    '../_base_/recipes/sprout_300e.py',
    '../_base_/default_runtime.py',
]
img_size = 640
