import pytest
import torch
from torch import nn

from mmagri.models.layers.narrow_norm import NarrowBatchNorm2d


@pytest.mark.parametrize('dtype', [torch.float32, torch.bfloat16])
@pytest.mark.parametrize('layout', [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize('size', [(1, 4), (5, 12), (3, 7)])
def test_output_gradients_and_statistics_match_batch_norm(size, layout, dtype):
    torch.manual_seed(0)
    narrow_norm, reference_norm = NarrowBatchNorm2d(24), nn.BatchNorm2d(24, eps=0.001, momentum=0.03)
    nn.init.normal_(narrow_norm.weight), nn.init.normal_(narrow_norm.bias)
    reference_norm.load_state_dict(narrow_norm.state_dict())
    x = (3 + torch.randn(3, 24, *size) + torch.arange(size[1])).to(dtype, memory_format=layout)
    grad = (1 + torch.randn(x.shape)).to(dtype)

    def run_forward_backward(norm, x):
        y = norm(x.requires_grad_())
        gradients = torch.autograd.grad(y, (x, norm.weight, norm.bias), grad.to(y.dtype))
        return y, *gradients, norm.running_mean, norm.running_var

    for actual, expected in zip(
        run_forward_backward(narrow_norm, x),
        run_forward_backward(reference_norm.double(), x.detach().double()),
        strict=True,
    ):
        assert (actual - expected).abs().max() <= (2e-5 if dtype == torch.float32 else 0.02) * expected.abs().max()
