"""Base class of the YOLO backbones."""

from collections.abc import Sequence
from typing import Any

from mmyolo.models.backbones import BaseBackbone
from torch import nn

from mmagri.models.backbones.plugins import StagePluginMixin
from mmagri.models.layers.conv import build_conv_module


class StagedBackbone(StagePluginMixin, BaseBackbone):
    """A stride-2 stem followed by stride-2 stages. It outputs the feature maps at stride 8 and coarser.

    Args:
        stages: One tuple per stage, starting with its input and output channels.
        **kwargs: ``out_indices``, ``frozen_stages``, ``norm_eval``, ``plugins``, ``input_channels`` and ``init_cfg``,
            as for every MMYOLO backbone.
    """

    def __init__(self, stages: Sequence[tuple], **kwargs: Any) -> None:
        if unsupported_names := sorted({'widen_factor', 'deepen_factor', 'norm_cfg', 'act_cfg'} & kwargs.keys()):
            raise TypeError(
                f'{type(self).__name__} does not accept {", ".join(unsupported_names)}; set _delete_=True in its config'
            )
        kwargs.setdefault('out_indices', tuple(range(2, len(stages) + 1)))
        super().__init__(list(stages), **kwargs)

    def build_stem_layer(self) -> nn.Module:
        """Build a 3x3 convolution of stride 2."""
        return build_conv_module(self.input_channels, self.arch_setting[0][0], 3, 2)

    def init_weights(self) -> None:
        """Apply ``init_cfg`` if it is set; otherwise use PyTorch's default initialization, as YOLOv8 does."""
        if self.init_cfg is not None:
            super().init_weights()
            return
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                module.reset_parameters()
