# ESPPD-YOLO with the paper's recipe: Table 4, EMCA + EFFF + IFIoU.
_base_ = [
    '../_base_/models/esppd_s.py',
    '../_base_/datasets/generated.py',
    '../_base_/recipes/esppd_300e.py',
    '../_base_/default_runtime.py',
]
