import csv
import json
import re

import pytest
import torch
from torch import nn

import mmagri
from mmagri.analysis.mac_counter import count_macs
from mmagri.cli import main
from mmagri.models.layers.window_attention import StridedWindowAttention
from mmagri.structures.results.complexity import ComplexityResult, ModuleComplexity


class FunctionModule(nn.Module):
    def __init__(self, module, function):
        super().__init__()
        self.inner, self.function = module, function

    def forward(self, x):
        return self.function(self.inner, x)


def run_counter(model, *shape):
    with count_macs(model.eval()) as counter:
        model(torch.zeros(shape))
    return counter


@pytest.mark.parametrize(
    ('model', 'shape', 'macs'),
    [
        (nn.Conv2d(4, 6, 3, stride=2, padding=1, groups=2), (1, 4, 9, 8), 5 * 4 * 6 * 2 * 9),
        (nn.ConvTranspose2d(4, 6, 2, stride=2), (1, 4, 3, 3), 3 * 3 * 4 * 6 * 4),
        (
            nn.Sequential(nn.BatchNorm2d(4), nn.SiLU(True), nn.GroupNorm(2, 4), nn.LayerNorm(3)),
            (1, 4, 3, 3),
            3 * 2 * 36,
        ),
        # Two groups of 49 tokens: the query and key projections, then two products.
        (StridedWindowAttention(16, 8), (1, 16, 7, 9), 2 * 98 * 16 * 16 + 2 * 2 * 49 * 49 * 16),
        (
            FunctionModule(
                nn.MultiheadAttention(16, 2, batch_first=True), lambda attend, x: attend(x, x, x, need_weights=False)
            ),
            (1, 10, 16),
            4 * 10 * 16 * 16 + 2 * 10 * 10 * 16,
        ),
    ],
)
def test_worked_counts(model, shape, macs):
    counter = run_counter(model, *shape)
    assert (counter.macs.total(), counter.uncounted) == (macs, set())


def test_unknown_operator_is_reported():
    assert run_counter(FunctionModule(None, lambda _, x: torch.fft.rfft2(x)), 1, 2, 4, 4).uncounted == {'_fft_r2c'}


# Worked out layer by layer for convolutions and norms, so without EMO's 0.22 G of attention.
@pytest.mark.parametrize(
    ('name', 'gflops'),
    [
        ('esppd_s_300e', 13.35),
        ('esppd_yolov8s_300e', 28.64),
        ('esppd_emo_300e', 20.10),
        ('esppd_emca_300e', 20.11),
        ('esppd_emcbam_300e', 20.14),
        ('esppd_emse_300e', 20.11),
        ('esppd_emema_300e', 28.41),
        ('esppd_efff_300e', 21.80),
        ('yolo_ev_s_300e_voc', 29.10),
    ],
)
def test_gflops_at_640(name, gflops):
    (result,) = mmagri.flops(name)
    assert result['gflops'] == 2 * result['gmacs'] == pytest.approx(gflops, abs=0.3)
    assert result['uncounted'] == []


@pytest.mark.parametrize(('name', 'paper_params'), [('yolov8_s_300e', 11_125_971), ('yolov9_s_300e', 7_167_475)])
def test_fused_params_match_paper_without_16_dfl_constants(name, paper_params):
    (result,) = mmagri.flops(name, shape=64)
    assert result['folded_params'] + 16 == paper_params
    assert result['folded_gflops'] < result['gflops']
    assert 4e-6 * result['folded_params'] < result['folded_size_mb'] < result['size_mb'] < 4.2e-6 * result['params']


def test_result_is_typed_and_has_the_released_json_keys():
    (result,) = mmagri.flops('sprout_quick', shape=64, breakdown=1)
    cost_keys = ['params', 'gmacs', 'gflops', 'size_mb']
    fused_keys = [f'folded_{key}' for key in cost_keys]
    assert list(result) == ['config', 'shape', 'num_classes', *cost_keys, *fused_keys, 'uncounted', 'parts']
    assert list(result.parts[0]) == ['part', 'params', 'gmacs', 'gflops']
    assert isinstance(result, ComplexityResult) and isinstance(result.parts[0], ModuleComplexity)
    assert sum(module.params for module in result.parts) == result.params
    assert json.loads(json.dumps(result)) == result


def test_breakdown_sums_to_total(capsys):
    assert main(['flops', 'esppd_s_300e', '--shape', '50', '--num-classes', '2', '--breakdown', '--json']) == 0
    output = capsys.readouterr()
    (result,) = json.loads(output.out)
    params_by_module = {module['part']: module['params'] for module in result['parts']}
    assert params_by_module == {'backbone': 1_378_304 + 160_106, 'neck': 642_304, 'bbox_head': 1_231_683 + 387}
    assert sum(module['gflops'] for module in result['parts']) == pytest.approx(result['gflops'])
    assert result['shape'] == 64


def test_csv_has_row_per_config_and_warns_of_uncounted_operators(capsys):
    assert main(['flops', 'rtdetr_r18_300e', 'yolov8_n_300e', '--shape=128', '--num-classes=2', '--format=csv']) == 0
    output = capsys.readouterr()
    rows = list(csv.DictReader(output.out.splitlines()))
    assert [(row['Config'], row['Params']) for row in rows] == [
        ('rtdetr_r18_300e', '20084312'),
        ('yolov8_n_300e', '3011222'),
    ]
    assert 'grid_sampler_2d is not counted' in output.err


def test_second_stage_costs_in_proportion_to_the_proposals():
    def measure_head_gflops(proposals):
        options = {'model.test_cfg.rpn.max_per_img': proposals}
        (result,) = mmagri.flops('faster_rcnn_r50_300e', shape=128, breakdown=1, cfg_options=options)
        return next(module['gflops'] for module in result['parts'] if module['part'] == 'roi_head')

    assert measure_head_gflops(6) == pytest.approx(3 * measure_head_gflops(2))


@pytest.mark.parametrize('option', ['--shape=0', '--shape=9000', '--num-classes=0', '--breakdown=-1'])
def test_invalid_option_error_names_the_flag(option, capsys):
    assert main(['flops', 'esppd_s_300e', option]) == 1
    assert option.partition('=')[0] in capsys.readouterr().err


def test_channel_mismatch_error_names_the_layer(capsys):
    assert main(['flops', 'esppd_s_300e', '--shape=64', '--cfg-options', 'model.neck.in_channels=[48,80,256]']) == 1
    assert re.search(r'neck.reduce_layers.2.conv .*256 channels, but got 512', capsys.readouterr().err)
