"""The stride-2 layers of YOLOv9 (Wang et al. 2024) and YOLOv10 (Wang et al. 2024)."""

from torch import nn

from mmagri.models.layers.conv import build_conv_module


def build_aconv(in_channels: int, out_channels: int) -> nn.Module:
    """Build YOLOv9's AConv: 2x2 average pooling of stride 1, then a 3x3 convolution of stride 2."""
    return nn.Sequential(nn.AvgPool2d(2, stride=1), build_conv_module(in_channels, out_channels, 3, 2))


def build_scdown(in_channels: int, out_channels: int) -> nn.Module:
    """Build YOLOv10's SCDown: a 1x1 convolution to ``out_channels``, then a depthwise convolution of stride 2."""
    return nn.Sequential(
        build_conv_module(in_channels, out_channels),
        build_conv_module(out_channels, out_channels, 3, 2, out_channels, act_cfg=None),
    )
