"""``--weights`` accepts a checkpoint that MMEngine's runner saved from an upstream OpenMMLab config."""

import pickle
from importlib.resources import files

import pytest
import timm
import torch

import mmagri
from mmagri.checkpoint.builder import build_model, build_model_from_cfg
from mmagri.checkpoint.weight_transfer import load_weights
from mmagri.config.loader import load_config
from mmagri.config.model_expansion import expand_model
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ModelError
from mmagri.engine.runner.step import TrainStep
from mmagri.reports import run_report as report

# isort: split
from mmdet.datasets import CocoDataset
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmengine.runner import Runner
from torch.utils.data import DataLoader

COCO = CocoDataset.METAINFO['classes']
PLANT = COCO.index('potted plant')


class CocoStub(list):
    metainfo = CocoDataset.METAINFO


def save_upstream_checkpoint(config, directory):
    """Save random weights with the config text, an optimizer and pickled log buffers; return the state dict."""
    upstream = Config.fromfile(config)
    settings = dict(train_cfg=dict(by_epoch=True, max_epochs=1), optim_wrapper=dict(optimizer=dict(type='SGD', lr=0.1)))
    with DefaultScope.overwrite_default_scope(upstream.default_scope):
        loader = DataLoader(CocoStub([0]))
        runner = Runner(
            upstream.model, str(directory), loader, cfg=upstream, default_scope=None, log_level='ERROR', **settings
        )
    for parameter in runner.model.parameters():
        torch.nn.init.normal_(parameter, std=0.01)
    runner.message_hub.update_scalar('train/loss', 1.0)
    runner.optim_wrapper = runner.build_optim_wrapper(runner.optim_wrapper)
    runner.save_checkpoint(str(directory), 'zoo.pth')
    return runner.model.state_dict()


# The upstream config, mmagri's config, a head bias, and its 'potted plant' row in each model.
@pytest.mark.parametrize(
    ('package', 'upstream', 'config_name', 'bias', 'zoo_row', 'target_row'),
    [
        (
            'mmyolo',
            'yolov5/yolov5_s-v61_syncbn_fast_8xb16-300e_coco.py',
            'yolov5_s_300e',
            'bbox_head.head_module.convs_pred.0.bias',
            85 + 5 + PLANT,  # the second anchor's
            7 + 5 + 1,
        ),
        (
            'mmyolo',
            'yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py',
            'yolov8_s_300e',
            'bbox_head.head_module.cls_preds.0.2.bias',
            PLANT,
            1,
        ),
        ('mmdet', 'ssd/ssd300_coco.py', 'ssd_vgg16_300e', 'bbox_head.cls_convs.0.0.bias', 81 + PLANT, 3 + 1),
    ],
    ids=['yolov5', 'yolov8', 'ssd'],
)
def test_training_starts_from_zoo_weights(
    package, upstream, config_name, bias, zoo_row, target_row, create_two_image_dataset, tmp_path, work_dir, monkeypatch
):
    zoo_state = save_upstream_checkpoint(files(package) / '.mim' / 'configs' / upstream, tmp_path)
    with pytest.raises(pickle.UnpicklingError):  # weights_only rejects the pickled log buffers
        torch.load(tmp_path / 'zoo.pth', weights_only=True)

    initial_state, run_step = {}, TrainStep.__call__

    def record_initial_state(self, batch, optimizer):
        initial_state.update({key: value.clone() for key, value in self.model.state_dict().items()})
        return run_step(self, batch, optimizer)

    monkeypatch.setattr(TrainStep, '__call__', record_initial_state)
    monkeypatch.setattr(report, 'write_run_report', lambda *args, **kwargs: None)
    data = create_two_image_dataset(classes=('weed', 'Potted plant'))
    mmagri.train(
        config_name, data, epochs=1, img_size=64, batch_size=2, weights=tmp_path / 'zoo.pth', work_dir=work_dir
    )

    assert initial_state.keys() == zoo_state.keys()
    same_shape = [key for key in zoo_state if initial_state[key].shape == zoo_state[key].shape]
    assert len(same_shape) >= len(zoo_state) - 12  # all but the last layers
    assert [key for key in same_shape if not torch.equal(initial_state[key], zoo_state[key])] == []
    assert initial_state[bias][target_row] == zoo_state[bias][zoo_row]


def test_faster_rcnn_downloads_nothing_when_given_weights(
    create_two_image_dataset, low_cost_roi_options, tmp_path, work_dir, monkeypatch
):
    name, downloads = 'faster_rcnn_r50_300e', []
    torch.save(dict(state_dict=build_model(load_config(name)).state_dict()), tmp_path / 'weights.pth')
    monkeypatch.setattr(timm, 'create_model', lambda *args, **kwargs: downloads.append(args))
    monkeypatch.setattr(report, 'write_run_report', lambda *args, **kwargs: None)
    settings = dict(epochs=1, img_size=64, batch_size=2, work_dir=work_dir, cfg_options=low_cost_roi_options)
    result = mmagri.train(name, create_two_image_dataset(), weights=tmp_path / 'weights.pth', **settings)
    assert result['epoch'] == 1
    assert downloads == []


def test_caffe_style_weights_load_only_into_a_caffe_style_model(work_dir):
    upstream = files('mmdet') / '.mim' / 'configs' / 'faster_rcnn' / 'faster-rcnn_r50-caffe_c4-1x_coco.py'
    zoo_state = save_upstream_checkpoint(upstream, work_dir)

    def load_zoo_weights(options):
        model_cfg = expand_model(load_config('faster_rcnn_r50_300e', options), DatasetStatistics(COCO))
        model = build_model_from_cfg(model_cfg)
        load_weights(model, model_cfg, COCO, str(work_dir / 'zoo.pth'))
        return model

    with pytest.raises(ModelError, match=r'bgr_to_rgb is False in the checkpoint .*style is caffe in the checkpoint'):
        load_zoo_weights({})
    caffe = {
        'model.data_preprocessor': dict(mean=[103.53, 116.28, 123.675], std=[1, 1, 1], bgr_to_rgb=False),
        'model.backbone.style': 'caffe',
        'model.roi_head.shared_head.style': 'caffe',
    }
    assert torch.equal(load_zoo_weights(caffe).backbone.conv1.weight, zoo_state['backbone.conv1.weight'])
