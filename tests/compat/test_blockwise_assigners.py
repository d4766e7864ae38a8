import copy

import pytest
import torch
from mmengine.structures import InstanceData
from torch import nn
from torchvision.ops import box_convert

from mmagri.compat import blockwise_assigners
from mmagri.compat.blockwise_assigners import (
    BatchYOLOv7Assigner,
    GridAssigner,
    HungarianAssigner,
    MaxIoUAssigner,
    use_blockwise_assigners,
)


@pytest.fixture(autouse=True, params=range(3))
def use_small_blocks(monkeypatch, request):
    torch.manual_seed(request.param)
    monkeypatch.setattr(blockwise_assigners, '_MAX_DENSE_PAIRS', 2**12)
    monkeypatch.setattr(blockwise_assigners, '_MAX_BLOCK_PAIRS', 2**11)


def convert_assigner(assigner):
    head = nn.Module()
    head.assigner = copy.deepcopy(assigner)
    use_blockwise_assigners(head)
    return head.assigner


def sample_instances(count):
    """Integer coordinates make many IoUs equal, which exercises the tie rules."""
    corners = torch.randint(0, 100, (count, 2)).float()
    boxes = torch.cat([corners, corners + torch.randint(6, 28, (count, 2))], dim=1)
    return InstanceData(bboxes=boxes, labels=torch.randint(0, 3, (count,)))


@pytest.mark.parametrize(
    'assigner',
    [
        MaxIoUAssigner(0.7, 0.3, min_pos_iou=0.3),
        MaxIoUAssigner(0.5, 0.5, match_low_quality=False),
        MaxIoUAssigner(0.5, 0.5, gt_max_assign_all=False),
        GridAssigner(0.5, 0.5),
        GridAssigner(0.5, 0.5, gt_max_assign_all=False),
    ],
)
def test_anchor_assignment_equals_stock(assigner):
    centers = torch.cartesian_prod(*[torch.arange(4.0, 128, 8)] * 2)
    priors = torch.cat([torch.cat([centers - radius, centers + radius], dim=1) for radius in (4, 8, 16)])
    anchors = InstanceData(priors=priors, responsible_flags=torch.rand(len(priors)) < 0.6)
    gt_instances = sample_instances(150)
    expected, actual = (item.assign(anchors, gt_instances) for item in (assigner, convert_assigner(assigner)))
    assert expected.gt_inds.gt(0).sum() > 50
    for name in ('gt_inds', 'labels', 'max_overlaps'):
        assert torch.equal(getattr(actual, name), getattr(expected, name))


def test_hungarian_assignment_equals_stock():
    assigner = HungarianAssigner(
        [dict(type='mmdet.FocalLossCost'), dict(type='mmdet.BBoxL1Cost'), dict(type='mmdet.IoUCost')]
    )
    predictions, gt_instances = (
        InstanceData(bboxes=sample_instances(120).bboxes, scores=torch.randn(120, 3)),
        sample_instances(60),
    )
    expected, actual = (
        item.assign(predictions, gt_instances, dict(img_shape=(128, 128))).gt_inds
        for item in (assigner, convert_assigner(assigner))
    )
    assert torch.equal(actual, expected)


def test_simota_assignment_equals_stock():
    assigner = BatchYOLOv7Assigner(num_classes=3, num_base_priors=1, featmap_strides=[8, 16, 32])
    outputs = [torch.randn(3, 1, size, size, 8) / 2 for size in (16, 8, 4)]
    gt_instances, image_indices = sample_instances(120), 2 * torch.randint(0, 2, (120, 1))
    boxes_cxcywh = box_convert(gt_instances.bboxes + torch.rand(120, 4), 'xyxy', 'cxcywh') / 128
    targets = torch.cat([image_indices, gt_instances.labels[:, None], boxes_cxcywh, torch.zeros(120, 1)], dim=1)[None]
    offsets = torch.tensor([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1.0]])[:, None]
    anchor_sizes = torch.tensor([2.0, 2.0, 20.0]).view(3, 1, 1).expand(3, 1, 2)  # no box matches the last level
    candidates, sizes = assigner.yolov5_assigner(outputs, targets, anchor_sizes, offsets)
    # topk selects an arbitrary one of several equal candidates.
    candidates = [level.unique(dim=0) if len(level) else level for level in candidates]
    sizes = [level_sizes[: len(level)] for level_sizes, level in zip(sizes, candidates, strict=True)]
    expected, actual = (
        item.simota_assigner(outputs, targets, candidates, sizes, (128, 128))
        for item in (assigner, convert_assigner(assigner))
    )
    assert sum(map(len, expected[0][0])) > 50
    for actual_levels, expected_levels in zip(actual, expected, strict=True):
        for actual_level, expected_level in zip(actual_levels, expected_levels, strict=True):
            assert torch.equal(torch.cat(actual_level), torch.cat(expected_level))
