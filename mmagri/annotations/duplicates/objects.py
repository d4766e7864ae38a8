"""Compare two aligned images at their labeled objects.

Images from a fixed camera share most of their texture, such as a tray or a trap's grid, even if every object differs.
Labels alone cannot decide either, because duplicates are often labeled inconsistently. So labels only select the
regions whose pixels are compared.

Boxes and transforms are in fractions of each image's width and height.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from mmagri.annotations.duplicates.features import THUMBNAIL_SIZE
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage

_DETAIL_IMAGE_SIZE = 1024
_MAX_OBJECTS = 13  # an evenly spaced sample
_MIN_PATCH_SIZE, _MAX_PATCH_SIZE = 6, 20  # in pixels
_CONTEXT_RATIO = 1.15  # of a patch to its box, so that the object's outline is included
_MAX_MISALIGNMENT = 1 / THUMBNAIL_SIZE
_MIN_CONTRAST = 2.0  # standard deviation, in gray levels
_MAX_CONTRAST_RATIO = 2.5
_MIN_COPY_CORRELATION, _MIN_THUMBNAIL_CORRELATION = 0.9, 0.95
# Parallax and blur lower the correlation of objects and background alike, so the threshold follows the background's.
_BACKGROUND_CORRELATIONS, _MIN_OBJECT_CORRELATIONS = (0.8, 0.95, 0.995), (0.3, 0.6, 0.85)
_MIN_STATIC_CORRELATION = 0.98  # of the background in thumbnails
_BACKGROUND_CENTERS = (np.mgrid[:5, :5].reshape(2, -1).T + 0.5) / 5
_LAYOUT_CANDIDATE_COUNT = 3


def read_detail_image(path: Path) -> np.ndarray:
    """Read ``path`` as (H, W, 3) BGR, at a resolution that shows small objects."""
    image = read_image(path, _DETAIL_IMAGE_SIZE)
    size = np.minimum(image.shape[1::-1], _DETAIL_IMAGE_SIZE).tolist()
    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def has_same_objects_in_thumbnails(
    thumbnails: Sequence[np.ndarray], boxes: Sequence[np.ndarray], transform: np.ndarray
) -> bool:
    """Return whether the ``thumbnails`` suffice to confirm :func:`has_same_objects`, which saves decoding."""
    for source, target, boxes_xyxy, to_target in _iter_directions(thumbnails, boxes, transform):
        is_resolved = (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).min(axis=1) >= _MIN_PATCH_SIZE / THUMBNAIL_SIZE
        correlations = _correlate_regions(source, target, boxes_xyxy[is_resolved], to_target)
        if 2 * (correlations >= _MIN_THUMBNAIL_CORRELATION).sum() > len(boxes_xyxy):
            return True
    if not any(map(len, boxes)):
        return True
    # Only a fixed camera can show different objects at the same positions, as in a tray.
    return (
        _are_boxes_aligned(boxes, transform)
        and _correlate_background(thumbnails[0], thumbnails[1], np.full(2, 0.15), transform, 0.5)
        < _MIN_STATIC_CORRELATION
    )


def has_same_objects(images: Sequence[np.ndarray], boxes: Sequence[np.ndarray], transform: np.ndarray) -> bool:
    """Return whether most objects of either image appear in the other, or their overlap has no visible object.

    Args:
        images: Two results of :func:`read_detail_image`.
        boxes: The (N, 4) xyxy boxes of each image.
        transform: (3, 3), from the first image to the second.
    """
    has_objects = False
    for source, target, boxes_xyxy, to_target in _iter_directions(_convert_channels(*images), boxes, transform):
        correlations = _correlate_regions(source, target, boxes_xyxy, to_target)
        if np.isnan(correlations).all():
            continue
        has_objects, correlation = True, np.nanmedian(correlations)
        if correlation >= _MIN_OBJECT_CORRELATIONS[-1]:
            return True
        if correlation >= _MIN_OBJECT_CORRELATIONS[0]:
            extent = np.median(boxes_xyxy[:, 2:] - boxes_xyxy[:, :2], axis=0).clip(max=0.2)
            # Without aligned boxes, even a partly static background raises the threshold.
            quantile = 0.5 if _are_boxes_aligned(boxes, transform) else 0.9
            background_correlation = _correlate_background(source, target, extent, to_target, quantile)
            if correlation >= np.interp(background_correlation, _BACKGROUND_CORRELATIONS, _MIN_OBJECT_CORRELATIONS):
                return True
    return not has_objects


def are_regions_identical(images: Sequence[np.ndarray], boxes: Sequence[np.ndarray], transform: np.ndarray) -> bool:
    """Return whether most ``boxes`` of both ``images`` have equal pixels in the other. See :func:`has_same_objects`."""
    directions = _iter_directions(_convert_channels(*images), boxes, transform)
    correlations = np.concatenate([_correlate_regions(*direction) for direction in directions])
    return bool(2 * (correlations < _MIN_COPY_CORRELATION).sum() < len(correlations))


def find_similar_layouts(queries: Sequence[np.ndarray], gallery: Sequence[np.ndarray]) -> list[list[int]]:
    """Return for each of ``queries`` the indices of the nearest ``gallery`` items. Each item is (N, 2) box centers."""
    query_layouts, layouts = (np.array(list(map(_describe_layout, items)), np.float32) for items in (queries, gallery))
    matches = cv2.BFMatcher().knnMatch(query_layouts, layouts, _LAYOUT_CANDIDATE_COUNT)
    return [[match.trainIdx for match in nearest] for nearest in matches]


def compute_box_centers(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Return the (N, 2) centers of the (N, 4) ``boxes_xyxy``."""
    return (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2


def _describe_layout(centers: np.ndarray) -> np.ndarray:
    """Return moments of the box ``centers`` that are invariant to flips and to rotations by right angles."""
    offsets = centers - 0.5 if len(centers) else np.zeros((1, 2))
    moments = np.abs([offsets.mean(axis=0), offsets.std(axis=0), np.abs(offsets).mean(axis=0)])
    return np.sort(moments, axis=1).ravel()


def _are_boxes_aligned(boxes: Sequence[np.ndarray], transform: np.ndarray) -> bool:
    """Return whether most sampled boxes of the two images have a box of the other image at their position."""
    is_aligned = []
    for _, target_boxes_xyxy, boxes_xyxy, to_target in _iter_directions(boxes, boxes, transform):
        centers = transform_points(compute_box_centers(boxes_xyxy), to_target)
        offsets = np.abs(centers[:, None] - compute_box_centers(target_boxes_xyxy))  # (N, M, 2)
        tolerances = np.maximum((target_boxes_xyxy[:, 2:] - target_boxes_xyxy[:, :2]) / 3, _MAX_MISALIGNMENT)
        is_aligned += (offsets <= tolerances).all(axis=2).any(axis=1).tolist()
    return 2 * sum(is_aligned) > len(is_aligned)


def _correlate_background(
    source: np.ndarray, target: np.ndarray, extent: np.ndarray, transform: np.ndarray, quantile: float
) -> float:
    """Return the ``quantile`` of :func:`_correlate_regions` over a grid of boxes whose (2,) size is ``extent``."""
    grid_xyxy = np.hstack([_BACKGROUND_CENTERS - extent / 2, _BACKGROUND_CENTERS + extent / 2])
    correlations = _correlate_regions(source, target, _select_visible_boxes(grid_xyxy, transform), transform)
    return float(np.quantile(np.append(correlations[~np.isnan(correlations)], 0), quantile))


def _iter_directions(
    images: Sequence[np.ndarray], boxes: Sequence[np.ndarray], transform: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Yield the arguments of :func:`_correlate_regions` with each of the two ``images`` as the source."""
    for index, to_target in enumerate((transform, np.linalg.inv(transform))):
        boxes_xyxy = _select_visible_boxes(boxes[index], to_target)
        yield images[index], images[1 - index], boxes_xyxy[:: 1 + len(boxes_xyxy) // _MAX_OBJECTS], to_target


def normalize_boxes(image: AnnotatedImage) -> np.ndarray:
    """Return the (N, 4) xyxy boxes of ``image`` in fractions of its width and height."""
    return image.boxes_xyxy / np.array([image.width, image.height] * 2)


def transform_points(points: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Apply the (3, 3) affine ``transform`` to (..., 2) ``points``."""
    return points @ transform[:2, :2].T + transform[:2, 2]


def _select_visible_boxes(boxes_xyxy: np.ndarray, transform: np.ndarray) -> np.ndarray:
    """Return the ``boxes_xyxy`` whose center ``transform`` maps into the other image."""
    centers = transform_points(compute_box_centers(boxes_xyxy), transform)
    return boxes_xyxy[((centers > 0) & (centers < 1)).all(axis=1)]


def _correlate_regions(
    source: np.ndarray, target: np.ndarray, boxes_xyxy: np.ndarray, transform: np.ndarray
) -> np.ndarray:
    """Return the (N,) correlation of each box of ``source`` with the corresponding region of ``target``.

    Args:
        source: (H, W) or (H, W, C) uint8.
        target: The other image, with the same channels.
        boxes_xyxy: (N, 4), in ``source``.
        transform: (3, 3), from ``source`` to ``target``.

    Returns:
        The highest normalized cross-correlation within the alignment error; NaN if both regions are uniform.
    """
    source_size, target_size = (np.array(image.shape[1::-1]) for image in (source, target))
    target_resolution = np.linalg.norm(transform[:2, :2] * target_size[:, None], axis=0)
    resolution = np.minimum(source_size, target_resolution)  # the pixels that both images have across ``source``
    correlations = np.full(len(boxes_xyxy), np.nan)
    for index, box in enumerate(boxes_xyxy):
        center = (box[:2] + box[2:]) / 2
        extent = np.maximum((box[2:] - box[:2]) * _CONTEXT_RATIO, _MIN_PATCH_SIZE / resolution)
        size = np.minimum(extent * resolution, _MAX_PATCH_SIZE).round().astype(int)
        step = extent / size
        padded_size = size + 2 * np.ceil(_MAX_MISALIGNMENT / step).astype(int)
        patch = _sample_patch(source, np.eye(3), center, step, size)
        region = _sample_patch(target, transform, center, step, padded_size)
        _, correlation, _, (x, y) = cv2.minMaxLoc(cv2.matchTemplate(region, patch, cv2.TM_CCOEFF_NORMED))
        low, high = sorted(
            float(np.sqrt(pixels.var(axis=(0, 1)).mean()))
            for pixels in (patch, region[y : y + size[1], x : x + size[0]])
        )
        if high >= _MIN_CONTRAST:
            correlations[index] = correlation if low * _MAX_CONTRAST_RATIO > high else 0
    return correlations


def _sample_patch(
    image: np.ndarray, transform: np.ndarray, center: np.ndarray, step: np.ndarray, size: np.ndarray
) -> np.ndarray:
    """Sample a grid of ``size`` cells of ``step`` around ``center``, mapped into ``image`` by ``transform``."""
    height, width = image.shape[:2]
    to_pixels = np.array([[width, 0, -0.5], [0, height, -0.5]]) @ transform
    factor = int(np.ceil(np.linalg.norm(to_pixels[:, :2] * step, axis=0).max()))  # supersampling prevents aliasing
    origin = center - step * (size - 1 / factor) / 2
    grid = np.array([[step[0] / factor, 0, origin[0]], [0, step[1] / factor, origin[1]], [0, 0, 1]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(image, to_pixels @ grid, (size * factor).tolist(), None, flags, cv2.BORDER_REPLICATE)
    return cv2.resize(patch, size.tolist(), interpolation=cv2.INTER_AREA).astype(np.float32)


def _convert_channels(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the maximum and minimum channel of two BGR images, for invariance to hue; their luma if one is gray."""
    first_extrema, second_extrema = (
        (cv2.max(cv2.max(blue, green), red), cv2.min(cv2.min(blue, green), red))
        for blue, green, red in (cv2.split(first), cv2.split(second))
    )
    if any(cv2.absdiff(*extrema).max() <= 2 for extrema in (first_extrema, second_extrema)):
        return cv2.cvtColor(first, cv2.COLOR_BGR2GRAY), cv2.cvtColor(second, cv2.COLOR_BGR2GRAY)
    return cv2.merge(first_extrema), cv2.merge(second_extrema)
