"""EMO's inverted residual mobile block (Zhang et al. 2023). With Coordinate Attention it is ESPPD-YOLO's RMBCA."""

from mmcv.cnn.bricks import DropPath
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.depthwise import DepthwiseConv2d
from mmagri.models.layers.narrow_norm import NarrowBatchNorm2d
from mmagri.models.layers.window_attention import StridedWindowAttention


class ChannelLayerNorm(nn.LayerNorm):
    """LayerNorm over the channels of each pixel of (B, C, H, W). It copies nothing in ``channels_last``."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        """Normalize features of shape (B, C, H, W)."""
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def build_gated_depthwise(channels: int, kernel_size: int, stride: int, gate_cfg: dict | None) -> nn.Sequential:
    """Build a depthwise convolution, BatchNorm and SiLU, followed by the gate of ``gate_cfg`` unless it is None."""
    return nn.Sequential(
        DepthwiseConv2d(channels, kernel_size, stride),
        NarrowBatchNorm2d(channels),
        nn.SiLU(),
        nn.Identity() if gate_cfg is None else MODELS.build({**gate_cfg, 'in_channels': channels}),
    )


@MODELS.register_module()
class IRMB(nn.Module):
    """Normalization, optional attention, 1x1 expansion, gated depthwise convolution and 1x1 projection.

    Args:
        in_channels: Input channels.
        mid_channels: Channels after expansion.
        out_channels: Output channels. With stride 1 the block is residual, and this must equal ``in_channels``.
        kernel_size: Size of the depthwise kernel; odd.
        stride: Stride of the depthwise convolution.
        layer_norm: Use LayerNorm and GELU in the expansion instead of BatchNorm and SiLU.
        head_channels: Channels of one attention head, or None for no attention.
        gate_cfg: A registered module that takes ``in_channels`` and keeps its input's shape, or None.
        drop_path_rate: Probability that a residual block is skipped for a training sample.
    """

    def __init__(
        self,
        in_channels: int,
        mid_channels: int,
        out_channels: int,
        kernel_size: int = 3,
        stride: int = 1,
        layer_norm: bool = False,
        head_channels: int | None = None,
        gate_cfg: dict | None = None,
        drop_path_rate: float = 0.0,
    ) -> None:
        super().__init__()
        self.residual = stride == 1
        if self.residual and in_channels != out_channels:
            raise ValueError(f'with stride 1, out_channels must be in_channels ({in_channels}), got {out_channels}')
        self.expand = nn.Sequential(
            ChannelLayerNorm(in_channels) if layer_norm else NarrowBatchNorm2d(in_channels),
            *([StridedWindowAttention(in_channels, head_channels)] if head_channels else []),
            nn.Conv2d(in_channels, mid_channels, 1),
            nn.GELU() if layer_norm else nn.SiLU(),
        )
        self.local = build_gated_depthwise(mid_channels, kernel_size, stride, gate_cfg)
        self.project = nn.Conv2d(mid_channels, out_channels, 1, bias=False)
        self.drop_path = DropPath(drop_path_rate)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H / stride, W / stride), rounding up."""
        expanded = self.expand(x)
        if not self.residual:
            return self.project(self.local(expanded))
        return x + self.drop_path(self.project(expanded + self.local(expanded)))
