"""Find the same ground features in neighboring images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from scipy.spatial import KDTree

from mmagri.field.flight.cameras import Sensor, rectify_points, to_complex, to_xy
from mmagri.io.images import read_image
from mmagri.structures.letterbox import resize_image

WORKING_SIZE = 1024  # the longer image edge at which features are detected, in pixels
_FEATURE_COUNT = 1500
_FEATURE_GRID_SIZE = 6
_MAX_DISTANCE_RATIO = 0.85  # of the best to the second-best descriptor; it rejects a plant that resembles another
_MIN_INLIER_COUNT = 12
_MAX_TIE_COUNT = 100
_MAX_SCALE_RATIO = 2.5
_NEAREST_COUNT, _SECTOR_COUNT, _CANDIDATE_COUNT = 4, 8, 48
# Fractions of the longer image edge.
_STRICT_TOLERANCE = 0.004
_LOOSE_TOLERANCE = 0.02  # admits lens distortion and relief


@dataclass(frozen=True, eq=False)
class Features:
    """The N SIFT features of an image.

    Attributes:
        points: (N,) complex sensor points.
        descriptors: (N, 128) uint8.
        nadir: The tagged nadir point, or 0.
        extent: The longer image edge, in focal lengths.
    """

    points: np.ndarray
    descriptors: np.ndarray
    nadir: complex
    extent: float


@dataclass(frozen=True, eq=False)
class ImagePair:
    """Two images that show the same features.

    Attributes:
        indices: The first and the second image.
        points: (2, T) complex sensor points of T features in both images, in random order.
        inlier_count: The number of features that fit one homography.
        log_scale: log(scale) + i rotation, from the first rectified image to the second.
        centers: (2,) complex, one ground point in both rectified images.
    """

    indices: tuple[int, int]
    points: np.ndarray
    inlier_count: int
    log_scale: complex
    centers: np.ndarray


def detect_features(path: Path, sensor: Sensor, nadir: complex, white_level: int | None) -> Features:
    """Detect features evenly over the image at ``path``, so that a hedge or a road does not take them all."""
    size = np.ceil(np.multiply(sensor.size, min(1, WORKING_SIZE / max(sensor.size)))).astype(int)
    gray = resize_image(cv2.cvtColor(read_image(path, WORKING_SIZE, white_level), cv2.COLOR_BGR2GRAY), *size.tolist())
    sift = cv2.SIFT.create(0, 3, 0.015, 10, 1.6, cv2.CV_8U, True)
    if not (keypoints := sift.detect(gray)):
        return Features(np.zeros(0, complex), np.zeros((0, 128), np.uint8), nadir, sensor.extent)
    cells = (np.array(cv2.KeyPoint.convert(keypoints)) / size * _FEATURE_GRID_SIZE).astype(int) @ (
        1,
        _FEATURE_GRID_SIZE,
    )
    order = np.lexsort(([-keypoint.response for keypoint in keypoints], cells))
    rank_in_cell = np.arange(len(order)) - np.searchsorted(cells[order], cells[order])
    selected = order[np.argsort(rank_in_cell, kind='stable')[:_FEATURE_COUNT]]
    keypoints, descriptors = sift.compute(gray, [keypoints[index] for index in selected])
    pixels_xy = (np.array(cv2.KeyPoint.convert(keypoints)) + 0.5) * sensor.size / size
    return Features(sensor.to_points(pixels_xy), np.asarray(descriptors), nadir, sensor.extent)


def select_neighbors(positions_m: np.ndarray, reaches_m: np.ndarray) -> set[tuple[int, int]]:
    """Pair each image with its nearest ones, and with the nearest in each direction, which links adjacent passes.

    Args:
        positions_m: (N,) complex.
        reaches_m: (N,), the distance beyond which an image overlaps no other.
    """
    ranks = list(range(1, min(_CANDIDATE_COUNT, len(positions_m)) + 1))
    distances_m, candidates = KDTree(to_xy(positions_m)).query(to_xy(positions_m), ranks)
    pairs = set()
    for index, neighbors in enumerate(candidates):
        neighbors = neighbors[(neighbors != index) & (distances_m[index] <= reaches_m[index])]
        sectors = np.angle(positions_m[neighbors] - positions_m[index]) // (2 * np.pi / _SECTOR_COUNT)
        selected = [*neighbors[:_NEAREST_COUNT], *neighbors[np.unique(sectors, return_index=True)[1]]]
        pairs |= {(min(index, int(neighbor)), max(index, int(neighbor))) for neighbor in selected}
    return pairs


def match_images(features: Sequence[Features], indices: tuple[int, int]) -> ImagePair | None:
    """Match the two images at ``indices``, or return None if too few features fit one view of the ground."""
    first, second = features[indices[0]], features[indices[1]]
    if min(len(first.points), len(second.points)) < _MIN_INLIER_COUNT:
        return None
    points = _match_descriptors(first, second)
    # Landing gear, a timestamp and dust stay in place. If most of the image does, the drone hovered.
    is_fixed = abs(points[0] - points[1]) < _STRICT_TOLERANCE * first.extent
    if is_fixed.sum() < len(first.points) / 3:
        points = points[:, ~is_fixed]
    if points.shape[1] < _MIN_INLIER_COUNT:
        return None
    rectified = rectify_points(points, np.array([[first.nadir], [second.nadir]]))
    source, target = np.ascontiguousarray(to_xy(rectified))
    loose, strict = _LOOSE_TOLERANCE * second.extent, _STRICT_TOLERANCE * second.extent
    is_near = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=loose, maxIters=1000)[1].ravel() > 0
    if is_near.sum() < _MIN_INLIER_COUNT:
        return None
    homography = cv2.findHomography(source[is_near], target[is_near], cv2.RANSAC, strict, maxIters=300)[0]
    if homography is None:
        return None
    errors = abs(to_complex(cv2.perspectiveTransform(source[None], homography)[0]) - rectified[1])
    if (inlier_count := np.count_nonzero(errors < strict)) < _MIN_INLIER_COUNT:
        return None
    inliers = rectified[:, errors < strict]
    offsets = inliers - (centers := inliers.mean(axis=1))[:, None]
    scale = np.vdot(offsets[0], offsets[1]) / np.vdot(offsets[0], offsets[0])
    if not 1 / _MAX_SCALE_RATIO < abs(scale) < _MAX_SCALE_RATIO or offsets[1].std() < 2 * loose:
        return None
    ties = np.random.default_rng(indices).permutation(np.flatnonzero(errors < loose))[:_MAX_TIE_COUNT]
    return ImagePair(indices, points[:, ties], int(inlier_count), complex(np.log(scale)), centers)


def _match_descriptors(first: Features, second: Features) -> np.ndarray:
    """Return the (2, M) points of the distinctive matches, with each position at most once."""
    descriptors = [features.descriptors.astype(np.float32) for features in (first, second)]
    first_unit, second_unit = (rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1) for rows in descriptors)
    similarity, rows = first_unit @ second_unit.T, np.arange(len(first_unit))
    columns = similarity.argmax(axis=1)
    best = similarity[rows, columns]
    similarity[rows, columns] = -1
    order = np.argsort(-best)
    order = order[(1 - best < _MAX_DISTANCE_RATIO**2 * (1 - similarity.max(axis=1)))[order]]
    points = np.array([first.points[order], second.points[columns[order]]])
    for side in range(2):  # SIFT repeats a position for each dominant orientation
        points = points[:, np.sort(np.unique(points[side], return_index=True)[1])]
    return points
