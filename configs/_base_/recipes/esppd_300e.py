# What the ESPPD-YOLO paper states. The rest is YOLOv8's recipe.
_base_ = './sgd_300e.py'

batch_size = 32
optimizer = dict(momentum=0.936, weight_decay=0.0006)
