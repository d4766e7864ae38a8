"""A depthwise convolution whose backward pass uses only the optimized CPU kernels.

oneDNN has no optimized kernel for the weight gradient of a depthwise kernel wider than 3, nor for the 16-bit input
gradient of a strided one. Its reference implementation is 10 to 100 times slower. Both gradients are computed exactly
from convolutions that do have optimized kernels.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MAX_FAST_KERNEL_WIDTH = 3


def _run_conv_backward(
    grad: Tensor, x: Tensor, weight: Tensor, stride: int, padding: int, output_mask: list[bool]
) -> Any:
    return torch.ops.aten.convolution_backward(
        grad, x, weight, None, [stride] * 2, [padding] * 2, [1, 1], False, [0, 0], len(weight), [*output_mask, False]
    )


def _compute_input_gradient(grad: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    padding = weight.shape[3] // 2
    if stride == 1 or x.dtype == torch.float32:
        return _run_conv_backward(grad, x, weight, stride, padding, [True, False])[0]
    dilated_grad = torch.zeros_like(x)
    dilated_grad[:, :, ::stride, ::stride] = grad
    return F.conv2d(dilated_grad, weight.flip(2, 3), None, 1, padding, 1, len(weight))


def _compute_weight_gradient(grad: Tensor, x: Tensor, weight: Tensor, stride: int) -> Tensor:
    kernel_size = weight.shape[3]
    # If the input is smaller than the kernel, oneDNN leaves taps that overlap only padding uninitialized.
    if kernel_size <= min(_MAX_FAST_KERNEL_WIDTH, *x.shape[2:]):
        return _run_conv_backward(grad, x, weight, stride, kernel_size // 2, [False, True])[1]
    padded, strip_gradients = F.pad(x, [kernel_size // 2] * 4), []
    span_y, span_x = ((length - 1) * stride for length in grad.shape[2:])
    for left in range(0, kernel_size, _MAX_FAST_KERNEL_WIDTH):  # vertical strips of the kernel
        strip = weight[..., left : left + _MAX_FAST_KERNEL_WIDTH]
        input_window = padded[:, :, : span_y + kernel_size, left : left + span_x + strip.shape[3]]
        input_window = input_window.contiguous(memory_format=torch.channels_last)
        strip_gradients.append(_run_conv_backward(grad, input_window, strip, stride, 0, [False, True])[1])
    return torch.cat(strip_gradients, dim=3)


class _DepthwiseConvFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return F.conv2d(x, weight, None, stride, weight.shape[3] // 2, 1, len(weight))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor, None]:
        grad = grads[0].contiguous(memory_format=torch.channels_last)
        x, weight = ctx.saved_tensors
        return (
            _compute_input_gradient(grad, x, weight, ctx.stride),
            _compute_weight_gradient(grad, x, weight, ctx.stride),
            None,
        )


class DepthwiseConv2d(nn.Conv2d):
    """A bias-free depthwise convolution with padding ``kernel_size // 2``.

    Args:
        channels: Input and output channels.
        kernel_size: Kernel height and width; odd.
        stride: Convolution stride.
    """

    def __init__(self, channels: int, kernel_size: int, stride: int = 1) -> None:
        super().__init__(channels, channels, kernel_size, stride, kernel_size // 2, groups=channels, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Map (B, C, H, W) to (B, C, H / stride, W / stride), rounding up."""
        if not (self.training and x.is_cpu):
            return super().forward(x)
        dtype = torch.get_autocast_dtype('cpu') if torch.is_autocast_enabled('cpu') else x.dtype
        return _DepthwiseConvFunction.apply(x.to(dtype), self.weight.to(dtype), self.stride[0])
