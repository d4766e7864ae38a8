"""Errors at one score threshold: the confusion matrix, and the error types that the ESPPD-YOLO paper illustrates."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmagri.evaluation.matching import IGNORED, UNMATCHED, match_detections, prepare_detections
from mmagri.structures.box_blocks import iter_overlap_blocks
from mmagri.structures.boxes import box_area, box_intersection, box_iou
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections

ERROR_TYPES = {  # JSON key: (title, definition)
    'missed': ('Missed', 'A plant without a detection.'),
    'split': ('Split', 'One plant with several detections.'),
    'merged': ('Merged', 'One detection that covers several plants.'),
    'incomplete': ('Incomplete', 'A detection that covers less than 70% of its plant.'),
    'wrong_class': ('Wrong class', 'A detection that matches a plant of another class.'),
    'false_alarm': ('False positive', 'A detection that belongs to no plant.'),
}
_MIN_IOU = 0.5
_MIN_COVERAGE = 0.7
_MERGE_IOU_MARGIN = 0.1  # so that a small weed inside a crop's box is missed, not merged


@dataclass(frozen=True)
class DetectionError:
    """An error in one image.

    Attributes:
        error_type: A key of ``ERROR_TYPES``.
        gt_indices: The ground-truth boxes involved.
        detection_indices: The detections involved.
    """

    error_type: str
    gt_indices: tuple[int, ...]
    detection_indices: tuple[int, ...]


def filter_by_score(
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    predictions: Sequence[Detections],
    threshold: float | Mapping[str, float],
) -> list[Detections]:
    """Return the detections that the evaluator counts at ``threshold``, in ``classes``, by descending score.

    Args:
        images: The ground truth.
        classes: The dataset's class names.
        predictions: The detections of each image.
        threshold: The minimum score, or that of each of ``classes``.
    """
    thresholds = threshold if isinstance(threshold, Mapping) else dict.fromkeys(classes, threshold)
    return [detections.filter_by_score(thresholds) for detections in prepare_detections(images, classes, predictions)]


def _match_across_classes(image: AnnotatedImage, detections: Detections) -> np.ndarray:
    """Match one-to-one at IoU 0.5: within each class first, then the remaining boxes regardless of class."""
    matches = match_detections(image, detections)[0]
    unmatched_indices = np.flatnonzero(matches == UNMATCHED)
    unmatched_gt_indices = np.setdiff1d(np.flatnonzero(~image.ignored), matches)
    remainder = replace(image, instances=image.instances[unmatched_gt_indices])
    cross_matches = match_detections(remainder, detections[unmatched_indices], by_class=False)[0]
    matches[unmatched_indices[cross_matches >= 0]] = unmatched_gt_indices[cross_matches[cross_matches >= 0]]
    return matches


def compute_confusion_matrix(
    images: Sequence[AnnotatedImage], class_count: int, predictions: Sequence[Detections]
) -> np.ndarray:
    """Count each ground-truth box and each detection once, matched at IoU 0.5.

    Args:
        images: The ground truth.
        class_count: The number of classes.
        predictions: The detections of each image, from :func:`filter_by_score`.

    Returns:
        (classes + 1, classes + 1), with true classes as rows and predicted classes as columns. The last is background.
    """
    matrix = np.zeros((class_count + 1, class_count + 1), dtype=np.int64)
    for image, detections in zip(images, predictions, strict=True):
        matches = _match_across_classes(image, detections)
        np.add.at(matrix, (image.labels[matches[matches >= 0]], detections.labels[matches >= 0]), 1)
        np.add.at(matrix[-1], detections.labels[matches == UNMATCHED], 1)
        np.add.at(matrix[:, -1], image.labels[np.setdiff1d(np.flatnonzero(~image.ignored), matches)], 1)
    return matrix


def classify_errors(image: AnnotatedImage, detections: Detections) -> list[DetectionError]:
    """Classify the errors in one image into ``ERROR_TYPES``. Each box belongs to at most one error.

    Args:
        image: The ground truth.
        detections: Its detections, from :func:`filter_by_score`.
    """
    matches = _match_across_classes(image, detections)
    gt_boxes, boxes = image.boxes_xyxy, detections.boxes_xyxy
    gt_areas, areas = box_area(gt_boxes), box_area(boxes)
    is_gt_pending, is_pending = ~image.ignored, matches != IGNORED
    is_gt_matched = np.isin(np.arange(len(gt_boxes)), matches)
    gt_indices_by_row = {row: columns for rows, columns in iter_overlap_blocks(boxes, gt_boxes) for row in rows}
    overlapping_rows = [row for row in sorted(gt_indices_by_row) if is_pending[row]]
    errors = []

    def record_error(error_type: str, gt_indices: Collection[Any], indices: Collection[Any]) -> None:
        errors.append(DetectionError(error_type, tuple(map(int, gt_indices)), tuple(map(int, indices))))
        is_gt_pending[list(gt_indices)] = is_pending[list(indices)] = False

    for index in overlapping_rows:
        box, nearby = boxes[index, None], gt_indices_by_row[index]
        nearby = nearby[is_gt_pending[nearby] & (~is_gt_matched[nearby] | (nearby == matches[index]))]
        covered = nearby[box_intersection(box, gt_boxes[nearby])[0] >= _MIN_COVERAGE * gt_areas[nearby]]
        if len(covered) > 1 and (matches[index] < 0 or matches[index] in covered):
            enclosing_box = np.hstack([gt_boxes[covered, :2].min(axis=0), gt_boxes[covered, 2:].max(axis=0)])
            required_iou = max(_MIN_IOU, box_iou(box, gt_boxes[covered]).max() + _MERGE_IOU_MARGIN)
            if box_iou(box, enclosing_box[None]).item() >= required_iou:
                record_error('merged', covered, [index])

    # An unmatched detection that overlaps ground-truth boxes of its class is assigned to the box with the highest IoU.
    indices_by_gt = defaultdict(list)
    for index in overlapping_rows:
        if is_pending[index] and matches[index] != UNMATCHED:
            indices_by_gt[matches[index]].append(index)
        elif is_pending[index]:
            box, nearby = boxes[index, None], gt_indices_by_row[index]
            ious, intersections = box_iou(box, gt_boxes[nearby])[0], box_intersection(box, gt_boxes[nearby])[0]
            is_overlapping = (intersections >= _MIN_COVERAGE * areas[index]) | (ious >= _MIN_IOU)
            ious *= is_overlapping & is_gt_pending[nearby] & (image.labels[nearby] == detections.labels[index])
            if ious.any():
                indices_by_gt[nearby[ious.argmax()]].append(index)

    for gt_index in np.flatnonzero(is_gt_pending):
        assigned = np.array(indices_by_gt[gt_index], dtype=np.int64)
        if len(misclassified := assigned[detections.labels[assigned] != image.labels[gt_index]]):
            record_error('wrong_class', [gt_index], misclassified)
        elif len(assigned) > 1:
            record_error('split', [gt_index], assigned)
        elif not len(assigned):
            record_error('missed', [gt_index], [])
        elif box_intersection(boxes[assigned], gt_boxes[gt_index, None]) < _MIN_COVERAGE * gt_areas[gt_index]:
            record_error('incomplete', [gt_index], assigned)
        else:
            is_pending[assigned] = False
    for index in np.flatnonzero(is_pending):
        record_error('false_alarm', [], [index])
    return errors
