"""YOLOv8's path aggregation neck, for any widths and any number of levels."""

from collections.abc import Sequence

from mmyolo.models.layers import CSPLayerWithTwoConv
from mmyolo.models.necks import YOLOv8PAFPN
from mmyolo.registry import MODELS
from torch import nn

from mmagri.models.layers.conv import YOLO_ACT, YOLO_NORM, build_conv_module


@MODELS.register_module()
class PAN(YOLOv8PAFPN):
    """Fuse levels top-down and then bottom-up, with C2f blocks. Override :meth:`build_fusion` for another block.

    MMYOLO's ``YOLOv8PAFPN`` builds mismatched layers unless ``in_channels`` equals ``out_channels``.

    Args:
        in_channels: Channels of each input level, finest first.
        out_channels: Channels of each output level.
        num_blocks: Number of bottlenecks in each fusion block.
        norm_cfg: Config of the normalization layers.
        act_cfg: Config of the activation layers.
        init_cfg: MMEngine's weight initialization config.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: Sequence[int],
        num_blocks: int = 1,
        norm_cfg: dict = YOLO_NORM,
        act_cfg: dict = YOLO_ACT,
        init_cfg: dict | None = None,
    ) -> None:
        if len(in_channels) != len(out_channels):
            raise ValueError(f'in_channels {in_channels} and out_channels {out_channels} must have the same length')
        self.num_blocks = num_blocks
        self.layer_cfg = dict(norm_cfg=norm_cfg, act_cfg=act_cfg)
        super().__init__(list(in_channels), list(out_channels), init_cfg=init_cfg, **self.layer_cfg)

    def build_fusion(self, in_channels: int, level: int) -> nn.Module:
        """Build the block that maps two concatenated feature maps to ``out_channels[level]``.

        Args:
            in_channels: Channels of the concatenation.
            level: Index of the output level; 0 is the finest.
        """
        return CSPLayerWithTwoConv(
            in_channels, self.out_channels[level], num_blocks=self.num_blocks, add_identity=False, **self.layer_cfg
        )

    def get_lateral_channels(self, level: int) -> int:
        """Return the channels of an input level after its reduce layer."""
        return self.in_channels[level]

    def get_downsampled_channels(self, level: int) -> int:
        """Return the channels of an output level after its downsample layer."""
        return self.out_channels[level]

    def _get_top_down_channels(self, level: int) -> int:
        return self.get_lateral_channels(level) if level == len(self.in_channels) - 1 else self.out_channels[level]

    def build_top_down_layer(self, idx: int) -> nn.Module:
        """Fuse level ``idx``, upsampled, into the next finer one."""
        return self.build_fusion(self._get_top_down_channels(idx) + self.get_lateral_channels(idx - 1), idx - 1)

    def build_downsample_layer(self, idx: int) -> nn.Module:
        """Build a 3x3 convolution of stride 2."""
        return build_conv_module(self.out_channels[idx], self.get_downsampled_channels(idx), 3, 2, 1, **self.layer_cfg)

    def build_bottom_up_layer(self, idx: int) -> nn.Module:
        """Fuse level ``idx``, downsampled, into the next coarser one."""
        return self.build_fusion(self.get_downsampled_channels(idx) + self._get_top_down_channels(idx + 1), idx + 1)
