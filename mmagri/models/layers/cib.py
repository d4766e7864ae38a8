"""YOLOv10's compact inverted block (Wang et al. 2024), and the C2f built from it."""

import torch.nn.functional as F
from mmyolo.models.layers import CSPLayerWithTwoConv
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import build_conv_module, fuse_conv_bn


class RepDepthwise(nn.Module):
    """``SiLU(depthwise7x7(x) + depthwise3x3(x))``, reparameterized into one convolution for inference."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.large = build_conv_module(channels, channels, 7, groups=channels, act_cfg=None)
        self.small = build_conv_module(channels, channels, 3, groups=channels, act_cfg=None)

    def forward(self, x: Tensor) -> Tensor:
        """Filter each channel of (B, C, H, W); the shape is preserved."""
        return F.silu(self.large(x) if self.small is None else self.large(x) + self.small(x))

    def switch_to_deploy(self) -> None:
        """Fuse the BatchNorms and add the 3x3 kernel to the center of the 7x7 kernel."""
        if self.small is not None:
            for branch in (self.large, self.small):
                fuse_conv_bn(branch.conv, branch.norm)
                setattr(branch, branch.norm_name, nn.Identity())
            large, small = self.large.conv, self.small.conv
            large.weight = nn.Parameter(large.weight + F.pad(small.weight, (2, 2, 2, 2)))
            large.bias = nn.Parameter(large.bias + small.bias)
            self.small = None


class CIB(nn.Module):
    """A residual block with depthwise convolutions for spatial mixing and 1x1 convolutions for channel mixing."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(
            build_conv_module(channels, channels, 3, groups=channels),
            build_conv_module(channels, 2 * channels),
            RepDepthwise(2 * channels),
            build_conv_module(2 * channels, channels),
            build_conv_module(channels, channels, 3, groups=channels),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Refine features of shape (B, C, H, W); the shape is preserved."""
        return x + self.convs(x)


@MODELS.register_module()
class C2fCIB(CSPLayerWithTwoConv):
    """C2f whose bottlenecks are :class:`CIB` blocks.

    Args:
        in_channels: Input channels.
        out_channels: Output channels.
        num_blocks: Number of CIB blocks.
    """

    def __init__(self, in_channels: int, out_channels: int, num_blocks: int = 1) -> None:
        super().__init__(in_channels, out_channels, num_blocks=num_blocks)
        self.blocks = nn.ModuleList(CIB(self.mid_channels) for _ in range(num_blocks))
