"""The necks of YOLOv3-SPP and YOLOv4, built from YOLOv3's five-convolution block."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from mmcv.cnn import ConvModule
from mmdet.models.necks.yolo_neck import DetectionBlock, YOLOV3Neck
from mmdet.utils import ConfigType, OptMultiConfig
from mmengine.model import BaseModule
from mmyolo.models.layers import SPPFBottleneck
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.nn import functional as F


class SPPDetectionBlock(DetectionBlock):
    """Five convolutions, with spatial pyramid pooling (kernel sizes 5, 9 and 13) after the third."""

    def __init__(self, in_channels: int, out_channels: int, **layer_cfg: Any) -> None:
        super().__init__(in_channels, out_channels, **layer_cfg)
        # Three chained pools of 5 equal pools of 5, 9 and 13, at a lower cost.
        self.spp = SPPFBottleneck(out_channels, out_channels, kernel_sizes=5, use_conv_first=False, **layer_cfg)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W)."""
        return self.conv5(self.conv4(self.spp(self.conv3(self.conv2(self.conv1(x))))))


@MODELS.register_module()
class YOLOv3SPPNeck(YOLOV3Neck):
    """YOLOv3's neck with spatial pyramid pooling on the coarsest level. Other state dict keys are unchanged."""

    def __init__(self, norm_cfg: ConfigType, act_cfg: ConfigType, **kwargs: Any) -> None:
        super().__init__(norm_cfg=norm_cfg, act_cfg=act_cfg, **kwargs)
        self.detect1 = SPPDetectionBlock(self.in_channels[0], self.out_channels[0], norm_cfg=norm_cfg, act_cfg=act_cfg)


@MODELS.register_module()
class YOLOv4Neck(BaseModule):
    """Pyramid pooling, then a top-down and a bottom-up path. Output channels equal input channels.

    The last 3x3 convolution of each level belongs to Darknet's head. It is here so that YOLOv5's head can follow.

    Args:
        in_channels: Channels of the input levels, finest first; each is twice the previous one.
        norm_cfg: Config of the normalization layers.
        act_cfg: Config of the activation layers.
        init_cfg: MMEngine's weight initialization config.
    """

    def __init__(
        self, in_channels: Sequence[int], norm_cfg: ConfigType, act_cfg: ConfigType, init_cfg: OptMultiConfig = None
    ) -> None:
        super().__init__(init_cfg)
        layer_cfg = dict(norm_cfg=norm_cfg, act_cfg=act_cfg)
        widths = [channels // 2 for channels in in_channels]
        channel_pairs = list(pairwise(widths))
        self.top = SPPDetectionBlock(in_channels[-1], widths[-1], **layer_cfg)
        self.laterals = nn.ModuleList(ConvModule(2 * fine, fine, 1, **layer_cfg) for fine, _ in channel_pairs)
        self.reducers = nn.ModuleList(ConvModule(coarse, fine, 1, **layer_cfg) for fine, coarse in channel_pairs)
        self.top_down = nn.ModuleList(DetectionBlock(2 * fine, fine, **layer_cfg) for fine, _ in channel_pairs)
        self.downsamplers = nn.ModuleList(
            ConvModule(fine, coarse, 3, 2, 1, **layer_cfg) for fine, coarse in channel_pairs
        )
        self.bottom_up = nn.ModuleList(DetectionBlock(2 * coarse, coarse, **layer_cfg) for _, coarse in channel_pairs)
        self.outputs = nn.ModuleList(ConvModule(width, 2 * width, 3, padding=1, **layer_cfg) for width in widths)

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """Fuse feature maps (B, C, H, W), finest first; the shapes are preserved."""
        features = [*inputs[:-1], self.top(inputs[-1])]
        for level in reversed(range(len(self.top_down))):
            upsampled = F.interpolate(self.reducers[level](features[level + 1]), scale_factor=2.0)
            features[level] = self.top_down[level](torch.cat([self.laterals[level](features[level]), upsampled], dim=1))
        for level, (downsample, block) in enumerate(zip(self.downsamplers, self.bottom_up, strict=True)):
            features[level + 1] = block(torch.cat([downsample(features[level]), features[level + 1]], dim=1))
        return tuple(output(x) for output, x in zip(self.outputs, features, strict=True))
