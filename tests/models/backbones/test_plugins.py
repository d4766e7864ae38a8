"""Every backbone accepts ``plugins`` in the same format."""

import pytest
import torch

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.core.errors import ConfigError
from mmagri.models.backbones.output_plugins import route_plugins
from mmagri.models.layers.gates import SEGate

SPROUT = dict(type='SproutNet', widths=[8, 16, 24, 32], depths=[1, 1, 1], expansions=[1, 1, 1])
# Each backbone's config, and the output channels of its stages.
BACKBONES = [
    (SPROUT, [16, 24, 32]),
    (dict(type='TimmBackbone', name='mobilenetv4_conv_small_035', out_channels=[8, 16, 24]), [8, 16, 24]),
    (dict(type='EMO'), [32, 48, 80, 512]),
    (dict(type='YOLOEVBackbone', widths=[8, 16, 24, 32, 40, 48]), [16, 24, 32, 40, 48]),
    (dict(type='YOLOv9Backbone'), [64, 128, 192, 256]),
    (dict(type='YOLOv10Backbone'), [64, 128, 256, 512]),
    (dict(type='CSPDarknet53', norm_cfg=dict(type='BN'), act_cfg=dict(type='Mish')), [64, 128, 256, 512, 1024]),
    (dict(type='AgriYOLOv6CSPBep', widen_factor=0.125, deepen_factor=0.33), [16, 32, 64, 128]),
    (dict(type='ResNetVd', depth=18, base_channels=8, stem_channels=8), [8, 16, 32, 64]),
    (dict(type='ResNetVd', depth=50, base_channels=4, stem_channels=8), [16, 32, 64, 128]),
]


def list_gates(backbone):
    return [module for module in backbone.modules() if isinstance(module, SEGate)]


@pytest.mark.parametrize(('cfg', 'stage_channels'), BACKBONES, ids=[cfg['type'] for cfg, _ in BACKBONES])
@torch.no_grad()
def test_plugin_runs_after_each_stage(cfg, stage_channels):
    backbone, outputs = build_model_from_cfg(cfg | dict(plugins=[dict(cfg=dict(type='SEGate'))])), []
    for gate in list_gates(backbone):
        gate.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    features = backbone(torch.rand(2, 3, 64, 64))
    assert [output.shape[1] for output in outputs] == stage_channels
    assert all(feature is output for feature, output in zip(features, outputs[-len(features) :], strict=True))


def test_stages_selects_stages_and_existing_keys_are_unchanged():
    plugins = [dict(cfg=dict(type='SEGate'), stages=[False, True, False])]
    baseline_keys = build_model_from_cfg(SPROUT).state_dict().keys()
    extended_keys = build_model_from_cfg(SPROUT | dict(plugins=plugins)).state_dict().keys()
    assert baseline_keys ^ extended_keys == {'stages.1.2.excite.0.weight', 'stages.1.2.excite.2.weight'}


def test_resnet_inserts_plugin_with_position_into_each_bottleneck():
    plugins = [dict(cfg=dict(type='SEGate'), position='after_conv3')]
    backbone = build_model_from_cfg(dict(type='ResNetVd', depth=50, base_channels=4, plugins=plugins))
    assert len(list_gates(backbone)) == 3 + 4 + 6 + 3


@pytest.mark.parametrize(
    ('plugins', 'message'),
    [
        ([dict(type='SEGate')], 'plugins must be a list such as'),
        (dict(cfg=dict(type='SEGate')), 'plugins must be a list such as'),
        ([dict(cfg=dict(type='SEGate'), stages=[True] * 4)], 'one boolean for each of 3 stages'),
    ],
)
def test_invalid_plugins_are_rejected(plugins, message):
    with pytest.raises(ConfigError, match=message):
        build_model_from_cfg(SPROUT | dict(plugins=plugins))


@pytest.mark.parametrize(
    ('cfg', 'output_channels'),
    [
        (dict(type='mmdet.MobileNetV2', widen_factor=0.25, out_indices=(2, 4, 6)), [8, 24, 80]),
        (dict(type='mmdet.ResNet', depth=18, base_channels=4, out_indices=(2, 3)), [16, 32]),
        (dict(type='YOLOv7Backbone', arch='Tiny'), [128, 256, 512]),
        (dict(type='PPYOLOECSPResNet', widen_factor=0.125, deepen_factor=0.33), [32, 64, 128]),
    ],
    ids=lambda value: value['type'] if isinstance(value, dict) else '',
)
@torch.no_grad()
def test_stock_backbone_gets_plugins_on_its_outputs_and_keeps_its_keys(cfg, output_channels):
    backbone, outputs = build_model_from_cfg(route_plugins(cfg | dict(plugins=[dict(cfg=dict(type='SEGate'))]))), []
    for gate in list_gates(backbone):
        gate.register_forward_hook(lambda module, inputs, output: outputs.append(output))
    features = backbone(torch.rand(2, 3, 64, 64))
    assert [output.shape[1] for output in outputs] == output_channels
    assert all(feature is output for feature, output in zip(features, outputs, strict=True))
    assert build_model_from_cfg(cfg).state_dict().keys() < backbone.state_dict().keys()
