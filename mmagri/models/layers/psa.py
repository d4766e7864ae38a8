"""YOLOv10's partial self-attention (Wang et al. 2024)."""

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import build_conv_module

_KEY_CHANNELS = 32
_VALUE_CHANNELS = 64


class PixelAttention(nn.Module):
    """Self-attention over all pixels, plus a depthwise convolution of the values as positional encoding."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.num_heads = channels // _VALUE_CHANNELS
        self.qkv = build_conv_module(channels, channels + 2 * _KEY_CHANNELS * self.num_heads, act_cfg=None)
        self.position = build_conv_module(channels, channels, 3, groups=channels, act_cfg=None)
        self.project = build_conv_module(channels, channels, act_cfg=None)

    def forward(self, x: Tensor) -> Tensor:
        """Attend over features of shape (B, C, H, W); the shape is preserved."""
        batch_size, _, height, width = x.shape
        qkv = self.qkv(x).reshape(batch_size, self.num_heads, -1, height * width)
        query, key, value = qkv.split([_KEY_CHANNELS, _KEY_CHANNELS, _VALUE_CHANNELS], dim=2)
        weights = (query.transpose(2, 3) @ key * _KEY_CHANNELS**-0.5).softmax(dim=-1)  # (B, heads, queries, keys)
        attended = (value @ weights.transpose(2, 3)).reshape(x.shape)
        return self.project(attended + self.position(value.reshape(x.shape)))


@MODELS.register_module()
class PSA(nn.Module):
    """Pass half of the channels through one transformer layer.

    Args:
        in_channels: Input and output channels; a multiple of 128.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        if in_channels % (2 * _VALUE_CHANNELS):
            raise ValueError(f'in_channels must be a multiple of {2 * _VALUE_CHANNELS}, got {in_channels}')
        branch_channels = in_channels // 2
        self.main_conv = build_conv_module(in_channels, in_channels)
        self.attention = PixelAttention(branch_channels)
        self.feed_forward = nn.Sequential(
            build_conv_module(branch_channels, in_channels),
            build_conv_module(in_channels, branch_channels, act_cfg=None),
        )
        self.final_conv = build_conv_module(in_channels, in_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Refine features of shape (B, C, H, W); the shape is preserved."""
        shortcut, main = self.main_conv(x).chunk(2, dim=1)
        main = main + self.attention(main)
        return self.final_conv(torch.cat([shortcut, main + self.feed_forward(main)], dim=1))
