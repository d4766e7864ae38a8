"""Turn views of the board into a camera section: relate the fitted plane to the boom, and estimate the error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from mmagri.core.errors import DataError
from mmagri.field.calibration.adjustment import BoardAdjustment
from mmagri.field.calibration.board import MARK_XY, BoardView
from mmagri.field.geometry.camera import EDGE_MIDPOINTS, CalibratedCamera, Distortion, GroundView, project_points

_POSITION_SIGMA_M, _ARROW_SIGMA_RAD = 0.002, math.radians(3)  # of a board that is placed with a tape and by eye
_MAX_ARROW_ERROR_DEG = 10
_MAX_POSITION_ERROR_M, _MAX_POSITION_ERROR_FRACTION = 0.006, 0.005  # their sum, the latter of the baseline
_MAX_VIEW_ERROR_PX, _MAX_VIEW_ERROR_RATIO = 0.5, 4  # a view is dropped above both; the ratio is to the median view
_FAR_EXTENSION = 0.3  # of the view's width
_SAMPLE_COUNT, _SAMPLE_SCALE = 64, 0.01  # small perturbations keep the propagation linear
_GRID_SIZE = 25
_ERROR_QUANTILE = 0.95  # of the usable view
_REGION_NAMES = np.array(
    [['top left', 'top', 'top right'], ['left', 'center', 'right'], ['bottom left', 'bottom', 'bottom right']]
)


@dataclass(frozen=True, eq=False)
class GroundCalibration:
    """A calibrated camera and its errors.

    Attributes:
        camera: The camera section of a rig.
        views: The views that were used.
        ground_view_count: How many of them lie on the ground.
        error_m: The root mean square distance between their corners, mapped to the ground, and a true board.
        uncertainty_m: Twice the standard error of a position, which 95% of the usable view stays below.
        least_certain_region: Where in the image the standard error is highest, such as ``top left``.
        position_error_m: The largest distance of a mark from its stated position; None if only one was stated.
    """

    camera: CalibratedCamera
    views: list[BoardView]
    ground_view_count: int
    error_m: float
    uncertainty_m: float
    least_certain_region: str
    position_error_m: float | None


def calibrate_ground(
    views: Sequence[BoardView], square_size_m: np.ndarray, image_size: tuple[int, int], marks_m: np.ndarray
) -> GroundCalibration:
    """Calibrate a fixed camera.

    Args:
        views: The board in each image. In the first M it lies on the ground, with its arrow in the direction of travel.
        square_size_m: The printed width and height of a square.
        image_size: (width, height) in pixels.
        marks_m: (M, 2), the ground coordinates of the board's measuring mark in those views.

    Raises:
        DataError: If the first M views contradict ``marks_m`` or the other views.
    """
    adjustment = BoardAdjustment(views, square_size_m, image_size)
    errors_px = adjustment.compute_view_errors()
    is_used = errors_px <= max(_MAX_VIEW_ERROR_PX, _MAX_VIEW_ERROR_RATIO * np.median(errors_px))
    for view, is_valid in zip(views, (is_used & adjustment.find_ground_views())[: len(marks_m)], strict=False):
        if not is_valid:
            raise DataError(
                f'--ahead-m gives the position of the board in {view.name}, but that board is bent, blurred or not on '
                'the same ground as the others. List the measured images first, and do not move the camera.'
            )
    if not is_used.all():
        views = list(compress(views, is_used))
        adjustment = BoardAdjustment(views, square_size_m, image_size)
    alignment = _BoomAlignment(adjustment, square_size_m, marks_m)
    position_error_m = alignment.validate_placement([view.name for view in views])
    ground_view = alignment.compute_view(adjustment.parameters)

    ground_views = list(compress(views, adjustment.find_ground_views()))
    corners_m = [ground_view.to_ground(view.pixels_xy) for view in ground_views]
    errors_m = [
        _compute_shape_errors(view.board_xy * square_size_m * (1, -1), view_corners_m)
        for view, view_corners_m in zip(ground_views, corners_m, strict=True)
    ]
    camera = _build_camera(ground_view, image_size, np.concatenate(corners_m)[:, 1])
    far_m = camera.compute_view(*image_size).far_m
    return GroundCalibration(
        camera,
        list(views),
        len(ground_views),
        float(np.sqrt(np.mean(np.concatenate(errors_m) ** 2))),
        *_estimate_uncertainty(adjustment, alignment, image_size, far_m),
        position_error_m if len(marks_m) > 1 else None,
    )


class _BoomAlignment:
    """Rotates and shifts the fitted plane onto the stated marks. Points in a plane are complex numbers here."""

    def __init__(self, adjustment: BoardAdjustment, square_size_m: np.ndarray, marks_m: np.ndarray) -> None:
        self._adjustment, self._marks = adjustment, marks_m @ (1, 1j)
        self._center_line_m = np.array([MARK_XY, np.negative(MARK_XY)]) * square_size_m

    def compute_view(self, parameters: np.ndarray) -> GroundView:
        """Return the unbounded view that the adjustment's ``parameters`` give."""
        plane_homography = self._adjustment.compute_plane_homography(parameters)
        marks, arrows = self._locate_boards(parameters, plane_homography)
        # The line through distant marks gives a far better heading than an arrow does.
        rotation = np.vdot(marks - marks.mean(), self._marks - self._marks.mean()) / _POSITION_SIGMA_M**2
        rotation += 1j * arrows.conj().sum() / _ARROW_SIGMA_RAD**2
        rotation /= abs(rotation)
        shift = self._marks.mean() - rotation * marks.mean()
        transform = [[rotation.real, -rotation.imag, shift.real], [rotation.imag, rotation.real, shift.imag], [0, 0, 1]]
        return GroundView(transform @ plane_homography, -math.inf, math.inf, self._adjustment.get_lens(parameters))

    def validate_placement(self, names: Sequence[str]) -> float:
        """Return the largest distance of a mark from its stated position, or raise DataError if that is implausible."""
        parameters = self._adjustment.parameters
        marks, arrows = self._locate_boards(parameters, self.compute_view(parameters).homography)
        if (angles_deg := abs(np.angle(arrows / 1j, deg=True))).max() > _MAX_ARROW_ERROR_DEG:
            raise DataError(
                f'With these --ahead-m and --right-m, the arrow in {names[angles_deg.argmax()]} is '
                f'{angles_deg.max():.0f}° from the direction of travel. Give one value per image, in the order '
                f'{", ".join(names[: len(marks)])}; positions to the left are negative.'
            )
        error_m = abs(marks - self._marks).max()
        stated_m, measured_m = (abs(points[:, None] - points).max() for points in (self._marks, marks))
        if error_m > _MAX_POSITION_ERROR_M + _MAX_POSITION_ERROR_FRACTION * stated_m:
            raise DataError(
                f'The boards are up to {error_m * 1000:.0f} mm from the positions in --ahead-m and --right-m: those '
                f'span {stated_m:.3f} m, and the images give {measured_m:.3f} m. Measure them again, and also '
                '--board-width-mm, since printers scale the page.'
            )
        return float(error_m)

    def _locate_boards(self, parameters: np.ndarray, homography: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the (M,) marks and the (M,) unit vectors of the arrows, in the plane that ``homography`` maps to."""
        pixels_xy = [
            self._adjustment.project_board_points(parameters, index, self._center_line_m)
            for index in range(len(self._marks))
        ]
        marks, tips = (project_points(homography, np.array(pixels_xy)) @ (1, 1j)).T
        return marks, np.sign(tips - marks)


def _compute_shape_errors(expected_m: np.ndarray, actual_m: np.ndarray) -> np.ndarray:
    """Return (N,), the distances between two (N, 2) point sets after the best rotation and shift."""
    expected, actual = ((points - points.mean(axis=0)) @ (1, 1j) for points in (expected_m, actual_m))
    return abs(expected * np.sign(np.vdot(expected, actual)) - actual)


def _build_camera(view: GroundView, image_size: tuple[int, int], corners_ahead_m: np.ndarray) -> CalibratedCamera:
    """Express ``view`` as ground points. It ends at the image edge, or a little beyond the farthest board."""
    assert view.lens is not None
    edges_m = view.to_ground(EDGE_MIDPOINTS * image_size)
    right_m, near_m = edges_m[np.nanargmin(edges_m[:, 1])]
    edge_far_m = np.nan_to_num(edges_m[:, 1], nan=math.inf).max()
    far_m = min(
        edge_far_m, corners_ahead_m.max() + _FAR_EXTENSION * (np.nanmax(edges_m[:, 0]) - np.nanmin(edges_m[:, 0]))
    )
    sides_m = right_m + np.array([-0.25, 0.25]) * (far_m - near_m)
    ground_m = np.c_[sides_m[[0, 1, 1, 0]], [near_m, near_m, far_m, far_m]].round(3)
    return CalibratedCamera(
        image_size=image_size,
        ground_points=np.c_[view.to_pixels(ground_m).round(2), ground_m].tolist(),
        distortion=Distortion(
            center_px=view.lens.center_px.round(2).tolist(), coefficients=np.round(view.lens.coefficients, 6).tolist()
        ),
    )


def _estimate_uncertainty(
    adjustment: BoardAdjustment, alignment: _BoomAlignment, image_size: tuple[int, int], far_m: float
) -> tuple[float, str]:
    """Propagate the fit's covariance to a grid of pixels. Returns the two fields of :class:`GroundCalibration`."""
    fractions = (np.indices((_GRID_SIZE, _GRID_SIZE)).reshape(2, -1).T + 0.5) / _GRID_SIZE
    ground_m = alignment.compute_view(adjustment.parameters).to_ground(fractions * image_size)
    fractions, ground_m = fractions[ground_m[:, 1] <= far_m], ground_m[ground_m[:, 1] <= far_m]
    deviations_m = [
        alignment.compute_view(parameters).to_ground(fractions * image_size) - ground_m
        for parameters in adjustment.sample_parameters(_SAMPLE_COUNT, _SAMPLE_SCALE)
    ]
    standard_errors_m = np.sqrt(np.square(deviations_m).sum(axis=2).mean(axis=0)) / _SAMPLE_SCALE
    column, row = (3 * fractions[standard_errors_m.argmax()]).astype(int)
    return 2 * float(np.quantile(standard_errors_m, _ERROR_QUANTILE)), str(_REGION_NAMES[row, column])
