"""The neck of YOLOv9s (Wang et al. 2024), without the auxiliary branch that PGI adds in training."""

from collections.abc import Sequence

from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.layers.downsampling import build_aconv
from mmagri.models.layers.gelan import GELAN
from mmagri.models.necks.pan import PAN


@MODELS.register_module()
class YOLOv9PAN(PAN):
    """:class:`PAN` with GELAN blocks and AConv, whose output channels equal its input channels."""

    def __init__(self, in_channels: Sequence[int], num_blocks: int = 3, init_cfg: dict | None = None) -> None:
        super().__init__(in_channels, in_channels, num_blocks, init_cfg=init_cfg)

    def build_fusion(self, in_channels: int, level: int) -> nn.Module:
        """Build a GELAN block whose RepConvs have no identity branch."""
        width = self.out_channels[level]
        return GELAN(in_channels, width, width, width // 2, self.num_blocks, identity=False)

    def get_downsampled_channels(self, level: int) -> int:
        """Return half the channels of the next coarser level."""
        return self.out_channels[level + 1] // 2

    def build_downsample_layer(self, idx: int) -> nn.Module:
        """Build an AConv."""
        return build_aconv(self.out_channels[idx], self.get_downsampled_channels(idx))
