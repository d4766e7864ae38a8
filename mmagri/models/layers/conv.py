"""The convolution, BatchNorm and activation module of the YOLO networks."""

from mmcv.cnn import ConvModule
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

YOLO_NORM = dict(type='BN', momentum=0.03, eps=0.001)
YOLO_ACT = dict(type='SiLU', inplace=True)
RELU = dict(type='ReLU', inplace=True)


def build_conv_module(
    in_channels: int,
    out_channels: int,
    kernel_size: int = 1,
    stride: int = 1,
    groups: int = 1,
    norm_cfg: dict = YOLO_NORM,
    act_cfg: dict | None = YOLO_ACT,
) -> ConvModule:
    """Build a bias-free convolution with padding ``kernel_size // 2``, followed by normalization and activation.

    Args:
        in_channels: Input channels.
        out_channels: Output channels.
        kernel_size: Kernel height and width.
        stride: Convolution stride.
        groups: Number of convolution groups.
        norm_cfg: Config of the normalization layer.
        act_cfg: Config of the activation layer, or None to omit it.
    """
    return ConvModule(
        in_channels,
        out_channels,
        kernel_size,
        stride,
        kernel_size // 2,
        groups=groups,
        norm_cfg=norm_cfg,
        act_cfg=act_cfg,
    )


def fuse_conv_bn(conv: nn.Conv2d, norm: nn.BatchNorm2d) -> None:
    """Fuse ``norm`` into the preceding ``conv``, in place. The caller must then remove ``norm``."""
    assert norm.running_mean is not None and norm.running_var is not None
    conv.weight, conv.bias = fuse_conv_bn_weights(
        conv.weight, conv.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
    )
