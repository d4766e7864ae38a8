"""Geometry of ``(N, 4)`` arrays of x1, y1, x2, y2, in continuous pixels with the origin at the top-left corner."""

from collections.abc import Callable, Sized

import numpy as np


def box_area(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Return the (N,) areas. An inverted box has area 0."""
    return (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).clip(min=0).prod(axis=1)


def box_intersection(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the (A, B) intersection areas of all pairs."""
    extents = np.minimum(a_xyxy[:, None, 2:], b_xyxy[:, 2:]) - np.maximum(a_xyxy[:, None, :2], b_xyxy[:, :2])
    return extents.clip(min=0).prod(axis=2)


def box_iou(a_xyxy: np.ndarray, b_xyxy: np.ndarray) -> np.ndarray:
    """Return the (A, B) intersection over union of all pairs."""
    intersection = box_intersection(a_xyxy, b_xyxy)
    return intersection / np.maximum(box_area(a_xyxy)[:, None] + box_area(b_xyxy) - intersection, 1e-12)


def clip_boxes(boxes_xyxy: np.ndarray, width: float, height: float) -> np.ndarray:
    """Clip (N, 4) boxes to an image of ``width`` by ``height`` pixels."""
    return boxes_xyxy.clip(0, np.array([width, height, width, height], dtype=boxes_xyxy.dtype))


def run_truncated_nms[T: Sized](suppress_prefix: Callable[[int], T], box_count: int, max_count: int) -> T:
    """Return a result of NMS that has the first ``max_count`` boxes of the full result, without its quadratic time.

    Only higher-scoring boxes can suppress a box, so NMS runs on a growing prefix until ``max_count`` remain.

    Args:
        suppress_prefix: Runs NMS on the given number of highest-scoring boxes, and returns those that it keeps.
        box_count: The number of boxes.
        max_count: The number of boxes that is needed.
    """
    length = 2 * max_count
    while len(kept := suppress_prefix(min(length, box_count))) < max_count and length < box_count:
        length *= 3
    return kept
