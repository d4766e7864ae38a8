import json
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from mmagri.config.loader import load_config, read_config
from mmagri.config.model_expansion import build_model_info
from mmagri.config.schema import Settings, round_input_size
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError

FRACTIONS = st.integers(0, 1) | st.floats(0, 1)


@pytest.fixture(scope='module')
def settings():
    return load_config('yolov5_s_300e')


def serialize_canonically(values):
    return json.dumps(values, sort_keys=True)


@pytest.mark.parametrize('name', ['yolov5_s_300e', 'ssd_vgg16_300e', 'esppd_s_300e'])
def test_serialized_settings_equal_config_file(name):
    expected = {key: value for key, value in read_config(name).to_dict().items() if not key.startswith('_')}
    assert serialize_canonically(load_config(name).to_dict()) == serialize_canonically(expected)


@given(st.fixed_dictionaries({}, optional=dict(mosaic=FRACTIONS, noise=FRACTIONS, hsv=st.tuples(*[FRACTIONS] * 3))))
def test_serialization_keeps_integers_and_omits_unset_keys(settings, augment):
    serialized = serialize_canonically(settings.replace_values(augment=augment).to_dict())
    assert serialize_canonically(json.loads(serialized)['augment']) == serialize_canonically(augment)
    assert serialize_canonically(Settings.from_dict(json.loads(serialized), settings.path).to_dict()) == serialized


def test_settings_are_frozen_and_copies_share_no_state(settings):
    expected = serialize_canonically(settings.to_dict())
    with pytest.raises(ValidationError, match='frozen'):
        settings.machine.device = 'cpu'
    settings.to_dict()['model']['backbone'].clear()
    modified = settings.replace_values(seed=3).replace_machine(device='cpu')
    modified.model['backbone'].clear()
    assert (modified.seed, modified.machine.device, modified.name) == (3, 'cpu', 'yolov5_s_300e')
    assert serialize_canonically(settings.to_dict()) == expected


def test_copy_is_validated(settings):
    with pytest.raises(ConfigError, match=r"machine\.threads: must be 'auto' or an integer of at least 1, got 0"):
        settings.replace_machine(threads=0)


def test_pickled_settings_keep_their_name(settings):
    restored = pickle.loads(pickle.dumps(settings))
    assert (restored.name, restored.to_dict()) == (settings.name, settings.to_dict())


def test_task_and_tile_size_are_absent_unless_set(settings):
    assert settings.replace_values(task=None, tile_size=None).to_dict() == settings.to_dict()
    modified = settings.replace_values(task=dict(type='CustomTask'), tile_size=512)
    assert modified.to_dict() == settings.to_dict() | dict(task=dict(type='CustomTask'), tile_size=512)
    assert build_model_info(modified, DatasetStatistics(('crop',))).tile_size == 512


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        (dict(epochs=True), 'epochs must be a valid integer, got True'),
        (dict(epochs=2.0), r'epochs must be a valid integer, got 2\.0'),
        (dict(tile_size=0), 'tile_size must be greater than or equal to 32, got 0'),
        (dict(task='distill'), "task: must be a dict with a 'type' key, got 'distill'"),
        (dict(augment=dict(mosaic='1')), r"augment\.mosaic must be a valid number, got '1'"),
        (dict(augment=dict(mosaic=float('nan'))), r'augment\.mosaic must be .* got nan'),
        (dict(augment=dict(scale=1)), r'augment\.scale must be less than or equal to 0\.95, got 1'),
        (dict(schedule=dict(decay='linear')), r'(?s)warmup_epochs is missing.*ema_decay is missing'),
        (dict(model=dict(type='A', test_cfg=dict(rcnn=dict(max_per_img=-2)))), r'(?s)test_cfg\.rcnn .*max_per_img'),
    ],
)
def test_invalid_value_is_reported_with_its_key(settings, changes, message):
    with pytest.raises(ConfigError, match=message):
        settings.replace_values(**changes)


def test_unknown_test_cfg_key_requires_custom_imports(settings):
    model_cfg = settings.model | dict(test_cfg=dict(iou_threshold=0.5))
    with pytest.raises(ConfigError, match=r"did you mean 'nms\.iou_threshold'"):
        settings.replace_values(model=model_cfg)
    assert settings.replace_values(model=model_cfg, custom_imports=dict(imports=[])).model == model_cfg


@given(st.integers(1, 2000), st.sampled_from([1, 4, 32, 64]), st.integers(1, 300))
def test_rounded_size_is_smallest_valid_size(size, stride, min_size):
    rounded = round_input_size(size, stride, min_size)
    assert rounded % stride == 0 and rounded - stride < max(size, min_size) <= rounded
