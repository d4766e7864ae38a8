"""The results of ``mmagri calibrate``."""

from typing import Any

from mmagri.structures.results import Result


class CalibrationResult(Result):
    """A calibrated camera.

    Attributes:
        rig: The file that was written, if any.
        camera: The rig's camera section.
        images: The number of images that were used.
        ground_images: How many of those show the board on the ground.
        measured_images: The images whose board position was stated.
        skipped_images: The images without a board, or with a bent or blurred one.
        error_mm: The root mean square distance between the boards' corners, mapped to the ground, and a true board.
        uncertainty_mm: Twice the standard error of a ground position, which 95% of the view stays below.
        position_error_mm: The largest disagreement with a stated position; None if only one was stated.
        near_m: The distance ahead of the nozzles at which the view begins.
        far_m: The distance at which it ends.
        preview: The image with the ground grid.
    """

    rig: str | None
    camera: dict[str, Any]
    images: int
    ground_images: int
    measured_images: list[str]
    skipped_images: list[str]
    error_mm: float
    uncertainty_mm: float
    position_error_mm: float | None
    near_m: float
    far_m: float
    preview: str | None = None


class BoardResult(Result):
    """A printable board, and the size of its pattern when it is printed at 100%."""

    board: str
    board_width_mm: int
    board_height_mm: int


class CaptureResult(Result):
    """A saved camera frame, and how many of the board's corners it shows."""

    file: str
    width: int
    height: int
    corners: int


class CameraDelayResult(Result):
    """A measured delay, with twice its standard error, and the rig file that was written, if any."""

    rig: str | None
    camera_delay_s: float
    uncertainty_s: float
    frames: int
