"""Sprout's neck."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmengine.model import BaseModule
from mmyolo.models.layers import SPPFBottleneck
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import RELU, YOLO_NORM, build_conv_module


@MODELS.register_module()
class SproutNeck(BaseModule):
    """SPPF on the coarsest level, then a top-down path of additions, each followed by a 3x3 convolution.

    Args:
        in_channels: Channels of each input level, finest first.
        out_channels: Channels of each output level.
        init_cfg: MMEngine's weight initialization config.
    """

    def __init__(self, in_channels: Sequence[int], out_channels: Sequence[int], init_cfg: dict | None = None) -> None:
        super().__init__(init_cfg)
        self.context = SPPFBottleneck(in_channels[-1], out_channels[-1], norm_cfg=YOLO_NORM, act_cfg=RELU)
        level_channels = list(zip(in_channels[:-1], out_channels[:-1], out_channels[1:], strict=True))
        self.handovers = nn.ModuleList(
            build_conv_module(coarser, width, act_cfg=RELU) for width, _, coarser in level_channels
        )
        self.mixers = nn.ModuleList(
            build_conv_module(width, output_width, 3, act_cfg=RELU) for width, output_width, _ in level_channels
        )

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Fuse feature maps (B, C, H, W), finest first; the resolutions are preserved."""
        outputs = [self.context(levels[-1])]
        for index in reversed(range(len(self.mixers))):
            coarser = F.interpolate(self.handovers[index](outputs[0]), scale_factor=2.0)
            outputs.insert(0, self.mixers[index](levels[index] + coarser))
        return tuple(outputs)
