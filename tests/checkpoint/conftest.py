import pytest
import torch

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.format import Checkpoint
from mmagri.config.loader import load_config
from mmagri.config.model_expansion import build_model_info, expand_model
from mmagri.config.statistics import DatasetStatistics


@pytest.fixture(scope='session')
def narrow_settings():
    modules = ('backbone', 'neck', 'bbox_head.head_module')
    return load_config('esppd_yolov8s_300e', {f'model.{module}.widen_factor': 0.125 for module in modules})


@pytest.fixture(scope='session')
def checkpoint_path(narrow_settings, tmp_path_factory):
    """A checkpoint with random weights, for the classes red and blue."""
    statistics, path = DatasetStatistics(('red', 'blue')), tmp_path_factory.mktemp('checkpoint') / 'model.pth'
    model_cfg = expand_model(narrow_settings, statistics)
    torch.manual_seed(0)
    state_dict = build_model_from_cfg(model_cfg).state_dict()
    Checkpoint(build_model_info(narrow_settings, statistics), model_cfg, state_dict, epoch=7).save(path)
    return path


@pytest.fixture
def content(checkpoint_path):
    """The top-level dict of that checkpoint, which a test may modify."""
    return torch.load(checkpoint_path, weights_only=True)


@pytest.fixture
def save_content(tmp_path):
    def save_to_temporary_file(content):
        torch.save(content, tmp_path / 'modified.pth')
        return str(tmp_path / 'modified.pth')

    return save_to_temporary_file
