"""The path without host synchronization computes what the plain one does."""

import copy
import itertools
from dataclasses import replace

import pytest
import torch

import mmagri
from mmagri.checkpoint.builder import build_model
from mmagri.checkpoint.format import load_checkpoint
from mmagri.config.loader import load_config
from mmagri.core.errors import TrainingError
from mmagri.datasets.batch import Batch
from mmagri.engine.runner.step import TrainStep
from mmagri.engine.tasks import DetectionTask, build_task
from tests.engine.run_helpers import read_json


def create_batch(box_counts):
    corners = [40 * torch.rand(count, 2) for count in box_counts]
    return Batch.from_ragged(
        torch.randint(256, (len(box_counts), 3, 64, 64), dtype=torch.uint8),
        [torch.cat([corner, corner + 4 + 20 * torch.rand_like(corner)], 1) for corner in corners],
        [torch.randint(2, (count,)) for count in box_counts],
    )


def flatten_gradient(model):
    return torch.cat([parameter.grad.flatten() for parameter in model.parameters()])


def run_backward(model, batch, static_shapes):
    """Return the losses, the gradient, and the buffers, which include Wise-IoU's running mean."""
    torch.manual_seed(0)  # for stochastic depth
    model = copy.deepcopy(model)
    step = TrainStep(model, 'float32', len(batch), 'sum', None, static_shapes=static_shapes)
    assert step.task._has_static_shapes == static_shapes
    return step.backward(batch), flatten_gradient(model), list(model.buffers())


@pytest.mark.parametrize(
    'name',
    [
        'sprout_quick',
        'tiny',
        *(pytest.param(f'{name}_300e', marks=pytest.mark.slow) for name in ('esppd_s', 'yolo_ev_s', 'yolov10_s')),
    ],
)
def test_loss_and_gradient_equal_those_of_the_plain_path(name, tiny_config):
    torch.manual_seed(0)
    model = build_model(load_config(tiny_config if name == 'tiny' else name), 2).train()
    unlabeled = torch.tensor([[False, False], [False, True], [False, False]])
    for batch in replace(create_batch([9, 0, 2]), unlabeled=unlabeled), create_batch([0, 0]):
        batch.valid[0, :1] = False  # as a batch transform removes a box
        losses, gradient, buffers = run_backward(model, batch, True)
        expected_losses, expected_gradient, expected_buffers = run_backward(model, batch, False)
        assert (expected_losses['loss_bbox'] > 0) == batch.valid.any()
        assert losses == pytest.approx(expected_losses, rel=1e-5)
        assert (gradient - expected_gradient).norm() <= 1e-5 * expected_gradient.norm()
        torch.testing.assert_close(buffers, expected_buffers)


@pytest.mark.parametrize('box_counts', [[9, 0, 2], [0, 0]])
def test_yolov8_loss_equals_that_of_mmyolo(box_counts, tiny_config):
    torch.manual_seed(0)
    model, batch = build_model(load_config(tiny_config), 2).train(), create_batch(box_counts)
    losses, gradient, _ = run_backward(model, batch, False)
    task = build_task(None, model.to(memory_format=torch.channels_last), 'sum')  # only the step replaces the loss
    total_loss, expected_losses = model.parse_losses(task(batch))
    total_loss.backward()
    assert losses == pytest.approx({name: loss.item() / len(batch) for name, loss in expected_losses.items()}, rel=1e-6)
    assert (gradient - flatten_gradient(model)).norm() <= 1e-5 * gradient.norm()


def test_dense_batch_uses_the_sparse_assignment(tiny_config, monkeypatch):
    monkeypatch.setattr('mmagri.models.task_modules.positives._MAX_STATIC_PAIRS', 2 * 8 * 84)
    model, options = build_model(load_config(tiny_config), 2).train(), []
    model.bbox_head.assigner.register_forward_pre_hook(lambda _, args, kwargs: options.append(kwargs), with_kwargs=True)
    step = TrainStep(model, 'float32', 2, 'sum', None, static_shapes=True)
    for box_count in 8, 9:
        step.backward(create_batch([box_count, 1]))
    assert options == [dict(static_shapes=True), {}]


def test_box_counts_are_padded_to_few_sizes():
    sizes = [create_batch([count]).pad_to_bucket().valid.shape[1] for count in (0, 1, 8, 9, 16, 100)]
    assert sizes == [8, 8, 8, 16, 16, 128]


@pytest.mark.parametrize('save_interval', [pytest.param(None, marks=pytest.mark.slow), 3])
def test_deferred_check_keeps_a_diverged_step_out_of_checkpoints(save_interval, short_run, cpu_config, data, tmp_path):
    step_numbers = itertools.count(1)

    def corrupt_third_batch(module, args):
        if isinstance(module, DetectionTask) and next(step_numbers) == 3:
            return replace(args[0], images=args[0].images * torch.nan)

    options = {'machine.static_shapes': True}
    if save_interval:  # it would save after step 3, in the middle of an epoch
        options['custom_hooks'] = [dict(type='CheckpointHook', by_epoch=False, interval=save_interval)]
    with (
        torch.nn.modules.module.register_module_forward_pre_hook(corrupt_third_batch),
        pytest.raises(TrainingError, match=r'diverged at step 3 \(epoch 2\).*epoch 1 is kept'),
    ):
        mmagri.train(cpu_config, data, work_dir=tmp_path, cfg_options=options)
    assert [path.name for path in tmp_path.rglob('*.pth')] == ['last.pth']
    assert all(value.isfinite().all() for value in load_checkpoint(tmp_path / 'last.pth').training['weights'].values())
    expected_loss = read_json(short_run.work_dir, 'history.json')[0]['loss']
    assert [row['loss'] for row in read_json(tmp_path, 'history.json')] == [pytest.approx(expected_loss, rel=1e-3)]
