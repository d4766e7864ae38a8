"""C2, the lighter variant of C2f in YOLOv8's P6 neck."""

from functools import partial

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import YOLO_ACT, YOLO_NORM, build_conv_module


@MODELS.register_module()
class C2(nn.Module):
    """Pass half of a projection through pairs of 3x3 convolutions. Unlike C2f, it uses no intermediate outputs.

    Args:
        in_channels: Input channels.
        out_channels: Output channels; even.
        num_blocks: Number of convolution pairs, without residual connections.
        norm_cfg: Config of the normalization layers.
        act_cfg: Config of the activation layers.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        num_blocks: int = 1,
        norm_cfg: dict = YOLO_NORM,
        act_cfg: dict = YOLO_ACT,
    ) -> None:
        super().__init__()
        if out_channels % 2:
            raise ValueError(f'out_channels must be even, got {out_channels}')
        conv, branch_channels = partial(build_conv_module, norm_cfg=norm_cfg, act_cfg=act_cfg), out_channels // 2
        self.main_conv = conv(in_channels, out_channels)
        self.blocks = nn.Sequential(*(conv(branch_channels, branch_channels, 3) for _ in range(2 * num_blocks)))
        self.final_conv = conv(out_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W)."""
        main, shortcut = self.main_conv(x).chunk(2, dim=1)
        return self.final_conv(torch.cat([self.blocks(main), shortcut], dim=1))
