import pytest
import torch

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.weight_transfer import _ClassLayout, load_weights
from mmagri.config.model_expansion import expand_model
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ModelError

STEM_KEY = 'backbone.stem.conv.weight'


@pytest.fixture
def transfer_weights(content, save_content):
    """A function that loads a file's content into a new model for the classes red and blue, and returns the model."""

    def load_into_new_model(source_content):
        model_cfg = content['mmagri']['model']
        model = build_model_from_cfg(model_cfg)
        load_weights(model, model_cfg, ('red', 'blue'), save_content(source_content))
        return model

    return load_into_new_model


def test_head_rows_are_matched_by_class_name(narrow_settings, checkpoint_path, content, capsys):
    classes, source = ('green', 'Blue', 'red'), content['state_dict']
    model_cfg = expand_model(narrow_settings, DatasetStatistics(classes))
    model, key = build_model_from_cfg(model_cfg), 'bbox_head.head_module.cls_preds.1.2.weight'
    initial_rows = model.state_dict()[key].clone()
    load_weights(model, model_cfg, classes, str(checkpoint_path))
    assert torch.equal(model.state_dict()[key], torch.stack([initial_rows[0], source[key][1], source[key][0]]))
    assert torch.equal(model.state_dict()[STEM_KEY], source[STEM_KEY])
    assert 'keep their initial weights: green.' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('key', 'rows_per_class', 'extra_rows', 'expected'),
    [
        ('yolov5.convs_pred.bias', 2, 5, [0, 1, 2, 3, 4, 7, 8, 9, 10, 11, 12, 15]),
        ('ssd.cls_convs.bias', 2, 1, [2, 3, 6, 7]),
        ('bbox_head.fc_reg.bias', 4, 0, [8, 9, 10, 11]),
    ],
)
def test_layout_selects_rows_of_last_of_three_classes(key, rows_per_class, extra_rows, expected):
    assert _ClassLayout(0, rows_per_class, extra_rows).select_rows(key, 3, [2]).tolist() == expected


def test_skipped_modules_are_logged(content, transfer_weights, capsys):
    del content['state_dict'][STEM_KEY]
    transfer_weights(content)
    assert 'another shape): backbone.stem.conv.' in capsys.readouterr().err


def test_weights_that_match_under_a_third_are_rejected(content, transfer_weights):
    with pytest.raises(ModelError, match=r'matches only 0% .* minimum is 33%'):
        transfer_weights({STEM_KEY: content['state_dict'][STEM_KEY]})


def test_preprocessing_of_mmdetection_2_checkpoint_is_compared(content, transfer_weights):
    def build_source(to_rgb):
        config_text = f'img_norm_cfg = dict(\n    mean=[0, 0, 0], std=[255.0, 255.0, 255.0], to_rgb={to_rgb})'
        return dict(state_dict=content['state_dict'], meta=dict(config=config_text))

    with pytest.raises(ModelError, match=r'model: bgr_to_rgb is False in the checkpoint and True in the config\.'):
        transfer_weights(build_source(False))
    assert torch.equal(transfer_weights(build_source(True)).state_dict()[STEM_KEY], content['state_dict'][STEM_KEY])


def test_preprocessing_of_mmagri_checkpoint_is_compared(checkpoint_path, transfer_weights):
    source = torch.load(checkpoint_path, weights_only=True)
    source['mmagri']['model']['data_preprocessor']['std'] = (1, 1, 1)
    with pytest.raises(ModelError, match=r'std is \[1, 1, 1\] in the checkpoint and \[255, 255, 255\] in the config'):
        transfer_weights(source)
