import os
import subprocess
import sys
import tempfile

import numpy as np
import pytest

import mmagri
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import ConfigError
from mmagri.io.files import (
    get_cache_directory,
    open_output_directory,
    stage_output_directory,
    validate_output_directory,
    write_atomically,
    write_json,
)
from mmagri.io.images import write_image
from tests.io.limits import limit_file_size


def write_sample(directory):
    write_image(directory / 'images' / 'train' / 'a.png', np.zeros((32, 32, 3), np.uint8))
    (directory / 'labels' / 'train').mkdir(parents=True)
    (directory / 'labels' / 'train' / 'a.txt').write_text('0 0.5 0.5 0.5 0.5\n')
    (directory / 'data.yaml').write_text('train: images/train\nnames: [weed]\n')


def test_failed_write_keeps_the_previous_file_and_names_it(tmp_path):
    path = tmp_path / f'{"a" * 250}.json'  # the longest name that most file systems allow
    write_json(path, [])
    with pytest.raises(OSError, match=r'aaa\.json'), limit_file_size(10):
        write_json(path, list(range(100)))
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == '[]\n'


@pytest.mark.parametrize('exists', [False, True])
def test_staging_files_of_a_killed_process_are_removed_by_a_retry(tmp_path, exists):
    out = tmp_path / 'out'
    if exists:
        out.mkdir()
    code = (
        'import os, sys; from mmagri.io.files import stage_output_directory\n'
        'with stage_output_directory(sys.argv[1]) as path: (path / "old").touch(); os._exit(9)'
    )
    assert subprocess.run([sys.executable, '-c', code, out]).returncode == 9
    with stage_output_directory(out) as directory:
        (directory / 'new').touch()
    assert sorted(tmp_path.rglob('*')) == [out, out / 'new']


@pytest.mark.parametrize('open_directory', [stage_output_directory, open_output_directory])
def test_directory_in_use_is_rejected(tmp_path, open_directory):
    with open_directory(tmp_path / 'out') as directory:
        (directory / 'first').touch()
        with pytest.raises(ConfigError, match='Another command is writing'), open_directory(tmp_path / 'out'):
            pass
    assert os.listdir(tmp_path / 'out') == ['first']


@pytest.mark.parametrize('open_directory', [stage_output_directory, open_output_directory])
@pytest.mark.parametrize('name', ['copy', 'images/train/runs/1', 'labels/copy'])
def test_output_inside_a_dataset_is_not_part_of_it(tmp_path, open_directory, name):
    write_sample(tmp_path)
    with open_directory(tmp_path / name) as directory:
        write_sample(directory)
    for data in tmp_path, tmp_path / 'data.yaml', tmp_path / name:
        dataset = read_dataset(data)
        assert [image.name for image in dataset.images] == ['images/train/a.png'] and not dataset.problems


def test_unwritable_cache_is_replaced_by_a_temporary_directory(tmp_path, monkeypatch):
    write_sample(tmp_path / 'data')
    monkeypatch.setenv('MMAGRI_CACHE', str(tmp_path / 'data' / 'data.yaml'))
    monkeypatch.setattr(tempfile, 'tempdir', str(tmp_path))
    assert get_cache_directory('a').is_relative_to(tmp_path)
    assert all(map(os.path.isfile, mmagri.check(tmp_path / 'data').files))


def test_incomplete_directory_that_contains_an_input_is_rejected(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_output_directory(tmp_path / 'out') as directory:
        (directory / 'a.jpg').touch()
        raise KeyboardInterrupt
    assert validate_output_directory(directory, tmp_path / 'a.jpg', allow_incomplete=True) == directory
    with pytest.raises(ConfigError, match='not empty'):
        validate_output_directory(directory, directory / 'a.jpg', allow_incomplete=True)


def test_staged_results_are_complete_after_an_earlier_interruption(tmp_path):
    with pytest.raises(KeyboardInterrupt), open_output_directory(tmp_path / 'out'):
        raise KeyboardInterrupt
    with stage_output_directory(tmp_path / 'out') as directory:
        (directory / 'result').touch()
    assert os.listdir(tmp_path / 'out') == ['result']


def test_atomic_write_waits_for_a_reader_on_windows(tmp_path, monkeypatch):
    replace, errors = type(tmp_path).replace, [PermissionError()]

    def replace_unless_open(source, destination):
        if errors:
            raise errors.pop()
        return replace(source, destination)

    monkeypatch.setattr('sys.platform', 'win32')
    monkeypatch.setattr(type(tmp_path), 'replace', replace_unless_open)
    with write_atomically(tmp_path / 'last.pth') as path:
        path.write_text('weights')
    assert (tmp_path / 'last.pth').read_text() == 'weights' and not errors
