"""BatchNorm for feature maps with fewer channels than the CPU's vector width.

In ``channels_last``, PyTorch vectorizes over channels, and 24 channels take four times as long as 32. The same memory
is therefore viewed with four times the channels and a quarter of the width, and the statistics are then combined.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmagri.models.layers.conv import YOLO_NORM

_PACKED_PIXELS = 4
_VECTOR_WIDTH = 32


def _reshape_channels(x: Tensor, channels: int) -> Tensor:
    """View the ``channels_last`` memory of (B, C, H, W) as (B, channels, H, W * C / channels)."""
    return x.permute(0, 2, 3, 1).reshape(x.shape[0], x.shape[2], -1, channels).permute(0, 3, 1, 2)


def _normalize_packed(packed: Tensor, mean: Tensor, var: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    mean, var, weight, bias = (value.repeat(_PACKED_PIXELS) for value in (mean, var, weight, bias))
    return F.batch_norm(packed, mean, var, weight, bias, eps=eps)


class _PackedBatchNormFunction(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, packed: Tensor, mean: Tensor, var: Tensor, weight: Tensor, bias: Tensor, eps: float
    ) -> Tensor:
        ctx.save_for_backward(packed, mean, var, weight)
        ctx.eps = eps
        return _normalize_packed(packed, mean, var, weight, bias, eps)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        grad = grads[0].contiguous(memory_format=torch.channels_last)
        packed, mean, var, weight = ctx.saved_tensors
        tiled = (value.repeat(_PACKED_PIXELS) for value in (weight, mean, var))
        sums = torch.ops.aten.native_batch_norm_backward(
            grad, packed, *tiled, None, None, False, ctx.eps, [False, True, True]
        )
        grad_weight, grad_bias = (value.view(_PACKED_PIXELS, -1).sum(dim=0) for value in sums[1:])
        scale, count = weight * (var + ctx.eps).rsqrt(), packed.numel() / len(weight)
        # The gradient through the batch mean and variance is an affine function of the normalized input.
        grad_input = _normalize_packed(
            packed, mean, var, -scale * grad_weight / count, -scale * grad_bias / count, ctx.eps
        )
        grad_input.addcmul_(grad, scale.repeat(_PACKED_PIXELS).to(grad.dtype)[:, None, None])
        return grad_input, None, None, grad_weight, grad_bias, None


class NarrowBatchNorm2d(nn.BatchNorm2d):
    """``BatchNorm2d`` with YOLO's ``eps`` and ``momentum``, which trains faster on a CPU below 32 channels."""

    def __init__(self, channels: int) -> None:
        norm_cfg: dict[str, Any] = YOLO_NORM
        super().__init__(channels, eps=norm_cfg['eps'], momentum=norm_cfg['momentum'])

    def forward(self, x: Tensor) -> Tensor:
        """Normalize features of shape (B, C, H, W)."""
        channels = self.num_features
        if not (self.training and x.is_cpu and channels < _VECTOR_WIDTH and x.shape[3] % _PACKED_PIXELS == 0):
            return super().forward(x)
        assert self.running_mean is not None and self.running_var is not None and self.momentum is not None
        packed, count = _reshape_channels(x, _PACKED_PIXELS * channels), x.numel() / channels
        with torch.no_grad():
            dummy_stats = self.weight.new_zeros(2, _PACKED_PIXELS * channels)  # determines the dtype of the statistics
            means, variances = torch.batch_norm_update_stats(packed, dummy_stats[0], dummy_stats[1], 0.0)
            variance_of_means, mean = torch.var_mean(means.view(_PACKED_PIXELS, -1), dim=0, correction=0)
            var = variances.view(_PACKED_PIXELS, -1).mean(dim=0) + variance_of_means
            self.running_mean.lerp_(mean, self.momentum)
            self.running_var.lerp_(var * count / (count - 1), self.momentum)
        return _reshape_channels(
            _PackedBatchNormFunction.apply(packed, mean, var, self.weight, self.bias, self.eps), channels
        )
