"""ESPPD-YOLO's efficient feature fusion neck."""

from collections.abc import Sequence
from typing import Any

from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.layers.conv import build_conv_module
from mmagri.models.layers.gelan import GELAN
from mmagri.models.necks.pan import PAN


@MODELS.register_module()
class EFFF(PAN):
    """Project every level to ``out_channels``, then fuse with GELAN blocks at a half and a quarter of that width.

    Args:
        in_channels: Channels of each input level, finest first.
        out_channels: Channels of every output level; a multiple of 8.
        **kwargs: See :class:`PAN`.
    """

    def __init__(self, in_channels: Sequence[int], out_channels: int = 128, **kwargs: Any) -> None:
        super().__init__(in_channels, [out_channels] * len(in_channels), **kwargs)

    def get_lateral_channels(self, level: int) -> int:
        """Return the output channels, to which every level is projected."""
        return self.out_channels[level]

    def build_reduce_layer(self, idx: int) -> nn.Module:
        """Build a 1x1 convolution to the output channels."""
        return build_conv_module(self.in_channels[idx], self.out_channels[idx], 1, 1, 1, **self.layer_cfg)

    def build_fusion(self, in_channels: int, level: int) -> nn.Module:
        """Build a GELAN block whose RepConvs have all three branches."""
        width = self.out_channels[level]
        return GELAN(in_channels, width, width // 2, width // 4, self.num_blocks, True, **self.layer_cfg)
