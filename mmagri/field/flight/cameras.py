"""The projection of aerial images onto the ground.

Points are complex numbers. On the ground they are meters east + i north. On the sensor they are right + i up from
the image center, in focal lengths.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial.transform import Rotation

from mmagri.io.geotags import Geotag
from mmagri.io.orientation import Orientation

WARP_GRID_SIZE = 7  # nodes along each image edge
_DEFAULT_FOCAL_RATIO = 24 / 36  # of most mapping drones; it affects only the perspective of a tilted image


def rectify_points(points: np.ndarray, nadir: np.ndarray | complex) -> np.ndarray:
    """Rotate a camera that sees the vertical at the sensor point ``nadir`` to look down. ``-nadir`` inverts it."""
    secant, projection = np.sqrt(1 + np.abs(nadir) ** 2), (points * np.conj(nadir)).real
    return (secant * points - nadir * (1 + projection / (secant + 1))) / (1 + projection)


def compute_lens_gain(points: np.ndarray, distortion: np.ndarray | complex) -> np.ndarray:
    """Return the factor that removes radial distortion from sensor ``points``. ``distortion`` is k1 + i k2."""
    squared_radius = points.real**2 + points.imag**2
    return 1 + squared_radius * (np.real(distortion) + squared_radius * np.imag(distortion))


def project_to_ground(poses: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Project sensor ``points`` (..., K) with ``poses`` (..., 4).

    A pose is the camera's ground position, log(height) + i rotation, the nadir point and the distortion.
    """
    position, log_scale, nadir, distortion = np.moveaxis(poses[..., None], -2, 0)
    return position + np.exp(log_scale) * rectify_points(points * compute_lens_gain(points, distortion), nadir)


def project_to_sensor(poses: np.ndarray, positions_m: np.ndarray) -> np.ndarray:
    """Invert :func:`project_to_ground`, except for the distortion."""
    position, log_scale, nadir, _ = np.moveaxis(poses[..., None], -2, 0)
    return rectify_points((positions_m - position) * np.exp(-log_scale), -nadir)


def to_xy(points: np.ndarray) -> np.ndarray:
    """Convert complex ``points`` of any shape to real ones with a last axis of 2."""
    return np.stack([points.real, points.imag], axis=-1)


def to_complex(points_xy: np.ndarray) -> np.ndarray:
    """Invert :func:`to_xy`."""
    return points_xy[..., 0] + 1j * points_xy[..., 1]


@dataclass(frozen=True, eq=False)
class Sensor:
    """Converts between the pixels of an EXIF-oriented image and sensor points.

    Attributes:
        size: (width, height) in pixels.
        focal_px: The focal length.
        matrix: (2, 2), from a pixel offset to a sensor point.
    """

    size: tuple[int, int]
    focal_px: float
    matrix: np.ndarray

    @classmethod
    def from_geotag(cls, geotag: Geotag) -> Self:
        """Build the sensor of the image that ``geotag`` describes."""
        focal_px = (geotag.focal_ratio or _DEFAULT_FOCAL_RATIO) * max(geotag.size)
        to_stored = Orientation.from_tag(geotag.orientation).get_inverse_matrix(*geotag.size)[:2, :2]
        return cls(geotag.size, focal_px, np.diag([1, -1]) @ to_stored / focal_px)

    @property
    def extent(self) -> float:
        """The longer image edge, in focal lengths."""
        return max(self.size) / self.focal_px

    def to_points(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Convert (..., 2) pixels, with (0, 0) at the outer corner, to sensor points."""
        return to_complex((pixels_xy - np.divide(self.size, 2)) @ self.matrix.T)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Invert :meth:`to_points`."""
        return to_xy(points) @ np.linalg.inv(self.matrix).T + np.divide(self.size, 2)

    def compute_warp_weights(self, pixels_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (..., 4) node indices and bilinear weights of (..., 2) pixels in the image's warp grid."""
        position = (pixels_xy / self.size).clip(0, 1 - 1e-6) * (WARP_GRID_SIZE - 1)
        cell = position.astype(np.int32)
        x, y = np.moveaxis(position - cell, -1, 0)
        indices = cell[..., 1:] * WARP_GRID_SIZE + cell[..., :1] + np.array([0, 1, WARP_GRID_SIZE, WARP_GRID_SIZE + 1])
        return indices, np.stack([(1 - x) * (1 - y), x * (1 - y), (1 - x) * y, x * y], axis=-1)


@dataclass(frozen=True, eq=False)
class TaggedPoses:
    """What the tags of N images state. NaN marks a value that they omit.

    Attributes:
        positions_m: (N,) complex.
        position_stds_m: (N,), along one axis.
        log_heights: (N,), of meters.
        rotations_rad: (N,), counterclockwise, from the sensor to the ground.
        nadirs: (N,) complex, the sensor point that is vertically below the camera.
        lens_indices: (N,), equal for images that share their distortion.
    """

    positions_m: np.ndarray
    position_stds_m: np.ndarray
    log_heights: np.ndarray
    rotations_rad: np.ndarray
    nadirs: np.ndarray
    lens_indices: np.ndarray

    @classmethod
    def from_geotags(cls, geotags: Sequence[Geotag], positions_m: np.ndarray) -> Self:
        """Convert ``geotags``, whose (N,) projected positions are ``positions_m``."""
        rotations_rad, nadirs = zip(*map(_convert_attitude, geotags), strict=True)
        lenses = [f'{geotag.camera} {geotag.focal_ratio or 0:.2f} {sorted(geotag.size)}' for geotag in geotags]
        return cls(
            positions_m,
            np.array([geotag.position_std_m for geotag in geotags], float),
            np.log(np.array([geotag.height_m for geotag in geotags], float)),
            np.array(rotations_rad),
            np.array(nadirs, complex),
            np.unique(lenses, return_inverse=True)[1],
        )


@dataclass(frozen=True, eq=False)
class AlignedImage:
    """An image and its mapping to the ground.

    Attributes:
        geotag: Its metadata.
        sensor: Its pixel geometry.
        pose: (4,) complex; see :func:`project_to_ground`.
        warp_m: Complex ground offsets at the nodes of a grid over the image. They correct for relief and for a
            rolling shutter, which ``pose`` cannot express.
        block: Equal for images that are aligned to each other.
        error_m: The median distance between its features and the same features in its neighbors.
    """

    geotag: Geotag
    sensor: Sensor
    pose: np.ndarray
    warp_m: np.ndarray
    block: int
    error_m: float

    @property
    def pixel_m(self) -> float:
        """The ground sample distance below the camera."""
        return math.exp(self.pose[1].real) / self.sensor.focal_px

    def to_ground(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Convert (..., K, 2) pixels to (..., K) ground positions."""
        indices, weights = self.sensor.compute_warp_weights(pixels_xy)
        return project_to_ground(self.pose, self.sensor.to_points(pixels_xy)) + (self.warp_m[indices] * weights).sum(-1)

    def to_pixels(self, positions_m: np.ndarray) -> np.ndarray:
        """Invert :meth:`to_ground` by fixed-point iteration. A position outside the image gives a pixel outside it."""
        expected = self.sensor.to_pixels(project_to_sensor(self.pose, positions_m))
        pixels_xy = expected
        for _ in range(8):
            pixels_xy = pixels_xy.clip(0, self.sensor.size)  # the distortion polynomial is valid only in the image
            points = self.sensor.to_points(pixels_xy)
            slope = compute_lens_gain(points, complex(2 * self.pose[3].real, 3 * self.pose[3].imag)).clip(min=0.5)
            actual = self.sensor.to_pixels(project_to_sensor(self.pose, self.to_ground(pixels_xy)))
            pixels_xy = pixels_xy + (expected - actual) / slope[..., None]
        return pixels_xy

    def compute_outline(self) -> np.ndarray:
        """Return the ground positions of points around the image's border, in order."""
        steps = np.linspace(-0.5, 0.5, 2 * (WARP_GRID_SIZE - 1), endpoint=False)
        square = np.outer(1j ** np.arange(4), steps - 0.5j).ravel()
        return self.to_ground((to_xy(square) + 0.5) * self.sensor.size)


def _convert_attitude(geotag: Geotag) -> tuple[float, complex]:
    """Return the rotation and the nadir point of a pose."""
    if geotag.pitch_deg is None:
        return (math.nan if geotag.yaw_deg is None else -math.radians(geotag.yaw_deg)), complex(math.nan)
    # From the camera's forward, right and down to north, east and down.
    rotation = Rotation.from_euler('ZYX', [geotag.yaw_deg or 0, geotag.pitch_deg, geotag.roll_deg], degrees=True)
    forward, right, down = rotation.inv().apply([0, 0, 1])
    nadir = complex(right, -down) / forward
    north, east, _ = rotation.apply([1, nadir.real + 0.1, -nadir.imag])
    rotation_rad = np.angle(complex(east, north) / rectify_points(np.array(nadir + 0.1), nadir))
    return (math.nan if geotag.yaw_deg is None else float(rotation_rad)), nadir
