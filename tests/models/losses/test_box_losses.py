import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import box_iou

from mmagri.models.losses.ifiou import FocalerIoULoss, IFIoULoss, InnerIoULoss
from mmagri.models.losses.wise_iou import WiseIoULoss

PRED = torch.tensor([[0.0, 0, 10, 10], [2, 3, 8, 7], [0, 0, 4, 4], [0, 0, 10, 10]])
TARGET = torch.tensor([[2.0, 2, 12, 12], [0, 0, 10, 10], [3, 3, 7, 7], [0, 0, 10, 10.2]])
LOSSES = [IFIoULoss, InnerIoULoss, FocalerIoULoss, WiseIoULoss]

boxes = st.tuples(*[st.integers(0, 40)] * 2, *[st.integers(1, 40)] * 2).map(
    lambda box: torch.tensor([[box[0], box[1], box[0] + box[2], box[1] + box[3]]]).float()
)


def assert_close(actual, expected):
    torch.testing.assert_close(actual, torch.as_tensor(expected).float(), atol=3e-6, rtol=0)


def build_wise_iou(version):
    loss = WiseIoULoss(version).eval()
    loss.running_mean.fill_(0.5)
    return loss


def compute_gradient(loss, pred, target):
    pred = pred.clone().requires_grad_()
    loss.per_box(pred, target).sum().backward()
    return pred.grad


@pytest.mark.parametrize(
    ('loss', 'expected'),
    [
        (InnerIoULoss(0.7), 1 - torch.tensor([0.342466, 0.24, 0, 0.972106])),
        (InnerIoULoss(1.3), 1 - torch.tensor([0.557604, 0.24, 0.098294, 0.980392])),
        (FocalerIoULoss(), [0.504644, 0.747368, 0.966044, 0]),
        (IFIoULoss(), [0.639510, 0.747368, 1, 0]),
        (IFIoULoss(lower=0.2, upper=0.8), [0.762557, 0.933333, 1, 0]),
        (build_wise_iou(1), [0.544324, 0.76, 1.162861, 0.019609]),
        (build_wise_iou(2), [0.560105, 0.936991, 1.617792, 0.003883]),
        (build_wise_iou(3), [0.667836, 0.995615, 1.485710, 0.001714]),
    ],
)
def test_worked_values(loss, expected):
    assert_close(loss.per_box(PRED, TARGET), expected)


def test_ifiou_gradient_is_zero_outside_lower_and_upper():
    grad = compute_gradient(IFIoULoss(), PRED, TARGET)
    assert_close(grad[0], [-0.038716, -0.038716, -0.058074, -0.058074])
    assert not grad[2:].any()


def test_wise_iou_detaches_enclosing_box_and_focusing_weight():
    assert_close(compute_gradient(build_wise_iou(3), PRED, TARGET)[0], [-0.048287, -0.048287, -0.070112, -0.070112])
    disjoint_boxes = torch.tensor([[0.0, 0, 4, 4]]), torch.tensor([[5.0, 0, 9, 4]])
    assert_close(build_wise_iou(3).per_box(*disjoint_boxes), [1.639056])
    assert_close(compute_gradient(build_wise_iou(3), *disjoint_boxes), [[-0.084487, 0, -0.084487, 0]])


def test_wise_iou_updates_its_mean_before_use_and_without_the_weights():
    loss = WiseIoULoss()
    assert_close(loss.per_box(PRED, TARGET), [0.470383, 0.812592, 1.384756, 0.000872])
    assert_close(loss.running_mean, 0.995692)
    weighted = WiseIoULoss()
    weighted(PRED, TARGET, torch.tensor([[1.0], [0], [0], [0]]))
    assert weighted.running_mean == loss.running_mean


@pytest.mark.parametrize(('training', 'pred'), [(False, PRED), (True, PRED[:0]), (True, PRED * torch.nan)])
def test_wise_iou_keeps_its_mean_in_eval_mode_on_no_boxes_and_on_overflow(training, pred):
    loss = build_wise_iou(3).train(training)
    loss(pred, TARGET[: len(pred)])
    assert loss.running_mean == 0.5


@pytest.mark.parametrize('loss_class', LOSSES)
def test_forward_returns_weighted_sum_in_float32(loss_class):
    loss, weight = loss_class().eval(), torch.tensor([[0.5], [2.0], [1.0], [0.0]])
    expected = 7.5 * sum(
        box_weight * box_loss for (box_weight,), box_loss in zip(weight, loss.per_box(PRED, TARGET), strict=True)
    )
    with torch.autocast('cpu', torch.bfloat16):
        torch.testing.assert_close(loss(PRED.bfloat16(), TARGET, weight=weight), expected)
    assert loss(PRED[:0], TARGET[:0], weight=weight[:0]) == 0


@pytest.mark.parametrize('loss_class', LOSSES)
def test_points_and_perfect_boxes_have_finite_gradients(loss_class):
    boxes_xyxy = torch.tensor([[3.0, 3, 3, 3], [0, 0, 5, 5]])
    assert compute_gradient(loss_class(), boxes_xyxy, boxes_xyxy).isfinite().all()


@given(boxes, boxes)
def test_inner_iou_at_ratio_1_matches_torchvision(first, second):
    assert_close(InnerIoULoss(1.0).per_box(first, second), 1 - box_iou(first, second)[0])


@pytest.mark.parametrize(
    ('loss_class', 'options'),
    [
        (IFIoULoss, dict(ratio=0)),
        (IFIoULoss, dict(lower=0.5, upper=0.5)),
        (FocalerIoULoss, dict(upper=95)),
        (WiseIoULoss, dict(version='v3')),
        (WiseIoULoss, dict(momentum=2)),
    ],
)
def test_out_of_range_error_names_the_argument(loss_class, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        loss_class(**options)


def test_wise_iou_of_inverted_box_is_finite():
    inverted = torch.tensor([[98.0, 170.0, 39.0, 106.0]], requires_grad=True)
    loss = WiseIoULoss()(inverted, torch.tensor([[81.5, 147.4, 82.9, 148.4]]), weight=torch.zeros(1))
    assert loss == 0 and not torch.autograd.grad(loss, inverted)[0].any()
