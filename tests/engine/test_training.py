import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from mmengine.config import Config
from mmengine.logging import MessageHub

import mmagri
from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.format import load_checkpoint
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError, ModelError, TrainingError
from mmagri.structures.results.evaluation import EvaluationResult
from tests.engine.run_helpers import call_before_step, have_equal_weights, raise_interrupt, read_json


def get_held_out_names(result):
    return [image['name'] for image in read_json(result.work_dir, 'labels.json')['images'] if image['split'] == 'val']


def score_untrained_model(result, path, split):
    """Score the architecture of a run with random weights, on the data of that run."""
    checkpoint = load_checkpoint(result.checkpoint)
    torch.manual_seed(0)
    replace(checkpoint, state_dict=build_model_from_cfg(checkpoint.model_cfg).state_dict()).save(path)
    return mmagri.test(path, split=split)


def test_run_learns_both_classes(converged_run, tmp_path):
    assert score_untrained_model(converged_run, tmp_path / 'untrained.pth', 'val')['mAP50'] < 0.1
    for metrics in converged_run.per_class.values():
        assert metrics.mAP50 > 0.9 and metrics.mAP50_95 > 0.6
    first_epoch, *_, last_epoch = read_json(converged_run.work_dir, 'history.json')
    assert last_epoch['loss'] < 0.6 * first_epoch['loss']


def test_run_learns_dataset_smaller_than_batch(tmp_path, tiny_config, squares):
    data = squares(tmp_path / 'data', dict(train=3, val=1))
    options = {f'augment.{name}': 0 for name in ('mosaic', 'mixup', 'scale', 'shift', 'flip_horizontal')}
    options['schedule.val_interval'] = 100
    result = mmagri.train(tiny_config, data, epochs=50, batch_size=8, work_dir=tmp_path / 'run', cfg_options=options)
    metrics = mmagri.test(result.checkpoint, split='train')
    assert metrics['mAP50'] > 0.9 and metrics['mAP50_95'] > 0.6
    assert score_untrained_model(result, tmp_path / 'untrained.pth', 'train')['mAP50'] < 0.1


def test_result_is_typed_and_equals_results_file(short_run):
    assert isinstance(short_run, EvaluationResult)
    assert read_json(short_run.work_dir, 'results.json') == short_run
    assert list(short_run)[-7:] == ['format_version', 'config', 'checkpoint', 'work_dir', 'epoch', 'machine', 'seconds']
    assert (short_run.config, short_run.machine.micro_batch) == ('tiny', 4)


def test_run_record_holds_resolved_settings(short_run, data):
    record = read_json(short_run.work_dir, 'run.json')
    assert list(record) == ['format_version', 'weights', 'format', 'held_out', 'data', 'settings']
    assert record['settings'] == read_json(short_run.work_dir, 'settings.json')
    assert (record['settings']['data'], record['settings']['machine']) == (str(data), short_run.machine)


def test_only_last_checkpoint_holds_training_state(short_run):
    def load_training_state(file_name):
        return torch.load(Path(short_run.work_dir, file_name), weights_only=True)['mmagri']['training']

    assert load_training_state('last.pth')['optimizer'] and load_training_state('model.pth') is None


def test_seed_determines_weights_for_any_worker_count(short_run, cpu_config, data, tmp_path):
    settings_path = Path(short_run.work_dir, 'settings.json')
    mmagri.train(settings_path, work_dir=tmp_path / 'repeated', cfg_options={'machine.workers': 2})
    mmagri.train(cpu_config, data, seed=1, work_dir=tmp_path / 'other_seed')
    assert have_equal_weights(short_run.work_dir, tmp_path / 'repeated')
    assert not have_equal_weights(short_run.work_dir, tmp_path / 'other_seed')


def test_non_finite_loss_stops_run_and_keeps_last_checkpoint(tiny_config, data, tmp_path):
    def corrupt_last_parameter(optimizer):
        for group in optimizer.param_groups:
            group['params'][-1].data.fill_(float('nan'))

    message = r'step 4 \(epoch 2\): the loss is nan. The checkpoint of epoch 1 is kept. Likely cause: '
    with call_before_step(3, corrupt_last_parameter), pytest.raises(TrainingError, match=message):
        mmagri.train(tiny_config, data, work_dir=tmp_path)
    assert all(tensor.isfinite().all() for tensor in load_checkpoint(tmp_path / 'last.pth').state_dict.values())


def test_best_validation_epoch_is_scored_on_test_split(cpu_config, squares, tmp_path, monkeypatch):
    from mmagri.engine.runner.metric import DetectionMetric

    compute_metrics, fake_scores = DetectionMetric.compute_metrics, iter([0.2, 0.5, 0.3])
    monkeypatch.setattr(
        DetectionMetric, 'compute_metrics', lambda *args: compute_metrics(*args) | {'mAP50_95': next(fake_scores)}
    )
    data = squares(tmp_path / 'data', dict(train=4, val=2, test=3))
    result = mmagri.train(cpu_config, data, work_dir=tmp_path / 'run')
    assert (result.split, result.images, result.epoch) == ('test', 3, 2)
    assert not have_equal_weights(result.checkpoint, tmp_path / 'run' / 'last.pth')


def test_last_epoch_is_result_without_test_split(short_run):
    assert (short_run.split, short_run.epoch) == ('val', 3)
    assert have_equal_weights(short_run.checkpoint, Path(short_run.work_dir, 'last.pth'))


@pytest.mark.parametrize('only_split', ['train', 'val'])
def test_generated_split_is_kept_when_dataset_moves(tiny_config, squares, tmp_path, only_split):
    data = squares(tmp_path / 'data', {only_split: 20})
    result = mmagri.train(tiny_config, data, epochs=1, work_dir=tmp_path / 'run')
    moved_data = shutil.move(data, tmp_path / 'moved')
    metrics = mmagri.test(result.checkpoint, moved_data)
    assert (metrics['split'], metrics['images']) == (result.split, result.images) and 0 < result.images < 10
    with pytest.raises(DataError, match='--data'):
        mmagri.test(result.checkpoint)
    next(moved_data.rglob(Path(get_held_out_names(result)[0]).name)).unlink()
    assert mmagri.test(result.checkpoint, moved_data)['images'] == result.images - 1
    assert mmagri.test(result.checkpoint, moved_data, split='all')['images'] == 19


def test_fine_tuning_starts_from_weights(converged_run, tiny_config, squares, tmp_path):
    data = squares(tmp_path / 'data', dict(train=24, val=6), names=('blue', 'red'))
    options = dict(epochs=1, cfg_options={'optimizer.lr': 1e-6}, work_dir=tmp_path / 'run')
    result = mmagri.train(tiny_config, data, weights=converged_run.work_dir, **options)
    source, tuned = (load_checkpoint(run.checkpoint).state_dict for run in (converged_run, result))
    stem_key, class_key = 'backbone.stem.conv.weight', 'bbox_head.head_module.cls_preds.0.2.weight'
    torch.testing.assert_close(tuned[stem_key], source[stem_key], rtol=0, atol=1e-4)
    torch.testing.assert_close(tuned[class_key], source[class_key].flip(0), rtol=0, atol=1e-4)
    assert result.mAP50 > 0.9


def test_one_fine_tuning_step_keeps_loaded_batch_norm_statistics(converged_run, tiny_config, squares, tmp_path):
    data = squares(tmp_path / 'data', dict(train=4, val=6))
    options = dict(epochs=1, cfg_options={'optimizer.lr': 1e-6}, work_dir=tmp_path / 'run')
    result = mmagri.train(tiny_config, data, weights=converged_run.work_dir, **options)
    assert result.mAP50_95 == pytest.approx(mmagri.test(converged_run.work_dir, data).mAP50_95, abs=0.05)


def test_test_split_is_scored_at_validation_threshold(converged_run, tiny_config, squares, tmp_path):
    data = squares(tmp_path / 'data', dict(train=4, val=3, test=3), seed=1)
    result = mmagri.train(tiny_config, data, epochs=1, weights=converged_run.work_dir, work_dir=tmp_path / 'run')
    (row,) = read_json(result.work_dir, 'history.json')
    for metrics in (result, mmagri.test(result.checkpoint)):
        assert (metrics.split, metrics.threshold_source) == ('test', 'model')
        assert metrics.score_threshold == pytest.approx(row['score_threshold'], abs=1e-4)
        assert metrics.class_thresholds.keys() == metrics.per_class.keys()
    assert mmagri.test(result.checkpoint, score=np.float32(1)).recall == 0 < result.recall


def test_collapsed_run_names_its_cause(short_run, converged_run):
    assert 'too few steps: 6' in short_run.diagnosis and 'diagnosis' not in converged_run
    assert 'too few steps: 6' in Path(short_run.work_dir, 'report.html').read_text('utf-8')
    assert 'so the model is undertrained' in mmagri.test(short_run.checkpoint).diagnosis


def test_concurrent_runs_with_numpy_and_home_arguments_equal_serial_run(
    short_run, cpu_config, data, tmp_path, monkeypatch
):
    monkeypatch.setenv('HOME', str(tmp_path))
    monkeypatch.setenv('USERPROFILE', str(tmp_path))
    shutil.copy(cpu_config, tmp_path)
    options = {'optimizer.lr': np.float32(0.004), 'model.backbone.widen_factor': np.float64(0.125)}

    def train_into(name):
        return mmagri.train('~/tiny.py', data, epochs=np.int64(3), work_dir=f'~/{name}', cfg_options=options)

    with ThreadPoolExecutor(3) as executor:
        runs = [executor.submit(train_into, name) for name in 'ab']
        complexity = executor.submit(mmagri.flops, Path('~/tiny.py'), shape=np.int32(96))
    assert complexity.result() == mmagri.flops(cpu_config, shape=96)
    assert [run.result().work_dir for run in runs] == [str(tmp_path / name) for name in 'ab']
    assert all(have_equal_weights(short_run.work_dir, tmp_path / name) for name in 'ab')


def test_fine_tuning_on_extended_dataset_keeps_split_when_resumed_or_repeated(cpu_config, squares, tmp_path):
    data = squares(tmp_path / 'data', dict(train=10))
    original = mmagri.train(cpu_config, data, epochs=1, work_dir=tmp_path / 'original')
    squares(data, dict(train=20))
    tuned = mmagri.train(cpu_config, data, epochs=1, weights=original.work_dir, work_dir=tmp_path / 'tuned')
    resumed = mmagri.train(cpu_config, data, epochs=1, work_dir=tuned.work_dir, resume=True)
    assert get_held_out_names(tuned) == get_held_out_names(resumed) == get_held_out_names(original)
    repeated = mmagri.train(tmp_path / 'tuned' / 'settings.json', work_dir=tmp_path / 'repeated')
    assert have_equal_weights(tuned.work_dir, repeated.work_dir)


def test_run_accepts_template_characters_in_names_and_unwritable_cache(tiny_config, squares, tmp_path, monkeypatch):
    data, names = squares(tmp_path / 'my "field" [2024] é', dict(train=1, val=1)), ['{{$NOPE:}}', '{{{_base_.é}}']
    (data / 'data.yaml').write_text(f'train: images/train\nval: images/val\nnames: {names}\n', encoding='utf-8')
    monkeypatch.setenv('MMAGRI_CACHE', str(data / 'data.yaml'))  # a file, so nothing can be created under it
    mmagri.train(tiny_config, data, epochs=1, batch_size=1, work_dir=tmp_path / 'run')
    assert Config.fromfile(tmp_path / 'run/config.py').model_info.classes == names


def test_interrupted_run_restores_thread_counts_and_generator(tiny_config, data, tmp_path, request):
    opencv_thread_count, torch_thread_count = cv2.getNumThreads(), torch.get_num_threads()
    request.addfinalizer(lambda: cv2.setNumThreads(opencv_thread_count))
    cv2.setNumThreads(3)
    generator_state = torch.get_rng_state()
    with call_before_step(1, raise_interrupt), pytest.raises(KeyboardInterrupt):
        mmagri.train(tiny_config, data, work_dir=tmp_path, cfg_options={'machine.threads': torch_thread_count + 1})
    assert (cv2.getNumThreads(), torch.get_num_threads()) == (3, torch_thread_count)
    assert torch.equal(torch.get_rng_state(), generator_state)


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'model.backbone.widht': 1}, 'widht'),
        ({'model.backbone.widen_factor': 0.25}, 'fails on a trial batch'),
        ({'tile_size': 31}, 'tile_size must be greater than or equal to 32'),
        ({'tile_size': 8193}, 'tile_size must be less than or equal to 8192'),
        ({'model.neck.type': 'absent.Neck'}, 'model cannot be built'),
        ({'optimizer.momentun': 0.9}, 'momentun'),
        ({'optimizer.lr_mult': 0.1}, 'lr_mult'),
        ({'task': dict(type='DetectonTask')}, "did you mean 'DetectionTask'"),
        ({'runner_type': 'AgriRuner'}, 'runner_type holds'),
        ({'custom_hooks': [dict(type='Absent')]}, 'custom_hooks holds'),
        ({'visualizer': dict(type='Visualizer', vis_backends=[dict(type='Tensorboard')])}, 'visualizer holds'),
    ],
)
def test_invalid_setting_is_rejected_before_work_dir_is_created(tiny_config, data, tmp_path, options, message):
    with pytest.raises((ConfigError, ModelError), match=message):
        mmagri.train(tiny_config, data, work_dir=tmp_path / 'run', cfg_options=options)
    assert not (tmp_path / 'run').exists()


def test_invalid_data_or_weights_are_rejected_before_work_dir_is_created(short_run, tiny_config, data, tmp_path):
    (export_path := tmp_path / 'tiny.onnx').touch()
    with pytest.raises(DataError):
        mmagri.train(tiny_config, tmp_path / 'absent', work_dir=tmp_path / 'run')
    with pytest.raises(ModelError, match='is an export'):
        mmagri.train(tiny_config, data, weights=export_path, work_dir=tmp_path / 'run')
    with pytest.raises(ModelError, match='same architecture'):
        mmagri.train('esppd_s_quick', data, weights=short_run.work_dir, work_dir=tmp_path / 'run')
    assert not (tmp_path / 'run').exists()


def test_command_prints_json_and_logs_its_choices(tiny_config, tmp_path, capsys):
    data = 'generated:train=4,val=2,test=2'
    options = ['--epochs', '1', '--img-size', '70', '--cfg-options', 'machine.micro_batch=2']
    assert main(['train', str(tiny_config), '--data', data, '--work-dir', str(tmp_path), '--json', *options]) == 0
    stdout, stderr = capsys.readouterr()
    assert json.loads(stdout) == read_json(tmp_path, 'results.json')
    for message in ('accuracy on real crops', 'rounded up to 96', 'micro-batches of 2', ' left'):
        assert message in stderr


def test_scalar_history_is_bounded(tmp_path, tiny_config, data, monkeypatch):
    monkeypatch.setattr('mmagri.engine.runner.loop._MAX_SCALAR_HISTORY', 2)
    mmagri.train(tiny_config, data, epochs=1, batch_size=2, work_dir=tmp_path)
    assert len(MessageHub.get_current_instance().get_scalar('train/loss').data[0]) == 2
