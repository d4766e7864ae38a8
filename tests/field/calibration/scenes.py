"""Ray-trace the board through OpenCV's lens models, which share no code with the camera model under test."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mmagri.io.video import Frame

SQUARE_PX = 48
_BOARD = cv2.aruco.CharucoBoard((7, 5), 1, 0.75, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
PAGE = np.pad(_BOARD.generateImage((7 * SQUARE_PX, 5 * SQUARE_PX)), SQUARE_PX // 2, constant_values=255)


def rotate_about(axis, angle_deg):
    return cv2.Rodrigues(np.eye(3)['xyz'.index(axis)] * np.radians(angle_deg))[0]


@dataclass
class TrueCamera:
    """World axes are right, ahead and up. ``distortion`` has five Brown coefficients, or four for a fisheye."""

    size: tuple[int, int] = (640, 480)
    focal_px: float = 560
    distortion: tuple[float, ...] = (-0.28, 0.08, 0.001, -0.0008, 0)
    position_m: tuple[float, float, float] = (0.05, 0.8, 1.0)
    pitch_deg: float = 2
    yaw_deg: float = 3

    def cast_rays(self, pixels_xy):
        matrix = np.diag([self.focal_px, self.focal_px, 1.0])
        matrix[:2, 2] = np.multiply(self.size, (0.51, 0.485))
        points, coefficients = pixels_xy.reshape(-1, 1, 2).astype(float), np.array(self.distortion, float)
        if len(coefficients) == 4:
            normalized = cv2.fisheye.undistortPoints(points, matrix, coefficients)
        else:
            normalized = cv2.undistortPoints(points, matrix, coefficients, criteria=(cv2.TERM_CRITERIA_COUNT, 20, 0))
        rotation = rotate_about('z', self.yaw_deg) @ rotate_about('x', 180 + self.pitch_deg)
        return (np.c_[normalized.reshape(-1, 2), np.ones(len(points))] @ rotation.T).reshape(*pixels_xy.shape[:-1], 3)

    def to_ground(self, pixels_xy):
        rays = self.cast_rays(np.asarray(pixels_xy))
        return self.position_m[:2] - self.position_m[2] * rays[..., :2] / rays[..., 2:]

    @cached_property
    def pixel_rays(self):
        """Two rays per pixel along each axis, interpolated between those of the pixel centers."""
        rays = self.cast_rays(np.indices(self.size).T + 0.5).astype(np.float32)
        return cv2.resize(rays, None, fx=2, fy=2)

    def render_board(self, mark_m, yaw_deg=0.0, square_m=(0.046, 0.046), tilt_deg=0.0, lift_m=0.0, blur_px=0.6):
        """Render the board with the middle of its pattern's near edge at ``mark_m``."""
        axes = rotate_about('z', yaw_deg) @ rotate_about('x', tilt_deg)
        origin = np.subtract(self.position_m, (*mark_m, lift_m)) @ axes
        x, y, z = cv2.split(cv2.transform(self.pixel_rays, axes.T))
        distances = np.where(z < 0, np.float32(-origin[2]) / z, 1e4)
        columns = (distances * x + float(origin[0])) * float(SQUARE_PX / square_m[0]) + (4 * SQUARE_PX - 0.5)
        rows = (5.5 * SQUARE_PX - 0.5) - (distances * y + float(origin[1])) * float(SQUARE_PX / square_m[1])
        page = cv2.GaussianBlur(PAGE, (0, 0), 0.7)
        image = cv2.remap(page, columns, rows, cv2.INTER_LINEAR, borderValue=100)
        image = cv2.GaussianBlur(cv2.resize(image, self.size, interpolation=cv2.INTER_AREA), (0, 0), blur_px)
        image = 0.75 * image + 25 + 2 * np.random.default_rng(0).standard_normal(image.shape, np.float32)
        return cv2.cvtColor(image.astype(np.uint8), cv2.COLOR_GRAY2BGR)

    def place_boards(self, fractions, square_m=0.046, seed=0):
        """Return a (mark, yaw) that centers the board at each of ``fractions`` of the image size."""
        yaws_deg = np.random.default_rng(seed).uniform(-180, 180, len(fractions))
        to_center = 2.5 * square_m * np.c_[-np.sin(np.radians(yaws_deg)), np.cos(np.radians(yaws_deg))]
        return list(zip(self.to_ground(np.multiply(fractions, self.size)) - to_center, yaws_deg, strict=True))

    def measure_errors(self, view):
        """Return the errors of a ``GroundView`` in millimeters, on a grid of the pixels that it uses."""
        pixels_xy = (np.indices((20, 20)).reshape(2, -1).T + 0.5) / 20 * self.size
        expected_m = self.to_ground(pixels_xy)
        is_used = (self.cast_rays(pixels_xy)[:, 2] < 0) & (expected_m[:, 1] <= view.far_m)
        return 1000 * np.linalg.norm(view.to_ground(pixels_xy) - expected_m, axis=1)[is_used]


class LiveSource:
    """A live frame source over (time_s, image) pairs."""

    is_live, frame_rate, frame_count = True, None, None

    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return (Frame(index, *item) for index, item in enumerate(self.items))
