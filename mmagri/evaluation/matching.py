"""Match detections to ground-truth boxes by COCO's greedy rule.

The COCO libraries hold the IoU of every pair in an image, and do not expose the matches that F1 curves, confusion
matrices, error types and the jackknife need.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.structures.box_blocks import iter_overlap_blocks
from mmagri.structures.boxes import box_area, box_intersection, box_iou
from mmagri.structures.classes import match_classes, normalize_class_name
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
UNMATCHED, IGNORED = -1, -2
_ALL_AREAS = 0, np.inf
_COCO_MAX_DETECTIONS = 100
_RECALL_THRESHOLDS = np.linspace(0, 1, 101)


def count_gt_boxes(
    images: Sequence[AnnotatedImage], class_count: int, area_range: tuple[float, float] = _ALL_AREAS
) -> np.ndarray:
    """Return the number of ground-truth boxes in ``area_range`` that are not ignored, with shape (images, classes)."""
    counts = [
        np.bincount(image.labels[~(image.ignored | _is_outside(image.boxes_xyxy, area_range))], minlength=class_count)
        for image in images
    ]
    return np.array(counts, dtype=np.int64).reshape(len(images), class_count)


def prepare_detections(
    images: Sequence[AnnotatedImage], classes: Sequence[str], predictions: Sequence[Detections]
) -> list[Detections]:
    """Map detections to the dataset's classes by name, and sort them by descending score.

    Detections of a class that the dataset lacks, or that is unlabeled in their image, have no ground truth and are
    dropped.

    Args:
        images: The ground truth.
        classes: The dataset's class names.
        predictions: The detections of each image.

    Raises:
        DataError: If the dataset has boxes of a class that the model lacks.
    """
    gt_counts = count_gt_boxes(images, len(classes)).sum(axis=0)
    label_by_name = {normalize_class_name(name): label for label, name in enumerate(classes)}
    label_maps = {}
    for model_classes in {detections.classes for detections in predictions}:
        match_classes([classes[label] for label in np.flatnonzero(gt_counts).tolist()], model_classes, 'The data')
        dataset_labels = [label_by_name.get(normalize_class_name(name), -1) for name in model_classes]
        label_maps[model_classes] = np.array(dataset_labels, dtype=np.int64)

    prepared = []
    for image, detections in zip(images, predictions, strict=True):
        label_map = np.where(image.get_labeled_mask(detections.classes), label_maps[detections.classes], -1)
        labels = label_map[detections.labels]
        order = np.argsort(-detections.scores, kind='stable')
        order = order[labels[order] >= 0]
        prepared.append(Detections(detections.boxes_xyxy, detections.scores, labels, tuple(classes))[order])
    return prepared


def match_detections(
    image: AnnotatedImage,
    detections: Detections,
    iou_thresholds: np.ndarray = IOU_THRESHOLDS[:1],
    by_class: bool = True,
    is_excluded: np.ndarray | None = None,
) -> np.ndarray:
    """Assign each detection, in descending score order, the unmatched ground-truth box with the highest IoU.

    Args:
        image: The ground truth.
        detections: N detections from :func:`prepare_detections`.
        iou_thresholds: (T,), ascending. Matching is independent for each threshold.
        by_class: Whether a detection matches only boxes of its class.
        is_excluded: (boxes,), the ground truth outside an area range. Such a box is matched only if no other is, and
            its detection is ``IGNORED``.

    Returns:
        (T, N): the ground-truth index, ``UNMATCHED``, or ``IGNORED`` for an unmatched detection in an ignored box.
    """
    matches = np.full((len(iou_thresholds), len(detections)), UNMATCHED, dtype=np.int64)
    boxes, gt_boxes = detections.boxes_xyxy.astype(float), image.boxes_xyxy.astype(float)
    candidates_by_row, crowd_overlaps = {}, np.zeros(len(detections))
    for rows, columns in iter_overlap_blocks(boxes, gt_boxes):
        is_allowed = (detections.labels[rows, None] == image.labels[columns]) | (not by_class)
        if (is_ignored := image.ignored[columns]).any():
            intersections = box_intersection(boxes[rows], gt_boxes[columns[is_ignored]]) * is_allowed[:, is_ignored]
            overlaps = intersections.max(axis=1) / np.maximum(box_area(boxes[rows]), 1e-12)
            crowd_overlaps[rows] = overlaps
            matches[:, rows] = np.where(overlaps >= iou_thresholds[:, None], IGNORED, UNMATCHED)
        ious = box_iou(boxes[rows], gt_boxes[columns]) * (is_allowed & ~is_ignored)
        for index in np.flatnonzero(ious.max(axis=1) >= iou_thresholds[0]):
            selected = np.flatnonzero(ious[index] >= iou_thresholds[0])[::-1]  # COCO breaks ties by the last index
            candidates_by_row[rows[index]] = columns[selected], ious[index, selected]

    is_available = np.ones((len(iou_thresholds), len(gt_boxes)), dtype=bool)
    for row, (candidates, candidate_ious) in sorted(candidates_by_row.items()):
        available_ious = candidate_ious * is_available[:, candidates]  # (T, candidates)
        if is_excluded is not None:
            is_included = ~is_excluded[candidates] & (available_ious >= iou_thresholds[:, None])
            available_ious = available_ious * (is_included | (candidate_ious >= crowd_overlaps[row])) + is_included
        is_matched = available_ious.max(axis=1) >= iou_thresholds
        gt_indices = candidates[available_ious.argmax(axis=1)][is_matched]
        matches[is_matched, row] = (
            gt_indices if is_excluded is None else np.where(is_excluded[gt_indices], IGNORED, gt_indices)
        )
        is_available[is_matched, gt_indices] = False
    return matches


@dataclass(frozen=True, eq=False)
class RankedDetections:
    """The N detections of one class in all images, by descending score, matched at T IoU thresholds.

    Attributes:
        scores: (N,).
        image_indices: (N,), the image of each detection.
        is_true_positive: (T, N).
        is_false_positive: (T, N). A detection in an ignored box is neither a true nor a false positive.
        is_within_limit: (N,), whether a detection counts toward AP; see :func:`rank_detections`.
        gt_counts: (images,), the number of ground-truth boxes of the class in each image.
    """

    scores: np.ndarray
    image_indices: np.ndarray
    is_true_positive: np.ndarray
    is_false_positive: np.ndarray
    is_within_limit: np.ndarray
    gt_counts: np.ndarray

    def compute_precision_recall_f1(self, score_thresholds: np.ndarray) -> np.ndarray:
        """Return shape (3, S) for S score thresholds, at the first IoU threshold. Undefined precision is 0."""
        ranks = np.searchsorted(-self.scores, -score_thresholds, side='right')
        tp, fp = (np.append(0, mask[0].cumsum())[ranks] for mask in (self.is_true_positive, self.is_false_positive))
        gt_count = self.gt_counts.sum()
        return np.stack([tp / np.maximum(tp + fp, 1), tp / gt_count, 2 * tp / (tp + fp + gt_count)])

    def compute_precision_curves(self, image_mask: np.ndarray | None = None) -> np.ndarray:
        """Return COCO's interpolated precision, with shape (T, 101 recalls). Its mean over the recalls is the AP.

        Args:
            image_mask: (images,), the images to count; by default all. They must have a ground-truth box.
        """
        image_mask = np.ones(len(self.gt_counts), dtype=bool) if image_mask is None else image_mask
        detection_mask = self.is_within_limit & image_mask[self.image_indices]
        gt_count, curves = self.gt_counts[image_mask].sum(), []
        for is_tp, is_fp in zip(self.is_true_positive, self.is_false_positive, strict=True):
            tp_ranks = np.flatnonzero(is_tp[detection_mask & (is_tp | is_fp)]) + 1
            tp_counts = np.arange(1, len(tp_ranks) + 1)
            precisions = np.maximum.accumulate((tp_counts / tp_ranks)[::-1])[::-1]
            curves.append(np.append(precisions, 0)[np.searchsorted(tp_counts / gt_count, _RECALL_THRESHOLDS)])
        return np.array(curves)


def _match_in_range(image: AnnotatedImage, detections: Detections, area_range: tuple[float, float]) -> np.ndarray:
    """Return :func:`match_detections` at ``IOU_THRESHOLDS``, ignoring boxes whose area is outside ``area_range``."""
    is_excluded = _is_outside(image.boxes_xyxy, area_range)
    matches = match_detections(image, detections, IOU_THRESHOLDS, True, is_excluded if is_excluded.any() else None)
    matches[(matches == UNMATCHED) & _is_outside(detections.boxes_xyxy, area_range)] = IGNORED
    return matches


def _is_outside(boxes_xyxy: np.ndarray, area_range: tuple[float, float]) -> np.ndarray:
    areas = box_area(boxes_xyxy.astype(float))
    return (areas < area_range[0]) | (areas > area_range[1])


def rank_detections(
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    predictions: Sequence[Detections],
    area_range: tuple[float, float] = _ALL_AREAS,
) -> dict[int, RankedDetections]:
    """Match and rank the detections of each class that has ground-truth boxes, and return them by class index.

    Matching uses ``IOU_THRESHOLDS``. For each class and image, AP counts the 100 highest scores, as COCO does, or twice
    the box count of the densest image if that is larger. Precision and recall count every detection.

    Args:
        images: The ground truth.
        classes: The dataset's class names.
        predictions: The detections of each image, from :func:`prepare_detections`.
        area_range: The lowest and highest area, in square pixels, of the boxes that count.
    """
    gt_counts = count_gt_boxes(images, len(classes), area_range)
    if not gt_counts.any():
        return {}
    matches = np.hstack([_match_in_range(*pair, area_range) for pair in zip(images, predictions, strict=True)])
    scores = np.concatenate([detections.scores for detections in predictions]).astype(float)
    labels = np.concatenate([detections.labels for detections in predictions])
    image_indices = np.repeat(np.arange(len(images)), [len(detections) for detections in predictions])
    max_detections = max(_COCO_MAX_DETECTIONS, 2 * max(len(image.labels) for image in images))
    rankings = {}
    for label in np.flatnonzero(gt_counts.sum(axis=0)).tolist():
        indices = np.flatnonzero(labels == label)  # by image, then by descending score
        ranks_in_image = np.arange(len(indices)) - np.searchsorted(image_indices[indices], image_indices[indices])
        order = np.argsort(-scores[indices], kind='stable')
        indices = indices[order]
        rankings[label] = RankedDetections(
            scores[indices],
            image_indices[indices],
            is_true_positive=matches[:, indices] >= 0,
            is_false_positive=matches[:, indices] == UNMATCHED,
            is_within_limit=ranks_in_image[order] < max_detections,
            gt_counts=gt_counts[:, label],
        )
    return rankings
