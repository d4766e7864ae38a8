"""Runs that train on windows, and runs with a time budget."""

import threading

import pytest
import torch

import mmagri
from mmagri.datasets import image_cache
from mmagri.datasets.transforms.mixing import Mosaic
from mmagri.engine.hooks import hard_negatives, image_budget, time_budget
from tests.engine.run_helpers import call_before_step, have_equal_weights, raise_interrupt, read_json


@pytest.mark.parametrize(
    ('precision', 'val_interval'), [('float32', 3), pytest.param('bfloat16', 1, marks=pytest.mark.slow)]
)
def test_resume_reproduces_a_run_with_hard_negatives(cpu_config, data, tmp_path, monkeypatch, precision, val_interval):
    # The untrained model scores low, and the run is too short for the mining schedule.
    for name, value in dict(_MIN_STEP_INTERVAL=1, _MINED_PER_TRAINED_PIXEL=2, _MIN_SCORE=0).items():
        monkeypatch.setattr(hard_negatives, name, value)
    options = {'sampling.hard_negatives': 0.5, 'schedule.val_interval': val_interval, 'model.test_cfg.max_per_img': 20}
    arguments = dict(config=cpu_config, data=data, tile=64, cfg_options=options | {'machine.precision': precision})
    reference = mmagri.train(**arguments, work_dir=tmp_path / 'reference')
    with call_before_step(5, raise_interrupt), pytest.raises(KeyboardInterrupt):
        mmagri.train(**arguments, work_dir=tmp_path / 'resumed')
    resumed = mmagri.train(**arguments, work_dir=tmp_path / 'resumed', resume=True)

    assert have_equal_weights(reference.checkpoint, resumed.checkpoint)
    table = torch.load(tmp_path / 'resumed' / 'last.pth')['mmagri']['training']['hard_negatives'][0].numpy()
    assert len(set(table[:, 0])) > 1 and (table[:, 1:3] <= (96, 72)).all()
    plan = mmagri.load_model(resumed.checkpoint).info.plan
    assert (plan['tile_size'], plan['scale'], plan['steps']) == (64, 1, 6)


def test_time_budget_shortens_the_run(cpu_config, data, tmp_path, capsys):
    arguments = dict(config=cpu_config, data=data, epochs=10_000, time_budget='0.1s', work_dir=tmp_path)
    result = mmagri.train(**arguments)
    history = read_json(tmp_path, 'history.json')
    assert result.epoch == len(history) == 3  # five steps, at two for each epoch
    assert history[-1]['mAP50'] == result.mAP50
    assert 'left time for only 5 steps' in capsys.readouterr().err
    assert mmagri.train(**arguments, resume=True).epoch == 3


def test_shortened_run_ends_without_mosaic(cpu_config, data, tmp_path, monkeypatch):
    mixed_epochs, mix_samples = set(), Mosaic.mix_samples

    def record_epoch(self, sample):
        mixed_epochs.add(sample['epoch'])
        return mix_samples(self, sample)

    monkeypatch.setattr(Mosaic, 'mix_samples', record_epoch)
    monkeypatch.setattr(time_budget.TimeBudgetHook, 'before_train', lambda _, runner: runner.train_loop.limit_steps(4))
    mmagri.train(cpu_config, data, epochs=100, time_budget='1h', work_dir=tmp_path)
    assert mixed_epochs == {49}  # the first of two epochs; the second is the configured run's last


def test_resumed_run_may_exceed_the_step_count_that_its_budget_allowed(cpu_config, data, tmp_path, monkeypatch):
    def store_low_step_count(self, runner, checkpoint):
        checkpoint['time_budget'] = dict(elapsed_s=0.0, step_count=4)

    monkeypatch.setattr(time_budget, '_STEP_INTERVAL', 1)
    monkeypatch.setattr(time_budget.TimeBudgetHook, 'before_save_checkpoint', store_low_step_count)
    arguments = dict(config=cpu_config, data=data, time_budget='1h', work_dir=tmp_path)
    with call_before_step(3, raise_interrupt), pytest.raises(KeyboardInterrupt):
        mmagri.train(**arguments)
    assert mmagri.train(**arguments, resume=True).epoch == 3


@pytest.fixture
def decoded_images(tmp_path, monkeypatch):
    """The name of each training image that is decoded into an empty cache, and whether the main thread did it."""
    calls, read_image = [], image_cache.read_image

    def record_call(path, *arguments):
        if path.name.startswith('train'):
            calls.append((path.name, threading.current_thread() is threading.main_thread()))
        return read_image(path, *arguments)

    monkeypatch.setenv('MMAGRI_CACHE', str(tmp_path / 'cache'))
    monkeypatch.setattr(image_cache, 'read_image', record_call)
    return calls


def test_images_of_a_batch_are_decoded_once_and_in_threads(cpu_config, data, tmp_path, decoded_images):
    options = {'augment.mixup': 0, 'machine.workers': 0}
    mmagri.train(cpu_config, data, tile=32, epochs=2, batch_size=8, work_dir=tmp_path / 'run', cfg_options=options)
    names, main_thread_flags = zip(*decoded_images, strict=True)
    assert len(set(names)) == len(names) > 4  # the windows need not show every image
    assert sum(main_thread_flags) <= 1  # a single miss starts no thread


@pytest.mark.parametrize('tile', ['off', 64])
def test_time_budget_limits_the_decoded_images(cpu_config, data, tmp_path, monkeypatch, capsys, decoded_images, tile):
    for name, value in dict(_MIN_STEP_INTERVAL=1, _MINED_PER_TRAINED_PIXEL=2).items():
        monkeypatch.setattr(hard_negatives, name, value)
    monkeypatch.setattr(image_budget, '_CHUNK_SIZE', 3)
    monkeypatch.setattr(image_budget, '_MAX_DECODING_FRACTION', 0)
    arguments = dict(config=cpu_config, data=data, tile=tile, time_budget='1h', work_dir=tmp_path / 'run')
    with call_before_step(3, raise_interrupt), pytest.raises(KeyboardInterrupt):
        mmagri.train(**arguments)
    assert 'decoding 3 of the 8 training images' in capsys.readouterr().err
    monkeypatch.setattr(image_budget, '_MAX_DECODING_FRACTION', 1)
    result = mmagri.train(**arguments, resume=True)
    assert (result.epoch, result.excluded_images, len(decoded_images)) == (3, 5, 3)
