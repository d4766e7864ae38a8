"""Align images by the layout of their boxes.

A trap or a tray with small objects has too little texture for image features, so a second photo of it is found from
its labels: the distances within each group of neighboring boxes are invariant to shifts, flips, rotation and scale.
Labels only propose a transform, which the pixels must confirm.
"""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from mmagri.annotations.duplicates.features import THUMBNAIL_SIZE
from mmagri.annotations.duplicates.objects import compute_box_centers, transform_points
from mmagri.structures.dataset import AnnotatedImage

_GROUP_SIZE, _MAX_ANCHORS, _MAX_BOXES = 5, 16, 2000  # boxes in a group, anchors of a query, and boxes in an image
_NEIGHBOR_COUNT, _MAX_CANDIDATES = 4, 3
_MAX_DISTANCE = 0.06**2  # squared, between unit descriptors
_MIN_ALIGNED_BOXES, _MIN_ALIGNED_FRACTION = 6, 0.6
_TOLERANCE_RATIO = 0.4  # of the median box size
_MIN_OVERLAP, _MIN_CORRELATION = 0.5, 0.9


def match_layouts(
    queries: Sequence[AnnotatedImage], gallery: Sequence[AnnotatedImage]
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Find the images whose boxes mostly coincide after an affine transform.

    Yields:
        An index into ``queries``, one into ``gallery``, and the (3, 3) transform between them, in fractions of each
        image's width and height.
    """
    if not any(_MIN_ALIGNED_BOXES <= len(image.labels) <= _MAX_BOXES for image in queries):
        return
    gallery_groups = [_find_groups(image) for image in gallery]
    image_indices = np.repeat(np.arange(len(gallery)), list(map(len, gallery_groups)))
    if len(image_indices) < _NEIGHBOR_COUNT:
        return
    all_groups = np.concatenate(gallery_groups)
    cv2.setRNGSeed(0)
    descriptors = _describe_groups(all_groups)
    forest = cv2.flann.Index(descriptors, {'algorithm': 1, 'trees': 2})
    for query_index, query in enumerate(queries):
        if not len(groups := _find_groups(query, _MAX_ANCHORS)):
            continue
        neighbors, distances = forest.knnSearch(_describe_groups(groups), _NEIGHBOR_COUNT, params={'checks': 32})
        rows, ranks = np.nonzero(distances <= _MAX_DISTANCE)
        matches = neighbors[rows, ranks].astype(int)
        candidates, votes = np.unique(image_indices[matches], return_counts=True)
        ranking = [index for index in candidates[np.argsort(-votes)] if gallery[index] is not query]
        for candidate in ranking[:_MAX_CANDIDATES]:
            is_vote = image_indices[matches] == candidate
            source, target = groups[rows[is_vote]].reshape(-1, 2), all_groups[matches[is_vote]].reshape(-1, 2)
            if (transform := _fit_transform(query, gallery[candidate], source, target)) is not None:
                yield query_index, int(candidate), transform


def are_thumbnails_aligned(first: np.ndarray, second: np.ndarray, transform: np.ndarray) -> bool:
    """Return whether ``transform`` maps the thumbnail ``first`` onto most of ``second``, with the same content."""
    centers = (np.mgrid[:THUMBNAIL_SIZE, :THUMBNAIL_SIZE].T + 0.5) / THUMBNAIL_SIZE  # (S, S, 2) x and y
    points = transform_points(centers, np.linalg.inv(transform))
    is_inside = ((points > 0) & (points < 1)).all(axis=2)
    if is_inside.mean() < _MIN_OVERLAP:
        return False
    coordinates = (points * THUMBNAIL_SIZE - 0.5).astype(np.float32)
    warped = cv2.remap(first, coordinates[..., 0], coordinates[..., 1], cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    source, target = (values[is_inside] - values[is_inside].mean() for values in (warped, second))
    return bool(source @ target >= _MIN_CORRELATION * np.sqrt((source @ source) * (target @ target)))


def _find_groups(image: AnnotatedImage, max_count: int = _MAX_BOXES) -> np.ndarray:
    """Return (G, 5, 2) points in pixels: a box center and its nearest neighbors in order, for evenly spaced boxes."""
    if not _MIN_ALIGNED_BOXES <= len(image.labels) <= _MAX_BOXES:
        return np.zeros((0, _GROUP_SIZE, 2), np.float32)
    centers = compute_box_centers(image.boxes_xyxy).astype(np.float32)
    anchors = centers[:: -(-len(centers) // max_count)].copy()
    neighbors = cv2.batchDistance(anchors, centers, cv2.CV_32F, normType=cv2.NORM_L2SQR, K=_GROUP_SIZE + 1)[1]
    # Among few boxes, one that the other image lacks may be in every group, so each neighbor is omitted in turn.
    omitted_ranks = range(1, _GROUP_SIZE + 1) if len(centers) <= _MAX_ANCHORS else [_GROUP_SIZE]
    return centers[np.concatenate([np.delete(neighbors, rank, axis=1) for rank in omitted_ranks])]


def _describe_groups(groups: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(_GROUP_SIZE, 1)
    distances = np.linalg.norm(groups[:, first] - groups[:, second], axis=2)
    return np.ascontiguousarray(distances / np.maximum(np.linalg.norm(distances, axis=1, keepdims=True), 1e-6))


def _fit_transform(
    first: AnnotatedImage, second: AnnotatedImage, source: np.ndarray, target: np.ndarray
) -> np.ndarray | None:
    """Return the transform from the (K, 2) points ``source`` to ``target``, if it aligns most boxes of both images."""
    tolerance = _TOLERANCE_RATIO * float(np.median(second.boxes_xyxy[:, 2:] - second.boxes_xyxy[:, :2]))
    matrix, _ = cv2.estimateAffine2D(source, target, ransacReprojThreshold=tolerance, maxIters=50)
    if matrix is None or not np.isfinite(matrix).all():
        return None
    smaller_scale, larger_scale = np.sort(np.linalg.svd(matrix[:, :2], compute_uv=False))
    if not larger_scale < 1.1 * smaller_scale:
        return None
    centers = transform_points(compute_box_centers(first.boxes_xyxy), matrix).astype(np.float32)
    other_centers = compute_box_centers(second.boxes_xyxy).astype(np.float32)
    distances, nearest = cv2.batchDistance(centers, other_centers, cv2.CV_32F, normType=cv2.NORM_L2, K=1)
    aligned_count = len(np.unique(nearest[distances <= tolerance]))
    if aligned_count < max(_MIN_ALIGNED_BOXES, _MIN_ALIGNED_FRACTION * max(len(centers), len(other_centers))):
        return None
    to_fractions = np.diag([1 / second.width, 1 / second.height, 1])
    return to_fractions @ np.vstack([matrix, [0, 0, 1]]) @ np.diag([first.width, first.height, 1])
