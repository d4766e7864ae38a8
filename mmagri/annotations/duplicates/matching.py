"""Find images of the same ground: duplicates that are flipped, rotated, zoomed, shifted or recolored.

Global descriptors cannot distinguish images of soil, so the search uses local features. A k-d forest matches blob
descriptors across the dataset in O(n log n). Images with several matches are aligned and compared by fine texture.
"""

from collections.abc import Callable, Sequence

import cv2
import numpy as np

from mmagri.annotations.duplicates.features import THUMBNAIL_SIZE, ImageFeatures
from mmagri.core.progress import track_progress
from mmagri.core.threads import map_in_threads

_NEIGHBOR_COUNT = 4
_MAX_DISTANCE = 0.2  # squared, between unit descriptors
_MAX_CANDIDATES = 6
_MIN_VOTES = 3
_MIN_INLIERS = 6
_CELL_SIZE = 8
_MIN_OVERLAP, _MIN_SMALLER_OVERLAP = 0.5, 0.2
_MIN_CELLS, _MIN_AGREEMENT = 10, 0.7
_TO_PIXELS = np.array([[THUMBNAIL_SIZE, 0, -0.5], [0, THUMBNAIL_SIZE, -0.5], [0, 0, 1]])
_TO_FRACTIONS = np.linalg.inv(_TO_PIXELS)


def match_near_duplicates(
    queries: Sequence[ImageFeatures],
    gallery: Sequence[ImageFeatures] | None = None,
    verify_pair: Callable[[int, int], bool] | None = None,
) -> list[tuple[int, int]]:
    """Find near-duplicate pairs.

    Args:
        queries: The features of the query images.
        gallery: The images to search, for the best match of each query. If None, ``queries`` are matched with each
            other, and each may have several matches.
        verify_pair: Decides on a candidate pair of indices; by default :func:`are_near_duplicates` of its features.

    Returns:
        Pairs of an index into ``queries`` and an index into ``gallery``.
    """
    searched = queries if gallery is None else gallery
    image_indices = np.repeat(np.arange(len(searched)), [len(features.points) for features in searched])
    if not len(image_indices) or not queries:
        return []
    verify_pair = verify_pair or (lambda index, candidate: are_near_duplicates(queries[index], searched[candidate]))
    cv2.setRNGSeed(0)
    descriptors = np.concatenate([features.descriptors for features in searched]).astype(np.float32)
    forest = cv2.flann.Index(descriptors, {'algorithm': 1, 'trees': 2})
    neighbor_count = min(_NEIGHBOR_COUNT + (gallery is None), len(image_indices))

    def rank_candidates(query: ImageFeatures) -> list[int]:
        if not len(query.points):
            return []
        neighbors, distances = forest.knnSearch(
            query.descriptors.astype(np.float32), neighbor_count, params={'checks': 32}
        )
        matches = neighbors[distances < _MAX_DISTANCE * 127**2].astype(int)
        candidates, votes = np.unique(image_indices[matches], return_counts=True)
        has_quorum = votes >= min(_MIN_VOTES, len(query.points))
        return candidates[has_quorum][np.argsort(-votes[has_quorum], kind='stable')][:_MAX_CANDIDATES].tolist()

    pairs: list[tuple[int, int]] = []
    verified_pairs = set()
    for index, candidates in enumerate(
        track_progress(map_in_threads(rank_candidates, queries, 'Looking for near-duplicates'), 'Comparing')
    ):
        for candidate in candidates:
            if gallery is None and (candidate == index or (candidate, index) in verified_pairs):
                continue
            verified_pairs.add((index, candidate))
            if verify_pair(index, candidate):
                pairs.append((index, candidate))
                if gallery is not None:
                    break
    return pairs


def are_near_duplicates(first: ImageFeatures, second: ImageFeatures) -> bool:
    """Return whether at least half of ``first`` or ``second`` is within the other, with the same fine texture."""
    return align_images(first, second) is not None


def align_images(first: ImageFeatures, second: ImageFeatures, fallback: np.ndarray | None = None) -> np.ndarray | None:
    """Return the transform from ``first`` to ``second`` if :func:`are_near_duplicates`, otherwise None.

    The transform is (3, 3) and affine, in coordinates that are fractions of each image's width and height. The
    transform ``fallback`` is also tried, if the features do not align the images.
    """
    if np.abs(first.thumbnail.astype(np.int16) - second.thumbnail).max() <= 2:  # identical, even if featureless
        return np.eye(3)
    transform = _estimate_transform(first, second)
    if transform is not None and _has_same_texture(first, second, transform):
        return _TO_FRACTIONS @ np.vstack([transform, [0, 0, 1]]) @ _TO_PIXELS
    if fallback is not None and _has_same_texture(first, second, (_TO_PIXELS @ fallback @ _TO_FRACTIONS)[:2]):
        return fallback
    return None


def _has_same_texture(first: ImageFeatures, second: ImageFeatures, transform: np.ndarray) -> bool:
    area = abs(np.linalg.det(transform[:, :2]))
    if not _MIN_SMALLER_OVERLAP < area < 1 / _MIN_SMALLER_OVERLAP:
        return False
    if area < 1:  # compare in the frame of the more zoomed-in image, which may overlap completely
        first, second, transform, area = second, first, cv2.invertAffineTransform(transform), 1 / area
    size = THUMBNAIL_SIZE, THUMBNAIL_SIZE
    warped = cv2.warpAffine(first.thumbnail.astype(np.float32), transform, size, borderMode=cv2.BORDER_REFLECT)
    coverage = _compute_cell_means(cv2.warpAffine(np.ones(size, np.float32), transform, size))
    if coverage.mean() < max(_MIN_OVERLAP, _MIN_SMALLER_OVERLAP * area):
        return False
    detail_a, detail_b = (
        _filter_bandpass(thumbnail, area**0.5) for thumbnail in (warped, second.thumbnail.astype(np.float32))
    )
    power_a, power_b = _compute_cell_means(detail_a * detail_a), _compute_cell_means(detail_b * detail_b)
    is_textured = (coverage > 0.9) & (np.minimum(power_a, power_b) > 0.15)
    is_correlated = is_textured & (_compute_cell_means(detail_a * detail_b) > 0.6 * np.sqrt(power_a * power_b))
    return bool(is_correlated.sum() >= max(_MIN_CELLS, _MIN_AGREEMENT * is_textured.sum()))


def _estimate_transform(first: ImageFeatures, second: ImageFeatures) -> np.ndarray | None:
    """Estimate the affine transform from ``first`` to ``second`` by RANSAC over mutual nearest descriptors."""
    similarity = first.descriptors.astype(np.float32) @ second.descriptors.T.astype(np.float32) / 127**2
    rows, nearest = np.arange(len(similarity)), similarity.argmax(axis=1)
    mutual = (similarity.argmax(axis=0)[nearest] == rows) & (similarity[rows, nearest] > 1 - _MAX_DISTANCE * 0.75)
    if mutual.sum() < _MIN_INLIERS:
        return None
    transform, inliers = cv2.estimateAffine2D(
        first.points[mutual], second.points[nearest[mutual]], ransacReprojThreshold=1.2, maxIters=200
    )
    return transform if transform is not None and inliers.sum() >= _MIN_INLIERS else None


def _filter_bandpass(lightness: np.ndarray, scale: float) -> np.ndarray:
    return cv2.GaussianBlur(lightness, (0, 0), 0.7 * scale) - cv2.GaussianBlur(lightness, (0, 0), 1.6 * scale)


def _compute_cell_means(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, (THUMBNAIL_SIZE // _CELL_SIZE,) * 2, interpolation=cv2.INTER_AREA)
