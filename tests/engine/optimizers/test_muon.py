import pytest
import torch
from timm.optim import Muon

from mmagri.engine.optimizers.muon import MuonAdamW, orthogonalize_matrix


def compute_weight_change(optimizer_factory, shape, layout=torch.contiguous_format):
    """Return the change of a weight after three steps on seeded random gradients."""
    generator = torch.Generator().manual_seed(0)
    initial_weight = torch.randn(shape, generator=generator)
    weight = torch.nn.Parameter(initial_weight.clone(memory_format=layout))
    optimizer = optimizer_factory([weight], lr=0.01, weight_decay=0.1)
    for _ in range(3):
        weight.grad = torch.randn(shape, generator=generator).clone(memory_format=layout)
        optimizer.step()
    return weight.detach() - initial_weight


@pytest.mark.parametrize(
    ('shape', 'layout'),
    [
        ((32, 16, 3, 3), torch.channels_last),
        ((32, 16, 3, 3), torch.contiguous_format),
        ((64, 16, 1, 1), torch.channels_last),
        ((24, 48), torch.contiguous_format),
    ],
)
def test_matrix_update_matches_timm_muon(shape, layout):
    expected = compute_weight_change(
        lambda *args, **kw: Muon(*args, nesterov=True, ns_coefficients='original', **kw), shape
    )
    assert (compute_weight_change(MuonAdamW, shape, layout) - expected).norm() < 0.04 * expected.norm()
    assert (compute_weight_change(torch.optim.AdamW, shape, layout) - expected).norm() > 0.3 * expected.norm()


@pytest.mark.parametrize('shape', [(), (64,), (64, 1, 3, 3), (4, 64, 1, 1)])
def test_other_parameters_match_adamw(shape):
    assert torch.equal(compute_weight_change(MuonAdamW, shape), compute_weight_change(torch.optim.AdamW, shape))


def test_float16_overflow_skips_the_step():
    weight, scaler = torch.nn.Parameter(torch.ones(16, 16)), torch.amp.GradScaler('cpu')
    optimizer = MuonAdamW([weight], fused=True)
    scaler.scale((weight * torch.inf).sum()).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    assert torch.equal(weight, torch.ones(16, 16))


@pytest.mark.parametrize(('shape', 'rank'), [((96, 864), 96), ((96, 864), 1), ((64, 16), 2), ((32, 32), 0)])
def test_gram_iteration_matches_the_polynomial_of_the_singular_values(shape, rank):
    torch.manual_seed(0)
    matrix = torch.randn(shape[0], rank) @ torch.randn(rank, shape[1])
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.norm().clamp(min=1e-7)
    for _ in range(5):
        values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
    expected = left * values @ right
    assert (orthogonalize_matrix(matrix) - expected).norm() <= 2e-3 * expected.norm()
