"""Configs as OpenMMLab's users write them, with stock modules that mmagri does not ship."""

import functools
import http.server
import itertools
import json
import math
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import mmagri
from mmagri.checkpoint.downloads import resolve_weights
from mmagri.checkpoint.format import load_checkpoint
from mmagri.core.errors import ConfigError, ModelError
from mmagri.engine.hooks.progress import ProgressHook
from mmagri.engine.preview import load_batches, preview_plan
from tests.engine.run_helpers import call_before_step, have_equal_weights, raise_interrupt, read_json
from tools.analysis_tools.browse_dataset import browse_dataset
from tools.misc.print_config import print_config

BASE = """
_base_ = 'mmagri::sprout/sprout_quick.py'
epochs, batch_size, img_size, tile_size = 3, 4, 64, 'off'
machine = dict(device='cpu', precision='float32')
schedule = dict(val_interval=1)
"""
STOCK = """
img_scale = (64, 64)
model = dict(
    backbone=dict(
        _delete_=True, type='mmdet.ResNet', depth=18, base_channels=8, num_stages=2, strides=(1, 2), dilations=(1, 1),
        out_indices=(0, 1), norm_eval=False,
        plugins=[dict(cfg=dict(type='CBAM', reduce_ratio=4), stages=[False, True])]),
    neck=dict(_delete_=True, type='mmdet.ChannelMapper', in_channels=[8, 16], out_channels=16),
    bbox_head=dict(
        _delete_=True, _scope_='mmdet', type='RetinaHead', num_classes=None, in_channels=16, feat_channels=16,
        stacked_convs=1, loss_cls=dict(type='FocalLoss', use_sigmoid=True),
        anchor_generator=dict(type='AnchorGenerator', scales=[6], ratios=[1], strides=[4, 8])),
    train_cfg=dict(
        _delete_=True, assigner=dict(type='MaxIoUAssigner', pos_iou_thr=0.5, neg_iou_thr=0.4),
        allowed_border=-1, pos_weight=-1))
pre_transform = [dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', with_bbox=True)]
last_transform = [
    dict(type='mmdet.PhotoMetricDistortion'), dict(type='YOLOv5HSVRandomAug'),
    dict(type='mmdet.RandomFlip', prob=0.5), dict(type='mmdet.PackDetInputs')]
train_pipeline = [
    *pre_transform,
    dict(type='Mosaic', img_scale=img_scale, pre_transform=pre_transform),
    dict(type='YOLOv5RandomAffine', border=(-32, -32)),
    *last_transform]
test_pipeline = [
    dict(type='LoadImageFromFile'), dict(type='mmdet.Resize', scale=img_scale, keep_ratio=True),
    dict(type='mmdet.Pad', size=img_scale, pad_val=114), dict(type='mmdet.PackDetInputs')]
optim_wrapper = dict(
    optimizer=dict(type='RAdam', lr=0.01, weight_decay=0.1),
    paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0.5))))
param_scheduler = [
    dict(type='LinearLR', start_factor=0.5, by_epoch=False, end=4), dict(type='MultiStepLR', milestones=[2], gamma=0.1)]
custom_hooks = [
    dict(type='EMAHook', ema_type='ExpMomentumEMA', momentum=0.1, gamma=1, update_buffers=True, priority=49),
    dict(type='mmdet.CheckInvalidLossHook', interval=1),
    dict(type='mmdet.PipelineSwitchHook', switch_epoch=2, switch_pipeline=[*pre_transform, *last_transform])]
default_hooks = dict(logger=dict(interval=1), checkpoint=dict(interval=2, save_best='coco/bbox_mAP'))
vis_backends = [dict(type='TensorboardVisBackend')]
resume = True
"""
CUSTOM_NECK = """
from mmdet.models.necks import ChannelMapper
from mmyolo.registry import MODELS

MODELS.register_module('UnlistedNeck', module=type('UnlistedNeck', (ChannelMapper,), dict(__module__=__name__)))
"""
NARROW = """
model = dict(
    backbone=dict(widths=[8, 8, 8, 8]), neck=dict(in_channels=[8] * 3, out_channels=[8] * 3),
    bbox_head=dict(head_module=dict(in_channels=[8] * 3)))
"""


def write_config(directory, text):
    (directory / 'config.py').write_text(BASE + text)
    return directory / 'config.py'


@pytest.fixture(scope='module')
def stock_config(tmp_path_factory):
    return write_config(tmp_path_factory.mktemp('stock'), STOCK)


@pytest.fixture(scope='module')
def stock_run(stock_config, data):
    return mmagri.train(stock_config, data, work_dir=stock_config.with_name('run'))


def test_schedulers_and_parameter_groups_set_the_learning_rate(stock_run):
    # Each epoch's last step, in the backbone: 0.01 * 0.5, times the warm-up of 2/3 in step 2 and gamma in epoch 3.
    history = read_json(stock_run.work_dir, 'history.json')
    assert [row['lr'] for row in history] == pytest.approx([0.005 * 2 / 3, 0.005, 0.0005])


def test_tensorboard_has_losses_and_scores(stock_run):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(next(Path(stock_run.work_dir).rglob('events.out.*')))).Reload()
    assert (len(events.Scalars('loss')), len(events.Scalars('mAP50_95'))) == (6, 3)


def test_stock_ema_is_deployed_and_checkpoint_hook_writes_usable_files(stock_run):
    work_dir = Path(stock_run.work_dir)
    last, key = load_checkpoint(work_dir / 'last.pth'), 'bbox_head.retina_cls.bias'
    assert not torch.equal(last.state_dict[key], last.training['weights'][key])
    assert load_checkpoint(work_dir / 'epoch_2.pth').epoch == 2
    assert have_equal_weights(work_dir / 'epoch_3.pth', work_dir)
    assert mmagri.load_model(next(work_dir.glob('best_mAP50_95_*.pth'))).info.classes == ('red', 'blue')


def test_resume_key_continues_to_the_same_weights(stock_run, stock_config, data, tmp_path):
    with call_before_step(4, raise_interrupt), pytest.raises(KeyboardInterrupt):
        mmagri.train(stock_config, data, work_dir=tmp_path)
    mmagri.train(stock_config, data, cfg_options=dict(load_from=tmp_path / 'last.pth'))
    assert have_equal_weights(tmp_path, stock_run.work_dir)


def test_checkpoint_opens_alone_and_equals_validation(stock_run):
    validation_map50 = read_json(stock_run.work_dir, 'history.json')[-1]['mAP50']
    assert mmagri.test(stock_run.checkpoint).mAP50 == pytest.approx(validation_map50, abs=1e-3)
    assert validation_map50 > 0


def test_test_pipeline_of_config_sets_the_input_size(stock_run, tmp_path):
    config = write_config(tmp_path, STOCK.replace('(64, 64)', '(96, 96)'))
    assert mmagri.load_model(stock_run.checkpoint, config=config).info.input_size == (96, 96)


def test_stock_model_exports(stock_run, data, tmp_path):
    export_path = mmagri.export(stock_run.checkpoint, format='onnx', out=tmp_path / 'export').path
    image = data / 'images' / 'val' / 'val0.png'
    expected, actual = (mmagri.load_model(model)(image, 0.001)[:5] for model in (stock_run.checkpoint, export_path))
    assert len(expected) == 5
    np.testing.assert_allclose(actual.scores, expected.scores, rtol=1e-3)


def test_load_from_initializes_the_weights(stock_run, stock_config, data, tmp_path):
    options = {'load_from': stock_run.checkpoint, 'optimizer.lr': 0, 'schedule.ema_decay': 0, 'custom_hooks': []}
    run = mmagri.train(stock_config, data, epochs=1, work_dir=tmp_path, cfg_options=options)
    source, result = (load_checkpoint(item.checkpoint).state_dict for item in (stock_run, run))
    assert torch.equal(result['bbox_head.retina_cls.weight'], source['bbox_head.retina_cls.weight'])


@pytest.mark.slow
def test_study_trains_stock_config_from_its_load_from(stock_run, data, tmp_path):
    config = write_config(tmp_path, f'{STOCK}load_from = {stock_run.checkpoint!r}')
    study = dict(data=str(data), profile='paper', seeds=1, rows=[dict(name='stock', config=str(config))])
    (tmp_path / 'study.yaml').write_text(json.dumps(study))
    mmagri.study(tmp_path / 'study.yaml', out=tmp_path / 'out', work_dir=tmp_path / 'runs')
    record_path = next(tmp_path.rglob('study_record.json'))
    assert read_json(record_path.with_name('run.json'))['weights'] == stock_run.checkpoint


def test_weights_url_is_downloaded_once(tmp_path):
    (tmp_path / 'zoo.pth').write_bytes(b'weights')
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(('127.0.0.1', 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f'http://127.0.0.1:{server.server_port}/zoo.pth'
        path = resolve_weights(url)
        with pytest.raises(ModelError, match='cannot be downloaded'):
            resolve_weights(f'{url}.absent')
        server.shutdown()
    assert (resolve_weights(url), Path(path).read_bytes()) == (path, b'weights')


def test_unlisted_module_trains_with_flags_and_needs_its_config(data, tmp_path, monkeypatch, capsys):
    (tmp_path / 'unlisted_neck.py').write_text(CUSTOM_NECK)
    monkeypatch.syspath_prepend(tmp_path)
    neck = "neck=dict(_delete_=True, type='UnlistedNeck', in_channels=[8] * 3, out_channels=8)"
    text = NARROW.replace('neck=dict(in_channels=[8] * 3, out_channels=[8] * 3)', neck)
    config = write_config(tmp_path, f"{text}custom_imports = dict(imports=['unlisted_neck'])")
    options = dict(epochs=1, batch_size=8, amp=True, auto_scale_lr=True, work_dir=tmp_path / 'run')
    run = mmagri.train(config, data, class_map=dict(blue='weed'), classes=['weed'], **options)
    record = read_json(run.work_dir, 'run.json')
    assert (run.machine.precision, record['settings']['optimizer']['lr']) == ('bfloat16', 0.008)
    assert 'Step 1/1  loss' in capsys.readouterr().err

    with pytest.raises(ModelError, match='--config'):
        mmagri.load_model(run.checkpoint)
    assert mmagri.load_model(run.checkpoint, config=config).info.classes == ('weed',)
    assert mmagri.train(config, data, resume=True, **options).mAP50 == run.mAP50  # with the recorded classes


@pytest.mark.parametrize(
    ('pipeline', 'tile_size'),
    [
        ("dict(type='RandomFlip', prob=0.5, direction=['horizontal', 'vertical']), dict(type='RandomFlips')", 'off'),
        ("dict(type='LoadImageFromFile'), dict(type='mmdet.Mosaic', img_scale=[64, 64])", 'off'),
        ("dict(type='mmdet.CachedMosaic', img_scale=(64, 64)), dict(type='RandomCrop', crop_size=(80, 80))", 'off'),
        ("dict(type='RandomResize', scale=(64, 64), ratio_range=(0.7, 1.3), keep_ratio=True)", 'off'),
        ("dict(type='LoadImageFromFile'), dict(type='Mosaic', img_scale=(64, 64))", 64),
    ],
)
def test_boxes_follow_their_objects_through_stock_transforms(data, tmp_path, pipeline, tile_size):
    config = write_config(tmp_path, f'{NARROW}train_pipeline = [{pipeline}]')
    plan = preview_plan(config, {'data': str(data), 'tile_size': tile_size, 'machine.micro_batch': 4})
    batches, box_count = load_batches(plan, 2), 0
    for batch in batches:
        assert batch.images.shape == (4, 3, 64, 64)
        for index, slot in batch.valid.nonzero():
            x1, y1, x2, y2 = batch.boxes[index, slot].round().int()
            if min(x2 - x1, y2 - y1) >= 6:
                box_count += 1
                channel = 2 if batch.labels[index, slot] == 0 else 0  # red or blue, in BGR
                assert batch.images[index, channel, y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].min() > 200
    assert box_count >= 8
    assert not torch.equal(batches[0].images, load_batches(plan, 1, epoch=1)[0].images)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        (dict(train_pipeline=[dict(type='mmdet.RandomFlp')]), 'train_pipeline cannot be built'),
        (dict(train_pipeline=[dict(type='mmdet.RandomShift', max_shift_px=4), dict(type='Normalize')]), 'Normalize'),
        (dict(train_pipeline=[dict(type='LoadAnnotations', with_mask=True)]), 'with_mask'),
        (dict(train_pipeline=[dict(type='FilterAnnotations', min_gt_bbox_wh=(99, 99))]), 'dropped 100 samples'),
        (dict(param_scheduler=dict(type='StepLR')), 'step_size'),
        (dict(param_scheduler=dict(type='StepLR', step_size=1), time_budget=60), 'time_budget cannot shorten'),
        (dict(default_hooks=dict(logger=dict(intervall=1))), 'intervall'),
    ],
)
def test_invalid_component_is_rejected_before_work_dir_is_created(data, tmp_path, options, message):
    with pytest.raises(ConfigError, match=message):
        mmagri.train(write_config(tmp_path, NARROW), data, work_dir=tmp_path / 'run', cfg_options=options)
    assert not (tmp_path / 'run').exists()


@pytest.mark.parametrize(('step_s', 'device', 'warning_count'), [(50, 'cpu', 1), (40, 'cpu', 0), (50, 'cuda', 0)])
def test_slow_cpu_run_is_reported_once(monkeypatch, capsys, step_s, device, warning_count):
    clock = SimpleNamespace(monotonic=itertools.count(0, step_s).__next__)
    monkeypatch.setattr('mmagri.engine.hooks.progress.time', clock)
    hook = ProgressHook()
    for step in range(9):  # 12 hours are 1000 steps of 43.2 s
        runner = SimpleNamespace(iter=step, max_iters=1004, cfg=SimpleNamespace(device=device))
        hook.after_train_iter(runner, step, outputs=dict(loss=math.pi))
    log = capsys.readouterr().err
    assert log.count('--time-budget') == warning_count
    assert log.startswith('Step 1/1004  loss 3.142\nStep 3/1004')


def test_tools_draw_batches_and_print_settings(data, tmp_path):
    config = str(write_config(tmp_path, NARROW))
    browse_dataset(config, str(tmp_path / 'batches'), str(data), batches=1, tile='48')
    assert [path.name for path in (tmp_path / 'batches').glob('*.png')] == ['batch_1.png']
    assert 'epochs = 9\n' in print_config(config, cfg_options={'train_cfg.max_epochs': 9})
