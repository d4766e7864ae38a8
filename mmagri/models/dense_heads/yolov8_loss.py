"""YOLOv8's loss over :class:`Positives`, so that one implementation serves dynamic and static shapes.

MMYOLO's selects the positives with boolean masks, each of which synchronizes with the host.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from mmengine.dist import get_world_size
from mmyolo.models.dense_heads import YOLOv8Head
from torch import Tensor, nn

from mmagri.models.task_modules.positives import (
    Targets,
    accepts_padding,
    assign_positives,
    decode_levels,
    flatten_levels,
)


def _has_stock_loss(module: nn.Module) -> bool:
    """Return whether ``module`` has ``YOLOv8Head``'s own loss, and an assigner and box loss that accept padding."""
    return getattr(type(module), 'loss_by_feat', None) is YOLOv8Head.loss_by_feat and (
        hasattr(module, 'assigner') and accepts_padding(module)
    )


def use_yolov8_loss(model: nn.Module) -> None:
    """Replace the loss of each YOLOv8 head in ``model``. Its config, and so each digest, keeps the stock type."""
    for head in filter(_has_stock_loss, model.modules()):
        head.loss_by_feat = partial(_compute_losses, head)  # type: ignore[assignment]


def _compute_losses(
    head: Any,
    logits: Sequence[Tensor],
    distances: Sequence[Tensor],
    bin_logits: Sequence[Tensor],
    targets: Targets | Tensor,
    *metadata: Any,
) -> dict[str, Tensor]:
    """Return the classification, IoU and distribution focal losses, each summed over the global batch.

    Args:
        head: The head.
        logits: (B, C, H, W) class logits of each level.
        distances: (B, 4, H, W) expected edge distances of each level, in strides.
        bin_logits: (B, H * W, 4, reg_max) logits of those distances.
        targets: The ground truth, or MMYOLO's flat ``bboxes_labels`` tensor.
        *metadata: The other arguments of ``YOLOv8Head.loss_by_feat``.
    """
    if isinstance(targets, Tensor):
        return YOLOv8Head.loss_by_feat(head, logits, distances, bin_logits, targets, *metadata)
    scores, (priors, boxes) = flatten_levels(logits), decode_levels(head, distances)
    target_scores, positives = assign_positives(head.assigner, boxes, scores, priors, targets)
    normalizer, bin_count = target_scores.sum().clamp(min=1), head.head_module.reg_max

    positive_priors = priors[positives.indices % len(priors)]
    points, strides = positive_priors[:, :2], positive_priors[:, 2:3]
    target_distances = head.bbox_coder.encode(points / strides, positives.target_boxes / strides, bin_count - 1, 0.01)
    positive_bins = torch.cat([level.reshape(len(scores), -1, 4 * bin_count) for level in bin_logits], dim=1)
    positive_bins = positive_bins.flatten(0, 1).index_select(0, positives.indices).view(-1, bin_count)
    edge_weights = positives.weights.expand(-1, 4).flatten()
    losses = dict(
        loss_cls=head.loss_cls(scores, target_scores).sum() / normalizer,
        loss_bbox=positives.compute_box_loss(head.loss_bbox, strides) / normalizer,
        loss_dfl=head.loss_dfl(positive_bins, target_distances.flatten(), edge_weights, avg_factor=normalizer),
    )
    return {name: loss * (len(scores) * get_world_size()) for name, loss in losses.items()}
