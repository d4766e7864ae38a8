"""EMO-1M (Zhang et al. 2023) as ESPPD-YOLO uses it: a gate in every block, and SPPF instead of the classifier."""

from typing import Any, NamedTuple

from mmyolo.models.layers import SPPFBottleneck
from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.backbones.staged import StagedBackbone
from mmagri.models.layers.irmb import IRMB, ChannelLayerNorm, build_gated_depthwise
from mmagri.models.layers.narrow_norm import NarrowBatchNorm2d


class _StageSetting(NamedTuple):
    in_channels: int
    out_channels: int
    num_blocks: int
    expansion: float
    kernel_size: int
    head_channels: int | None


_STAGES = (
    _StageSetting(24, 32, 2, 2.0, 3, None),
    _StageSetting(32, 48, 2, 2.5, 3, None),
    _StageSetting(48, 80, 8, 3.0, 5, 20),
    _StageSetting(80, 168, 3, 3.5, 5, 21),
)
_SPPF_CHANNELS = 512


@MODELS.register_module()
class EMO(StagedBackbone):
    """Outputs 48, 80 and 512 channels at strides 8, 16 and 32. With Coordinate Attention it is the paper's EMCA.

    Args:
        gate_cfg: The gate after each of the 16 depthwise convolutions: ``CoordinateAttention``, ``CBAMGate``,
            ``SEGate``, ``EMAGate``, any registered module that takes ``in_channels``, or None.
        drop_path_rate: Stochastic depth rate of the last block, increasing linearly from 0 in the first.
        **kwargs: See :class:`StagedBackbone`.
    """

    def __init__(self, gate_cfg: dict | None = None, drop_path_rate: float = 0.04036, **kwargs: Any) -> None:
        self.gate_cfg = gate_cfg
        self.drop_path_rate = drop_path_rate
        super().__init__(_STAGES, **kwargs)

    def build_stem_layer(self) -> nn.Module:
        """Build a stride-2 convolution and a depthwise block with no expansion or residual connection."""
        channels = _STAGES[0].in_channels
        return nn.Sequential(
            nn.Conv2d(self.input_channels, channels, 3, 2, 1),
            NarrowBatchNorm2d(channels),
            build_gated_depthwise(channels, 3, 1, self.gate_cfg),
            nn.Conv2d(channels, channels, 1, bias=False),
        )

    def build_stage_layer(self, stage_idx: int, setting: _StageSetting) -> list[nn.Module]:
        """Build a stride-2 block with twice the expansion and no attention, followed by residual blocks."""
        in_channels, channels, num_blocks, expansion, kernel_size, head_channels = setting
        depths = [stage.num_blocks for stage in _STAGES]
        block_options: dict[str, Any] = dict(
            out_channels=channels, kernel_size=kernel_size, layer_norm=head_channels is not None, gate_cfg=self.gate_cfg
        )
        layers: list[nn.Module] = [IRMB(in_channels, int(2 * expansion * in_channels), stride=2, **block_options)]
        for index in range(1, num_blocks):
            rate = self.drop_path_rate * (sum(depths[:stage_idx]) + index) / (sum(depths) - 1)
            layers.append(
                IRMB(
                    channels,
                    int(expansion * channels),
                    head_channels=head_channels,
                    drop_path_rate=rate,
                    **block_options,
                )
            )
        if stage_idx == len(_STAGES) - 1:
            layers += [ChannelLayerNorm(channels), SPPFBottleneck(channels, _SPPF_CHANNELS)]
        return layers

    def make_stage_plugins(self, plugins: list[dict], stage_idx: int, setting: _StageSetting) -> list[nn.Module]:
        """Build a stage's plugins. Those of the last stage follow SPPF and take its output channels."""
        if stage_idx == len(_STAGES) - 1:
            setting = setting._replace(out_channels=_SPPF_CHANNELS)
        return super().make_stage_plugins(plugins, stage_idx, setting)
