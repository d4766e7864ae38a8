"""Task-aligned assignment (TOOD, as in YOLOv8) without padding every image to the densest one."""

import torch
from mmdet.structures.bbox import bbox_overlaps as compute_iou
from mmyolo.models.losses import bbox_overlaps
from mmyolo.registry import TASK_UTILS
from torch import Tensor, nn

_MAX_PAIRS_PER_CHUNK = 2**21
_MAX_STATIC_PAIRS_PER_CHUNK = 2**22  # larger, since the host launches every chunk's kernels


@TASK_UTILS.register_module()
class SparseTaskAlignedAssigner(nn.Module):
    """Assign to each ground-truth box the ``topk`` priors inside it with the highest ``score**alpha * IoU**beta``.

    It replaces MMYOLO's ``BatchTaskAlignedAssigner``, which scores every prior against every padded box. Here only
    pairs with the prior inside the box are scored. Two results differ. A prior selected by several boxes is assigned
    to the best of those boxes, not the best of all boxes. No epsilon is added in target normalization, because it
    dominates ``IoU ** 6`` for small objects and an untrained head.

    Args:
        num_classes: Number of classes.
        topk: Priors per box.
        alpha: Exponent of the class score in the alignment.
        beta: Exponent of the overlap in the alignment.
        use_ciou: Measure overlap by CIoU, as YOLOv8 does, instead of IoU.
        min_side: Minimum width and height in pixels of a box's candidate region. Set it to the finest
            stride so that a small object between priors also gets positives.
    """

    def __init__(
        self,
        num_classes: int,
        topk: int = 10,
        alpha: float = 0.5,
        beta: float = 6.0,
        use_ciou: bool = True,
        min_side: float = 0.0,
    ) -> None:
        super().__init__()
        self.num_classes, self.topk, self.alpha, self.beta, self.use_ciou = num_classes, topk, alpha, beta, use_ciou
        self.min_side = min_side

    @torch.no_grad()
    def forward(
        self,
        pred_bboxes: Tensor,
        pred_scores: Tensor,
        priors: Tensor,
        gt_labels: Tensor,
        gt_bboxes: Tensor,
        pad_bbox_flag: Tensor,
        static_shapes: bool = False,
    ) -> dict[str, Tensor]:
        """Assign a batch.

        Args:
            pred_bboxes: (B, P, 4) xyxy, in input pixels.
            pred_scores: (B, P, classes), from 0 to 1.
            priors: (P, 2 or more), starting with x and y.
            gt_labels: (B, G, 1).
            gt_bboxes: (B, G, 4) xyxy.
            pad_bbox_flag: (B, G, 1); 0 marks padding.
            static_shapes: Score all B * G * P pairs, in chunks. The result is the same, but no shape depends on a
                value, so there is no host synchronization.

        Returns:
            ``assigned_labels`` (B, P), ``assigned_bboxes`` (B, P, 4), ``assigned_scores`` (B, P, classes) and
            ``fg_mask_pre_prior`` (B, P).
        """
        batch_size, num_priors, class_count = pred_scores.shape
        boxes, labels = gt_bboxes.flatten(0, 1), gt_labels.flatten().long()
        is_box = pad_bbox_flag.flatten().bool()
        gt_indices = torch.arange(len(boxes), device=boxes.device) if static_shapes else is_box.nonzero()[:, 0]
        boxes, labels, is_box = boxes[gt_indices], labels.where(is_box, 0)[gt_indices], is_box[gt_indices]
        image_indices = gt_indices // max(1, gt_bboxes.shape[1])

        spare_row = batch_size * num_priors  # receives the pairs that are not matches
        assigned_labels = labels.new_full((spare_row + 1,), self.num_classes)
        assigned_boxes = pred_bboxes.new_zeros(spare_row + 1, 4)
        assigned_scores = pred_scores.new_zeros(spare_row + 1, class_count)
        if len(boxes):
            select = self._select_static_candidates if static_shapes else self._select_sparse_candidates
            max_pairs = _MAX_STATIC_PAIRS_PER_CHUNK if static_shapes else _MAX_PAIRS_PER_CHUNK
            candidates = [
                select(chunk, image_indices, boxes, labels, pred_bboxes, pred_scores, priors)
                for chunk in torch.arange(len(boxes), device=boxes.device).split(max(1, max_pairs // num_priors))
            ]
            box_index, prior_index, overlap, alignment = (torch.cat(column) for column in zip(*candidates, strict=True))

            is_match = is_box[box_index] & (prior_index >= 0)
            rows = (image_indices[box_index] * num_priors + prior_index).where(is_match, spare_row)
            is_match &= _rank_within_groups(rows, overlap) == 0
            rows = rows.where(is_match, spare_row)

            def compute_max_per_box(values: Tensor) -> Tensor:
                maxima = values.new_zeros(len(boxes)).scatter_reduce(0, box_index, values.where(is_match, 0), 'amax')
                return maxima[box_index]

            target = alignment / compute_max_per_box(alignment).clamp(min=1e-30) * compute_max_per_box(overlap)
            assigned_labels[rows] = labels[box_index]
            assigned_boxes[rows] = boxes[box_index].to(assigned_boxes.dtype)
            assigned_scores[rows, labels[box_index]] = target.to(assigned_scores.dtype)
        assigned_labels = assigned_labels[:-1].view(batch_size, num_priors)
        return dict(
            assigned_labels=assigned_labels,
            assigned_bboxes=assigned_boxes[:-1].view(pred_bboxes.shape),
            assigned_scores=assigned_scores[:-1].view(pred_scores.shape),
            fg_mask_pre_prior=assigned_labels < self.num_classes,
        )

    def _find_priors_inside(self, boxes: Tensor, priors: Tensor) -> Tensor:
        """Return (N, P) bool: whether each prior is in the candidate region of each of the (N, 4) ``boxes``."""
        x, y = priors[:, 0], priors[:, 1]
        margin = (self.min_side - (boxes[:, 2:] - boxes[:, :2])).clamp(min=0) / 2
        x1, y1, x2, y2 = (boxes + torch.cat([-margin, margin], dim=1)).split(1, dim=1)
        return (x > x1) & (x < x2) & (y > y1) & (y < y2)

    def _score_pairs(self, pred_boxes: Tensor, scores: Tensor, gt_boxes: Tensor) -> tuple[Tensor, Tensor]:
        """Return the overlap and the alignment of (..., 4) ``pred_boxes`` with ``gt_boxes``, which is broadcast."""
        if self.use_ciou:
            overlap = bbox_overlaps(pred_boxes.float(), gt_boxes, iou_mode='ciou', bbox_format='xyxy').clamp(min=0)
        else:
            overlap = compute_iou(pred_boxes.float(), gt_boxes.expand_as(pred_boxes), is_aligned=True)
        return overlap, scores.float() ** self.alpha * overlap**self.beta

    def _select_sparse_candidates(
        self,
        chunk: Tensor,
        image_indices: Tensor,
        boxes: Tensor,
        labels: Tensor,
        pred_bboxes: Tensor,
        pred_scores: Tensor,
        priors: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the box index, prior index, overlap and alignment of the top pairs of the boxes in ``chunk``."""
        row, prior_index = self._find_priors_inside(boxes[chunk], priors).nonzero(as_tuple=True)
        box_index = chunk[row]
        pairs = image_indices[box_index], prior_index
        scores = pred_scores[*pairs, labels[box_index]]
        overlap, alignment = self._score_pairs(pred_bboxes[pairs], scores, boxes[box_index])
        top = (_rank_within_groups(box_index, alignment) < self.topk).nonzero()[:, 0]
        return box_index[top], prior_index[top], overlap[top], alignment[top]

    def _select_static_candidates(
        self,
        chunk: Tensor,
        image_indices: Tensor,
        boxes: Tensor,
        labels: Tensor,
        pred_bboxes: Tensor,
        pred_scores: Tensor,
        priors: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the same pairs, padded to ``topk`` for each box. The prior index of padding is -1."""
        is_inside, images = self._find_priors_inside(boxes[chunk], priors), image_indices[chunk]
        scores = pred_scores[images, :, labels[chunk]]  # (N, P)
        overlap, alignment = self._score_pairs(pred_bboxes[images], scores, boxes[chunk, None])
        # Unlike topk, a stable sort breaks ties as the sparse selection does.
        top = alignment.where(is_inside, -1).argsort(dim=1, descending=True, stable=True)[:, : self.topk]
        prior_index, overlap, alignment = (
            top.where(is_inside.gather(1, top), -1),
            overlap.gather(1, top),
            alignment.gather(1, top),
        )
        return chunk[:, None].expand_as(top).flatten(), prior_index.flatten(), overlap.flatten(), alignment.flatten()


def _rank_within_groups(groups: Tensor, values: Tensor) -> Tensor:
    """Return each value's rank within its group, 0 for the largest."""
    order = values.argsort(descending=True, stable=True)
    sorted_groups, by_group = groups[order].sort(stable=True)
    ranks = torch.arange(len(groups), device=groups.device) - torch.searchsorted(sorted_groups, sorted_groups)
    return torch.empty_like(ranks).scatter_(0, order[by_group], ranks)
