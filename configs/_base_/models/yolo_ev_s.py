# YOLO-EV: YOLOv8s with MGEFA, SPPF_LSKA, a fourth level of stride 64 with the lighter C2 neck, and Wise-IoU.
_base_ = './yolov8_s.py'

_widths = [32, 64, 128, 256, 384, 512]
_strides = [8, 16, 32, 64]

family = dict(stride=64, min_size=128)
model = dict(
    backbone=dict(
        _delete_=True, type='YOLOEVBackbone', widths=_widths, num_blocks=[1, 2, 2, 1, 1], mgefa=True, lska=True
    ),
    neck=dict(_delete_=True, type='C2PAN', in_channels=_widths[2:], out_channels=_widths[2:], num_blocks=1),
    bbox_head=dict(
        head_module=dict(in_channels=_widths[2:], widen_factor=1.0, featmap_strides=_strides),
        prior_generator=dict(strides=_strides),
        loss_bbox=dict(_delete_=True, type='WiseIoULoss', version=3, loss_weight=7.5),
    ),
)
