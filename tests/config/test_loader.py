import copy

import numpy as np
import pytest

from mmagri.checkpoint.builder import build_model
from mmagri.config.expansion import expand_config
from mmagri.config.loader import load_config, merge_options
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError
from mmagri.io.files import get_resource_directory

STATISTICS = DatasetStatistics(
    ('a', 'b', 'c'), train_image_count=100, box_sizes=np.full((5, 2), 0.2), max_box_count=400
)


def test_expansion_propagates_each_setting():
    settings = load_config('esppd_s_300e', dict(epochs=20, img_size=320, batch_size=10, seed=7))
    expanded = expand_config(settings, STATISTICS).to_dict()
    sections = list(iter_nested_dicts(expanded))
    assert {section['num_classes'] for section in sections if 'num_classes' in section} == {3}
    assert {section[key] for section in sections for key in ('size', 'long_side') if key in section} == {320}
    assert {section['batch_size'] for section in sections if 'batch_size' in section} == {10}
    assert {section['until_epoch'] for section in sections if 'until_epoch' in section} == {14}
    assert (expanded['train_cfg']['max_epochs'], expanded['randomness']['seed']) == (20, 7)
    assert expanded['model']['test_cfg']['max_per_img'] == 800


@pytest.mark.parametrize(('epochs', 'steps'), [(300, 30), (3, 6), (1, 2)])
def test_warmup_is_limited_to_a_fifth_of_run(epochs, steps):
    expanded = expand_config(load_config('esppd_s_300e', dict(epochs=epochs, batch_size=10)), STATISTICS)
    assert expanded.default_hooks.param_scheduler.warmup_steps == steps


def test_expansion_is_pure_and_augments_only_training_split():
    settings = load_config('esppd_s_300e', {'augment.noise': 0.1, 'augment.cutout': 0.5})
    expected = copy.deepcopy(settings.to_dict())
    expanded = expand_config(settings, STATISTICS)
    assert settings.to_dict() == expected
    assert {'RandomNoise', 'RandomCutout'} <= {step.type for step in expanded.train_dataloader.dataset.pipeline}
    for loader in (expanded.val_dataloader, expanded.test_dataloader):
        assert [step.type for step in loader.dataset.pipeline][1:] == ['LetterboxPhoto', 'mmdet.PackDetInputs']


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'max_epochs': 5}, "max_epochs is unknown and would have no effect .did you mean 'epochs'"),
        ({'train_cfg.max_iters': 5}, 'train_cfg.max_iters.* cannot be set'),
        ({'augment.mosiac': 0}, "did you mean 'mosaic'"),
        ({'model.test_cfg.score_threshold': 0.1}, "did you mean 'model.test_cfg.score_thr'"),
        ({'epochs': 0, 'batch_size': 'many'}, r"(?s)epochs must be .* got 0.*batch_size must be .* got 'many'"),
        ({'machine.precision': 'half'}, "'bfloat16'"),
        ({'augment.hsv': 0.1}, 'augment.hsv must be a valid tuple'),
        ({'model.train_cfg.topk': 3}, "did you mean 'model.train_cfg.assigner.topk'"),
        ({'model.test_cfg.score_thr': 0.5}, 'scoring takes every detection'),
        ({'model.test_cfg.nms.iou_threshold': [0, 5]}, 'nms.iou_threshold must be a valid number'),
        ({'custom_imports.imports': ['absent_module']}, 'cannot be imported'),
    ],
)
def test_unknown_or_invalid_setting_is_rejected(options, message):
    with pytest.raises(ConfigError, match=message):
        load_config('esppd_s_300e', options)


def test_test_cfg_keys_are_validated_in_files_and_overrides(tmp_path):
    base = "_base_ = 'mmagri::esppd/esppd_s_300e.py'\n"
    (tmp_path / 'a.py').write_text(f'{base}model = dict(test_cfg=dict(iou_threshold=0.5))')
    with pytest.raises(ConfigError, match=r"did you mean 'nms\.iou_threshold'"):
        load_config(tmp_path / 'a.py')
    settings = load_config(
        'esppd_s_300e', {'model.test_cfg.nms.class_agnostic': True, 'model.train_cfg.assigner.eps': 1e-6}
    )
    assert (
        settings.model['test_cfg']['nms']['class_agnostic'] and settings.model['train_cfg']['assigner']['eps'] == 1e-6
    )


def test_class_count_that_differs_from_dataset_is_rejected():
    with pytest.raises(ConfigError, match='num_classes=80, but the data has 2'):
        build_model(load_config('esppd_s_300e', {'model.bbox_head.head_module.num_classes': 80}), 2)


def test_duplicate_setting_is_rejected():
    with pytest.raises(ConfigError, match='epochs is given twice'):
        merge_options({'epochs': 3, 'seed': None}, {'epochs': 4})


def test_error_names_misspelled_or_unreadable_config(tmp_path):
    with pytest.raises(ConfigError, match="did you mean 'esppd_s_300e'"):
        load_config('espd_s_300e')
    (tmp_path / 'broken.py').write_text('epochs = (')
    with pytest.raises(ConfigError, match=r'broken\.py cannot be read'):
        load_config(tmp_path / 'broken.py')


def test_recipe_replaces_optimizer_and_keeps_model():
    paper, quick = load_config('esppd_emo_300e'), load_config('esppd_emo_300e', {'epochs': 4}, recipe='quick')
    assert (quick.optimizer['type'], quick.epochs, quick.model) == ('AdamW', 4, paper.model)
    assert 'momentum' not in quick.optimizer and 'mosaic' not in quick.augment.to_dict()


@pytest.mark.parametrize('name', ['rtdetr_r18_300e', 'ssd_vgg16_300e', 'faster_rcnn_r50_300e'])
def test_keeps_optimizer_overrides_quick_recipe(name):
    default, quick = load_config(name), load_config(name, recipe='quick')
    assert (quick.optimizer, quick.schedule.max_grad_norm) == (default.optimizer, default.schedule.max_grad_norm)
    assert quick.epochs == 10


@pytest.mark.parametrize('name', ['yolov7_l_300e', 'yolov7_x_300e'])
def test_quick_lr_applies_only_under_quick_recipe(name):
    default, quick, reference = (
        load_config(name),
        load_config(name, recipe='quick'),
        load_config('yolov8_s_300e', {}, 'quick'),
    )
    assert quick.optimizer == reference.optimizer | dict(lr=0.0005)
    assert default.optimizer['lr'] == 0.01 and 'quick_lr' not in default.to_dict()
    assert load_config(name, {'optimizer.lr': 0.1}, 'quick').optimizer['lr'] == 0.1


@pytest.mark.parametrize('config', ['yolov7_l_300e', 'ssd_vgg16_300e'])
def test_quick_recipe_is_equal_under_each_spelling(config):
    path = get_resource_directory('configs') / '_base_' / 'recipes' / 'quick.py'
    expected = load_config(config, recipe='quick').to_dict()
    assert all(load_config(config, recipe=recipe).to_dict() == expected for recipe in ('quick.py', path))


def test_directory_does_not_hide_shipped_config_or_recipe(tmp_path, monkeypatch):
    expected = load_config('sprout_quick', recipe='quick').to_dict()
    monkeypatch.chdir(tmp_path)
    for name in ('sprout_quick', 'sprout_quick.py', 'quick', 'configs'):
        (tmp_path / name).mkdir()
    assert load_config('sprout_quick', recipe='quick').to_dict() == expected


def test_numpy_values_equal_built_in_values():
    options = {'optimizer.lr': 0.001, 'epochs': 3, 'augment.hsv': [0.1, 0.2, 0.3], 'family.centred': True}
    numpy_options = {key: np.array(value)[()] for key, value in options.items()} | {'optimizer.lr': np.float32(0.001)}
    assert repr(load_config('sprout_quick', numpy_options)) == repr(load_config('sprout_quick', options))
