"""GELAN, the aggregation block of YOLOv9 (Wang et al. 2024), where it is called RepNCSPELAN4."""

from collections.abc import Callable
from functools import partial

import torch
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import YOLO_ACT, YOLO_NORM, build_conv_module
from mmagri.models.layers.rep_conv import RepConv


class RepCSP(nn.Module):
    """A cross-stage partial block of RepConv and 3x3 convolution pairs, at half the output channels."""

    def __init__(
        self, in_channels: int, out_channels: int, num_blocks: int, conv: Callable, rep_conv: Callable
    ) -> None:
        super().__init__()
        hidden_channels = out_channels // 2
        self.main_conv = conv(in_channels, hidden_channels)
        self.short_conv = conv(in_channels, hidden_channels)
        self.blocks = nn.ModuleList(
            nn.Sequential(rep_conv(hidden_channels), conv(hidden_channels, hidden_channels, 3))
            for _ in range(num_blocks)
        )
        self.final_conv = conv(2 * hidden_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W)."""
        main = self.main_conv(x)
        for block in self.blocks:
            main = main + block(main)
        return self.final_conv(torch.cat([main, self.short_conv(x)], dim=1))


@MODELS.register_module()
class GELAN(nn.Module):
    """Chain two branches on half of a projection, then fuse the projection with both results.

    Args:
        in_channels: Input channels.
        out_channels: Output channels.
        mid_channels: Channels of the projection; even.
        branch_channels: Channels of each branch; even.
        num_blocks: Residual blocks in each RepCSP. With 0, a branch is only its 3x3 convolution, which is
            YOLOv9's ELAN1.
        identity: Whether each RepConv has an identity branch.
        norm_cfg: Config of the normalization layers.
        act_cfg: Config of the activation layers.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        mid_channels: int,
        branch_channels: int,
        num_blocks: int = 1,
        identity: bool = True,
        norm_cfg: dict = YOLO_NORM,
        act_cfg: dict = YOLO_ACT,
    ) -> None:
        super().__init__()
        if mid_channels % 2 or branch_channels % 2:
            raise ValueError(f'mid_channels and branch_channels must be even, got {mid_channels} and {branch_channels}')
        conv = partial(build_conv_module, norm_cfg=norm_cfg, act_cfg=act_cfg)
        rep_conv = partial(RepConv, identity=identity, norm_cfg=norm_cfg, act_cfg=act_cfg)

        def build_branch(channels: int) -> nn.Module:
            if num_blocks == 0:
                return conv(channels, branch_channels, 3)
            csp = RepCSP(channels, branch_channels, num_blocks, conv, rep_conv)
            return nn.Sequential(csp, conv(branch_channels, branch_channels, 3))

        self.main_conv = conv(in_channels, mid_channels)
        self.branch1 = build_branch(mid_channels // 2)
        self.branch2 = build_branch(branch_channels)
        self.final_conv = conv(mid_channels + 2 * branch_channels, out_channels)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H, W)."""
        projected = self.main_conv(x)
        branch1_output = self.branch1(
            projected[:, projected.shape[1] // 2 :]
        )  # an unused chunk would be an output in NCNN
        return self.final_conv(torch.cat([projected, branch1_output, self.branch2(branch1_output)], dim=1))
