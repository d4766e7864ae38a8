"""Large separable kernel attention (Lau et al. 2024), and the SPPF that YOLO-EV builds with it.

The paper does not give the kernel size; 11 is the customary one.
"""

import torch
from mmyolo.models.layers import SPPFBottleneck
from mmyolo.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class LSKA(nn.Module):
    """Multiply the input by a linear function of its 11x11 neighborhood, built from one-dimensional kernels.

    Args:
        in_channels: Input and output channels.
    """

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.convs = nn.Sequential(
            nn.Conv2d(in_channels, in_channels, (1, 3), padding=(0, 1), groups=in_channels),
            nn.Conv2d(in_channels, in_channels, (3, 1), padding=(1, 0), groups=in_channels),
            nn.Conv2d(in_channels, in_channels, (1, 5), padding=(0, 4), dilation=(1, 2), groups=in_channels),
            nn.Conv2d(in_channels, in_channels, (5, 1), padding=(4, 0), dilation=(2, 1), groups=in_channels),
            nn.Conv2d(in_channels, in_channels, 1),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Gate features of shape (B, C, H, W)."""
        return x * self.convs(x)


@MODELS.register_module()
class SPPF_LSKA(SPPFBottleneck):
    """SPPF with :class:`LSKA` on its four concatenated feature maps, before the last convolution.

    Args:
        in_channels: Input channels.
        out_channels: Output channels.
    """

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__(in_channels, out_channels)
        self.attention = LSKA(self.conv2.in_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W)."""
        features = [self.conv1(x)]
        for _ in range(3):
            features.append(self.poolings(features[-1]))
        return self.conv2(self.attention(torch.cat(features, dim=1)))
