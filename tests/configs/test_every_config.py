"""Every shipped config trains, saves a checkpoint and predicts from it."""

import os

import numpy as np
import pytest
import timm
import torch

import mmagri
from mmagri.config.loader import list_shipped_configs, load_config
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.engine.predictor import CheckpointPredictor
from mmagri.engine.runner.step import TrainStep
from mmagri.reports import run_report as report
from mmagri.structures.boxes import clip_boxes
from mmagri.structures.letterbox import Letterbox

# isort: split
from mmdet.apis import inference_detector, init_detector
from mmdet.structures import DetDataSample
from mmengine.config import Config
from mmengine.model import BaseModel

CLASSES = ('crop', 'weed')
CONFIG_PER_HEAD_TYPE = {
    f'{model}_300e'
    for model in (
        'faster_rcnn_r50',
        'rtdetr_r18',
        'ssd_vgg16',
        'sprout',
        'yolov3',
        'yolov5_s',
        'yolov6_m',
        'yolov8_n',
        'yolov10_s',
    )
}
SLOW_IN_EMULATED_BFLOAT16 = 'ssd_vgg16_300e', 'yolov3_300e', 'yolov6_m_300e'


@pytest.fixture(scope='module')
def dataset_directory(create_two_image_dataset):
    return create_two_image_dataset(classes=CLASSES)


@pytest.fixture
def step_records(monkeypatch):
    """Record, per training step, the trainable parameters that are not in the optimizer or have no gradient."""
    records, run_step = [], TrainStep.__call__

    def record_step(self, batch, optimizer):
        losses = run_step(self, batch, optimizer)
        optimized_ids = {id(parameter) for group in optimizer.param_groups for parameter in group['params']}
        trainable = [(name, value) for name, value in self.model.named_parameters() if value.requires_grad]
        records.append(
            dict(
                not_optimized=[name for name, value in trainable if id(value) not in optimized_ids],
                no_gradient=[name for name, value in trainable if value.grad is None],
            )
        )
        return losses

    monkeypatch.setattr(TrainStep, '__call__', record_step)
    return records


@pytest.fixture
def train_one_step(dataset_directory, low_cost_roi_options, work_dir, monkeypatch):
    """Return a function that trains at the family's minimum input size, without downloads or a report."""
    create_model = timm.create_model
    monkeypatch.setattr(
        timm, 'create_model', lambda *args, **kwargs: create_model(*args, **kwargs | dict(pretrained=False))
    )
    monkeypatch.setattr(report, 'write_run_report', lambda *args, **kwargs: None)
    monkeypatch.setattr(os, 'fsync', lambda descriptor: None)  # skip flushing gigabytes of checkpoints

    def run_training(name, epochs=1, precision='auto'):
        cfg = load_config(name)
        options = {'machine.micro_batch': 2, 'machine.precision': precision, 'schedule.val_interval': 1}
        options['tile_size'] = 'off'
        options |= low_cost_roi_options if 'roi_head' in cfg.model else {}
        size = cfg.family.min_size
        mmagri.train(
            name, dataset_directory, epochs=epochs, img_size=size, batch_size=2, work_dir=work_dir, cfg_options=options
        )

    return run_training


def assert_mmdetection_inverts_letterbox(work_dir, info):
    config = Config.fromfile(work_dir / 'config.py')
    for test_cfg in iter_nested_dicts(config.model.test_cfg):  # after one step, few scores reach the usual threshold
        test_cfg.update(dict.fromkeys(test_cfg.keys() & {'score_thr', 'conf_thr'}, 0.0))
    model = init_detector(config, str(work_dir / 'model.pth'), device='cpu')
    height, width = info.input_size[0], 2 * info.input_size[1]
    image = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    detections = inference_detector(model, image).pred_instances.bboxes.numpy()

    letterbox = Letterbox.fit(image.shape, info.input_size, info.centred)
    identity_sample = DetDataSample(
        metainfo=dict(img_shape=info.input_size, ori_shape=info.input_size, scale_factor=(1, 1))
    )
    with torch.no_grad():
        letterboxed_image = torch.from_numpy(letterbox.apply(image)).permute(2, 0, 1).contiguous()
        input_boxes = model.test_step(dict(inputs=[letterboxed_image], data_samples=[identity_sample]))[
            0
        ].pred_instances.bboxes.numpy()
    assert len(detections) > 0
    np.testing.assert_allclose(clip_boxes(detections, width, height), letterbox.to_image(input_boxes), atol=0.01)


@pytest.mark.parametrize('name', list_shipped_configs())
def test_config_takes_a_step_and_predicts_from_its_checkpoint(name, train_one_step, step_records, work_dir):
    train_one_step(name)
    assert step_records == [dict(not_optimized=[], no_gradient=[])]

    predictor = CheckpointPredictor(work_dir)
    detections = predictor(np.full((90, 150, 3), 90, np.uint8), score=0.0)
    assert detections.classes == CLASSES
    assert len(detections) > 0
    assert np.isfinite(detections.boxes_xyxy).all()
    if name in CONFIG_PER_HEAD_TYPE:
        assert_mmdetection_inverts_letterbox(work_dir, predictor.info)


@pytest.mark.parametrize(
    'name',
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW_IN_EMULATED_BFLOAT16))
        for name in sorted(CONFIG_PER_HEAD_TYPE)
    ],
)
def test_bfloat16_run_validates_last_epoch_in_float32(name, train_one_step, monkeypatch):
    records, val_step = [], BaseModel.val_step

    def record_step(self, batch):
        results = val_step(self, batch)
        records.append(
            (torch.is_autocast_enabled(next(self.parameters()).device.type), results[0].pred_instances.bboxes.dtype)
        )
        return results

    monkeypatch.setattr(BaseModel, 'val_step', record_step)
    train_one_step(name, epochs=2, precision='bfloat16')
    assert records == [(True, torch.float32), (False, torch.float32)]
