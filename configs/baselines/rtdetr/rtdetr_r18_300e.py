# RT-DETR-R18 with its own optimizer. The backbone starts from scratch, so it learns at the same rate as the rest.
_base_ = [
    '../../_base_/models/rtdetr_r18.py',
    '../../_base_/datasets/generated.py',
    '../../_base_/recipes/adamw_300e.py',
    '../../_base_/default_runtime.py',
]

optimizer = dict(weight_decay=0.0001)
schedule = dict(decay='constant', max_grad_norm=0.1)
