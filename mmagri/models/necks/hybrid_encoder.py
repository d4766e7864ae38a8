"""The hybrid encoder of RT-DETR (Zhao et al., 2024): attention on the coarsest map, convolutions across scales."""

from collections.abc import Sequence

import torch
from mmcv.cnn import ConvModule
from mmdet.models.layers import DetrTransformerEncoderLayer
from mmdet.utils import OptMultiConfig
from mmengine.model import BaseModule
from mmyolo.models.layers import RepVGGBlock
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F

_NORM = dict(type='BN')
_ACT = dict(type='SiLU', inplace=True)


def _build_conv(in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1) -> ConvModule:
    return ConvModule(in_channels, out_channels, kernel_size, stride, kernel_size // 2, norm_cfg=_NORM, act_cfg=_ACT)


def build_sine_position_encoding(height: int, width: int, channels: int, device: torch.device) -> Tensor:
    """Return (height * width, channels): the sines and cosines of each cell's row, then those of its column."""
    frequencies = 10000.0 ** -(torch.arange(channels // 4, device=device) / (channels // 4))
    cells = torch.meshgrid(torch.arange(height, device=device), torch.arange(width, device=device), indexing='ij')
    rows, columns = (index.reshape(-1, 1) * frequencies for index in cells)
    return torch.cat([rows.sin(), rows.cos(), columns.sin(), columns.cos()], dim=1)


class _FusionBlock(nn.Module):
    """Merge two maps of ``channels`` each, through three RepVGG blocks at half that width and a shortcut."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        hidden_channels = channels // 2
        blocks = (
            RepVGGBlock(hidden_channels, hidden_channels, norm_cfg=_NORM, act_cfg=_ACT, use_bn_first=False)
            for _ in range(3)
        )
        self.main = nn.Sequential(_build_conv(2 * channels, hidden_channels), *blocks)
        self.side = _build_conv(2 * channels, hidden_channels)
        self.out = _build_conv(hidden_channels, channels)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        x = torch.cat([first, second], dim=1)
        return self.out(self.main(x) + self.side(x))


@MODELS.register_module()
class HybridEncoder(BaseModule):
    """Encode the backbone's feature maps into feature maps of ``channels`` each.

    Args:
        in_channels: Channels of the input levels, finest first; each has half the resolution of the previous one.
        channels: Output channels, a multiple of 4 and of ``num_heads``.
        num_heads: Number of attention heads.
    """

    def __init__(
        self, in_channels: Sequence[int], channels: int = 256, num_heads: int = 8, init_cfg: OptMultiConfig = None
    ) -> None:
        super().__init__(init_cfg)
        steps = range(len(in_channels) - 1)
        self.projections = nn.ModuleList(
            ConvModule(width, channels, 1, norm_cfg=_NORM, act_cfg=None) for width in in_channels
        )
        self.attention = DetrTransformerEncoderLayer(
            self_attn_cfg=dict(embed_dims=channels, num_heads=num_heads, batch_first=True),
            ffn_cfg=dict(embed_dims=channels, feedforward_channels=4 * channels, act_cfg=dict(type='GELU')),
        )
        self.laterals = nn.ModuleList(_build_conv(channels, channels) for _ in steps)
        self.top_down = nn.ModuleList(_FusionBlock(channels) for _ in steps)
        self.downsamplers = nn.ModuleList(_build_conv(channels, channels, 3, 2) for _ in steps)
        self.bottom_up = nn.ModuleList(_FusionBlock(channels) for _ in steps)

    def _apply_attention(self, x: Tensor) -> Tensor:
        channels, height, width = (int(size) for size in x.shape[1:])
        tokens = x.flatten(2).transpose(1, 2)  # (B, H * W, C)
        tokens = self.attention(
            tokens, build_sine_position_encoding(height, width, channels, x.device)[None], key_padding_mask=None
        )
        return tokens.transpose(1, 2).reshape(-1, channels, height, width)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Fuse feature maps (B, C, H, W), finest first; the resolutions are preserved."""
        features = [project(x) for project, x in zip(self.projections, inputs, strict=True)]
        features[-1] = self._apply_attention(features[-1])
        for level in reversed(range(len(self.top_down))):
            features[level + 1] = self.laterals[level](features[level + 1])
            features[level] = self.top_down[level](
                F.interpolate(features[level + 1], scale_factor=2.0), features[level]
            )
        for level, (downsample, fuse) in enumerate(zip(self.downsamplers, self.bottom_up, strict=True)):
            features[level + 1] = fuse(downsample(features[level]), features[level + 1])
        return tuple(features)
