import copy
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config
from mmagri.core.errors import TrainingError
from mmagri.datasets.batch import Batch
from mmagri.engine.hardware import compute_micro_batch_size, measure_activation_bytes, resolve_machine_settings
from mmagri.engine.runner.step import TrainStep
from mmagri.engine.tasks import TASKS, TrainingTask


@TASKS.register_module()
class MeanPixelTask(TrainingTask):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.scale = nn.Parameter(torch.ones(()))

    def forward(self, batch):
        return dict(loss_pixel=self.reduce_loss(self.scale * batch.images.float().mean(dim=(1, 2, 3))))


def create_batch(image_count):
    images = torch.randint(255, (image_count, 3, 64, 64), dtype=torch.uint8)
    return Batch.from_ragged(
        images, [torch.tensor([[6.0, 6, 58, 51]])] * image_count, [torch.tensor([0])] * image_count
    )


def compute_loss_and_gradient(model, batch, micro_batch_size):
    model = copy.deepcopy(model)
    losses = TrainStep(model, 'float32', micro_batch_size, 'sum', None).backward(batch)
    return losses['loss'], torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


@pytest.fixture
def detector(tiny_config):
    torch.manual_seed(0)
    model = build_model(load_config(tiny_config))
    model.init_weights()
    for module in model.modules():  # batch statistics would depend on the micro-batch size
        module.training = not isinstance(module, nn.BatchNorm2d)
    return model


@pytest.mark.parametrize('micro_batch_size', [1, 3, 4])
def test_micro_batches_accumulate_the_full_gradient(detector, micro_batch_size):
    batch = create_batch(8)
    expected_loss, expected_gradient = compute_loss_and_gradient(detector, batch, 8)
    loss, gradient = compute_loss_and_gradient(detector, batch, micro_batch_size)
    assert loss == pytest.approx(expected_loss, rel=0.01)
    assert (gradient - expected_gradient).norm() < 0.01 * expected_gradient.norm()


@pytest.mark.parametrize(('loss_reduction', 'expected_gradient'), [('mean', 3), ('sum', 15)])
def test_task_loss_is_reduced_over_the_transformed_batch(detector, loss_reduction, expected_gradient):
    def fill_with_position(batch):
        return replace(batch, images=torch.arange(1, len(batch) + 1).view(-1, 1, 1, 1))

    task_cfg = dict(type='MeanPixelTask', batch_transforms=[fill_with_position])
    step = TrainStep(detector, 'float32', 2, loss_reduction, None, task_cfg)
    assert step.backward(create_batch(5))['loss'] == pytest.approx(3)
    assert step.task.scale.grad.item() == pytest.approx(expected_gradient)


def test_data_sample_lists_give_the_same_gradient_as_a_batch(detector):
    batch = create_batch(2)
    lists = dict(inputs=list(batch.images), data_samples=batch.to_data_samples())
    assert torch.equal(*(compute_loss_and_gradient(detector, data, 2)[1] for data in (batch, lists)))


def test_bfloat16_keeps_the_loss_close_and_the_priors_in_float32(detector):
    batch = create_batch(2)
    expected, _ = compute_loss_and_gradient(detector, batch, 2)
    priors = []
    detector.bbox_head.assigner.register_forward_pre_hook(lambda module, args: priors.append(args[2]))
    assert TrainStep(detector, 'bfloat16', 2, 'sum', None).backward(batch)['loss'] == pytest.approx(expected, rel=0.02)
    assert priors[0].dtype == torch.float32


def test_step_uses_channels_last_inputs_and_no_inplace_silu(detector):
    inputs = []
    detector.backbone.register_forward_pre_hook(lambda module, args: inputs.extend(args))
    TrainStep(detector, 'float32', 2, 'sum', None).backward(create_batch(2))
    assert inputs[0].is_contiguous(memory_format=torch.channels_last)
    assert {module.inplace for module in detector.modules() if isinstance(module, nn.SiLU)} == {False}


def test_batch_that_exceeds_the_measured_memory_is_split(detector, tiny_config, monkeypatch):
    small_bytes, large_bytes = (
        measure_activation_bytes(copy.deepcopy(detector), size, torch.device('cpu'), 'float32') for size in (64, 128)
    )
    assert large_bytes == pytest.approx(4 * small_bytes, rel=0.1)
    cfg = load_config(tiny_config, {'batch_size': 16, 'machine.precision': 'float32', 'machine.device': 'cpu'})
    monkeypatch.setattr('mmagri.engine.hardware._get_total_memory_bytes', lambda device: 4 * 5.5 * small_bytes)
    assert resolve_machine_settings(cfg, detector, 1)['micro_batch'] == 4


def limit_memory(step, max_image_count, error):
    """Raise ``error`` in the backward pass of a larger micro-batch, after the head has accumulated its gradient."""

    def check_size(grad):
        if len(grad) > max_image_count:
            raise error

    def add_check(module, args, levels):
        levels[0].register_hook(check_size)

    step.model.backbone.register_forward_hook(add_check)


@pytest.mark.parametrize('error', [torch.OutOfMemoryError(), RuntimeError('MPS backend out of memory (...)')])
def test_out_of_memory_repeats_the_step_with_smaller_micro_batches(detector, error):
    batch = create_batch(5)
    expected_loss, expected_gradient = compute_loss_and_gradient(detector, batch, 2)
    step = TrainStep(detector, 'float32', 5, 'sum', None)
    limit_memory(step, 2, error)
    assert step(batch, torch.optim.SGD(step.parameters, lr=0))['loss'] == expected_loss
    assert step.micro_batch_size == 2
    assert torch.equal(torch.cat([parameter.grad.flatten() for parameter in detector.parameters()]), expected_gradient)


@pytest.mark.parametrize(('split', 'remedy'), [(False, 'Add --cfg-options machine.micro_batch=1'), (True, 'img-size')])
def test_out_of_memory_is_an_error_if_the_batch_cannot_be_split(detector, split, remedy):
    step = TrainStep(detector, 'float32', 2, 'sum', None, split_on_out_of_memory=split)
    limit_memory(step, 0, RuntimeError('MPS backend out of memory (...)'))
    with pytest.raises(TrainingError, match=remedy) as error:
        step(create_batch(2), torch.optim.SGD(step.parameters, lr=0))
    assert isinstance(error.value.__cause__, torch.OutOfMemoryError)


@given(st.integers(1, 300), st.integers(0, 300))
def test_micro_batch_size_minimizes_the_micro_batch_count(batch_size, max_size):
    size = compute_micro_batch_size(batch_size, max_size)
    assert 1 <= size <= max(1, max_size) and -(-batch_size // size) == -(-batch_size // max(1, max_size))
