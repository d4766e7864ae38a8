"""Run OpenMMLab's assigners on dense images without a matrix of every ground-truth box against every prior.

Below ``_MAX_DENSE_PAIRS`` the stock code runs. Above it, only nearby pairs are compared, with the same result, except
that a box that overlaps no prior may get none, where the stock code gives it an unrelated one.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, GridAssigner, HungarianAssigner, MaxIoUAssigner
from mmdet.structures.bbox import bbox_cxcywh_to_xyxy, bbox_overlaps
from mmengine.structures import InstanceData
from mmyolo.models.task_modules.assigners.batch_yolov7_assigner import BatchYOLOv7Assigner
from torch import Tensor, nn
from torch.nn import functional

from mmagri.structures.box_blocks import iter_overlap_blocks

_MAX_DENSE_PAIRS = 2**22
_MAX_BLOCK_PAIRS = 2**17


def _iter_iou_blocks(gt_xyxy: Tensor, boxes_xyxy: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yield ground-truth indices (G,), box indices (N,) and their IoU (G, N), for each block of nearby boxes."""
    for indices in iter_overlap_blocks(gt_xyxy.cpu().numpy(), boxes_xyxy.detach().cpu().numpy(), _MAX_BLOCK_PAIRS):
        rows, columns = (torch.from_numpy(array).to(gt_xyxy.device) for array in indices)
        yield rows, columns, bbox_overlaps(gt_xyxy[rows], boxes_xyxy[columns])


class _RunningMaximum:
    """The maximum of each column of a matrix that arrives in blocks, and the first row that has it."""

    def __init__(self, initial_values: Tensor) -> None:
        self.values, self.rows = initial_values, torch.zeros_like(initial_values, dtype=torch.long)

    def update(self, rows: Tensor, columns: Tensor, block: Tensor) -> None:
        values, indices = block.max(dim=0)
        previous = self.values[columns]
        is_better = (values > previous) | ((values == previous) & (rows[indices] < self.rows[columns]))
        self.values[columns[is_better]], self.rows[columns[is_better]] = values[is_better], rows[indices[is_better]]


def _match_priors(gt_xyxy: Tensor, priors: Tensor, min_iou: float, keep_ties: bool) -> tuple[Tensor, Tensor, Tensor]:
    """Compare ground-truth boxes (G, 4) with priors (P, 4).

    Returns:
        For each prior: its maximum IoU; the box with that IoU; and the last box whose best prior it is, at an IoU of at
        least ``min_iou``. Boxes are numbered from 1, and 0 is none. Without ``keep_ties`` a box has one best prior.
    """
    best = _RunningMaximum(priors.new_zeros(len(priors)))
    selecting_boxes = torch.zeros_like(best.rows)
    for rows, columns, ious in _iter_iou_blocks(gt_xyxy, priors):
        best.update(rows, columns, ious)
        max_ious, best_columns = ious.max(dim=1, keepdim=True)
        is_best = ious == max_ious if keep_ties else torch.arange(len(columns), device=ious.device) == best_columns
        row_indices, column_indices = (is_best & (max_ious >= min_iou) & (max_ious > 0)).nonzero(as_tuple=True)
        selecting_boxes.scatter_reduce_(0, columns[column_indices], rows[row_indices] + 1, 'amax')
    return best.values, best.rows + 1, selecting_boxes


def _is_dense(assigner: Any, priors: Tensor, gt_instances: InstanceData) -> bool:
    """Return whether the pairs are many, and ``assigner`` has the plain IoU and threshold that the blocks assume."""
    is_supported = type(assigner.iou_calculator).__name__ == 'BboxOverlaps2D' and type(assigner.neg_iou_thr) is float
    return is_supported and len(priors) * len(gt_instances) > _MAX_DENSE_PAIRS


def _build_result(gt_instances: InstanceData, gt_numbers: Tensor, max_ious: Tensor) -> AssignResult:
    labels = gt_instances.labels[(gt_numbers - 1).clamp(min=0)].where(gt_numbers > 0, -1)
    return AssignResult(len(gt_instances), gt_numbers, max_ious, labels)


class BlockwiseMaxIoUAssigner(MaxIoUAssigner):
    """The assigner of SSD and Faster R-CNN."""

    def assign(self, pred_instances: Any, gt_instances: Any, *args: Any, **kwargs: Any) -> AssignResult:
        priors = pred_instances.priors
        if self.ignore_iof_thr > 0 or self.perm_repeat_gt_cfg or not _is_dense(self, priors, gt_instances):
            return super().assign(pred_instances, gt_instances, *args, **kwargs)
        ious, best_boxes, selecting_boxes = _match_priors(
            gt_instances.bboxes, priors[:, :4], self.min_pos_iou, self.gt_max_assign_all
        )
        gt_numbers = best_boxes.where(ious >= self.pos_iou_thr, torch.where(ious < self.neg_iou_thr, 0, -1))
        if self.match_low_quality:
            gt_numbers = selecting_boxes.where(selecting_boxes > 0, gt_numbers)
        return _build_result(gt_instances, gt_numbers, ious)


class BlockwiseGridAssigner(GridAssigner):
    """The assigner of YOLOv3, in which only the priors of a cell with a box's center can be positive."""

    def assign(self, pred_instances: Any, gt_instances: Any, *args: Any, **kwargs: Any) -> AssignResult:
        priors, is_responsible = pred_instances.priors, pred_instances.responsible_flags.bool()
        if not _is_dense(self, priors, gt_instances):
            return super().assign(pred_instances, gt_instances, *args, **kwargs)
        all_ious = _match_priors(gt_instances.bboxes, priors, 1, keep_ties=False)[0]
        gt_numbers = torch.where(all_ious <= self.neg_iou_thr, 0, -1)
        ious, best_boxes, selecting_boxes = _match_priors(
            gt_instances.bboxes, priors[is_responsible], self.min_pos_iou, self.gt_max_assign_all
        )
        best_boxes = best_boxes.where(ious > self.pos_iou_thr, gt_numbers[is_responsible])
        gt_numbers[is_responsible] = selecting_boxes.where(selecting_boxes > 0, best_boxes)
        return _build_result(gt_instances, gt_numbers, all_ious.where(is_responsible, -1))


class BlockwiseYOLOv7Assigner(BatchYOLOv7Assigner):
    """YOLOv7's SimOTA. Its candidates grow with the boxes, so the stock matrices are quadratic."""

    def simota_assigner(
        self,
        pred_results: Sequence[Tensor],
        batch_targets_normed: Tensor,
        mlvl_positive_infos: Sequence[Tensor],
        mlvl_priors: Sequence[Any],
        batch_input_shape: Sequence[int],
    ) -> tuple[list[list[Tensor]], ...]:
        """Return the matched candidates, their anchor sizes and their targets, each by level and then by image."""
        targets, candidates = batch_targets_normed[0], torch.cat(list(mlvl_positive_infos)).long()
        gt_counts, candidate_counts = (
            rows[:, 0].long().bincount(minlength=len(pred_results[0])) for rows in (targets, candidates)
        )
        if (gt_counts * candidate_counts).max() * self.num_classes <= _MAX_DENSE_PAIRS:
            return super().simota_assigner(
                pred_results, batch_targets_normed, mlvl_positive_infos, mlvl_priors, batch_input_shape
            )
        used_levels = [(level, infos.T) for level, infos in enumerate(mlvl_positive_infos) if len(infos)]
        levels = torch.cat([torch.full_like(infos[0], level) for level, infos in used_levels])
        anchor_sizes = torch.cat([mlvl_priors[level] for level, _ in used_levels])
        outputs = torch.cat([pred_results[level][image, anchor, y, x] for level, (image, anchor, x, y) in used_levels])
        outputs, strides = outputs.float().sigmoid(), levels.new_tensor(self.featmap_strides)[levels, None]
        centers, sizes = outputs[:, :2] * 2 - 0.5 + candidates[:, 2:], (outputs[:, 2:4] * 2) ** 2 * anchor_sizes
        boxes = bbox_cxcywh_to_xyxy(torch.cat([centers, sizes], dim=1) * strides)
        gt_boxes = bbox_cxcywh_to_xyxy(targets[:, 2:6] * targets.new_tensor([*batch_input_shape[::-1]] * 2))
        logits = (outputs[:, 5:] * outputs[:, 4:5]).sqrt().logit(1e-7)
        class_costs = functional.softplus(logits).sum(dim=1) - logits.T  # (classes, N): the BCE of each one-hot target

        best = _RunningMaximum(torch.full_like(boxes[:, 0], -torch.inf))
        selection_counts, selecting_rows = torch.zeros_like(levels), torch.zeros_like(levels)
        for image in gt_counts.nonzero()[:, 0]:
            image_rows, image_columns = ((rows[:, 0] == image).nonzero()[:, 0] for rows in (targets, candidates))
            for block_rows, block_columns, ious in _iter_iou_blocks(gt_boxes[image_rows], boxes[image_columns]):
                rows, columns = image_rows[block_rows], image_columns[block_columns]
                costs = self.cls_weight * class_costs[targets[rows, 1, None].long(), columns]
                costs -= self.iou_weight * (ious + 1e-8).log()
                best.update(rows, columns, -costs)
                k = min(self.candidate_topk, len(columns))
                dynamic_ks = ious.topk(k).values.sum(dim=1, keepdim=True).int().clamp(min=1)
                is_within_k = torch.arange(k, device=costs.device) < dynamic_ks
                selected = columns[costs.topk(k, largest=False).indices[is_within_k]]
                selection_counts.index_add_(0, selected, torch.ones_like(selected))
                selecting_rows[selected] = rows[is_within_k.nonzero()[:, 0]]
        is_selected = selection_counts > 0
        matched_targets = targets[best.rows.where(selection_counts > 1, selecting_rows)]
        return tuple(
            [[values[is_selected & (levels == level)]] for level in range(len(pred_results))]
            for values in (candidates, anchor_sizes, matched_targets)
        )


class _ChunkedMatchCost:
    """The sum of a Hungarian assigner's costs. The solver needs the whole matrix, but not its temporaries."""

    def __init__(self, match_costs: Sequence[Any]) -> None:
        self.match_costs = match_costs

    def __call__(self, pred_instances: InstanceData, gt_instances: InstanceData, img_meta: Any) -> Tensor:
        chunk_size, chunks = max(1, _MAX_DENSE_PAIRS // 4 // len(pred_instances)), []
        for start in range(0, len(gt_instances), chunk_size):
            chunk = gt_instances[start : start + chunk_size]
            costs = [
                cost(pred_instances=pred_instances, gt_instances=chunk, img_meta=img_meta) for cost in self.match_costs
            ]
            chunks.append(torch.stack(costs).sum(dim=0))
        return torch.cat(chunks, dim=1)


_BLOCKWISE_TYPES: dict[type, type] = {
    MaxIoUAssigner: BlockwiseMaxIoUAssigner,
    GridAssigner: BlockwiseGridAssigner,
    BatchYOLOv7Assigner: BlockwiseYOLOv7Assigner,
}


def use_blockwise_assigners(model: nn.Module) -> None:
    """Convert the stock assigners of ``model`` in place. Its config, and so each digest, keeps the stock types."""
    for module in model.modules():
        assigner: Any = getattr(module, 'assigner', None) or getattr(module, 'bbox_assigner', None)
        if type(assigner) in _BLOCKWISE_TYPES:
            assigner.__class__ = _BLOCKWISE_TYPES[type(assigner)]
        elif type(assigner) is HungarianAssigner:
            assigner.match_costs = [_ChunkedMatchCost(assigner.match_costs)]
