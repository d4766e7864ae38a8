"""Device selection, and the checks of the accelerator paths that need no accelerator."""

import sys
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.logging import MessageHub
from mmengine.registry import DefaultScope
from mmengine.runner import Runner

from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.snapshot import save_snapshot
from mmagri.checkpoint.builder import build_model
from mmagri.config.expansion import RunEnvironment, expand_config
from mmagri.config.loader import load_config
from mmagri.config.model_expansion import build_model_info
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError
from mmagri.datasets.batch import Batch
from mmagri.datasets.sampler import WindowSampler
from mmagri.engine import hardware
from mmagri.engine.optimizers.constructor import MatrixDecayConstructor
from mmagri.engine.precision import use_tf32
from mmagri.engine.predictor import NetworkPredictor
from mmagri.engine.runner.evaluation import _predict_batch
from mmagri.engine.runner.step import TrainStep
from mmagri.models.fusion import fuse_model
from tests.engine.simulated_device import DEVICE, SimulatedDevice

# isort: split
from mmdet.structures import DetDataSample

SLOW_FAMILIES = (
    *('esppd_s', 'yolo_ev_s', 'faster_rcnn_r50', 'rtdetr_r18', 'ssd_vgg16'),
    *('yolov3', 'yolov4', 'yolov5_s', 'yolov6_m', 'yolov7_l', 'yolov8_n', 'yolov9_s', 'yolov10_s'),
)
STATISTICS = DatasetStatistics(('crop', 'weed'))


def create_batch(size):
    boxes = size * torch.tensor([[0.1, 0.1, 0.6, 0.5], [0.4, 0.3, 0.9, 0.9]])
    images = torch.randint(256, (2, 3, size, size), dtype=torch.uint8)
    return Batch.from_ragged(images, [boxes, boxes[:1]], [torch.tensor([0, 1]), torch.tensor([1])])


def build_step(settings, device, static_shapes=False):
    """Return a step, and a function that runs it on a batch with the config's optimizer."""
    MessageHub.get_current_instance().update_info('epoch', 0)  # some losses read it
    model = build_model(settings, 2).to(device).train()
    step = TrainStep(model, 'float32', 2, settings.family.loss_reduction, 10, static_shapes=static_shapes)
    optimizer = MatrixDecayConstructor(dict(optimizer=dict(settings.optimizer)))(step.task).optimizer
    return step, lambda batch: step(batch, optimizer)


def test_simulated_device_applies_the_rules_of_an_accelerator():
    with SimulatedDevice() as device:
        values = torch.arange(3.0, device=DEVICE)
        assert (2 * values).sum().device == DEVICE and not device.synchronizations
        for operation in (lambda: values + torch.ones(3), values.numpy, values.double):
            with pytest.raises(AssertionError):
                operation()
        assert values[values > 0].cpu().numpy().tolist() == [1, 2] and values[[0, 2]].sum()
        assert device.synchronizations == ['__getitem__', 'to', '__getitem__', '__bool__']


@pytest.mark.parametrize('family', ['sprout', *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_FAMILIES)])
def test_training_validation_and_prediction_stay_on_the_device(family):
    options = {'model.train_cfg.rcnn.sampler.num': 8, 'model.test_cfg.rpn.max_per_img': 8} if 'rcnn' in family else {}
    settings = load_config(f'{family}_300e', options)
    size = settings.family.min_size
    info, batch = build_model_info(settings.replace_values(img_size=size), STATISTICS), create_batch(size)
    metainfo = dict(img_shape=(size, size), ori_shape=(size, size), scale_factor=(1.0, 1.0), pad_param=np.zeros(4))
    with SimulatedDevice():
        step, run_step = build_step(settings, DEVICE)
        assert step.device == DEVICE and run_step(batch)['loss'] > 0

        runner = SimpleNamespace(model=step.model.eval(), model_info=info, cfg=SimpleNamespace(device=DEVICE))
        data_batch = dict(inputs=[batch.images[0]], data_samples=[DetDataSample(metainfo=metainfo)])
        (sample,) = _predict_batch(SimpleNamespace(runner=runner), data_batch, 'float32')
        assert sample.pred_instances.bboxes.device == DEVICE

        predictor = NetworkPredictor(fuse_model(build_model(settings, 2).eval()).to(DEVICE), info)
        assert len(predictor(np.full((size, size, 3), 90, np.uint8), score=0.0)) > 0


@pytest.mark.parametrize(
    'family', ['sprout', *(pytest.param(name, marks=pytest.mark.slow) for name in ('yolov8_n', 'esppd_s'))]
)
@pytest.mark.parametrize('static_shapes', [True, pytest.param(False, marks=pytest.mark.slow)])
def test_static_step_synchronizes_only_to_log(family, static_shapes, monkeypatch):
    monkeypatch.setattr('mmagri.engine.runner.step._LOSS_READ_INTERVAL', 3)
    with SimulatedDevice() as device:
        _, run_step = build_step(load_config(f'{family}_300e'), DEVICE, static_shapes)
        batch, calls_by_step = create_batch(64).to(DEVICE), []  # on CUDA, this copy is from pinned memory
        for _ in range(3):
            device.synchronizations = []
            run_step(batch)
            calls_by_step.append(device.synchronizations)
    if static_shapes:
        assert calls_by_step == [['tolist'], [], ['tolist']]
    else:
        assert all(1 < len(calls) <= 8 for calls in calls_by_step)


@pytest.mark.slow
@pytest.mark.parametrize('family', ['sprout', 'yolov8_n', 'esppd_s'])
def test_static_forward_and_backward_passes_need_no_values(family, monkeypatch):
    monkeypatch.setattr(torch, 'autocast', lambda *args, **kwargs: nullcontext())  # it rejects the meta device
    step, _ = build_step(load_config(f'{family}_300e'), 'meta', static_shapes=True)
    step.accumulate_gradients(create_batch(64))
    assert all(parameter.grad.is_meta for parameter in step.parameters)


@pytest.mark.parametrize(
    ('has_cuda', 'has_mps', 'expected'), [(True, True, 'cuda:0'), (False, True, 'mps'), (False, False, 'cpu')]
)
def test_auto_selects_cuda_then_mps_then_the_cpu(has_cuda, has_mps, expected, monkeypatch):
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: has_cuda)
    monkeypatch.setattr(torch.cuda, 'device_count', lambda: int(has_cuda))
    monkeypatch.setattr(torch.backends.mps, 'is_available', lambda: has_mps)
    assert str(hardware.select_device('auto')) == expected
    with nullcontext() if has_mps else pytest.raises(ConfigError, match='no MPS device'):
        assert hardware.select_device('mps').type == 'mps'


def test_mps_trains_in_float32_and_in_one_process(tiny_config, monkeypatch):
    monkeypatch.setattr(torch.cuda, 'is_available', lambda: False)
    monkeypatch.setattr(torch.backends.mps, 'is_available', lambda: True)
    settings = load_config(tiny_config, {'machine.micro_batch': 2})
    machine = hardware.resolve_machine_settings(settings, None, 1)
    assert (machine.device, machine.precision) == ('mps', 'float32')
    assert hardware.resolve_machine_settings(settings, None, 2).device == 'cpu'
    with pytest.raises(ConfigError, match='one process'):
        hardware.resolve_machine_settings(settings.replace_machine(device='mps'), None, 2)


def test_scoring_disables_tf32_until_its_block_ends():
    def get_flags():
        return [torch.backends.cuda.matmul.fp32_precision, torch.backends.cudnn.conv.fp32_precision]

    original_flags, cuda = get_flags(), torch.device('cuda')
    with use_tf32(cuda, True):
        with pytest.raises(KeyError), use_tf32(cuda, False), use_tf32(cuda, True):
            assert get_flags() == ['ieee', 'ieee']
            raise KeyError
        assert get_flags() == ['tf32', 'tf32']
    assert get_flags() == original_flags
    assert torch.backends.cudnn.allow_tf32  # the older interface raises if the flags are inconsistent


@pytest.mark.parametrize(('source', 'expected'), [('train()', 0), ("if __name__ == '__main__':\n    train()", 2)])
def test_macos_spawns_workers_only_for_a_guarded_script(source, expected, tiny_config, tmp_path, monkeypatch):
    settings, main_module = load_config(tiny_config), type(sys)('__main__')
    (tmp_path / 'script.py').write_text(source)
    main_module.__file__ = str(tmp_path / 'script.py')
    monkeypatch.setitem(sys.modules, '__main__', main_module)
    monkeypatch.setattr(sys, 'platform', 'darwin')
    assert hardware._select_worker_count(torch.device('cpu'), 16, 1) == expected
    assert expand_config(settings, STATISTICS).env_cfg.mp_cfg.mp_start_method == 'spawn'


@pytest.mark.slow
@pytest.mark.parametrize('tile_size', [None, 48])
def test_spawned_worker_loads_the_same_batches(tile_size, tiny_config, data, tmp_path):
    settings = load_config(tiny_config).replace_values(tile_size=tile_size)
    dataset = prepare_dataset(str(data))
    save_snapshot(dataset, tmp_path / 'labels.json')
    cfg = expand_config(settings, DatasetStatistics.from_dataset(dataset, tile_size), RunEnvironment(str(tmp_path)))

    def load_epochs(**options):
        with DefaultScope.overwrite_default_scope('mmyolo'):
            loader = Runner.build_dataloader(cfg.train_dataloader.to_dict() | options, seed=0)
        assert isinstance(loader.sampler, WindowSampler) == bool(tile_size)
        return [(batch.images, batch.boxes) for epoch in (0, 1) for batch in loader.sampler.set_epoch(epoch) or loader]

    batches = load_epochs(num_workers=1, persistent_workers=True, multiprocessing_context='spawn')
    assert len(batches) >= 4
    torch.testing.assert_close(batches, load_epochs(), rtol=0, atol=0)
