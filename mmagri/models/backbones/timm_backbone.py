"""Backbones and ImageNet weights from timm."""

from collections.abc import Sequence
from typing import Any, cast

import timm
import torch
from mmengine.model import BaseModule
from mmengine.registry import WEIGHT_INITIALIZERS
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.core.errors import ModelError, format_suggestion
from mmagri.core.logging import logger
from mmagri.models.backbones.plugins import build_stage_plugins
from mmagri.models.layers.conv import RELU, build_conv_module
from mmagri.models.layers.depthwise import DepthwiseConv2d

_FEATURE_OPTIONS: dict[str, Any] = dict(features_only=True, out_indices=(-3, -2, -1))


def _load_imagenet_weights(name: str, module_name: str, **model_options: Any) -> dict[str, Tensor]:
    """Return a timm model's pretrained state dict, downloading it unless it is in the Hugging Face cache."""
    logger.info(
        f'{module_name} starts from the ImageNet weights timm/{name} (downloaded from Hugging Face on first use)'
    )
    try:
        return timm.create_model(name, pretrained=True, **model_options).state_dict()
    except (OSError, RuntimeError) as error:
        raise ModelError(
            f'Could not download the ImageNet weights timm/{name}: {error}\n'
            'Connect to the internet once, pass --weights, or use a config that trains from scratch.'
        ) from error


@WEIGHT_INITIALIZERS.register_module()
class TimmWeights:
    """An ``init_cfg`` type that loads the weights of a timm model with the same state dict keys.

    Nothing is downloaded until ``init_weights`` runs. Unlike ``Pretrained``, a missing key is an error, because a
    frozen layer would keep its random weights.

    Args:
        name: The model's name in timm, such as ``resnet50.a1_in1k``.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, module: nn.Module) -> None:
        """Load the weights into ``module``."""
        module_name = type(module).__name__
        source_state, target_state = _load_imagenet_weights(self.name, module_name), module.state_dict()
        if missing_keys := [
            key for key in target_state if key not in source_state or source_state[key].shape != target_state[key].shape
        ]:
            raise ModelError(
                f'timm/{self.name} does not match {module_name}: {len(missing_keys)} of {len(target_state)} tensors '
                f'have no match, such as {missing_keys[0]}. Specify weights of the same architecture in init_cfg.'
            )
        module.load_state_dict({key: source_state[key] for key in target_state})


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """A timm network with feature maps at strides 8, 16 and 32, projected to ``out_channels``.

    The input is RGB in [0, 1]. It is normalized with the statistics of the network's pretrained weights, so only
    ``name`` depends on the network.

    Args:
        name: The model's name in timm. Paths and hub URLs are rejected, because an untrusted checkpoint can set it.
        out_channels: Channels of each output level, finest first.
        pretrained: Whether ``init_weights`` loads the ImageNet weights.
        plugins: Modules applied to the three output levels; see :func:`build_stage_plugins`.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, out_channels: Sequence[int], pretrained: bool = False, plugins: Sequence[dict] | None = None
    ) -> None:
        super().__init__()
        if ':' in name or not timm.is_model(name):
            raise ValueError(f'timm has no model {name!r}{format_suggestion(name, timm.list_models())}')
        self.name, self.pretrained = name, pretrained
        try:
            self.network = cast(Any, timm.create_model(name, **_FEATURE_OPTIONS))
        except RuntimeError as error:
            raise ValueError(f'timm cannot build a feature extractor from {name!r}: {error}') from error
        if (strides := self.network.feature_info.reduction()) != [8, 16, 32]:
            raise ValueError(f'the last feature maps of {name!r} have strides {strides}, expected [8, 16, 32]')
        _replace_depthwise_convs(self.network)
        channel_pairs = zip(self.network.feature_info.channels(), out_channels, strict=True)
        self.adapters = nn.ModuleList(build_conv_module(*channels, act_cfg=RELU) for channels in channel_pairs)
        self.plugins = nn.ModuleList(
            nn.Sequential(*build_stage_plugins(plugins, index, len(out_channels), channels))
            for index, channels in enumerate(out_channels)
        )
        for key in ('mean', 'std'):
            self.register_buffer(key, torch.tensor(self.network.pretrained_cfg[key]).view(1, -1, 1, 1))

    def init_weights(self) -> None:
        """Load the ImageNet weights if ``pretrained`` is set; otherwise keep timm's initialization."""
        if self.pretrained:
            self.network.load_state_dict(_load_imagenet_weights(self.name, 'The backbone', **_FEATURE_OPTIONS))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        """Map images (B, 3, H, W) to three feature maps."""
        levels = self.network((x - self.mean) / self.std)
        return tuple(
            plugins(adapter(level)) for adapter, plugins, level in zip(self.adapters, self.plugins, levels, strict=True)
        )


def _replace_depthwise_convs(network: nn.Module) -> None:
    for name, conv in list(network.named_modules()):
        if type(conv) is nn.Conv2d and conv.groups > 1:
            depthwise_conv = DepthwiseConv2d(conv.in_channels, conv.kernel_size[0], conv.stride[0])
            if depthwise_conv.extra_repr() == conv.extra_repr():  # extra_repr lists every hyperparameter
                depthwise_conv.weight = conv.weight
                network.set_submodule(name, depthwise_conv)
