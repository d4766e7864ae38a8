"""Align the images of a flight to each other and to their GPS positions, and estimate the error that remains."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial

import numpy as np
import shapely

from mmagri.core.errors import DataError
from mmagri.core.threads import map_in_threads
from mmagri.field.flight.adjustment import GIMBAL_STD_RAD, adjust_poses, estimate_gps_stds_m, fit_warps
from mmagri.field.flight.cameras import AlignedImage, Sensor, TaggedPoses, project_to_ground, to_xy
from mmagri.field.flight.matching import Features, ImagePair, detect_features, match_images, select_neighbors
from mmagri.field.flight.pose_graph import GPS_STD_M, TAG_STD, estimate_poses, find_blocks, list_block_members
from mmagri.io.geotags import Geotag

_UNCORRECTED_GPS_ERROR_M = 3.0  # a typical 95% bound without RTK
_RADIUS_95 = math.sqrt(-2 * math.log(0.05))  # in standard deviations along one axis
_HELD_OUT_STEP = 5  # every fifth tie point measures the error, and is not fitted
_MAX_PAIR_ERROR = 0.015  # of the longer image edge
_MAX_BLOCK_OVERLAP = 0.1  # of a block's area, with a larger block to which it is not aligned


@dataclass(frozen=True, eq=False)
class Alignment:
    """The aligned images of a flight. Errors are 95% bounds.

    Attributes:
        images: The usable images.
        failures: One sentence for each other image.
        alignment_error_m: The distance between the positions of one feature in two images; 0 if none overlap.
        position_error_m: The distance between a position and the true one, in the worst part of the flight.
    """

    images: list[AlignedImage]
    failures: list[str]
    alignment_error_m: float
    position_error_m: float


def align_images(
    geotags: Sequence[Geotag], positions_m: np.ndarray, gps_error_m: float | None, white_level: int | None
) -> Alignment:
    """Align N images.

    Args:
        geotags: Their metadata.
        positions_m: (N,) complex, their projected GPS positions.
        gps_error_m: The receiver's offset that is common to all images, which they cannot reveal; by default from
            the tags.
        white_level: See :func:`mmagri.io.images.read_image`.
    """
    tags, sensors = TaggedPoses.from_geotags(geotags, positions_m), list(map(Sensor.from_geotag, geotags))
    poses, pairs, failures = _match_flight(geotags, tags, sensors, white_level)
    for index in np.flatnonzero(~np.isfinite(poses).all(axis=1)).tolist():
        failures.setdefault(index, f'{geotags[index].path} matches no other image, and has no height or heading tag.')
    if not (indices := [index for index in range(len(geotags)) if index not in failures]):
        return Alignment([], list(failures.values()), 0, 0)
    new_index = {index: rank for rank, index in enumerate(indices)}
    pairs = [
        replace(pair, indices=(new_index[pair.indices[0]], new_index[pair.indices[1]]))
        for pair in pairs
        if pair.indices[0] in new_index
    ]
    tags = TaggedPoses(*(getattr(tags, field.name)[indices] for field in fields(tags)))
    images, errors_m = _adjust_images([geotags[index] for index in indices], tags, poses[indices], pairs)
    alignment_error_m = float(np.percentile(errors_m, 95)) if len(errors_m) else 0.0
    blocks = np.array([image.block for image in images])
    gps_stds_m = estimate_gps_stds_m(np.array([image.pose for image in images]), tags, blocks)
    is_usable, fit_error_m = _select_blocks(images, blocks), 0.0
    for members in list_block_members(blocks):
        if is_usable[members[0]]:
            fit_error_m = max(fit_error_m, _estimate_fit_error_m([images[i] for i in members], gps_stds_m[members]))
    if gps_error_m is None:
        stated_errors_m = np.nan_to_num(_RADIUS_95 * tags.position_stds_m, nan=_UNCORRECTED_GPS_ERROR_M)
        gps_error_m = float(np.percentile(stated_errors_m, 90))
    unmatched = [
        f'{images[index].geotag.path} does not match the images around it.' for index in np.where(~is_usable)[0]
    ]
    return Alignment(
        [images[index] for index in np.flatnonzero(is_usable)],
        [*failures.values(), *unmatched],
        alignment_error_m,
        gps_error_m + math.hypot(fit_error_m, alignment_error_m),
    )


def _match_flight(
    geotags: Sequence[Geotag], tags: TaggedPoses, sensors: Sequence[Sensor], white_level: int | None
) -> tuple[np.ndarray, list[ImagePair], dict[int, str]]:
    """Return the initial poses, the matched pairs, and the error of each unreadable image by its index."""
    failures = {}

    def detect_image_features(index: int) -> Features:
        try:
            return detect_features(geotags[index].path, sensors[index], np.nan_to_num(tags.nadirs[index]), white_level)
        except DataError as error:
            failures[index] = str(error)
            return Features(np.zeros(0, complex), np.zeros((0, 128), np.uint8), 0, 1)

    features = map_in_threads(detect_image_features, range(len(geotags)), 'Finding features')
    extents = np.array([sensor.extent for sensor in sensors])
    # The tagged height is above the take-off point, so the true footprint may be larger.
    reaches_m = np.nan_to_num(1.5 * extents * np.exp(tags.log_heights), nan=np.inf) + 4 * GPS_STD_M
    positions_m, pairs = tags.positions_m, list[ImagePair]()
    tried: set[tuple[int, int]] = set()
    for _ in range(2):  # the second round finds the neighbors that GPS errors hid
        candidates = sorted(select_neighbors(positions_m, reaches_m) - tried)
        tried.update(candidates)
        pairs += filter(None, map_in_threads(partial(match_images, features), candidates, 'Matching images'))
        poses, pairs = estimate_poses(tags, pairs)
        blocks = find_blocks(len(poses), pairs)
        is_matched = np.isfinite(poses).all(axis=1) & (np.bincount(blocks)[blocks] > 1)
        positions_m = np.where(is_matched, poses[:, 0], tags.positions_m)
        reaches_m = np.where(is_matched, 0.7 * extents * np.exp(poses[:, 1].real), reaches_m)
    return poses, pairs, failures


def _adjust_images(
    geotags: Sequence[Geotag], tags: TaggedPoses, poses: np.ndarray, pairs: list[ImagePair]
) -> tuple[list[AlignedImage], np.ndarray]:
    """Return the images, and the ground distance of each held-out tie point."""
    sensors = list(map(Sensor.from_geotag, geotags))
    held_out = {pair.indices: pair.points[:, ::_HELD_OUT_STEP] for pair in pairs}
    pairs = [replace(pair, points=np.delete(pair.points, np.s_[::_HELD_OUT_STEP], axis=1)) for pair in pairs]
    poses = adjust_poses(poses, tags, sensors, pairs)
    consistent_pairs = [
        pair
        for pair in pairs
        if np.median(abs(np.subtract(*project_to_ground(poses[list(pair.indices)], pair.points))))
        < _MAX_PAIR_ERROR * sensors[pair.indices[0]].extent * np.exp(poses[pair.indices[0], 1].real)
    ]
    blocks = find_blocks(len(poses), consistent_pairs)
    if blocks.max() > find_blocks(len(poses), pairs).max():
        poses = adjust_poses(poses, tags, sensors, consistent_pairs)
    columns = geotags, sensors, poses, fit_warps(poses, sensors, consistent_pairs), blocks.tolist()
    images = [AlignedImage(*values, error_m=0) for values in zip(*columns, strict=True)]
    errors_by_image: list[list[np.ndarray]] = [[] for _ in images]
    for pair in consistent_pairs:
        first_m, second_m = (
            images[index].to_ground(sensors[index].to_pixels(points))
            for index, points in zip(pair.indices, held_out[pair.indices], strict=True)
        )
        for index in pair.indices:
            errors_by_image[index].append(abs(first_m - second_m))
    errors_m = [np.concatenate([np.zeros(0), *errors]) for errors in errors_by_image]
    images = [
        replace(image, error_m=float(np.median(errors)) if len(errors) else 0)
        for image, errors in zip(images, errors_m, strict=True)
    ]
    return images, np.concatenate(errors_m)


def _select_blocks(images: Sequence[AlignedImage], blocks: np.ndarray) -> np.ndarray:
    """Return the (N,) mask of usable images. A block that repeats a larger one would count its plants again."""
    members = list_block_members(blocks)
    if len(members) == 1:
        return np.ones(len(images), bool)
    outlines = shapely.make_valid(shapely.polygons([to_xy(image.compute_outline()) for image in images]))
    footprints = np.array([shapely.union_all(outlines[indices]) for indices in members])
    tree, is_usable = shapely.STRtree(footprints), np.zeros(len(members), bool)
    for block in np.argsort(-np.bincount(blocks), kind='stable'):
        neighbors = tree.query(footprints[block])
        overlap = shapely.union_all(
            shapely.intersection(footprints[block], footprints[neighbors[is_usable[neighbors]]])
        )
        is_usable[block] = overlap.area <= _MAX_BLOCK_OVERLAP * footprints[block].area
    return is_usable[blocks]


def _estimate_fit_error_m(images: Sequence[AlignedImage], gps_stds_m: np.ndarray) -> float:
    """Return the 95% error of a block's offset, rotation and scale, at its farthest corner."""
    positions_m, weights = np.array([image.pose[0] for image in images]), gps_stds_m**-2
    center_m = np.average(positions_m, weights=weights)
    radius_m = max(abs(image.compute_outline() - center_m).max() for image in images)
    precision = (weights * abs(positions_m - center_m) ** 2).sum()
    if all(image.geotag.height_m and image.geotag.yaw_deg is not None for image in images):
        precision += TAG_STD**-2
    height_m = np.exp(np.median([image.pose[1].real for image in images]))
    variance_m2 = 1 / weights.sum() + radius_m**2 / max(precision, 1) + (GIMBAL_STD_RAD * height_m) ** 2
    return _RADIUS_95 * math.sqrt(variance_m2)
