"""Group green pixels into scored boxes, optionally around boxes that are excluded."""

import cv2
import numpy as np

from mmagri.inference.vegetation.mask import compute_greenness

SCORE_THRESHOLD = 0.25

_MAX_FULL_RESOLUTION_PIXELS = 800 * 600  # larger frames are halved, to the resolution of their chroma planes
_GAP_KERNEL = np.ones((5, 5), np.uint8)  # joins the leaves of a seedling
_STRONG_GREENNESS = 0.05  # only greenness above it is evidence, so a large faint patch has no score
_HALF_SCORE_EVIDENCE = 1.0  # the sum over a blob's pixels that gives a score of 0.5
_MIN_SCORE = 0.01


def find_green_boxes(image: np.ndarray, excluded_xyxy: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Find the connected green regions of an image.

    Args:
        image: (H, W, 3) uint8 BGR.
        excluded_xyxy: (M, 4) boxes in pixels. Their content is ignored, and no returned box overlaps them.

    Returns:
        (N, 4) float32 boxes in pixels, and their (N,) scores from 0 to 1, in no particular order.
    """
    height, width = image.shape[:2]
    step = 2 if height * width > _MAX_FULL_RESOLUTION_PIXELS and min(height, width) > 1 else 1
    if step > 1:
        even = image[: height // step * step, : width // step * step]
        image = cv2.resize(even, (width // step, height // step), interpolation=cv2.INTER_AREA)
    greenness = compute_greenness(image)
    excluded = np.zeros((0, 4)) if excluded_xyxy is None else excluded_xyxy.clip(0, (width, height) * 2) / step
    excluded = np.c_[np.floor(excluded[:, :2]), np.ceil(excluded[:, 2:])].astype(int)
    for left, top, right, bottom in excluded.tolist():
        greenness[top:bottom, left:right] = -1
    boxes, evidence = _find_blobs(greenness)
    scores = evidence / (evidence + _HALF_SCORE_EVIDENCE)
    boxes, scores = boxes[scores >= _MIN_SCORE], scores[scores >= _MIN_SCORE]
    if len(excluded):
        boxes, scores = _split_around(boxes, scores, excluded, greenness)
    return (boxes * step).astype(np.float32), scores.astype(np.float32)


def _find_blobs(greenness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 4) box and the (N,) evidence of each connected region of positive ``greenness``."""
    mask = cv2.morphologyEx((greenness > 0).view(np.uint8), cv2.MORPH_CLOSE, _GAP_KERNEL)
    blob_count, blob_ids, statistics, _ = cv2.connectedComponentsWithStats(mask)
    strong = np.flatnonzero(greenness > _STRONG_GREENNESS)
    strong_ids = blob_ids.ravel()[strong].astype(np.intp)
    evidence = np.bincount(strong_ids, greenness.ravel()[strong] - _STRONG_GREENNESS, blob_count)
    return np.c_[statistics[1:, :2], statistics[1:, :2] + statistics[1:, 2:4]], evidence[1:]


def _split_around(
    boxes: np.ndarray, scores: np.ndarray, excluded: np.ndarray, greenness: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Cut each box that overlaps an ``excluded`` box along that box's edges, and shrink the parts to their green.

    A weed that wraps around a corner of a crop plant would otherwise have a box that covers the crop.
    """
    pending, rows = np.c_[boxes, np.arange(len(boxes))].tolist(), []
    while pending:
        left, top, right, bottom, blob_index = row = pending.pop()
        overlaps = excluded[((excluded[:, :2] < (right, bottom)) & (excluded[:, 2:] > (left, top))).all(axis=1)]
        if not len(overlaps):
            rows.append(row)
            continue
        x1, y1, x2, y2 = overlaps[len(overlaps) // 2].clip((left, top) * 2, (right, bottom) * 2).tolist()
        parts = (left, top, right, y1), (left, y2, right, bottom), (left, y1, x1, y2), (x2, y1, right, y2)
        for part_left, part_top, part_right, part_bottom in parts:
            if (is_green := greenness[part_top:part_bottom, part_left:part_right] > 0).any():
                x, y, width, height = np.add(cv2.boundingRect(is_green.view(np.uint8)), (part_left, part_top, 0, 0))
                pending.append([x, y, x + width, y + height, blob_index])
    table = np.array(rows, int).reshape(-1, 5)
    return table[:, :4], scores[table[:, 4]]
