"""Register two frames by the ground texture, ignoring whatever is fixed to the camera."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import cv2
import numpy as np

from mmagri.field.geometry.camera import GroundView
from mmagri.structures.letterbox import resize_image

# Lengths are in pixels of the reduced frame.
_REDUCED_SIZE = 320
_CORNER_SPACING = 12
_PATCH_OFFSETS = np.mgrid[-6:7, -6:7].reshape(2, -1).T.astype(np.float32)
_FLOW_OPTIONS = {'winSize': (13, 13), 'maxLevel': 2, 'flags': cv2.OPTFLOW_USE_INITIAL_FLOW}
_MIN_TOLERANCE, _MAX_TOLERANCE = 1.5, 4.0  # of an inlier
_PARALLAX_FRACTION = 0.4  # of the shift; plants are nearer to the camera than the soil
_MIN_SHIFT = 2.0  # below it, the ground cannot be distinguished from an overlay
_PEAK_COUNT = 4

_MATCH_CORRELATION, _OVERLAY_CORRELATION = 0.6, 0.75
_CORRELATION_MARGIN = 0.04  # a larger decrease suggests that plants are matched to their neighbors
_MIN_INLIER_COUNT = 10
_MIN_INLIER_FRACTION, _GOOD_INLIER_FRACTION = 0.3, 0.6  # of the moving points that both frames show
_MAX_DEFORMATION = 0.3  # of any element of the affine matrix, relative to the identity


@dataclass(frozen=True, eq=False)
class Pose:
    """A rigid transform of ground coordinates: a counterclockwise rotation, then a (2,) translation."""

    position: np.ndarray
    heading_rad: float = 0.0

    def transform_points(self, points: np.ndarray) -> np.ndarray:
        """Apply the transform to (..., 2) ``points``."""
        cosine, sine = np.cos(self.heading_rad), np.sin(self.heading_rad)
        return points @ np.array([[cosine, sine], [-sine, cosine]]) + self.position

    def compose(self, first: Pose) -> Pose:
        """Return the transform that applies ``first``, then this one."""
        return Pose(self.transform_points(first.position), self.heading_rad + first.heading_rad)

    def invert(self) -> Pose:
        """Return the inverse transform."""
        return Pose(Pose(np.zeros(2), -self.heading_rad).transform_points(-self.position), -self.heading_rad)


@dataclass(frozen=True, eq=False)
class Texture:
    """A reduced frame, (H, W) uint8, with normalized local contrast, so that text does not outweigh faint soil."""

    image: np.ndarray

    @classmethod
    def from_frame(cls, frame: np.ndarray) -> Self:
        """Reduce an (H, W, 3) BGR uint8 ``frame``."""
        reduced = resize_image(frame, *_compute_reduced_size(frame.shape[1::-1]))
        gray = cv2.cvtColor(reduced, cv2.COLOR_BGR2GRAY).astype(np.float32)
        detail = cv2.GaussianBlur(gray, (5, 5), 0.9) - cv2.blur(gray, (11, 11))
        return cls(cv2.convertScaleAbs((detail / (cv2.blur(abs(detail), (11, 11)) + 0.5)).clip(-3, 3), None, 42, 128))

    @cached_property
    def corners(self) -> np.ndarray:
        """(N, 2) float32 pixel indices, spread evenly over the textured area."""
        corners = cv2.goodFeaturesToTrack(self.image, 0, 0.02, _CORNER_SPACING, blockSize=5)
        return np.zeros((0, 2), np.float32) if corners is None else corners.reshape(-1, 2)


class Registration(NamedTuple):
    """The camera's motion between two frames.

    Attributes:
        motion: Maps the ground coordinates of the second frame to those of the first; None at a standstill.
        stretch: The relative change of the ground's size across the direction of travel; 0 for a correct view.
    """

    motion: Pose | None
    stretch: float = 0.0


class _Consensus(NamedTuple):
    registration: Registration
    inlier_count: int
    inlier_fraction: float
    shift: float
    correlation: float


class FrameRegistrar:
    """Register the frames of one video, and learn which pixels are fixed to the camera.

    A timestamp, a logo or a part of the vehicle looks like ground at a standstill. Therefore a coherent group of moving
    points takes precedence over static points, unless those have been seen to move before.

    Args:
        view: Maps pixels to the ground.
        frame_size: (width, height) in pixels.
    """

    def __init__(self, view: GroundView, frame_size: tuple[int, int]) -> None:
        width, height = _compute_reduced_size(frame_size)
        self._view, self._size = view, np.array([width, height])
        self._upscale_xy = frame_size / self._size
        self._overlay_mask: np.ndarray | None = None
        self._correlation = 1.0  # of the inliers of the latest motion
        # Of the latest motion; initially a low estimate of the corner count of a fully textured frame.
        grid = np.mgrid[:width:_CORNER_SPACING, :height:_CORNER_SPACING].reshape(2, -1).T
        self._ground_point_count = np.count_nonzero(self._to_ground(grid)[:, 1] < view.far_m) / 2

    def register_frames(self, reference: Texture, current: Texture, prior: Pose) -> Registration | None:
        """Return the motion from ``reference`` to ``current``, or None if they do not show the same ground.

        Args:
            reference: The earlier frame.
            current: The later frame.
            prior: The expected motion, which is tried before a search of the whole frame.
        """
        corners = reference.corners[self._to_ground(reference.corners)[:, 1] < self._view.far_m]
        if len(corners) < _MIN_INLIER_COUNT:
            return None
        correlations = _correlate_patches(reference.image, corners, current.image, corners)
        is_static, is_ground = correlations > _MATCH_CORRELATION, np.ones(len(corners), bool)
        if self._overlay_mask is None:
            min_inlier_count = 0.15 * len(corners)
        else:
            is_ground = self._overlay_mask[tuple(corners.astype(int).T[::-1])] == 0
            min_inlier_count = int(np.count_nonzero(is_static & is_ground))
        min_inlier_count = max(min_inlier_count, _MIN_INLIER_COUNT)
        unchanged_count = np.count_nonzero(is_static & is_ground)
        best = self._search_motion(reference, current, corners[~is_static], prior)
        if best and best.shift >= _MIN_SHIFT and best.inlier_count >= min_inlier_count:
            return self._accept_motion(best, corners, correlations > _OVERLAY_CORRELATION)
        if best and best.shift < 2 * _MIN_SHIFT:  # creeping has not yet decorrelated most points
            unchanged_count += best.inlier_count
        if unchanged_count < 0.6 * self._ground_point_count:
            return None
        # Evenly spaced plants also look static if the shift is a multiple of their spacing.
        is_suspect = is_ground & (correlations < self._correlation - _CORRELATION_MARGIN)
        if np.count_nonzero(is_suspect) > np.count_nonzero(is_ground) / 2:
            best = self._search_motion(reference, current, corners[is_suspect], prior)
            min_correlation = np.median(correlations[is_suspect]) + _CORRELATION_MARGIN
            if best and best.shift >= _MIN_SHIFT and best.correlation > min_correlation:
                return self._accept_motion(best, corners, correlations > best.correlation - _CORRELATION_MARGIN)
        return Registration(None)

    def _accept_motion(self, consensus: _Consensus, corners: np.ndarray, is_overlay: np.ndarray) -> Registration:
        self._ground_point_count = np.count_nonzero(~is_overlay) * consensus.inlier_fraction
        self._correlation, self._overlay_mask = consensus.correlation, np.zeros(self._size[::-1], np.uint8)
        for x, y in corners[is_overlay].astype(int).tolist():
            cv2.circle(self._overlay_mask, (x, y), _CORNER_SPACING, 1, cv2.FILLED)
        return consensus.registration

    def _search_motion(self, reference: Texture, current: Texture, start: np.ndarray, prior: Pose) -> _Consensus | None:
        """Fit the motion of the (N, 2) ``start`` points near ``prior`` and, unless that fits well, at other shifts."""
        if len(start) < _MIN_INLIER_COUNT:
            return None
        predicted = self._to_pixels(prior.invert().transform_points(self._to_ground(start)))
        near_prior = self._fit_motion(reference, current, start, predicted)
        if (
            near_prior
            and near_prior.inlier_fraction >= _GOOD_INLIER_FRACTION
            and near_prior.correlation >= self._correlation - _CORRELATION_MARGIN
        ):
            return near_prior
        shifts = _find_correlation_peaks(reference.image, current.image)
        fits = list(
            filter(
                None, [near_prior, *(self._fit_motion(reference, current, start, start + shift) for shift in shifts)]
            )
        )
        min_count = max((fit.inlier_count for fit in fits), default=0) / 2
        return max(
            (fit for fit in fits if fit.inlier_count >= min_count), key=lambda fit: fit.correlation, default=None
        )

    def _fit_motion(
        self, reference: Texture, current: Texture, start: np.ndarray, predicted: np.ndarray
    ) -> _Consensus | None:
        """Track the (N, 2) ``start`` points from their ``predicted`` positions, and fit the motion that most share."""
        is_visible = ((predicted > 3) & (predicted < self._size - 4)).all(axis=1)
        start, predicted = start[is_visible], predicted[is_visible].astype(np.float32)
        if (visible_count := len(start)) < _MIN_INLIER_COUNT:
            return None
        end, status, _ = cv2.calcOpticalFlowPyrLK(reference.image, current.image, start, predicted, **_FLOW_OPTIONS)  # type: ignore[call-overload]
        correlations = _correlate_patches(reference.image, start, current.image, end)
        is_match = correlations > _MATCH_CORRELATION
        is_match &= (status.ravel() == 1) & np.isfinite(self._to_ground(end)).all(axis=1)
        start, end = start[is_match], end[is_match]
        if len(start) < _MIN_INLIER_COUNT:
            return None
        before, after = self._to_ground(start), self._to_ground(end)
        pixel_length = np.median(np.linalg.norm(self._to_ground(start + 1) - before, axis=1)) / np.sqrt(2)
        shifts = np.hypot(*(end - start).T)
        tolerance = np.clip(_PARALLAX_FRACTION * np.median(shifts), _MIN_TOLERANCE, _MAX_TOLERANCE)
        affine, inliers = cv2.estimateAffine2D(after, before, ransacReprojThreshold=tolerance * pixel_length)
        if affine is None or not abs(gradient := affine[:, :2] - np.eye(2)).max() < _MAX_DEFORMATION:
            return None
        before, after = before[inliers.ravel() == 1], after[inliers.ravel() == 1]
        if len(before) < max(_MIN_INLIER_COUNT, _MIN_INLIER_FRACTION * visible_count):
            return None
        # A rotation changes both off-diagonal elements. The shear of a slightly tilted camera changes only one.
        heading_rad = float(np.median([gradient[1, 0], -gradient[0, 1], 0]))
        position = np.median(before - Pose(np.zeros(2), heading_rad).transform_points(after), axis=0)
        travel = np.median(before - after, axis=0)
        across = np.array([travel[1], -travel[0]]) / max(np.hypot(*travel), 1e-12)
        registration = Registration(Pose(position, heading_rad), float(across @ gradient @ across))
        shift = float(np.median(shifts[inliers.ravel() == 1]))
        correlation = float(np.median(correlations[is_match][inliers.ravel() == 1]))
        return _Consensus(registration, len(before), len(before) / visible_count, shift, correlation)

    def _to_ground(self, points: np.ndarray) -> np.ndarray:
        return self._view.to_ground((points + 0.5) * self._upscale_xy)

    def _to_pixels(self, ground: np.ndarray) -> np.ndarray:
        return self._view.to_pixels(ground) / self._upscale_xy - 0.5


def _compute_reduced_size(frame_size: tuple[int, ...]) -> tuple[int, int]:
    scale = min(1, _REDUCED_SIZE / max(frame_size))
    return max(1, round(frame_size[0] * scale)), max(1, round(frame_size[1] * scale))


def _correlate_patches(
    first_image: np.ndarray, first_points: np.ndarray, second_image: np.ndarray, second_points: np.ndarray
) -> np.ndarray:
    """Return the (N,) normalized cross-correlation of the patches around N pairs of points."""
    patches = []
    for image, points in (first_image, first_points), (second_image, second_points):
        samples = cv2.remap(image, points[:, None] + _PATCH_OFFSETS, None, cv2.INTER_LINEAR, None, cv2.BORDER_REFLECT)
        centered = samples - samples.mean(axis=1, keepdims=True, dtype=np.float32)
        patches.append(centered / (np.linalg.norm(centered, axis=1, keepdims=True) + 1e-6))
    return (patches[0] * patches[1]).sum(axis=1)


def _find_correlation_peaks(reference: np.ndarray, current: np.ndarray) -> np.ndarray:
    """Return the (``_PEAK_COUNT``, 2) shifts in x and y with the highest cross-correlation."""
    shape = np.array(reference.shape) * 2  # padding, so that shifts above half the frame do not wrap around
    first, second = (np.fft.rfft2(image - np.float32(image.mean()), shape, (0, 1)) for image in (reference, current))
    correlation = np.fft.fftshift(np.fft.irfft2(second * first.conj(), shape, (0, 1))).astype(np.float32)
    rows, columns = np.nonzero(correlation == cv2.dilate(correlation, np.ones((9, 9), np.uint8)))
    order = np.argsort(-correlation[rows, columns])[:_PEAK_COUNT]
    return np.c_[columns[order], rows[order]] - shape[::-1] // 2
