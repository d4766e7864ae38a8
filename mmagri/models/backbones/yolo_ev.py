"""YOLOv8's backbone with YOLO-EV's three optional changes: MGEFA, SPPF_LSKA and the P6 level."""

from collections.abc import Sequence
from typing import Any

from mmyolo.models.layers import CSPLayerWithTwoConv, SPPFBottleneck
from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.backbones.staged import StagedBackbone
from mmagri.models.layers.conv import build_conv_module
from mmagri.models.layers.lska import SPPF_LSKA
from mmagri.models.layers.mgefa import MGEFAC2f


@MODELS.register_module()
class YOLOEVBackbone(StagedBackbone):
    """With four stages it outputs YOLOv8's three levels; a fifth stage adds the stride-64 level (P6).

    Layers shared with MMYOLO's ``YOLOv8CSPDarknet`` have the same state dict keys, so its weights can be loaded.

    Args:
        widths: Channels of the stem and of each stage.
        num_blocks: Number of bottlenecks in each stage's C2f.
        mgefa: Follow each C2f with MGEFA.
        lska: End in SPPF_LSKA instead of SPPF.
        group_channels: Channels in each group of MGEFA's convolutions.
        **kwargs: See :class:`StagedBackbone`.
    """

    def __init__(
        self,
        widths: Sequence[int] = (32, 64, 128, 256, 384, 512),
        num_blocks: Sequence[int] = (1, 2, 2, 1, 1),
        mgefa: bool = True,
        lska: bool = True,
        group_channels: int = 4,
        **kwargs: Any,
    ) -> None:
        if len(widths) != len(num_blocks) + 1:
            raise ValueError(f'widths {widths} needs one more entry (the stem) than num_blocks {num_blocks}')
        self.mgefa, self.lska, self.group_channels = mgefa, lska, group_channels
        super().__init__(list(zip(widths[:-1], widths[1:], num_blocks, strict=True)), **kwargs)

    def build_stage_layer(self, stage_idx: int, setting: tuple[int, int, int]) -> list[nn.Module]:
        """Build a stride-2 convolution and a C2f, followed by pyramid pooling in the last stage."""
        in_channels, width, num_blocks = setting
        layers = [build_conv_module(in_channels, width, 3, 2)]
        if self.mgefa:
            layers.append(MGEFAC2f(width, width, self.group_channels, num_blocks=num_blocks))
        else:
            layers.append(CSPLayerWithTwoConv(width, width, num_blocks=num_blocks))
        if stage_idx == self.num_stages - 1:
            layers.append((SPPF_LSKA if self.lska else SPPFBottleneck)(width, width))
        return layers
