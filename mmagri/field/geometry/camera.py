"""Camera models that map pixels to flat ground.

Ground coordinates are meters to the right of, and ahead of, the center of the boom.
"""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from pydantic import BeforeValidator, Field, StrictFloat

from mmagri.core.errors import ConfigError
from mmagri.core.validation import Schema
from mmagri.field.geometry.lens import Lens

# For each leading image edge, the rotation from image (x, y) to ground (right, ahead).
_ROTATIONS = {
    'up': ((1, 0), (0, -1)),
    'down': ((-1, 0), (0, 1)),
    'left': ((0, -1), (-1, 0)),
    'right': ((0, 1), (1, 0)),
}
_MAX_REPROJECTION_ERROR_M = 0.05
EDGE_MIDPOINTS = np.array([[0, 0.5], [1, 0.5], [0.5, 0], [0.5, 1]])  # of an image, as fractions of its size

type _Coordinate = Annotated[StrictFloat, Field(ge=-1e6, le=1e6)]
type _EdgeLength = Annotated[StrictFloat, Field(ge=1, le=1e6)]


def project_points(homography: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (3, 3) ``homography`` to ``points`` of shape (..., 2). Points beyond the horizon become NaN."""
    projected = points @ homography[:, :2].T + homography[:, 2]
    return projected[..., :2] / np.where(projected[..., 2:] > 0, projected[..., 2:], np.nan)


@dataclass(frozen=True, eq=False)
class GroundView:
    """The ground that frames of one size show.

    Attributes:
        homography: (3, 3), from undistorted pixels to ground coordinates.
        near_m: Distance ahead of the boom at which the usable view begins.
        far_m: Distance at which it ends.
        lens: The lens distortion, if it is known.
    """

    homography: np.ndarray
    near_m: float
    far_m: float
    lens: Lens | None = None

    def to_ground(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Map pixels of shape (..., 2) to ground coordinates; NaN above the horizon."""
        return project_points(self.homography, self.lens.undistort_points(pixels_xy) if self.lens else pixels_xy)

    def to_pixels(self, ground_m: np.ndarray) -> np.ndarray:
        """Invert :meth:`to_ground`; NaN for ground behind the camera."""
        pixels_xy = project_points(np.linalg.inv(self.homography), ground_m)
        return self.lens.distort_points(pixels_xy) if self.lens else pixels_xy

    def project_boxes(self, boxes_xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Project (N, 4) pixel boxes onto the ground.

        Returns:
            (N, 4) boxes as left, near, right and far, and the (N,) mask of those in the usable view.
        """
        x1, y1, x2, y2 = boxes_xyxy.astype(float).T
        x, y = (x1 + x2) / 2, (y1 + y2) / 2
        # A plant touches the edges of its box, not the corners, which a tilted view projects far outward.
        midpoints = self.to_ground(np.array([[x1, x2, x, x], [y, y, y1, y2]]).T)  # (N, 4, 2)
        boxes_m = np.concatenate([np.fmin.reduce(midpoints, axis=1), np.fmax.reduce(midpoints, axis=1)], axis=1)
        boxes_m[:, 3] = np.fmin(midpoints[..., 1].max(axis=1), self.far_m)  # also if the box crosses the horizon
        return boxes_m, boxes_m[:, 1] < self.far_m


def _validate_aspect_ratio(image_size: tuple[float, float], width: int, height: int, measured_key: str) -> None:
    if abs(height / width * image_size[0] / image_size[1] - 1) > 0.01:
        raise ConfigError(
            f'camera.image_size is {image_size[0]:g} x {image_size[1]:g}, but the frames have another aspect ratio: '
            f'{width} x {height}. Measure camera.{measured_key} again in one of these frames.'
        )


class DownwardCamera(Schema):
    """A camera that points straight down, centered on the boom's track.

    Attributes:
        height_m: Height above the plants.
        fov_deg: Field of view across the image width.
        offset_m: Distance from the nozzles forward to the image center.
        forward: The image edge at which new ground appears.
        image_size: (width, height) of the frames for which ``fov_deg`` holds, if it is stated.
    """

    height_m: StrictFloat = Field(ge=0.05, le=20)
    fov_deg: StrictFloat = Field(ge=2, le=170)
    offset_m: StrictFloat = Field(ge=-5, le=20)
    forward: Annotated[Literal['up', 'down', 'left', 'right'], BeforeValidator(lambda edge: str(edge).lower())] = 'up'
    image_size: tuple[_EdgeLength, _EdgeLength] | None = None

    def compute_view(self, width: int, height: int) -> GroundView:
        """Compute the view of frames of ``width`` x ``height`` pixels."""
        if self.image_size:
            _validate_aspect_ratio(self.image_size, width, height, 'fov_deg')
        half_fov_tangent, center = math.tan(math.radians(self.fov_deg) / 2), (width / 2, height / 2)
        linear = np.array(_ROTATIONS[self.forward]) * 2 * self.height_m * half_fov_tangent / width
        homography = np.eye(3)
        homography[:2, :2], homography[:2, 2] = linear, np.array([0, self.offset_m]) - linear @ center
        half_length_m = float(abs(linear[1] @ center))
        return GroundView(homography, self.offset_m - half_length_m, self.offset_m + half_length_m)


class Distortion(Schema):
    """The parameters of a :class:`Lens`, with ``center_px`` in pixels of the camera's ``image_size``."""

    center_px: tuple[_Coordinate, _Coordinate]
    coefficients: list[_Coordinate] = Field(min_length=1, max_length=4)


class CalibratedCamera(Schema):
    """A camera at any angle, calibrated by ground control points. Ground beyond the farthest point is not used.

    Attributes:
        image_size: (width, height) of the image in which the points were measured.
        ground_points: Four or more of (pixel x, pixel y, meters to the right, meters ahead).
        distortion: The lens distortion, which ``mmagri calibrate`` measures.
    """

    image_size: tuple[_EdgeLength, _EdgeLength]
    ground_points: list[tuple[_Coordinate, _Coordinate, _Coordinate, _Coordinate]] = Field(min_length=4)
    distortion: Distortion | None = None

    def compute_view(self, width: int, height: int) -> GroundView:
        """Compute the view of frames of ``width`` x ``height`` pixels, with the aspect ratio of ``image_size``."""
        _validate_aspect_ratio(self.image_size, width, height, 'ground_points')
        pixels, ground_m = np.hsplit(np.array(self.ground_points, float), 2)
        scale = width / self.image_size[0]
        pixels, edge_midpoints, lens = pixels * scale, EDGE_MIDPOINTS * (width, height), None
        if self.distortion:
            lens = Lens((width, height), np.multiply(self.distortion.center_px, scale), self.distortion.coefficients)
            if not lens.is_invertible():
                raise ConfigError(
                    f'camera.distortion.coefficients {lens.coefficients} map two pixels to one point. They are not '
                    "OpenCV's coefficients: run `mmagri calibrate` to measure them."
                )
            pixels, edge_midpoints = lens.undistort_points(pixels), lens.undistort_points(edge_midpoints)
        homography = cv2.findHomography(pixels, ground_m)[0]
        if homography is not None:
            homography *= np.sign(homography[2] @ (*pixels[0], 1))
        # The image's y axis points down, so a camera above the ground gives a negative determinant.
        if (
            homography is None
            or np.linalg.det(homography) >= 0
            or not abs(project_points(homography, pixels) - ground_m).max() < _MAX_REPROJECTION_ERROR_M
        ):
            raise ConfigError(
                'camera.ground_points fit no view of flat ground: three are collinear, two are swapped, or left and '
                'right are mirrored. Give each as [pixel x, pixel y, meters to the right, meters ahead].'
            )
        near_m = np.nanmin(project_points(homography, edge_midpoints)[:, 1])
        return GroundView(homography, float(near_m), float(ground_m[:, 1].max()), lens)


def _parse_camera(section: Any) -> DownwardCamera | CalibratedCamera:
    """Select the camera model by its keys, so that only the errors of that model are reported."""
    is_calibrated = 'ground_points' in section if isinstance(section, dict) else isinstance(section, CalibratedCamera)
    return (CalibratedCamera if is_calibrated else DownwardCamera).model_validate(section)


Camera = Annotated[DownwardCamera | CalibratedCamera, BeforeValidator(_parse_camera)]
