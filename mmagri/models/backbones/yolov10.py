"""The backbone of YOLOv10s (Wang et al. 2024)."""

from typing import Any

from mmyolo.models.layers import CSPLayerWithTwoConv, SPPFBottleneck
from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.backbones.staged import StagedBackbone
from mmagri.models.layers.cib import C2fCIB
from mmagri.models.layers.conv import build_conv_module
from mmagri.models.layers.downsampling import build_scdown
from mmagri.models.layers.psa import PSA


@MODELS.register_module()
class YOLOv10Backbone(StagedBackbone):
    """Outputs 128, 256 and 512 channels at strides 8, 16 and 32. See :class:`StagedBackbone` for arguments."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__([(32, 64, 1), (64, 128, 2), (128, 256, 2), (256, 512, 1)], **kwargs)

    def build_stage_layer(self, stage_idx: int, setting: tuple[int, int, int]) -> list[nn.Module]:
        """Build a YOLOv8 stage, with SCDown from stride 16 on, and C2fCIB and PSA in the last stage."""
        in_channels, out_channels, num_blocks = setting
        downsample = (
            build_scdown(in_channels, out_channels)
            if stage_idx >= 2
            else build_conv_module(in_channels, out_channels, 3, 2)
        )
        if stage_idx < self.num_stages - 1:
            return [downsample, CSPLayerWithTwoConv(out_channels, out_channels, num_blocks=num_blocks)]
        return [
            downsample,
            C2fCIB(out_channels, out_channels, num_blocks),
            SPPFBottleneck(out_channels, out_channels),
            PSA(out_channels),
        ]
