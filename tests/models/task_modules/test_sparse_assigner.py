import pytest
import torch

from mmagri.models.task_modules.sparse_assigner import SparseTaskAlignedAssigner


def create_priors(input_size, stride=8):
    steps = torch.arange(stride / 2, input_size, stride)
    return torch.cartesian_prod(steps, steps)


def sample_predictions(batch, priors, classes):
    distances = 8 + 24 * torch.rand(batch, len(priors), 4)
    return torch.cat([priors - distances[..., :2], priors + distances[..., 2:]], 2), torch.rand(
        batch, len(priors), classes
    )


@pytest.mark.parametrize('use_ciou', [True, False])
@pytest.mark.parametrize('seed', range(3))
def test_assignment_matches_mmyolo_for_disjoint_boxes(seed, use_ciou):
    from mmyolo.models.task_modules.assigners import BatchTaskAlignedAssigner

    torch.manual_seed(seed)
    priors, corners = create_priors(128), torch.tensor([[0.0, 0], [64, 0], [0, 64], [64, 64]])
    boxes = torch.cat([corners + 12 * torch.rand(3, 4, 2), corners + 64 - 12 * torch.rand(3, 4, 2)], 2)
    flags = torch.tensor([[1.0, 1, 1, 1], [1, 1, 0, 0], [0, 0, 0, 0]])[..., None]
    arguments = (*sample_predictions(3, priors, 3), priors, torch.randint(3, (3, 4, 1)).float(), boxes * flags, flags)
    actual = SparseTaskAlignedAssigner(3, use_ciou=use_ciou)(*arguments)
    expected = BatchTaskAlignedAssigner(3, topk=10, alpha=0.5, beta=6, eps=1e-20, use_ciou=use_ciou)(*arguments)
    foreground_mask = actual['fg_mask_pre_prior']
    assert foreground_mask.sum() == 60 and torch.equal(foreground_mask, expected['fg_mask_pre_prior'])
    for key in ('assigned_labels', 'assigned_bboxes'):
        assert torch.equal(actual[key][foreground_mask], expected[key][foreground_mask])
    torch.testing.assert_close(actual['assigned_scores'], expected['assigned_scores'])


@pytest.mark.parametrize('use_ciou', [True, False])
@pytest.mark.parametrize('seed', range(5))
def test_static_shapes_give_the_sparse_assignment(seed, use_ciou, monkeypatch):
    monkeypatch.setattr('mmagri.models.task_modules.sparse_assigner._MAX_STATIC_PAIRS_PER_CHUNK', 7 * 64)
    torch.manual_seed(seed)
    priors, corners = create_priors(64), 40 * torch.rand(3, 12, 2)
    boxes = torch.cat([corners, corners + 1 + 40 * torch.rand(3, 12, 2) ** 2], 2)  # overlapping; some hold no prior
    pred_boxes, scores = sample_predictions(3, priors, 3)
    pred_boxes[0] += 200  # every overlap is zero, so all priors tie
    flags = torch.rand(3, 12, 1) < 0.7
    arguments = pred_boxes, scores, priors, torch.randint(3, (3, 12, 1)).where(flags, 99), boxes, flags
    assigner = SparseTaskAlignedAssigner(3, use_ciou=use_ciou, min_side=9 * (seed % 2))
    expected = assigner(*arguments)
    assert expected['fg_mask_pre_prior'].any(dim=1).all()
    torch.testing.assert_close(assigner(*arguments, static_shapes=True), expected)


def test_shared_prior_is_assigned_to_highest_iou_box():
    boxes = torch.tensor([[[0.0, 0, 20, 20], [0, 0, 10, 10]]])
    arguments = torch.tensor([[[0.0, 0, 10, 8]]]), torch.full((1, 1, 2), 0.5), torch.tensor([[4.0, 4]])
    assignment = SparseTaskAlignedAssigner(2, use_ciou=False)(
        *arguments, torch.tensor([[[0], [1]]]), boxes, torch.ones(1, 2, 1)
    )
    assert assignment['assigned_scores'].flatten().tolist() == pytest.approx([0, 0.8])


def test_allocation_is_bounded_with_3000_boxes():
    torch.manual_seed(0)
    priors, boxes, flags = create_priors(640), torch.zeros(16, 3000, 4), torch.zeros(16, 3000, 1)
    centers = priors[torch.randperm(len(priors))[:3000]]
    boxes[0], flags[0] = torch.cat([centers - 3, centers + 3], 1), 1
    with torch.profiler.profile(profile_memory=True) as profile:
        assignment = SparseTaskAlignedAssigner(1)(*sample_predictions(16, priors, 1), priors, 0 * flags, boxes, flags)
    assert assignment['fg_mask_pre_prior'].sum() == 3000
    assert (
        0 < max(event.cpu_memory_usage for event in profile.events()) < 8e6
    )  # MMYOLO's first tensor takes 1.2e9 bytes


@pytest.mark.parametrize(('min_side', 'expected'), [(0, []), (9, [[4, 4], [12, 4]])])
def test_box_between_priors_has_positives_only_with_min_side(min_side, expected):
    priors, box = create_priors(32), torch.tensor([[[6.0, 3, 10, 7]]])
    arguments = box.expand(1, len(priors), 4), torch.full((1, len(priors), 1), 0.5), priors, torch.zeros(1, 1, 1)
    assignment = SparseTaskAlignedAssigner(1, min_side=min_side)(*arguments, box, torch.ones(1, 1, 1))
    assert priors[assignment['fg_mask_pre_prior'][0]].tolist() == expected
    assert all(
        torch.equal(assigned_box, box[0, 0])
        for assigned_box in assignment['assigned_bboxes'][assignment['fg_mask_pre_prior']]
    )
