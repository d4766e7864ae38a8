"""Plugins for backbones that have no ``plugins`` argument of their own, or not MMYOLO's."""

import inspect
from annotationlib import Format
from collections.abc import Sequence
from typing import Any

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.backbones.plugins import build_stage_plugins

_PROBE_SIZE = 64
# MMYOLO passes the plugins of these the wrong channel count.
_MISCOUNTING_TYPES = 'PPYOLOECSPResNet', 'YOLOv7Backbone'


def route_plugins(backbone_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return a config in which :func:`attach_output_plugins` builds the plugins that the backbone cannot."""
    with MODELS.switch_scope_and_registry(backbone_cfg.get('_scope_', 'mmyolo')) as registry:
        backbone_type = registry.get(str(backbone_cfg.get('type')))
    if backbone_type is None or not isinstance(plugins := backbone_cfg['plugins'], list | tuple):
        return backbone_cfg  # building it reports the error
    parameters = inspect.signature(backbone_type, annotation_format=Format.FORWARDREF).parameters
    takes_plugins = 'plugins' in parameters or any(item.kind is item.VAR_KEYWORD for item in parameters.values())
    is_mmdet_type = backbone_type.__module__.startswith('mmdet.')
    if takes_plugins and not is_mmdet_type and backbone_type.__name__ not in _MISCOUNTING_TYPES:
        return backbone_cfg
    block_plugins = [plugin for plugin in plugins if 'position' in plugin]  # the format of MMDetection's ResNet
    if len(block_plugins) == len(plugins):
        return backbone_cfg
    inner_cfg = {key: value for key, value in backbone_cfg.items() if key != 'plugins'}
    return dict(
        type='OutputPlugins',
        backbone=inner_cfg | (dict(plugins=block_plugins) if block_plugins else {}),
        plugins=[plugin for plugin in plugins if 'position' not in plugin],
    )


def _apply_output_plugins(backbone: Any, inputs: Any, features: Sequence[Tensor]) -> tuple[Tensor, ...]:
    return tuple(plugins(level) for plugins, level in zip(backbone.output_plugins, features, strict=True))


@MODELS.register_module(name='OutputPlugins')
def attach_output_plugins(backbone: dict[str, Any], plugins: Sequence[dict]) -> nn.Module:
    """Build a backbone, with plugins on its output levels. Its own state dict keys are unchanged.

    Args:
        backbone: The backbone's config.
        plugins: See :func:`build_stage_plugins`. Each output level is a stage.
    """
    module = MODELS.build(backbone)
    training_by_module = {child: child.training for child in module.modules()}
    module.eval()
    with torch.no_grad():
        features = module(torch.zeros(1, 3, _PROBE_SIZE, _PROBE_SIZE))
    for child, training in training_by_module.items():
        child.training = training
    module.output_plugins = nn.ModuleList(
        nn.Sequential(*build_stage_plugins(plugins, index, len(features), level.shape[1]))
        for index, level in enumerate(features)
    )
    module.register_forward_hook(_apply_output_plugins)
    return module
