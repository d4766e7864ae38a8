from dataclasses import replace

import pytest
import torch

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config
from mmagri.core.errors import DataError
from mmagri.datasets.batch import Batch
from mmagri.engine.tasks import build_task


def create_batch(box_count):
    images = torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    boxes, labels = torch.tensor([[8.0, 8, 40, 40]])[:box_count], torch.tensor([0])[:box_count]
    return replace(Batch.from_ragged(images, [boxes] * 2, [labels] * 2), unlabeled=torch.tensor([[False, True]] * 2))


def compute_bias_gradient(task, batch):
    """Return the (2,) gradient of the classification loss for each class's bias, summed over the levels."""
    biases = [value for name, value in task.named_parameters() if 'cls_preds' in name and value.shape == (2,)]
    return sum(torch.autograd.grad(task(batch)['loss_cls'], biases))


@pytest.mark.parametrize('config', ['sprout_quick', 'yolov8_n_300e'])
def test_unlabeled_class_is_suppressed_only_on_objects_of_another_class(config):
    task, empty_batch = build_task(None, build_model(load_config(config), 2).train(), 'sum'), create_batch(0)
    unmasked_gradient = compute_bias_gradient(task, replace(empty_batch, unlabeled=None))
    assert unmasked_gradient[1] > 0
    assert compute_bias_gradient(task, empty_batch).tolist() == pytest.approx([unmasked_gradient[0].item(), 0])
    assert compute_bias_gradient(task, create_batch(1))[1] > 0


def test_head_that_cannot_mask_a_class_is_rejected():
    task = build_task(None, build_model(load_config('yolov5_s_300e'), 2).train(), 'sum')
    with pytest.raises(DataError, match='--classes'):
        task(create_batch(1))
