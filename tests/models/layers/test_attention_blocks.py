"""Compare each attention block with a naive implementation of its definition, on odd sizes."""

import itertools
import math

import pytest
import torch
import torch.nn.functional as F

from mmagri.models.layers.gates import CBAMGate, CoordinateAttention, EMAGate, SEGate
from mmagri.models.layers.irmb import IRMB
from mmagri.models.layers.lska import LSKA
from mmagri.models.layers.mgefa import LSE, MGEFA
from mmagri.models.layers.psa import PixelAttention
from mmagri.models.layers.window_attention import StridedWindowAttention


def compute_window_attention(block, x):
    height, width = x.shape[2:]
    rows, columns = math.ceil(height / 7), math.ceil(width / 7)
    padded = torch.zeros(*x.shape[:2], 7 * rows, 7 * columns)
    padded[..., :height, :width] = x
    out = torch.zeros_like(padded)
    for image, row, column, head in itertools.product(range(len(x)), range(rows), range(columns), range(4)):
        tokens = padded[image, :, row::rows, column::columns].flatten(1).T
        head_slice = slice(8 * head, 8 * head + 8)
        weights = (block.query(tokens)[:, head_slice] @ block.key(tokens)[:, head_slice].T / math.sqrt(8)).softmax(1)
        out[image, head_slice, row::rows, column::columns] = (weights @ tokens[:, head_slice]).T.reshape(8, 7, 7)
    return out[..., :height, :width]


def compute_coordinate_attention(block, x):
    rows = block.row_conv(block.squeeze(F.adaptive_avg_pool2d(x, (None, 1))))
    columns = block.column_conv(block.squeeze(F.adaptive_avg_pool2d(x, (1, None))))
    return x * rows.sigmoid() * columns.sigmoid()


def compute_cbam(block, x):
    x = x * block.channel_conv(F.adaptive_avg_pool2d(x, 1)).sigmoid()
    return x * block.spatial_conv(torch.stack([x.mean(1), x.max(1).values], 1)).sigmoid()


def compute_se(block, x):
    first, second = (weight.flatten(1) for weight in block.parameters())
    return torch.einsum('bchw,bc->bchw', x, ((x.mean((2, 3)) @ first.T).relu() @ second.T).sigmoid())


def compute_ema(block, x):
    groups = x.reshape(4 * len(x), -1, *x.shape[2:])
    rows, columns = (block.strip_conv(groups.mean(dim, keepdim=True)).sigmoid() for dim in (3, 2))
    p, q = block.norm(groups * rows * columns), block.local_conv(groups)
    w = sum(torch.einsum('bc,bchw->bhw', a.mean((2, 3)).softmax(1), b) for a, b in ((p, q), (q, p)))
    return (groups * w.sigmoid()[:, None]).reshape(x.shape)


def compute_lse(block, x):
    gates = []
    for cells in F.adaptive_avg_pool2d(x, 5):
        sequence = torch.cat([cells[:, row, column] for row in range(5) for column in range(5)])
        local = block.local_conv(sequence[None]).reshape(5, 5, -1).permute(2, 0, 1)
        global_logits = block.global_conv(cells.mean((1, 2))[None]).reshape(-1, 1, 1)
        gates.append(F.adaptive_avg_pool2d((local.sigmoid() + global_logits.sigmoid()) / 2, x.shape[2:]))
    return x * torch.stack(gates)


def compute_pixel_attention(block, x):
    heads = [head.flatten(2).mT.split([32, 32, 64], 2) for head in block.qkv(x).split(128, 1)]
    attended = torch.cat([F.scaled_dot_product_attention(*head) for head in heads], 2).mT.reshape(x.shape)
    return block.project(attended + block.position(torch.cat([head[2] for head in heads], 2).mT.reshape(x.shape)))


CASES = {
    'window': (lambda channels: StridedWindowAttention(channels, 8), 32, compute_window_attention),
    'coordinate': (CoordinateAttention, 32, compute_coordinate_attention),
    'cbam': (CBAMGate, 32, compute_cbam),
    'se': (SEGate, 32, compute_se),
    'ema': (EMAGate, 32, compute_ema),
    'lse': (LSE, 32, compute_lse),
    'pixel': (PixelAttention, 128, compute_pixel_attention),
}


@pytest.fixture(autouse=True)
def seed_rng():
    torch.manual_seed(0)


@pytest.mark.parametrize('size', [(2, 3), (7, 7), (9, 23), (15, 4)])
@pytest.mark.parametrize('name', CASES)
@torch.no_grad()
def test_block_matches_reference_implementation(name, size):
    build_block, channels, compute_reference = CASES[name]
    block, x = build_block(channels).eval(), torch.randn(2, channels, *size)
    for parameter in block.parameters():
        parameter += 0.05 * torch.randn_like(
            parameter
        )  # norms start as the identity, which would hide swapped operands
    for layout in (torch.contiguous_format, torch.channels_last):
        torch.testing.assert_close(
            block(x.contiguous(memory_format=layout)), compute_reference(block, x), atol=2e-4, rtol=1e-4
        )


@pytest.mark.parametrize('name', CASES)
@torch.no_grad()
def test_block_supports_bfloat16_and_is_batch_independent(name):
    build_block, channels, _ = CASES[name]
    block = build_block(channels).eval()
    x = torch.randn(2, channels, 9, 11).contiguous(memory_format=torch.channels_last)
    expected = block(x)
    torch.testing.assert_close(block(x[1:]), expected[1:], atol=1e-4, rtol=1e-4)
    with torch.autocast('cpu', torch.bfloat16):
        assert (block(x.bfloat16()) - expected).norm() < 0.02 * expected.norm()


@torch.no_grad()
def test_lska_receptive_field_is_11x11():
    block, impulse = LSKA(4), torch.zeros(1, 4, 21, 21)
    impulse[..., 10, 10] = 1
    changed = (block.convs(impulse) - block.convs(0 * impulse)).abs().sum((0, 1)) > 1e-7
    assert changed[5:16, 5:16].all() and changed.sum() == 121


@pytest.mark.parametrize(('channels', 'kernel_size'), [(32, 3), (124, 3), (128, 5), (1024, 5)])
def test_mgefa_parameter_count(channels, kernel_size):
    assert sum(p.numel() for p in MGEFA(channels).parameters()) == 44 * channels + 4 * kernel_size


@torch.no_grad()
def test_irmb_has_an_inner_and_an_outer_residual_only_at_stride_one():
    x = torch.randn(2, 8, 9, 5)
    residual_block, strided_block = IRMB(8, 16, 8).eval(), IRMB(8, 16, 12, stride=2).eval()
    for block in (residual_block, strided_block):
        block.local[0].weight.zero_()
    torch.testing.assert_close(residual_block(x), x + residual_block.project(residual_block.expand(x)))
    torch.testing.assert_close(strided_block(x), torch.zeros(2, 12, 5, 3))
