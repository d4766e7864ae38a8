"""Find copies of one image, and the boxes on which their labels disagree."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from mmagri.annotations.duplicates.objects import normalize_boxes, transform_points
from mmagri.structures.boxes import box_iou
from mmagri.structures.dataset import AnnotatedImage

_SIGNATURE_SIZE = 8
_NEIGHBOR_COUNT = 8
_MAX_SIGNATURE_DIFFERENCE, _MAX_THUMBNAIL_DIFFERENCE = 1.5, 3.0  # root mean square, in gray levels
_NEIGHBORHOOD_SIZE, _MAX_NEIGHBORHOOD_DIFFERENCE = 6, 20  # in pixels and gray levels
_MIN_IOU = 0.5
_CHUNK_SIZE = 256  # boxes, which bounds the IoU matrix


def find_copies(thumbnails: Sequence[np.ndarray]) -> Iterator[tuple[int, int, np.ndarray]]:
    """Find the images that are equal after re-encoding, resizing, flips and rotations by right angles.

    Args:
        thumbnails: (S, S) uint8 each.

    Yields:
        Two indices, and the (3, 3) transform from the first image to the second, in fractions of the image size.
    """
    if len(thumbnails) < 2:
        return
    size = _SIGNATURE_SIZE, _SIGNATURE_SIZE
    signatures = np.stack([cv2.resize(thumbnail, size, interpolation=cv2.INTER_AREA) for thumbnail in thumbnails])
    cv2.setRNGSeed(0)
    forest = cv2.flann.Index(_flatten(signatures), {'algorithm': 1, 'trees': 2})
    found_pairs = set()
    for orientation, transform in _list_orientations():
        neighbors, distances = forest.knnSearch(
            _flatten(_orient(signatures, *orientation)), min(_NEIGHBOR_COUNT, len(thumbnails)), params={'checks': 32}
        )
        for first, rank in np.argwhere(distances <= (_MAX_SIGNATURE_DIFFERENCE * _SIGNATURE_SIZE) ** 2).tolist():
            second = int(neighbors[first, rank])
            if first != second and (pair := frozenset((first, second))) not in found_pairs:
                difference = _orient(thumbnails[first], *orientation).astype(np.float32) - thumbnails[second]
                if np.mean(difference**2) <= _MAX_THUMBNAIL_DIFFERENCE**2:
                    found_pairs.add(pair)
                    yield first, second, transform


def are_images_identical(first: np.ndarray, second: np.ndarray) -> bool:
    """Return whether two (H, W, 3) images, which may differ in size, are equal in every small neighborhood.

    Thumbnails cannot decide that: under a fixed camera, two images may differ in one small object.
    """
    size = np.maximum(np.minimum(first.shape[1::-1], second.shape[1::-1]) // _NEIGHBORHOOD_SIZE, 1).tolist()
    first, second = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (first, second))
    return bool(cv2.absdiff(first, second).max() <= _MAX_NEIGHBORHOOD_DIFFERENCE)


def find_unmatched_boxes(source: AnnotatedImage, target: AnnotatedImage, transform: np.ndarray) -> np.ndarray:
    """Return the normalized (N, 4) boxes of ``source`` that ``target`` lacks or labels with another class."""
    boxes_xyxy, target_boxes_xyxy = normalize_boxes(source), normalize_boxes(target)
    mapped_xyxy = np.sort(transform_points(boxes_xyxy.reshape(-1, 2, 2), transform), axis=1).reshape(-1, 4)
    is_matched = source.ignored.copy()
    for start in range(0, len(boxes_xyxy), _CHUNK_SIZE):
        rows = slice(start, start + _CHUNK_SIZE)
        overlaps = box_iou(mapped_xyxy[rows], target_boxes_xyxy) >= _MIN_IOU
        is_matched[rows] |= (overlaps & (source.labels[rows, None] == target.labels)).any(axis=1)
    return boxes_xyxy[~is_matched]


def _list_orientations() -> Iterator[tuple[tuple[bool, int, int], np.ndarray]]:
    """Yield the arguments of :func:`_orient` for the symmetries of a square, identity first, with their transforms."""
    for transpose in (False, True):
        for x_step, y_step in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
            flip = np.array([[x_step, 0, x_step < 0], [0, y_step, y_step < 0], [0, 0, 1]], float)
            yield (transpose, x_step, y_step), flip[[1, 0, 2]] if transpose else flip


def _orient(images: np.ndarray, transpose: bool, x_step: int, y_step: int) -> np.ndarray:
    flipped = images[..., ::y_step, ::x_step]
    return flipped.swapaxes(-1, -2) if transpose else flipped


def _flatten(signatures: np.ndarray) -> np.ndarray:
    return signatures.reshape(len(signatures), -1).astype(np.float32)
