"""YOLO-EV's multi-branch group-enhanced fusion attention (MGEFA).

This is a reconstruction. The paper describes the components but not their sizes, and reports parameter counts only
to 0.1 M. The defaults match all four counts in its Table 2 that include the block.
"""

import math
from typing import Any

from mmyolo.models.layers import CSPLayerWithTwoConv
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import build_conv_module


def _build_pooling_matrix(input_size: int, output_size: int) -> list[list[float]]:
    """Return adaptive average pooling along one axis as an (output_size, input_size) matrix."""
    spans = [
        range(i * input_size // output_size, math.ceil((i + 1) * input_size / output_size)) for i in range(output_size)
    ]
    return [[(j in span) / len(span) for j in range(input_size)] for span in spans]


def _pool_axis(x: Tensor, dim: int, size: int) -> Tensor:
    """Adaptive average pooling of (B, H, W, C) along H (``dim`` 1) or W (2), which ONNX has no operator for."""
    batch_size, height, width, channels = (int(length) for length in x.shape)
    if dim == 2:
        return x.new_tensor([[_build_pooling_matrix(width, size)]]) @ x
    pooled = x.new_tensor([_build_pooling_matrix(height, size)]) @ x.reshape(batch_size, height, width * channels)
    return pooled.reshape(batch_size, size, width, channels)


@MODELS.register_module()
class LSE(nn.Module):
    """Channel attention that averages a local gate, on a coarse grid, and a global one (Wan et al. 2023, MLCA).

    Args:
        in_channels: Input and output channels.
        grid_size: Cells of the local gate along each axis.
    """

    def __init__(self, in_channels: int, grid_size: int = 5) -> None:
        super().__init__()
        kernel_size = int((math.log2(in_channels) + 1) / 2) | 1
        self.grid_size = grid_size
        self.local_conv = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2, bias=False)
        self.global_conv = nn.Conv1d(1, 1, kernel_size, padding=kernel_size // 2, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Gate features of shape (B, C, H, W)."""
        batch_size, channels, height, width = (int(length) for length in x.shape)
        size = self.grid_size
        cells = _pool_axis(_pool_axis(x.permute(0, 2, 3, 1), 1, size), 2, size).reshape(
            batch_size, size * size, channels
        )
        local_logits = self.local_conv(cells.reshape(batch_size, 1, -1)).reshape(batch_size, size * size, channels)
        global_logits = self.global_conv(cells.mean(dim=1, keepdim=True))  # (B, 1, C)
        gate = ((local_logits.sigmoid() + global_logits.sigmoid()) / 2).reshape(batch_size, size, size, channels)
        return x * _pool_axis(_pool_axis(gate, 2, width), 1, height).permute(0, 3, 1, 2)


@MODELS.register_module()
class MGEFA(nn.Module):
    """Add to the input a 1x1 and a 3x3 grouped convolution of it, each gated by its own :class:`LSE`.

    Args:
        in_channels: Input and output channels; a multiple of ``group_channels``.
        group_channels: Channels in each group of the convolutions.
    """

    def __init__(self, in_channels: int, group_channels: int = 4) -> None:
        super().__init__()
        if group_channels < 1 or in_channels % group_channels:
            raise ValueError(f'group_channels must divide in_channels ({in_channels}), got {group_channels}')
        groups = in_channels // group_channels
        self.branches = nn.ModuleList(
            nn.Sequential(
                build_conv_module(in_channels, in_channels, size, groups=groups, act_cfg=dict(type='ReLU')),
                LSE(in_channels),
            )
            for size in (1, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        """Refine features of shape (B, C, H, W); the shape is preserved."""
        return x + self.branches[0](x) + self.branches[1](x)


@MODELS.register_module()
class MGEFAC2f(CSPLayerWithTwoConv):
    """YOLOv8's C2f, whose arguments it takes, followed by :class:`MGEFA`."""

    def __init__(self, in_channels: int, out_channels: int, group_channels: int = 4, **kwargs: Any) -> None:
        super().__init__(in_channels, out_channels, **kwargs)
        self.attention = MGEFA(out_channels, group_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W)."""
        return self.attention(super().forward(x))
