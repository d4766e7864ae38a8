"""Sprout's backbone: dense convolutions and ReLU, which reach near-peak CPU throughput in bfloat16 and INT8."""

from collections.abc import Sequence

from mmcv.cnn import ConvModule
from mmengine.model import BaseModule
from mmyolo.models.layers.yolo_bricks import DarknetBottleneck
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.backbones.plugins import build_stage_plugins
from mmagri.models.layers.conv import RELU, YOLO_NORM, build_conv_module


@MODELS.register_module()
class SproutNet(BaseModule):
    """A stride-4 stem and three stride-2 stages, which output feature maps at strides 8, 16 and 32.

    There is no stride-2 feature map: it would have more elements than all the others combined.

    Args:
        widths: Output channels of the stem and of each stage. Multiples of 32 train fastest.
        depths: Number of residual blocks in each stage.
        expansions: Ratio of a block's hidden channels to its output channels, for each stage.
        init_cfg: MMEngine's weight initialization config.
        plugins: Modules appended to the stages; see :func:`build_stage_plugins`.
    """

    def __init__(
        self,
        widths: Sequence[int],
        depths: Sequence[int],
        expansions: Sequence[float],
        init_cfg: dict | None = None,
        plugins: Sequence[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.stem = ConvModule(3, widths[0], 4, stride=4, norm_cfg=YOLO_NORM, act_cfg=RELU)
        self.stages = nn.ModuleList(
            nn.Sequential(
                build_conv_module(widths[index], width, 3, 2, act_cfg=RELU),
                *(_build_block(width, expansion) for _ in range(depth)),
                *build_stage_plugins(plugins, index, len(depths), width),
            )
            for index, (width, depth, expansion) in enumerate(zip(widths[1:], depths, expansions, strict=True))
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Map images (B, 3, H, W) to one feature map per stage."""
        features = [self.stem(x)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return tuple(features[1:])


def _build_block(width: int, expansion: float) -> nn.Module:
    return DarknetBottleneck(width, width, expansion, (3, 3), (1, 1), norm_cfg=YOLO_NORM, act_cfg=RELU)
