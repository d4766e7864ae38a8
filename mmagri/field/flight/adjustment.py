"""Refine the poses of all images together, then correct each image locally."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg, splu

from mmagri.field.flight.cameras import (
    WARP_GRID_SIZE,
    Sensor,
    TaggedPoses,
    compute_lens_gain,
    project_to_ground,
    project_to_sensor,
    rectify_points,
)
from mmagri.field.flight.matching import WORKING_SIZE, ImagePair
from mmagri.field.flight.pose_graph import GPS_STD_M, TAG_STD, find_blocks, list_block_members, wrap_angle

GIMBAL_STD_RAD = 0.01
_TIES_PER_PAIR = 24
_CHUNK_SIZE = 1024  # pairs whose Jacobian is in memory
_TIE_SCALES_PX = 40, 20, 10, 5, 3, 2, 2, 2, 2, 2  # of the Cauchy loss in successive iterations, at WORKING_SIZE
_PRIOR_SCALE = 3  # of the Cauchy loss, in standard deviations
_TAGGED_TILT_STD, _UNTAGGED_TILT_STD = 0.05, 0.15  # relative to the ground, which may slope
_DISTORTION_STD = 0.1
_DERIVATIVE_STEP = 1e-6
_WARP_SCALES_PX = 8, 4, 2
_WARP_SMOOTHNESS, _WARP_DECAY = 0.2, 0.02  # relative to the weight of one tie point


def adjust_poses(
    poses: np.ndarray, tags: TaggedPoses, sensors: Sequence[Sensor], pairs: Sequence[ImagePair]
) -> np.ndarray:
    """Minimize the reprojection error of the tie points on a ground plane, with the tags as robust priors.

    Args:
        poses: (N, 4), the finite initial estimate.
        tags: The priors.
        sensors: Of each image.
        pairs: The tie points.
    """
    image_count = len(poses)
    # Each image has three complex unknowns, and each lens one.
    columns = np.c_[np.arange(3 * image_count).reshape(-1, 3), 3 * image_count + tags.lens_indices]
    unknowns = np.r_[poses[:, :3].ravel(), np.zeros(tags.lens_indices.max() + 1)]
    pair_indices = np.reshape([pair.indices for pair in pairs], (-1, 2)).astype(int)
    ties = np.array([[np.resize(points, _TIES_PER_PAIR) for points in pair.points] for pair in pairs])
    pair_weights = np.array([min(1, pair.points.shape[1] / _TIES_PER_PAIR) for pair in pairs])
    pixel_sizes = np.array([sensor.extent / WORKING_SIZE for sensor in sensors])[pair_indices[:, 1]]
    blocks = find_blocks(image_count, pairs)
    # The errors of the compass and of the take-off elevation are common to a block, so they count once.
    block_weights = 1 / np.bincount(blocks)[blocks]
    prior_weights = np.c_[np.ones(image_count), block_weights, block_weights, np.ones(image_count), block_weights]
    for scale_px in _TIE_SCALES_PX:
        gps_stds_m = estimate_gps_stds_m(unknowns[columns], tags, blocks)
        residual_function = partial(_compute_prior_residuals, tags, gps_stds_m)
        matrix, gradient = _linearize(residual_function, unknowns, columns, prior_weights, _PRIOR_SCALE)
        hessians = [matrix]
        for start in range(0, len(pairs), _CHUNK_SIZE):
            chunk = np.s_[start : start + _CHUNK_SIZE]
            residual_function = partial(_compute_tie_residuals, ties[chunk], pixel_sizes[chunk, None])
            pair_columns = columns[pair_indices[chunk]].reshape(-1, 8)
            matrix, vector = _linearize(residual_function, unknowns, pair_columns, pair_weights[chunk, None], scale_px)
            hessians.append(matrix)
            gradient += vector
        hessian = sum(hessians, 1e-6 * sparse.eye_array(len(gradient))).tocsc()
        step = splu(hessian, 'MMD_AT_PLUS_A', 0, options={'SymmetricMode': True}).solve(gradient)
        unknowns = unknowns - step.view(complex)
    return unknowns[columns]


def estimate_gps_stds_m(poses: np.ndarray, tags: TaggedPoses, blocks: np.ndarray) -> np.ndarray:
    """Return the (N,) scatter of the GPS positions about ``poses``, along one axis. A small block cannot measure it."""
    distances_m = abs(_compute_gps_residuals(poses, tags))
    stds_m = np.nan_to_num(tags.position_stds_m, nan=GPS_STD_M)
    for members in list_block_members(blocks):
        if (freedom := len(members) - 2) > 0:
            variance = np.median(distances_m[members]) ** 2 / np.log(4)  # the median of a Rayleigh distribution
            stds_m[members] = np.sqrt((len(members) * variance + 2 * stds_m[members] ** 2) / (freedom + 2))
    return np.hypot(stds_m, GIMBAL_STD_RAD * np.exp(poses[:, 1].real))


def fit_warps(poses: np.ndarray, sensors: Sequence[Sensor], pairs: Sequence[ImagePair]) -> np.ndarray:
    """Return (N, nodes) smooth ground offsets for each image, which minimize the distances left between tie points."""
    node_count = WARP_GRID_SIZE**2
    if not pairs:
        return np.zeros((len(poses), node_count), complex)
    columns, coefficients, distances, pixel_sizes = [], [], [], []
    for pair in pairs:
        (first_nodes, first_weights), (second_nodes, second_weights) = (
            sensors[index].compute_warp_weights(sensors[index].to_pixels(points))
            for index, points in zip(pair.indices, pair.points, strict=True)
        )
        first, second = pair.indices
        columns.append(np.c_[first_nodes + first * node_count, second_nodes + second * node_count].astype(np.int32))
        coefficients.append(np.c_[first_weights, -second_weights].astype(np.float32))
        distances.append(np.subtract(*project_to_ground(poses[[first, second]], pair.points)))
        pixel_sizes.append(np.exp(poses[first, 1].real) * sensors[first].extent / WORKING_SIZE)
    offsets_m, pixel_sizes_m = np.concatenate(distances), np.repeat(pixel_sizes, list(map(len, distances)))
    entries = np.concatenate(coefficients).ravel(), np.concatenate(columns).ravel(), 8 * np.arange(len(offsets_m) + 1)
    design = sparse.csr_array(entries, (len(offsets_m), len(poses) * node_count))
    difference = sparse.csr_array(np.diff(np.eye(WARP_GRID_SIZE), axis=0))
    laplacian = sparse.kronsum(difference.T @ difference, difference.T @ difference)
    image_penalty = _WARP_SMOOTHNESS * laplacian + _WARP_DECAY * sparse.eye_array(node_count)
    penalty = sparse.kron(sparse.eye_array(len(poses)), image_penalty, 'csr')
    warps_m = np.zeros(design.shape[1], complex)
    for scale_px in _WARP_SCALES_PX:
        weights = 1 / (1 + (abs(offsets_m + design @ warps_m) / (scale_px * pixel_sizes_m)) ** 2)
        weighted = design.T @ sparse.diags_array(weights)
        matrix = weighted @ design + penalty
        preconditioner = sparse.diags_array(1 / matrix.diagonal())
        warps_m = cg(matrix, -(weighted @ offsets_m), warps_m, rtol=1e-2, maxiter=100, M=preconditioner)[0]
    return warps_m.reshape(len(poses), node_count)


def _compute_gps_residuals(poses: np.ndarray, tags: TaggedPoses) -> np.ndarray:
    """Compare GPS with the ground that the gimbal puts below the camera, which on a slope is not the plane's normal."""
    nadirs = np.where(np.isnan(tags.nadirs), poses[:, 2], tags.nadirs)
    return poses[:, 0] + np.exp(poses[:, 1]) * rectify_points(nadirs, poses[:, 2]) - tags.positions_m


def _compute_prior_residuals(tags: TaggedPoses, gps_stds_m: np.ndarray, poses: np.ndarray) -> np.ndarray:
    tilt_stds = np.where(np.isnan(tags.nadirs), _UNTAGGED_TILT_STD, _TAGGED_TILT_STD)
    return np.c_[
        _compute_gps_residuals(poses, tags) / gps_stds_m,
        np.nan_to_num(poses[:, 1].real - tags.log_heights) / TAG_STD,
        np.nan_to_num(wrap_angle(poses[:, 1].imag - tags.rotations_rad)) / TAG_STD,
        (poses[:, 2] - np.nan_to_num(tags.nadirs)) / tilt_stds,
        poses[:, 3] / _DISTORTION_STD,
    ]


def _compute_tie_residuals(ties: np.ndarray, pixel_sizes: np.ndarray, pose_pairs: np.ndarray) -> np.ndarray:
    """Return the error in the second image, which unlike a ground distance does not shrink with the block."""
    first_poses, second_poses = pose_pairs[:, :4], pose_pairs[:, 4:]
    undistorted = project_to_sensor(second_poses, project_to_ground(first_poses, ties[:, 0]))
    return (undistorted / compute_lens_gain(ties[:, 1], second_poses[:, 3:]) - ties[:, 1]) / pixel_sizes


def _linearize(
    compute_residuals: Callable[[np.ndarray], np.ndarray],
    unknowns: np.ndarray,
    columns: np.ndarray,
    weights: np.ndarray,
    scale: float,
) -> tuple[sparse.csr_array, np.ndarray]:
    """Return the Gauss-Newton matrix and the gradient of a Cauchy loss, by real and imaginary part of each unknown.

    Args:
        compute_residuals: Maps (G, C) complex values to (G, R) complex residuals, row by row.
        unknowns: All complex values.
        columns: (G, C), indices into ``unknowns``.
        weights: Broadcasts to (G, R).
        scale: The residual at which its weight is halved.
    """
    values = unknowns[columns]
    residuals = compute_residuals(values)
    steps = _DERIVATIVE_STEP * np.eye(2 * columns.shape[1]).view(complex)
    jacobian = np.stack([compute_residuals(values + step) - residuals for step in steps], axis=1) / _DERIVATIVE_STEP
    weighted = jacobian.conj() * (weights / (1 + abs(residuals / scale) ** 2))[:, None]  # (G, 2C, R)
    blocks = (weighted @ jacobian.swapaxes(1, 2)).real
    indices, size = (2 * columns[..., None] + (0, 1)).reshape(len(columns), -1), 2 * len(unknowns)
    rows, block_columns = np.broadcast_arrays(indices[:, :, None], indices[:, None])
    matrix = sparse.csr_array((blocks.ravel(), (rows.ravel(), block_columns.ravel())), (size, size))
    return matrix, np.bincount(indices.ravel(), (weighted * residuals[:, None]).real.sum(axis=2).ravel(), size)
