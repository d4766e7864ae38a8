import pytest
import torch

import mmagri.compat  # noqa: F401

# isort: split
from mmdet.models.task_modules import BboxOverlaps2D, MlvlPointGenerator
from mmyolo.models.task_modules import BatchATSSAssigner

from mmagri.models.task_modules import sparse_atss_assigner
from mmagri.models.task_modules.sparse_atss_assigner import SparseATSSAssigner


def create_arguments(boxes, input_size=256):
    """An assigner's arguments for (B, G, 4) boxes, in which rows of zeros are padding."""
    strides = [8, 16, 32]
    cells = [(input_size // stride,) * 2 for stride in strides]
    levels = MlvlPointGenerator(strides).grid_priors(cells, device='cpu', with_stride=True)
    priors = torch.cat(levels)
    predicted = torch.cat([priors[:, :2] - 2 * priors[:, 2:], priors[:, :2] + 2 * priors[:, 2:]], dim=1)
    labels = (torch.arange(boxes.shape[1]) % 3).expand(len(boxes), -1)[..., None].float()
    valid_mask = (boxes.sum(dim=2, keepdim=True) > 0).float()
    return predicted.repeat(len(boxes), 1, 1), priors, [len(level) for level in levels], labels, boxes, valid_mask


def sample_boxes(count, seed):
    generator = torch.Generator().manual_seed(seed)
    corners = torch.rand(3, count, 2, generator=generator) * 160
    return torch.cat([corners, corners + 10 + torch.rand(3, count, 2, generator=generator) * 80], dim=2)


@pytest.mark.parametrize('seed', range(4))
def test_assignment_matches_mmyolo(seed):
    boxes = sample_boxes(5, seed)
    boxes[1, 2:] = boxes[2] = 0
    actual = SparseATSSAssigner(3)(*create_arguments(boxes))
    expected = BatchATSSAssigner(3, dict(type=BboxOverlaps2D))(*create_arguments(boxes))
    foreground_mask = expected['fg_mask_pre_prior']
    assert foreground_mask.sum() > 20
    assert torch.equal(actual['fg_mask_pre_prior'], foreground_mask)
    torch.testing.assert_close(actual['assigned_bboxes'][foreground_mask], expected['assigned_bboxes'][foreground_mask])
    torch.testing.assert_close(actual['assigned_scores'], expected['assigned_scores'])


def test_assignment_is_independent_of_chunk_size(monkeypatch):
    arguments = create_arguments(sample_boxes(40, 0))
    expected = SparseATSSAssigner(3)(*arguments)
    monkeypatch.setattr(sparse_atss_assigner, '_MAX_BOXES_PER_CHUNK', 7)
    torch.testing.assert_close(SparseATSSAssigner(3)(*arguments), expected)


def test_a_level_may_have_fewer_cells_than_candidates():
    result = SparseATSSAssigner(3)(*create_arguments(torch.tensor([[[9.0, 11, 50, 48]]]), input_size=64))
    assert result['fg_mask_pre_prior'].any()


def test_a_batch_without_boxes_is_all_background():
    result = SparseATSSAssigner(3)(*create_arguments(torch.zeros(2, 0, 4)))
    assert not result['fg_mask_pre_prior'].any() and not result['assigned_scores'].any()
