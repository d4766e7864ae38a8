"""The ResNet-D variant that RT-DETR uses."""

from collections.abc import Sequence
from typing import Any

from mmcv.cnn import build_norm_layer
from mmdet.models.backbones import ResNetV1d
from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.backbones.plugins import build_stage_plugins


@MODELS.register_module()
class ResNetVd(ResNetV1d):
    """MMDetection's ``ResNetV1d``, with a 1x1 convolution on the first shortcut even if the channels are unchanged.

    Args:
        plugins: Modules appended to the stages; see :func:`build_stage_plugins`. Entries with a ``position`` are
            passed to MMDetection, which inserts them into each bottleneck.
        **kwargs: Arguments of ``ResNetV1d``.
    """

    def __init__(self, plugins: Sequence[dict] | None = None, **kwargs: Any) -> None:
        block_plugins = [plugin for plugin in plugins or () if 'position' in plugin]
        stage_plugins = [plugin for plugin in plugins or () if 'position' not in plugin]
        super().__init__(plugins=block_plugins or None, **kwargs)
        first_block = self.layer1[0]
        if first_block.downsample is None:
            width = self.stem_channels
            norm = build_norm_layer(self.norm_cfg, width)[1]
            first_block.downsample = nn.Sequential(nn.Conv2d(width, width, 1, bias=False), norm)
        for index, name in enumerate(self.res_layers):
            channels = self.base_channels * 2**index * self.block.expansion
            getattr(self, name).extend(build_stage_plugins(stage_plugins, index, self.num_stages, channels))
        self._freeze_stages()
