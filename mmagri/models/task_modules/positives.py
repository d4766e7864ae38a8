"""The positive priors of a task-aligned assignment, for the losses of the Sprout and YOLOv8 heads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from mmengine.structures import InstanceData
from mmyolo.models.losses import IoULoss
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from mmagri.datasets.batch import Batch
from mmagri.models.losses.box_loss import BoxLoss
from mmagri.models.task_modules.sparse_assigner import SparseTaskAlignedAssigner

_MAX_STATIC_PAIRS = 2**25  # of box slots and priors; above it, the sparse assignment is used

type Targets = Batch | Sequence[InstanceData]
"""The ground truth. A :class:`Batch` selects static shapes, and needs a head that :func:`accepts_padding`."""


@dataclass(frozen=True, eq=False)
class Positives:
    """N positive priors of a batch. With static shapes, N is an upper bound and the remaining rows are padding.

    Attributes:
        indices: (N,) indices into the flattened (B, P) priors.
        pred_boxes: (N, 4) xyxy, in input pixels.
        target_boxes: (N, 4) xyxy, in input pixels.
        weights: (N, 1) target scores; zero for padding.
        valid: (N,) bool, False for padding; None without static shapes.
    """

    indices: Tensor
    pred_boxes: Tensor
    target_boxes: Tensor
    weights: Tensor
    valid: Tensor | None

    def compute_box_loss(self, loss: nn.Module, units: Tensor | None = None) -> Tensor:
        """Return the weighted ``loss`` of the boxes, whose coordinates are divided by the (N, 1) ``units``."""
        pred_boxes, target_boxes = self.pred_boxes, self.target_boxes
        if units is not None:
            pred_boxes, target_boxes = pred_boxes / units, target_boxes / units
        if self.valid is None:
            return loss(pred_boxes, target_boxes, weight=self.weights) if len(pred_boxes) else pred_boxes.sum()
        if isinstance(loss, BoxLoss):
            return loss(pred_boxes, target_boxes, weight=self.weights, valid=self.valid)
        # IoULoss reads its weight argument on the host.
        return (loss(pred_boxes, target_boxes, reduction_override='none') * self.weights[:, 0]).sum()


def accepts_padding(head: Any) -> bool:
    """Return whether the assigner and the box loss of a Sprout or YOLOv8 ``head`` ignore padding."""
    loss = head.loss_bbox
    is_summed = isinstance(loss, BoxLoss) or (type(loss) is IoULoss and loss.reduction == 'sum')
    return is_summed and type(head.assigner) is SparseTaskAlignedAssigner


def flatten_levels(levels: Sequence[Tensor]) -> Tensor:
    """Concatenate feature maps (B, C, H, W) into (B, num_priors, C)."""
    return torch.cat([level.flatten(2).transpose(1, 2) for level in levels], dim=1)


def decode_levels(head: Any, distances: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the (P, 4) priors as x, y and two strides, and the (B, P, 4) boxes of (B, 4, H, W) ``distances``."""
    level_sizes = [level.shape[2:] for level in distances]
    priors = torch.cat(head.prior_generator.grid_priors(level_sizes, device=distances[0].device, with_stride=True))
    return priors, head.bbox_coder.decode(priors[:, :2], flatten_levels(distances), priors[:, 2])


def assign_positives(
    assigner: Any, boxes: Tensor, logits: Tensor, priors: Tensor, targets: Targets
) -> tuple[Tensor, Positives]:
    """Return the (B, P, C) target scores and the positives.

    Args:
        assigner: A task-aligned assigner.
        boxes: (B, P, 4) predicted xyxy, in input pixels.
        logits: (B, P, C) class logits.
        priors: (P, 4), starting with x and y.
        targets: The ground truth.
    """
    if isinstance(targets, Batch):
        labels, gt_boxes, flags = targets.labels[..., None], targets.boxes, targets.valid[..., None]
    else:
        labels = pad_sequence([target.labels[:, None] for target in targets], batch_first=True, padding_value=-1)
        gt_boxes, flags = pad_sequence([target.bboxes for target in targets], batch_first=True), labels >= 0
    is_static = isinstance(targets, Batch) and flags.numel() * len(priors) <= _MAX_STATIC_PAIRS
    options = dict(static_shapes=True) if is_static else {}
    assignment = assigner(boxes.detach(), logits.detach().sigmoid(), priors, labels, gt_boxes, flags.float(), **options)

    is_positive, target_scores = assignment['fg_mask_pre_prior'].flatten(), assignment['assigned_scores']
    if is_static:
        indices = is_positive.byte().argsort(descending=True, stable=True)[: flags.numel() * assigner.topk]
    else:
        indices = is_positive.nonzero()[:, 0]
    pred_boxes, target_boxes, scores = (
        values.flatten(0, 1).index_select(0, indices)
        for values in (boxes, assignment['assigned_bboxes'], target_scores)
    )
    valid = None
    if is_static:  # padding gets an overlapping pair of boxes, since a zero weight does not cancel a NaN loss
        valid, padding_box = is_positive[indices], torch.arange(4.0, device=boxes.device)
        pred_boxes = pred_boxes.where(valid[:, None], 1.25 * padding_box)
        target_boxes = target_boxes.where(valid[:, None], padding_box)
    return target_scores, Positives(indices, pred_boxes, target_boxes, scores.sum(dim=1, keepdim=True), valid)
