import pytest
import torch
from mmcv.cnn import ConvModule
from timm.layers import BatchNormAct2d
from torch import nn

from mmagri.checkpoint.builder import build_model, build_model_from_cfg
from mmagri.config.loader import load_config
from mmagri.models.fusion import fuse_model
from mmagri.models.layers.cib import RepDepthwise
from mmagri.models.layers.rep_conv import RepConv


class NonConsecutiveNorm(nn.Module):
    """Registers a BatchNorm right after a convolution, but does not call them consecutively."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(4, 4, 1), nn.BatchNorm2d(4)

    def forward(self, x):
        return self.norm(self.conv(x) + x)


def list_batch_norms(model):
    return [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]


@torch.no_grad()
def assert_fusion_preserves_outputs(model, run_forward, x):
    """Compare outputs before and after fusion, with non-trivial BatchNorm statistics and affine parameters."""
    for norm in list_batch_norms(model):
        norm.momentum = 1.0
        norm.weight.uniform_(0.4, 0.8)
        norm.bias.uniform_(-0.5, 0.5)
    model.train()
    run_forward(x)
    model.eval()
    expected_outputs = run_forward(x)
    assert fuse_model(fuse_model(model)) is model
    for expected, actual in zip(expected_outputs, run_forward(x), strict=True):
        assert (actual - expected).norm() < 1e-3 * expected.norm()


@pytest.fixture(autouse=True)
def seed_rng():
    torch.manual_seed(0)


@pytest.mark.parametrize(
    ('build_block', 'conv_count', 'norm_count'),
    [
        (lambda: RepConv(4), 1, 0),
        (lambda: RepConv(4, identity=False), 1, 0),
        (lambda: RepDepthwise(4), 1, 0),
        (lambda: nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 6, 3, bias=False), nn.BatchNorm2d(6)), 1, 0),
        (lambda: nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 6, 3, padding=1)), 1, 1),
        (lambda: nn.Sequential(nn.Conv2d(4, 4, 1), BatchNormAct2d(4)), 1, 1),
        (lambda: ConvModule(4, 4, 1, norm_cfg=dict(type='BN'), order=('conv', 'act', 'norm')), 1, 1),
        (NonConsecutiveNorm, 1, 1),
    ],
)
def test_block_is_fused_only_where_equivalent(build_block, conv_count, norm_count):
    block = build_block()
    assert_fusion_preserves_outputs(block, block, torch.randn(3, 4, 9, 7))
    assert sum(isinstance(module, nn.Conv2d) for module in block.modules()) == conv_count
    assert len(list_batch_norms(block)) == norm_count


@pytest.mark.parametrize('name', ['esppd_s_300e', 'yolo_ev_n_300e_voc', 'yolov9_s_300e', 'yolov10_s_300e'])
def test_fused_detector_has_same_outputs_and_no_batch_norm(name):
    model = build_model(load_config(name))

    def run_forward(x):
        features = model.extract_feat(x)
        scores, boxes, *_ = model.bbox_head(features)
        return [*features, *scores, *boxes]

    assert_fusion_preserves_outputs(model, run_forward, torch.rand(2, 3, 128, 192))
    assert not list_batch_norms(model)


@pytest.mark.parametrize('depth', [18, 50])
def test_resnet_is_fully_fused(depth):
    model = build_model_from_cfg(dict(type='mmdet.ResNet', depth=depth, base_channels=8, norm_eval=False))
    assert_fusion_preserves_outputs(model, model, torch.rand(2, 3, 96, 96))
    assert not list_batch_norms(model)
