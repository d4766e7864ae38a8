"""Initial poses from the pairwise rotations, scales and offsets. This stage is linear, so it needs no estimate."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.sparse.linalg import spsolve

from mmagri.field.flight.cameras import TaggedPoses
from mmagri.field.flight.matching import ImagePair

GPS_STD_M = 1.5  # along one axis, assumed until the images measure it
TAG_STD = 0.06  # of the rotation in radians and of the log height, common to all images of a flight
_ROBUST_SCALES = 0.3, 0.1, 0.05, 0.03, 0.03  # in radians or camera heights, for successive iterations
_MAX_RESIDUAL = 0.15


def find_blocks(image_count: int, pairs: Sequence[ImagePair]) -> np.ndarray:
    """Return the (N,) index of each image's connected component."""
    first, second = np.reshape([pair.indices for pair in pairs], (-1, 2)).astype(int).T
    graph = sparse.coo_array((np.ones(len(pairs)), (first, second)), (image_count, image_count))
    return connected_components(graph, directed=False)[1]


def list_block_members(blocks: np.ndarray) -> list[np.ndarray]:
    """Return the image indices of each block."""
    return np.split(np.argsort(blocks, kind='stable'), np.cumsum(np.bincount(blocks))[:-1])


def wrap_angle(angle_rad: np.ndarray) -> np.ndarray:
    """Return ``angle_rad`` in the range from -pi to pi."""
    return (angle_rad + np.pi) % (2 * np.pi) - np.pi


def estimate_poses(tags: TaggedPoses, pairs: list[ImagePair]) -> tuple[np.ndarray, list[ImagePair]]:
    """Return (N, 4) poses, and the ``pairs`` that agree with them. An image with an undetermined pose gets NaN.

    A pair that matched one crop row to the next contradicts the other paths between its images, and is dropped.
    """
    image_count = len(tags.positions_m)
    positions, log_scales = np.zeros((2, image_count), complex)
    if pairs:
        positions, log_scales, residuals = _solve_relative_poses(image_count, pairs)
        if (residuals > _MAX_RESIDUAL).any():
            return estimate_poses(tags, [pairs[index] for index in np.flatnonzero(residuals <= _MAX_RESIDUAL)])
    for members in list_block_members(find_blocks(image_count, pairs)):
        log_scale = _estimate_block_scale(tags, members, positions[members], log_scales[members])
        scaled = positions[members] * np.exp(log_scale)
        positions[members] = scaled + _compute_median(tags.positions_m[members] - scaled)
        log_scales[members] += log_scale
    return np.c_[positions, log_scales, np.nan_to_num(tags.nadirs), np.zeros(image_count)], pairs


def _solve_relative_poses(image_count: int, pairs: Sequence[ImagePair]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return positions and log scales in an arbitrary frame for each block, and the residual of each pair."""
    indices = np.array([pair.indices for pair in pairs])
    first, second = indices.T
    weights = np.array([pair.inlier_count for pair in pairs], float)
    entries = np.tile([1.0, -1], len(pairs)), (np.arange(len(pairs)).repeat(2), indices.ravel())
    incidence = sparse.csr_array(entries, (len(pairs), image_count))
    anchors = np.zeros(image_count)
    anchors[np.unique(find_blocks(image_count, pairs), return_index=True)[1]] = 1
    ranks = np.argsort(order := np.argsort(-weights, kind='stable')) + 1
    tree = minimum_spanning_tree(sparse.coo_array((ranks, (first, second)), (image_count, image_count)))
    is_in_tree = np.bincount(order[tree.data.astype(int) - 1], minlength=len(pairs)).astype(float)

    def solve_linear(differences: np.ndarray, pair_weights: np.ndarray) -> np.ndarray:
        weighted = incidence.T @ sparse.diags_array(pair_weights)
        return spsolve((weighted @ incidence + sparse.diags_array(anchors)).tocsc(), weighted @ differences)

    def solve_robust(differences: np.ndarray, values: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for scale in _ROBUST_SCALES:
            residuals = abs(incidence @ values - differences) / units
            values = solve_linear(differences, weights / (1 + (residuals / scale) ** 2))
        return values, abs(incidence @ values - differences) / units

    differences = np.array([pair.log_scale for pair in pairs])
    log_scales = solve_linear(differences, is_in_tree)
    predicted_rad = (incidence @ log_scales).imag
    differences.imag = predicted_rad + wrap_angle(differences.imag - predicted_rad)
    log_scales, scale_residuals = solve_robust(differences, log_scales, np.ones(len(pairs)))
    centers = np.array([pair.centers for pair in pairs]) * np.exp(log_scales[indices])
    differences = centers[:, 1] - centers[:, 0]
    heights = np.exp(log_scales[first].real)
    positions, position_residuals = solve_robust(differences, solve_linear(differences, is_in_tree), heights)
    return positions, log_scales, np.maximum(scale_residuals, position_residuals)


def _estimate_block_scale(
    tags: TaggedPoses, members: np.ndarray, positions: np.ndarray, log_scales: np.ndarray
) -> complex:
    """Return log(scale) + i rotation of a block: from the GPS track if it is long enough, otherwise from the tags."""
    log_scale, relative_std = complex(np.nan, np.nan), np.inf
    offsets, gps_offsets = (points - points.mean() for points in (positions, tags.positions_m[members]))
    if (covariance := np.vdot(offsets, gps_offsets)) != 0:
        log_scale = np.log(covariance / np.vdot(offsets, offsets))
        relative_std = GPS_STD_M / (np.exp(log_scale.real) * np.linalg.norm(offsets))
    if relative_std < 2 * TAG_STD:
        return log_scale
    log_heights = tags.log_heights[members] - log_scales.real
    rotations = np.exp(1j * (tags.rotations_rad[members] - log_scales.imag))
    log_heights, rotations = log_heights[np.isfinite(log_heights)], rotations[np.isfinite(rotations)]
    return complex(
        np.median(log_heights) if len(log_heights) else log_scale.real,
        np.angle(_compute_median(rotations)) if len(rotations) else log_scale.imag,
    )


def _compute_median(points: np.ndarray) -> complex:
    return complex(np.median(points.real), np.median(points.imag))
