"""The backbone of YOLOv9s (Wang et al. 2024)."""

from typing import Any

from mmyolo.models.layers import SPPFBottleneck
from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.backbones.staged import StagedBackbone
from mmagri.models.layers.conv import build_conv_module
from mmagri.models.layers.downsampling import build_aconv
from mmagri.models.layers.gelan import GELAN


@MODELS.register_module()
class YOLOv9Backbone(StagedBackbone):
    """Outputs 128, 192 and 256 channels at strides 8, 16 and 32. See :class:`StagedBackbone` for arguments."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__([(32, 64, 0), (64, 128, 3), (128, 192, 3), (192, 256, 3)], **kwargs)

    def build_stage_layer(self, stage_idx: int, setting: tuple[int, int, int]) -> list[nn.Module]:
        """Build a stride-2 layer and a GELAN. The last stage ends in SPPELAN, which is equivalent to SPPF."""
        in_channels, width, num_blocks = setting
        return [
            build_aconv(in_channels, width) if stage_idx else build_conv_module(in_channels, width, 3, 2),
            GELAN(width, width, width, width // 2, num_blocks, identity=False),
            *([SPPFBottleneck(width, width)] if stage_idx == self.num_stages - 1 else []),
        ]
