"""CSPDarknet-53, the backbone of YOLOv4 (Bochkovskiy, Wang and Liao, 2020)."""

import torch
from mmcv.cnn import ConvModule
from mmdet.models.layers.csp_layer import DarknetBottleneck
from mmdet.utils import ConfigType, OptMultiConfig
from mmyolo.models.backbones import BaseBackbone
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.backbones.plugins import StagePluginMixin

MODELS.register_module('Mish', module=nn.Mish)

# Per stage: input channels, output channels, channels of each branch, and number of residual blocks.
_STAGES = [[32, 64, 64, 1], [64, 128, 64, 2], [128, 256, 128, 8], [256, 512, 256, 8], [512, 1024, 512, 4]]


class _CSPBlock(nn.Module):
    """Concatenate a residual branch and a shortcut. Unlike YOLOv5's, the residual branch ends in a convolution."""

    def __init__(self, channels: int, branch_channels: int, num_blocks: int, **layer_cfg: ConfigType) -> None:
        super().__init__()
        self.main = nn.Sequential(
            ConvModule(channels, branch_channels, 1, **layer_cfg),
            *(
                DarknetBottleneck(branch_channels, branch_channels, channels / 2 / branch_channels, **layer_cfg)
                for _ in range(num_blocks)
            ),
            ConvModule(branch_channels, branch_channels, 1, **layer_cfg),
        )
        self.side = ConvModule(channels, branch_channels, 1, **layer_cfg)
        self.join = ConvModule(2 * branch_channels, channels, 1, **layer_cfg)

    def forward(self, x: Tensor) -> Tensor:
        return self.join(torch.cat([self.main(x), self.side(x)], dim=1))


@MODELS.register_module()
class CSPDarknet53(StagePluginMixin, BaseBackbone):
    """Outputs 256, 512 and 1,024 channels at strides 8, 16 and 32.

    Args:
        norm_cfg: Config of the normalization layers.
        act_cfg: Config of the activation layers. The paper uses Mish.
        init_cfg: MMEngine's weight initialization config.
        plugins: Modules appended to the stages; see :func:`build_stage_plugins`.
    """

    def __init__(
        self,
        norm_cfg: ConfigType,
        act_cfg: ConfigType,
        init_cfg: OptMultiConfig = None,
        plugins: list[dict] | None = None,
    ) -> None:
        super().__init__(
            _STAGES, out_indices=(3, 4, 5), norm_cfg=norm_cfg, act_cfg=act_cfg, init_cfg=init_cfg, plugins=plugins
        )

    def build_stem_layer(self) -> nn.Module:
        """Build a 3x3 convolution at full resolution."""
        return ConvModule(3, _STAGES[0][0], 3, padding=1, norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        """Build a stride-2 convolution and a cross-stage partial block."""
        in_channels, channels, branch_channels, num_blocks = setting
        layer_cfg = dict(norm_cfg=self.norm_cfg, act_cfg=self.act_cfg)
        return [
            ConvModule(in_channels, channels, 3, stride=2, padding=1, **layer_cfg),
            _CSPBlock(channels, branch_channels, num_blocks, **layer_cfg),
        ]
