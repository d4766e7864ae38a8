from pathlib import Path

import pytest

import mmagri
from mmagri.core.errors import TrainingError
from mmagri.engine.work_dir import choose_work_dir, lock_work_dir


def test_training_rejects_used_work_dir_and_resume_rejects_empty_one(short_run, tiny_config, data, tmp_path):
    with pytest.raises(TrainingError, match='not empty'):
        mmagri.train(tiny_config, data, work_dir=short_run.work_dir)
    with pytest.raises(TrainingError, match='no run to resume'):
        mmagri.train(tiny_config, data, work_dir=tmp_path, resume=True)


def test_default_work_dir_follows_highest_number(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert choose_work_dir(None, 'a', resume=False) == tmp_path / 'work_dirs' / 'a'
    for name in ('a', 'a-2', 'a-10', 'a-b-11'):
        Path('work_dirs', name).mkdir(parents=True)
        Path('work_dirs', name, 'run.json').touch()
    assert choose_work_dir(None, 'a', resume=False).name == 'a-11'
    assert choose_work_dir(None, 'a', resume=True).name == 'a-10'


def test_lock_excludes_second_run_and_deletes_temporary_files(tmp_path):
    (tmp_path / '.partial-last.pth').touch()
    with lock_work_dir(tmp_path, resume=False):
        assert not (tmp_path / '.partial-last.pth').exists()
        with pytest.raises(TrainingError, match='Another run'), lock_work_dir(tmp_path, resume=False):
            pass


def test_lock_rejects_work_dir_used_since_it_was_chosen(tmp_path):
    work_dir = choose_work_dir(tmp_path, 'a', resume=False)
    (work_dir / 'run.json').touch()
    with pytest.raises(TrainingError, match='not empty'), lock_work_dir(work_dir, resume=False):
        pass
