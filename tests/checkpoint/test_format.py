import os
import resource
import shutil
import zipfile
from dataclasses import replace

import pytest
import torch

import mmagri
from mmagri.checkpoint.format import load_checkpoint
from mmagri.core.errors import ConfigError, ModelError, TrainingError
from mmagri.structures.model_info import DataSource


def test_checkpoint_has_documented_keys(content):
    assert content['meta'] == dict(dataset_meta=dict(classes=('red', 'blue')), epoch=7)
    assert list(content['mmagri']) == ['format_version', 'written_by', 'info', 'model', 'training']
    assert content['mmagri']['format_version'] == 2


def test_checkpoint_round_trips(checkpoint_path, tmp_path):
    expected = load_checkpoint(checkpoint_path)
    info = replace(expected.info, data=DataSource('field', 'yolo', dict(val=['a.jpg'])), tile_size=512)
    expected = replace(expected, info=info, training=dict(history=[dict(epoch=1)]))
    expected.save(tmp_path / 'model.pth')
    actual = load_checkpoint(tmp_path)
    torch.testing.assert_close(actual.state_dict, expected.state_dict, rtol=0, atol=0)
    assert replace(actual, state_dict={}) == replace(expected, state_dict={})


def test_pickled_code_is_not_run(content, save_content, tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / 'created'),)

    with pytest.raises(ModelError, match='pickled code'):
        mmagri.load_model(save_content(content | {'extra': DirectoryCreator()}))
    assert not (tmp_path / 'created').exists()


@pytest.mark.parametrize(
    ('corrupt_content', 'message'),
    [
        (lambda content: content['mmagri'].update(format_version=3, info=None), 'version 3.*Upgrade mmagri'),
        (lambda content: content['mmagri'].update(format_version=0), 'format_version must be greater'),
        (lambda content: content['mmagri'].pop('info'), 'mmagri.info is missing'),
        (lambda content: content['mmagri']['info'].update(stride='wide'), "mmagri.info.stride must be .* got 'wide'"),
        (
            lambda content: content['mmagri']['info'].update(
                data=dict(source=None, format='', train_descriptors='AAAA')
            ),
            'multiple of 93 bytes',
        ),
        (lambda content: content['mmagri']['info'].update(classes=['red']), '1 class names, .* num_classes=2'),
        (lambda content: content['state_dict'].update(extra=1), 'state_dict.extra must be an instance of Tensor'),
        (lambda content: content['state_dict'].popitem(), 'do not fit .* absent in the weights'),
        (lambda content: content['mmagri']['info'].update(input_size=[64, 10**6]), 'input_size.* 16384'),
        (lambda content: content['mmagri']['model']['backbone'].update(widen_factor=40), 'much larger network'),
        (lambda content: content['mmagri']['model']['backbone'].update(deepen_factor=1e6), 'much larger network'),
        (lambda content: content['mmagri']['model'].update(cycle=content['mmagri']), 'over 64 levels'),
        (lambda content: content['mmagri']['model'].update(repeats=[[[0] * 999] * 999] * 999), 'over 5000000 values'),
        (lambda content: content.update(mmagri=1), 'must be a mapping'),
        (lambda content: content.pop('mmagri'), 'pass it as --weights'),
    ],
)
def test_invalid_checkpoint_is_rejected(content, save_content, corrupt_content, message):
    corrupt_content(content)
    with pytest.raises(ModelError, match=message):
        mmagri.load_model(save_content(content))


def test_migrations_run_in_order_from_stored_version(checkpoint_path, tmp_path, monkeypatch):
    def increment_epoch(content):
        return content | dict(meta=dict(epoch=content['meta']['epoch'] + 1))

    def double_epoch(content):
        return content | dict(meta=dict(epoch=content['meta']['epoch'] * 2))

    monkeypatch.setattr('mmagri.checkpoint.migrations.MIGRATIONS', migrations := [None, increment_epoch])
    load_checkpoint(checkpoint_path).save(version_3_path := tmp_path / 'version_3.pth')
    assert torch.load(version_3_path, weights_only=True)['mmagri']['format_version'] == 3
    migrations.append(double_epoch)
    assert load_checkpoint(checkpoint_path).epoch == load_checkpoint(version_3_path).epoch == (7 + 1) * 2


def test_version_1_keeps_its_stored_path_and_names(content, save_content):
    content['mmagri']['format_version'] = 1
    content['mmagri']['info'] |= dict(name='mine', data=dict(source='/field', format='yolo', held_out={'val': ['a']}))
    info = load_checkpoint(save_content(content)).info
    assert (info.name, info.data) == ('mine', DataSource('/field', 'yolo', {'val': ['a']}))


def test_paths_and_names_are_restored_only_on_the_writing_machine(checkpoint_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / 'alice.txt').touch()
    checkpoint = load_checkpoint(checkpoint_path)
    checkpoint = replace(
        checkpoint,
        info=replace(checkpoint.info, name='alice', data=DataSource('/home/alice', 'yolo', {'val': ['alice.jpg']})),
        model_cfg=checkpoint.model_cfg | dict(priors='~/alice.npy'),
        training=dict(hook=dict(files=('/home/alice/log', 'alice.txt'), mode='auto')),
    )
    checkpoint.save(tmp_path / 'saved.pth')
    path = shutil.move(tmp_path / 'saved.pth', tmp_path / 'renamed.pth')
    assert b'alice' not in path.read_bytes() and b'saved' not in path.read_bytes()
    assert replace(load_checkpoint(path), state_dict={}) == replace(checkpoint, state_dict={})

    monkeypatch.setenv('MMAGRI_CACHE', str(tmp_path / 'other_machine'))
    shared = load_checkpoint(path)
    assert (shared.info.name, shared.info.data) == ('model', DataSource(None, 'yolo'))
    assert shared.training['hook']['mode'] == 'auto'
    assert load_checkpoint(checkpoint_path).info.name == 'esppd_yolov8s_300e'  # a shipped config


@pytest.mark.parametrize('marker', [b'red', 'weights', 'truncated'])
def test_corrupt_checkpoint_is_rejected_by_name(checkpoint_path, content, tmp_path, marker):
    file_bytes = bytearray(checkpoint_path.read_bytes())
    if marker == 'truncated':
        del file_bytes[-100:]
    else:
        weight_bytes = content['state_dict']['backbone.stem.conv.weight'].numpy().tobytes()
        file_bytes[file_bytes.index(weight_bytes if marker == 'weights' else marker)] ^= 1
    (tmp_path / 'copy.pth').write_bytes(file_bytes)
    with pytest.raises(ModelError, match=r'copy\.pth is corrupt'):
        load_checkpoint(tmp_path / 'copy.pth')


def test_failed_write_keeps_previous_file_and_can_be_retried(checkpoint_path, tmp_path):
    path = shutil.copy(checkpoint_path, tmp_path / 'last.pth')
    checkpoint, limits = replace(load_checkpoint(path), epoch=8), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size // 2, limits[1]))
    try:
        with pytest.raises(TrainingError, match=r'last\.pth could not be written .*File too large'):
            checkpoint.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [path] and load_checkpoint(path).epoch == 7
    checkpoint.save(path)
    assert load_checkpoint(path).epoch == 8


def test_highly_compressed_archive_is_rejected(tmp_path):
    with zipfile.ZipFile(path := tmp_path / 'model.pth', 'w', zipfile.ZIP_DEFLATED) as archive:
        archive.writestr('archive/data/0', bytes(10**6))
    with pytest.raises(ModelError, match='sizes are wrong'):
        load_checkpoint(path)


def test_replaced_checkpoint_leaves_no_index_entry(checkpoint_path, tmp_path, monkeypatch):
    monkeypatch.setenv('MMAGRI_CACHE', str(tmp_path))
    checkpoint = load_checkpoint(checkpoint_path)
    for epoch in (1, 2, 2):
        replace(checkpoint, info=replace(checkpoint.info, name='private'), epoch=epoch).save(tmp_path / 'last.pth')
    assert len(list((tmp_path / 'models').iterdir())) == 1
    assert load_checkpoint(tmp_path / 'last.pth').info.name == 'private'


def test_build_model_loads_weights_without_random_initialization(checkpoint_path, monkeypatch):
    checkpoint = load_checkpoint(checkpoint_path)
    monkeypatch.setattr(torch.Tensor, 'uniform_', None)
    torch.testing.assert_close(dict(checkpoint.build_model().state_dict()), checkpoint.state_dict, rtol=0, atol=0)


@pytest.mark.parametrize(('img_size', 'expected_tile_size'), [(128, 256), (512, 1024), ((192, 320), 384)])
def test_tiled_model_keeps_scale_at_another_input_size(content, save_content, img_size, expected_tile_size):
    content['mmagri']['info'].update(input_size=[256, 256], tile_size=512)
    info = mmagri.load_model(save_content(content), img_size).info
    assert (info.tile_size, info.scale) == (expected_tile_size, 0.5)


def test_input_size_that_needs_oversized_tiles_is_rejected(content, save_content):
    content['mmagri']['info'].update(input_size=[64, 64], tile_size=8192)
    with pytest.raises(ConfigError, match='needs tiles of 81920 px'):
        mmagri.load_model(save_content(content), 640)
