"""The four attention gates that the ESPPD-YOLO paper compares in its backbone.

Each takes ``in_channels`` and preserves the shape (B, C, H, W), so it is also a valid backbone plugin. The paper
gives no layer sizes; these reproduce its parameter counts.
"""

import torch
from mmcv.cnn import build_norm_layer
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmagri.models.layers.conv import YOLO_NORM


def _compute_mean(x: Tensor, *dims: int) -> Tensor:
    """Average (B, C, H, W) over ``dims``, keeping the reduced dimensions.

    The gradient of ``Tensor.mean`` is channels-first, and adding it to a ``channels_last`` gradient takes three times
    as long as the rest of a gate. Averaging a channels-last view gives both the same memory format.
    """
    if not x.requires_grad:
        return x.mean(dim=dims, keepdim=True)
    return x.permute(0, 2, 3, 1).mean(dim=[(0, 3, 1, 2)[dim] for dim in dims], keepdim=True).permute(0, 3, 1, 2)


def _pool_strips(x: Tensor) -> Tensor:
    """Concatenate the row means and column means of (B, C, H, W) into (B, C, H + W, 1)."""
    if torch.compiler.is_exporting():  # OpenVINO pools faster than it averages over one axis
        height, width = x.shape[2:]
        rows, columns = nn.functional.avg_pool2d(x, (1, width)), nn.functional.avg_pool2d(x, (height, 1))
    else:
        rows, columns = _compute_mean(x, 3), _compute_mean(x, 2)
    return torch.cat([rows, columns.transpose(2, 3)], dim=2)


@MODELS.register_module()
class CoordinateAttention(nn.Module):
    """Scale each channel by one weight per row and one per column (Hou et al. 2021)."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        hidden_channels = max(8, in_channels // 32)
        self.squeeze = nn.Sequential(
            nn.Conv2d(in_channels, hidden_channels, 1), build_norm_layer(YOLO_NORM, hidden_channels)[1], nn.Hardswish()
        )
        self.row_conv = nn.Conv2d(hidden_channels, in_channels, 1)
        self.column_conv = nn.Conv2d(hidden_channels, in_channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        """Gate features of shape (B, C, H, W)."""
        rows, columns = self.squeeze(_pool_strips(x)).split(list(x.shape[2:]), dim=2)
        row_gate = self.row_conv(rows).sigmoid()  # (B, C, H, 1)
        column_gate = self.column_conv(columns.transpose(2, 3)).sigmoid()  # (B, C, 1, W)
        return x * row_gate * column_gate


@MODELS.register_module()
class CBAMGate(nn.Module):
    """A channel gate, then a spatial gate (Woo et al. 2018), with no bottleneck and no max-pooled channel path."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.channel_conv = nn.Conv2d(in_channels, in_channels, 1)
        self.spatial_conv = nn.Conv2d(2, 1, 7, padding=3, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Gate features of shape (B, C, H, W)."""
        x = x * self.channel_conv(_compute_mean(x, 2, 3)).sigmoid()
        channel_statistics = torch.cat([_compute_mean(x, 1), x.amax(dim=1, keepdim=True)], dim=1)  # (B, 2, H, W)
        return x * self.spatial_conv(channel_statistics).sigmoid()


@MODELS.register_module()
class SEGate(nn.Module):
    """Squeeze and excitation (Hu et al. 2018), with no bottleneck and no biases."""

    def __init__(self, in_channels: int) -> None:
        super().__init__()
        self.excite = nn.Sequential(
            nn.Conv2d(in_channels, in_channels, 1, bias=False),
            nn.ReLU(),
            nn.Conv2d(in_channels, in_channels, 1, bias=False),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Gate features of shape (B, C, H, W)."""
        return x * self.excite(_compute_mean(x, 2, 3)).sigmoid()


@MODELS.register_module()
class EMAGate(nn.Module):
    """Efficient multi-scale attention (Ouyang et al. 2023): one spatial gate per channel group.

    The groups share weights. They run sequentially, because NCNN cannot merge them into the batch dimension, and in
    channels-first format, because CPU normalization and reduction over few channels are slow in ``channels_last``.

    Args:
        in_channels: Input and output channels; a multiple of ``groups``.
        groups: Number of channel groups.
    """

    def __init__(self, in_channels: int, groups: int = 4) -> None:
        super().__init__()
        if in_channels % groups:
            raise ValueError(f'in_channels must be a multiple of groups ({groups}), got {in_channels}')
        width = in_channels // groups
        self.groups = groups
        self.strip_conv = nn.Conv2d(width, width, 1)
        self.norm = nn.GroupNorm(width, width)
        self.local_conv = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        """Gate features of shape (B, C, H, W)."""
        gated = torch.cat([self._gate_group(group) for group in x.contiguous().chunk(self.groups, dim=1)], dim=1)
        # Adjacent layers need channels_last for a fast backward pass; inference does not benefit.
        return gated.to(memory_format=torch.channels_last) if self.training else gated

    def _gate_group(self, x: Tensor) -> Tensor:
        rows, columns = self.strip_conv(_pool_strips(x)).sigmoid().contiguous().split(list(x.shape[2:]), dim=2)
        strip_features = self.norm((x * rows * columns.transpose(2, 3)).contiguous())
        local_features = self.local_conv(x).contiguous()
        strip_weights = strip_features.mean(dim=(2, 3), keepdim=True).softmax(dim=1)  # (B, width, 1, 1)
        local_weights = local_features.mean(dim=(2, 3), keepdim=True).softmax(dim=1)
        return x * (strip_weights * local_features + local_weights * strip_features).sum(dim=1, keepdim=True).sigmoid()
