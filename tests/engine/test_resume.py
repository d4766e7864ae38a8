import json
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import mmagri
from mmagri.checkpoint.format import load_checkpoint
from mmagri.config.loader import load_config
from mmagri.core.errors import TrainingError
from mmagri.engine.resume import restore_machine_settings
from mmagri.engine.run_record import RunRecord
from tests.engine.run_helpers import call_before_step, have_equal_weights, raise_interrupt, read_json


def test_twice_interrupted_run_ends_with_uninterrupted_weights(short_run, cpu_config, data, tmp_path, capsys):
    for resume, step_number in ((False, 2), (True, 4)):
        with call_before_step(step_number, raise_interrupt), pytest.raises(KeyboardInterrupt):
            mmagri.train(cpu_config, data, work_dir=tmp_path, resume=resume)
    mmagri.train(cpu_config, data, work_dir=tmp_path, resume=True)
    assert have_equal_weights(short_run.work_dir, tmp_path)
    assert [row['epoch'] for row in read_json(tmp_path, 'history.json')] == [1, 2, 3]
    stderr = capsys.readouterr().err
    assert 'No epoch of this run had finished' in stderr and 'Resuming after epoch 1' in stderr


@pytest.mark.slow
def test_run_killed_twenty_times_ends_with_uninterrupted_weights(cpu_config, squares, tmp_path):
    data = squares(tmp_path / 'data', dict(train=8, val=3, test=2))

    def start_run(name, *flags):
        command = [sys.executable, '-m', 'mmagri', 'train', cpu_config, '--data', data, '--epochs', '80']
        return subprocess.Popen([*command, '--work-dir', tmp_path / name, *flags], stderr=subprocess.PIPE, text=True)

    process = start_run('uninterrupted')
    assert process.communicate() and process.returncode == 0
    epoch_duration_s = np.median([row['seconds'] for row in read_json(tmp_path, 'uninterrupted', 'history.json')])
    rng, saved_epochs = np.random.default_rng(0), []
    for kill_index in range(20):
        with start_run('killed', *['--resume'] * (kill_index > 0)) as process:
            log_prefix = 'Training' if kill_index % 4 == 3 else 'Epoch'  # during setup, or during training and saving
            assert any(line.startswith(log_prefix) for line in process.stderr)
            time.sleep(rng.uniform(0, 3 * epoch_duration_s))
            process.kill()
        assert process.returncode == -9
        saved_epochs.append(load_checkpoint(tmp_path / 'killed/last.pth').epoch)
    process = start_run('killed', '--resume')
    assert process.communicate() and process.returncode == 0
    assert saved_epochs == sorted(saved_epochs) and saved_epochs[-1] < 80
    for file_name in ('model.pth', 'last.pth'):
        assert have_equal_weights(tmp_path / 'uninterrupted' / file_name, tmp_path / 'killed' / file_name)


def test_full_disk_during_save_keeps_previous_epoch(short_run, cpu_config, data, tmp_path):
    original_save = torch.save

    def fail_in_second_epoch(content, file):
        if content['meta']['epoch'] == 2:
            file.write(b'truncated')
            raise OSError(28, 'No space left on device')
        original_save(content, file)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(TrainingError, match='disk full'):
        patch.setattr(torch, 'save', fail_in_second_epoch)
        mmagri.train(cpu_config, data, work_dir=tmp_path)
    assert load_checkpoint(tmp_path / 'last.pth').epoch == 1
    mmagri.train(cpu_config, data, work_dir=tmp_path, resume=True)
    assert have_equal_weights(short_run.work_dir, tmp_path)


def test_resume_lists_every_difference(short_run, tiny_config, squares, tmp_path):
    other_data = squares(tmp_path / 'other', dict(train=8, val=5), seed=1)
    message = 'epochs was 3 and is now 4; the images or labels in .* differ .*; --weights was None and is now'
    with pytest.raises(TrainingError, match=message):
        mmagri.train(tiny_config, other_data, epochs=4, weights='other.pth', work_dir=short_run.work_dir, resume=True)


def test_resume_restores_only_auto_precision_and_micro_batch(tiny_config):
    machine = dict(device='cuda:3', precision='float16', micro_batch=2, workers=5, threads=7)
    record = RunRecord(weights=None, data_fingerprint='', settings=dict(machine=machine))
    restored = restore_machine_settings(record, load_config(tiny_config, {'machine.micro_batch': 1})).machine
    assert restored.to_dict() == dict(device='auto', precision='float16', micro_batch=1, workers='auto', threads='auto')


@pytest.mark.parametrize(
    ('serialize_record', 'message'),
    [
        (lambda record: json.dumps(record | dict(format_version=2, new_key=1)), 'got 2. Upgrade mmagri'),
        (lambda record: json.dumps(record | dict(settings=None)), 'settings must be a valid dictionary'),
        (lambda record: json.dumps(record)[:-1], r'run\.json is corrupt'),
    ],
)
def test_resume_rejects_invalid_record(short_run, tiny_config, data, tmp_path, serialize_record, message):
    (tmp_path / 'run.json').write_text(serialize_record(read_json(short_run.work_dir, 'run.json')))
    with pytest.raises(TrainingError, match=message):
        mmagri.train(tiny_config, data, work_dir=tmp_path, resume=True)


def test_resume_rejects_run_whose_last_checkpoint_is_missing(short_run, tiny_config, data, tmp_path):
    work_dir = shutil.copytree(short_run.work_dir, tmp_path / 'run', ignore=shutil.ignore_patterns('last.pth'))
    with pytest.raises(TrainingError, match=r'last\.pth is missing'):
        mmagri.train(tiny_config, data, work_dir=work_dir, resume=True)


def test_resume_keeps_a_generated_split_that_would_now_differ(cpu_config, squares, tmp_path, monkeypatch):
    data = squares(tmp_path / 'data', dict(train=10))
    arguments = dict(config=cpu_config, data=data, epochs=1, work_dir=tmp_path / 'run')
    with call_before_step(1, raise_interrupt), pytest.raises(KeyboardInterrupt):
        mmagri.train(**arguments)
    expected_images = read_json(tmp_path, 'run', 'labels.json')['images']
    monkeypatch.setattr('mmagri.engine.planning._SPLIT_SEED', 1)
    mmagri.train(**arguments, resume=True)
    assert read_json(tmp_path, 'run', 'labels.json')['images'] == expected_images
