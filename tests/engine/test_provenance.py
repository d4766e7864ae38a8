"""A trained model recognizes its training images, and holds none of their names."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import pytest

import mmagri
from mmagri.annotations.descriptors import decode_descriptors
from mmagri.checkpoint.format import get_checkpoint_split, load_checkpoint
from mmagri.core.errors import DataError
from mmagri.evaluation.held_out import load_evaluation_split
from mmagri.structures.model_info import DataSource
from tests.engine.run_helpers import read_json


@pytest.fixture(scope='module')
def unsplit_run(tmp_path_factory, tiny_config, squares):
    """The result of a run that created its own split."""
    directory = tmp_path_factory.mktemp('unsplit')
    return mmagri.train(tiny_config, squares(directory / 'data', dict(train=15)), epochs=1, work_dir=directory / 'run')


def list_val_stems(run):
    return {
        Path(image['name']).stem
        for image in read_json(run.work_dir, 'labels.json')['images']
        if image['split'] == 'val'
    }


def write_reencoded_copy(source, directory):
    """Copy a dataset, with each image enlarged, saved as JPEG and given the prefix ``copy_``."""
    shutil.copytree(source, directory)
    for path in list(directory.rglob('*.png')):
        cv2.imwrite(str(path.with_name(f'copy_{path.stem}.jpg')), cv2.resize(cv2.imread(str(path)), (192, 144)))
        path.unlink()
    for path in list(directory.rglob('*.txt')):
        path.rename(path.with_name(f'copy_{path.name}'))
    return directory


@pytest.mark.parametrize('file_name', ['model.pth', 'last.pth'])
def test_checkpoint_holds_no_path_or_file_name(unsplit_run, tmp_path_factory, file_name):
    content = Path(unsplit_run.work_dir, file_name).read_bytes()
    local_values = str(tmp_path_factory.getbasetemp()), 'unsplit', '.png', 'images/', 'tiny'
    assert [value for value in local_values if value.encode() in content] == []


def test_other_machine_needs_data_or_work_dir(unsplit_run, tmp_path, monkeypatch):
    monkeypatch.setenv('MMAGRI_CACHE', str(tmp_path / 'other_machine'))
    with pytest.raises(DataError, match='--data'):
        mmagri.test(shutil.copy(unsplit_run.checkpoint, tmp_path))
    metrics = mmagri.test(shutil.copytree(unsplit_run.work_dir, tmp_path / 'moved'))
    assert (metrics.data, metrics.split, metrics.images) == (unsplit_run.data, 'val', unsplit_run.images)


def test_created_split_is_recovered_from_renamed_and_reencoded_images(unsplit_run, tmp_path):
    trained_on = replace(load_checkpoint(unsplit_run.checkpoint).info.data, source=None)
    data = write_reencoded_copy(unsplit_run.data, tmp_path / 'copy')
    dataset, split = load_evaluation_split(trained_on, data)
    assert {image.path.stem.removeprefix('copy_') for image in dataset.get_split(split)} == list_val_stems(unsplit_run)
    assert dataset.leaked_images == ()
    assert get_checkpoint_split(unsplit_run.work_dir, str(data)) == {
        'val': [image.name for image in dataset.get_split('val')]
    }
    assert len(load_evaluation_split(trained_on, data, 'all')[0].leaked_images) == 15 - unsplit_run.images


def test_created_split_is_not_applied_to_other_images_with_the_same_names(unsplit_run, squares, tmp_path):
    metrics = mmagri.test(unsplit_run.checkpoint, squares(tmp_path, dict(train=15), seed=1))
    assert (metrics.images, metrics.leaked_images) == (15, 0)


def test_swapped_splits_are_counted_as_leaked(short_run, tmp_path):
    data = shutil.copytree(short_run.data, tmp_path / 'data')
    (data / 'data.yaml').write_text('train: images/val\nval: images/train\nnames: [red, blue]\n')
    trained_on = replace(load_checkpoint(short_run.checkpoint).info.data, source=str(data))
    assert len(load_evaluation_split(trained_on)[0].leaked_images) == 8
    assert mmagri.test(short_run.checkpoint, split='all').leaked_images == 8 and short_run.leaked_images == 0


def test_fine_tuned_model_keeps_training_images_of_initial_weights(short_run, tiny_config, squares, tmp_path):
    data = squares(tmp_path / 'data', dict(val=3))  # the first 3 training images of short_run
    squares(data, dict(train=4), seed=1)
    (data / 'data.yaml').write_text('train: images/train\nval: images/val\nnames: [red, blue]\n')
    weights = shutil.copy(short_run.checkpoint, tmp_path / 'initial.pth')
    result = mmagri.train(tiny_config, data, epochs=1, weights=weights, work_dir=tmp_path / 'run')
    weights.unlink()
    resumed = mmagri.train(tiny_config, data, epochs=1, work_dir=result.work_dir, resume=True)
    assert result.leaked_images == resumed.leaked_images == mmagri.test(result.checkpoint).leaked_images == 3
    assert len(decode_descriptors(load_checkpoint(tmp_path / 'run/last.pth').info.data.train_descriptors)) == 8 + 4


def test_version_1_model_falls_back_on_its_stored_path_and_names(unsplit_run, tmp_path):
    held_out = get_checkpoint_split(unsplit_run.work_dir, unsplit_run.data)
    data = write_reencoded_copy(unsplit_run.data, tmp_path / 'copy')
    dataset, _ = load_evaluation_split(DataSource(unsplit_run.data, 'yolo', held_out), data)
    assert len(dataset.leaked_images) == 15 - unsplit_run.images
    dataset, _ = load_evaluation_split(DataSource('/moved', 'yolo', held_out), unsplit_run.data, 'train')
    assert len(dataset.leaked_images) == 15 - unsplit_run.images
