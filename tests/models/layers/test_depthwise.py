import pytest
import torch
import torch.nn.functional as F

from mmagri.models.layers.depthwise import DepthwiseConv2d


@pytest.mark.parametrize('dtype', [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize('size', [(1, 1), (2, 3), (8, 8), (9, 14)])
@pytest.mark.parametrize(('kernel_size', 'stride'), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 2)])
def test_output_and_gradients_match_conv2d(kernel_size, stride, size, dtype):
    torch.manual_seed(0)
    layer = DepthwiseConv2d(6, kernel_size, stride).to(dtype, memory_format=torch.channels_last)
    x = torch.randn(2, 6, *size, dtype=dtype).to(memory_format=torch.channels_last).requires_grad_()
    output, reference_output = (
        layer(x),
        F.conv2d(x.double(), layer.weight.double(), None, stride, kernel_size // 2, 1, 6),
    )
    grad = torch.randn_like(output)
    actual_tensors = output, *torch.autograd.grad(output, (x, layer.weight), grad)
    expected_tensors = reference_output, *torch.autograd.grad(reference_output, (x, layer.weight), grad.double())
    for actual, expected in zip(actual_tensors, expected_tensors, strict=True):
        assert (actual - expected).abs().max() <= 8 * torch.finfo(dtype).eps * expected.abs().max()
