import pytest

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.format import Checkpoint
from mmagri.config.loader import load_config
from mmagri.config.model_expansion import build_model_info, expand_model
from mmagri.config.statistics import DatasetStatistics
from mmagri.engine.predictor import CheckpointPredictor


def build_checkpoint(config):
    settings, statistics = load_config(config, {'img_size': 64}), DatasetStatistics(('crop', 'weed'))
    model_cfg = expand_model(settings, statistics)
    return Checkpoint(build_model_info(settings, statistics), model_cfg, build_model_from_cfg(model_cfg).state_dict())


@pytest.mark.parametrize(('config', 'expected'), [('sprout_quick', True), ('yolov10_s_300e', False)])
def test_only_a_network_without_global_operations_accepts_any_size(config, expected):
    checkpoint = build_checkpoint(config)
    assert CheckpointPredictor(checkpoint).accepts_any_size is expected
