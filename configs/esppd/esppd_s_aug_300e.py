# ESPPD-YOLO with the paper's eight augmentations. The paper gives no strengths, so these are ours. It also applied
# them once to all three splits of its data; here they are resampled in each epoch, on the training split only.
# They come on top of YOLOv8's mosaic, scaling and horizontal flip.
_base_ = './esppd_s_300e.py'

augment = dict(
    crop=0.2, rotate=15, shift=0.1, brightness=0.25, noise=0.04, hsv=(0.015, 0.7, 0.4), cutout=0.5, flip_vertical=0.5
)
