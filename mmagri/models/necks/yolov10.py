"""The neck of YOLOv10s (Wang et al. 2024)."""

from collections.abc import Sequence

from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.layers.cib import C2fCIB
from mmagri.models.layers.downsampling import build_scdown
from mmagri.models.necks.pan import PAN


@MODELS.register_module()
class YOLOv10PAN(PAN):
    """YOLOv8's neck, with SCDown and C2fCIB at the coarsest level. See :class:`PAN` for arguments."""

    def __init__(self, in_channels: Sequence[int], num_blocks: int = 1, init_cfg: dict | None = None) -> None:
        super().__init__(in_channels, in_channels, num_blocks, init_cfg=init_cfg)

    def build_fusion(self, in_channels: int, level: int) -> nn.Module:
        """Build C2fCIB at the coarsest level, and C2f elsewhere."""
        if level < len(self.out_channels) - 1:
            return super().build_fusion(in_channels, level)
        return C2fCIB(in_channels, self.out_channels[level], self.num_blocks)

    def build_downsample_layer(self, idx: int) -> nn.Module:
        """Build SCDown into the coarsest level, and a 3x3 convolution elsewhere."""
        if idx < len(self.out_channels) - 2:
            return super().build_downsample_layer(idx)
        return build_scdown(self.out_channels[idx], self.out_channels[idx])
