"""Merge the detections of overlapping windows, so that each object has one box."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mmagri.structures.boxes import box_area, box_iou
from mmagri.structures.detections import Detections

DUPLICATE_IOU = 0.5

# Fractions of the edge of a training window.
_CORE_MARGIN = 0.04  # cores overlap, because two windows localize one object slightly differently
_EDGE_TOLERANCE = 0.015

_MIN_RELATIVE_SCORE = 0.3  # of an object's best score; a box below it does not determine the object's extent


@dataclass(frozen=True)
class _WindowResult:
    """One window's detections, in pixels of the whole image.

    Attributes:
        window_xyxy: (4,), the window's extent.
        detections: N boxes.
        is_in_core: (N,), whether a box's center is nearer to this window's center than to a neighbor's.
        is_truncated: (N,), whether a box touches a window edge that is not an image edge.
        is_superseded: (N,), whether a box outside the core has a higher-scoring duplicate in a neighbor's core.
        first_index: The index of the first box among the boxes of all windows.
    """

    window_xyxy: np.ndarray
    detections: Detections
    is_in_core: np.ndarray
    is_truncated: np.ndarray
    is_superseded: np.ndarray
    first_index: int


class SeamMerger:
    """Collects the detections of a grid of windows, row by row, and joins those of one object.

    Args:
        rows: The (top, bottom) of each row of windows, in image pixels. The last bottom is the image's height.
        columns: The (left, right) of each column, likewise.
        tile_size: The edge of a training window in image pixels, to which the tolerances are proportional.
    """

    def __init__(self, rows: Sequence[tuple[int, int]], columns: Sequence[tuple[int, int]], tile_size: float) -> None:
        self._rows, self._columns, self._tile_size = rows, columns, tile_size
        self._y_seams, self._x_seams = (
            [-math.inf, *((end + start) / 2 for (_, end), (start, _) in pairwise(spans)), math.inf]
            for spans in (rows, columns)
        )
        self._results: dict[tuple[int, int], _WindowResult] = {}
        self._parents: list[int] = []  # a union-find forest over all boxes

    def add_window(self, row: int, column: int, detections: Detections) -> None:
        """Add the ``detections`` of one window, which are in its own pixels and without duplicates."""
        (top, bottom), (left, right) = self._rows[row], self._columns[column]
        window_xyxy = np.array([left, top, right, bottom])
        boxes_xyxy = detections.boxes_xyxy.astype(float) + window_xyxy[[0, 1, 0, 1]]
        centers, margin = (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2, _CORE_MARGIN * self._tile_size
        core = np.array([self._x_seams[column : column + 2], self._y_seams[row : row + 2]])
        is_at_edge = abs(boxes_xyxy - window_xyxy) < _EDGE_TOLERANCE * self._tile_size  # (N, 4)
        result = self._results[row, column] = _WindowResult(
            window_xyxy,
            replace(detections, boxes_xyxy=boxes_xyxy),
            is_in_core=((centers >= core[:, 0] - margin) & (centers <= core[:, 1] + margin)).all(axis=1),
            is_truncated=(is_at_edge & (window_xyxy != (0, 0, self._columns[-1][1], self._rows[-1][1]))).any(axis=1),
            is_superseded=np.zeros(len(detections), bool),
            first_index=len(self._parents),
        )
        self._parents += range(result.first_index, result.first_index + len(detections))
        # A short last step lets a window overlap the one before its neighbor too.
        for other_row in range(max(0, row - 2), row + 1):
            for other_column in range(max(0, column - 2), column + 3):
                other = self._results.get((other_row, other_column))
                for index, other_index in _match_boxes(result, other) if other and other is not result else ():
                    self._parents[self._find_root(index)] = self._find_root(other_index)

    def _find_root(self, node: int) -> int:
        while self._parents[node] != node:
            node = self._parents[node]
        return node

    def merge_boxes(self, classes: tuple[str, ...]) -> Detections:
        """Return each object's best untruncated box, or else the union of its fragments, by descending score.

        A box counts if it is in its window's core, or is complete and not superseded. A fragment outside the core only
        extends an object, because the neighbor sees more of it.
        """
        if not self._parents:
            return Detections.empty(classes)
        object_ids = np.array([self._find_root(index) for index in range(len(self._parents))])
        columns = (
            (
                result.detections.boxes_xyxy,
                result.detections.scores,
                result.detections.labels,
                result.is_truncated,
                result.is_in_core | ~(result.is_truncated | result.is_superseded),
            )
            for result in self._results.values()
        )
        boxes_xyxy, scores, labels, is_truncated, is_counted = map(np.concatenate, zip(*columns, strict=True))
        object_scores = np.full(len(scores), -1, scores.dtype)
        np.maximum.at(object_scores, object_ids[is_counted], scores[is_counted])
        is_complete = ~is_truncated & (scores >= _MIN_RELATIVE_SCORE * object_scores[object_ids])
        order = np.lexsort((-scores, ~is_complete, object_ids))
        roots, starts = np.unique(object_ids[order], return_index=True)
        best = order[starts]
        unions = np.c_[
            np.minimum.reduceat(boxes_xyxy[order, :2], starts), np.maximum.reduceat(boxes_xyxy[order, 2:], starts)
        ]
        merged_xyxy = np.where(is_complete[best, None], boxes_xyxy[best], unions)
        detections = Detections(merged_xyxy, object_scores[roots], labels[best], classes).filter_by_score(0)
        return detections[np.argsort(-detections.scores, kind='stable')]


def _match_boxes(first: _WindowResult, second: _WindowResult) -> list[tuple[int, int]]:
    """Return the index pairs of boxes that are mutual best matches in the overlap, and update ``is_superseded``.

    Clipping to the overlap matches the fragments of a large object, but not a small object that lies on top of it.
    """
    lower = np.tile(np.maximum(first.window_xyxy, second.window_xyxy)[:2], 2)
    upper = np.tile(np.minimum(first.window_xyxy, second.window_xyxy)[2:], 2)
    if (upper <= lower).any():
        return []
    first_boxes, second_boxes = (result.detections.boxes_xyxy.clip(lower, upper) for result in (first, second))
    rows, columns = np.flatnonzero(box_area(first_boxes)), np.flatnonzero(box_area(second_boxes))
    if not (len(rows) and len(columns)):
        return []
    iou = box_iou(first_boxes[rows], second_boxes[columns])
    is_duplicate = iou >= DUPLICATE_IOU
    first_scores, second_scores = first.detections.scores[rows, None], second.detections.scores[columns]
    is_first_better = first_scores > second_scores
    first.is_superseded[rows] |= (is_duplicate & ~is_first_better & second.is_in_core[columns]).any(axis=1)
    second.is_superseded[columns] |= (is_duplicate & is_first_better & first.is_in_core[rows, None]).any(axis=0)

    is_duplicate &= first.detections.labels[rows, None] == second.detections.labels[columns]
    weights = is_duplicate * iou * (first_scores + 1e-6) * (second_scores + 1e-6)
    best_rows = weights.argmax(axis=0)
    return [
        (first.first_index + int(rows[row]), second.first_index + int(columns[column]))
        for row, column in enumerate(weights.argmax(axis=1).tolist())
        if best_rows[column] == row and is_duplicate[row, column]
    ]
