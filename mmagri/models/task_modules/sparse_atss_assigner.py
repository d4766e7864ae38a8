"""The ATSS assigner (Zhang et al., 2020) that YOLOv6 trains with for its first epochs."""

from collections.abc import Sequence

import torch
from mmdet.structures.bbox import bbox_overlaps
from mmyolo.registry import TASK_UTILS
from torch import Tensor, nn

_MAX_BOXES_PER_CHUNK = 256
_ANCHOR_SIZE_IN_STRIDES = 5


@TASK_UTILS.register_module()
class SparseATSSAssigner(nn.Module):
    """A replacement for MMYOLO's ``BatchATSSAssigner`` that stores only each box's candidates.

    MMYOLO's allocates batch x boxes x ``topk`` x priors integers, which is 3.7 GB if one of 16 images has 500 boxes,
    and fails on a level with fewer than ``topk`` cells. One rule differs: a prior selected by several boxes is
    assigned to the one of those with the highest IoU, never to a box that did not select it.

    Args:
        num_classes: Number of classes.
        topk: Candidates for each box on each level: the priors nearest to its center.
    """

    def __init__(self, num_classes: int, topk: int = 9) -> None:
        super().__init__()
        self.num_classes, self.topk = num_classes, topk

    def _select_candidates(self, boxes: Tensor, priors: Tensor, level_sizes: Sequence[int]) -> tuple[Tensor, Tensor]:
        """Return each box's candidate indices (G, K) and their anchors' IoU, which is -1 for negatives."""
        distances = ((boxes[:, None, :2] + boxes[:, None, 2:]) / 2 - priors[:, :2]).norm(dim=2)
        nearest, start = [], 0
        for level in distances.split(list(level_sizes), dim=1):
            nearest.append(start + level.topk(min(self.topk, level.shape[1]), largest=False).indices)
            start += level.shape[1]
        candidates = torch.cat(nearest, dim=1)
        points, half_sizes = priors[candidates, :2], priors[candidates, 2:] * _ANCHOR_SIZE_IN_STRIDES / 2
        overlaps = bbox_overlaps(boxes[:, None], torch.cat([points - half_sizes, points + half_sizes], dim=2))[:, 0]
        inside = ((points > boxes[:, None, :2]) & (points < boxes[:, None, 2:])).all(dim=2)
        is_positive = inside & (overlaps > overlaps.mean(dim=1, keepdim=True) + overlaps.std(dim=1, keepdim=True))
        return candidates, overlaps.where(is_positive, -1.0)

    @torch.no_grad()
    def forward(
        self,
        pred_bboxes: Tensor,
        priors: Tensor,
        num_level_priors: Sequence[int],
        gt_labels: Tensor,
        gt_bboxes: Tensor,
        pad_bbox_flag: Tensor,
    ) -> dict[str, Tensor]:
        """Assign priors to ground-truth boxes. Boxes are xyxy in input pixels.

        Args:
            pred_bboxes: (B, P, 4).
            priors: (P, 4): x, y and the stride twice.
            num_level_priors: Priors on each level.
            gt_labels: (B, G, 1).
            gt_bboxes: (B, G, 4).
            pad_bbox_flag: (B, G, 1), zero for padding.

        Returns:
            ``assigned_bboxes`` (B, P, 4), ``fg_mask_pre_prior`` (B, P) and ``assigned_scores`` (B, P, classes), which
            holds the IoU of a positive prior's prediction at its class.
        """
        assigned_boxes = torch.zeros_like(pred_bboxes)
        scores = pred_bboxes.new_zeros(*pred_bboxes.shape[:2], self.num_classes)
        foreground = torch.zeros_like(pred_bboxes[..., 0], dtype=torch.bool)
        for image_index, valid_mask in enumerate(pad_bbox_flag[..., 0].bool()):
            boxes, labels = gt_bboxes[image_index, valid_mask], gt_labels[image_index, valid_mask, 0].long()
            max_overlaps = priors.new_full((len(priors),), -1.0)
            gt_indices = torch.zeros_like(max_overlaps, dtype=torch.long)
            for start in range(0, len(boxes), _MAX_BOXES_PER_CHUNK):
                candidates, overlaps = self._select_candidates(
                    boxes[start : start + _MAX_BOXES_PER_CHUNK], priors, num_level_priors
                )
                chunk_overlaps = max_overlaps.new_full((len(candidates), len(priors)), -1.0).scatter_(
                    1, candidates, overlaps
                )
                chunk_max, chunk_argmax = chunk_overlaps.max(dim=0)
                gt_indices = torch.where(chunk_max > max_overlaps, start + chunk_argmax, gt_indices)
                max_overlaps = max_overlaps.maximum(chunk_max)
            positive_indices = (max_overlaps >= 0).nonzero()[:, 0]
            target_boxes = boxes[gt_indices[positive_indices]]
            foreground[image_index, positive_indices], assigned_boxes[image_index, positive_indices] = (
                True,
                target_boxes,
            )
            scores[image_index, positive_indices, labels[gt_indices[positive_indices]]] = bbox_overlaps(
                pred_bboxes[image_index, positive_indices], target_boxes, is_aligned=True
            )
        return dict(assigned_bboxes=assigned_boxes, assigned_scores=scores, fg_mask_pre_prior=foreground)
