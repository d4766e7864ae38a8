"""The ``plugins`` argument that all backbones share: shape-preserving modules appended to their stages."""

from collections.abc import Sequence
from typing import Any

from mmyolo.registry import MODELS
from torch import nn


def build_stage_plugins(
    plugins: Sequence[dict] | None, stage_index: int, num_stages: int, in_channels: int
) -> list[nn.Module]:
    """Build the plugins that follow one backbone stage.

    Args:
        plugins: Entries in MMYOLO's format, or None. ``cfg`` is the config of a registered module that takes
            ``in_channels`` and preserves the shape (B, C, H, W). The optional ``stages`` has one boolean per stage;
            by default the plugin follows every stage.
        stage_index: Zero-based index of the stage, not counting the stem.
        num_stages: Number of stages in the backbone.
        in_channels: Output channels of the stage.
    """
    modules = []
    for plugin in plugins or ():
        if not isinstance(plugin, dict) or 'cfg' not in plugin:
            raise ValueError(f"plugins must be a list such as [dict(cfg=dict(type='SEGate'))], got {plugins!r}")
        stages = plugin.get('stages')
        if stages is not None and len(stages) != num_stages:
            raise ValueError(f'plugins: stages must have one boolean for each of {num_stages} stages, got {stages}')
        if stages is None or stages[stage_index]:
            modules.append(MODELS.build({**plugin['cfg'], 'in_channels': in_channels}))
    return modules


class StagePluginMixin:
    """Make a subclass of MMYOLO's ``BaseBackbone`` build its plugins with :func:`build_stage_plugins`."""

    num_stages: int
    widen_factor: float

    def make_stage_plugins(self, plugins: list[dict], stage_idx: int, setting: Any) -> list[nn.Module]:
        """Build the plugins of a stage with ``setting[1]`` output channels before ``widen_factor``."""
        return build_stage_plugins(plugins, stage_idx, self.num_stages, int(setting[1] * self.widen_factor))
