"""Camera calibration: the printable board, its images, the camera section of a rig, and the camera's delay."""

from __future__ import annotations  # keeps inspect.signature working without the imports for type checking

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from mmagri.core.errors import ConfigError, DataError
from mmagri.structures.results.calibration import BoardResult, CalibrationResult, CameraDelayResult, CaptureResult

if TYPE_CHECKING:
    from mmagri.io.frame_sources import FrameSource


def calibrate(
    images: str | os.PathLike[str] | Sequence[str | os.PathLike[str]],
    *,
    board_width_mm: float,
    ahead_m: float | Sequence[float],
    right_m: float | Sequence[float] = 0.0,
    board_height_mm: float | None = None,
    rig: str | os.PathLike[str] | None = None,
    camera_index: int | None = None,
    max_error_mm: float = 30.0,
    preview: str | os.PathLike[str] | None = None,
) -> CalibrationResult:
    """Measure how a mounted camera's pixels map to the ground, lens distortion included.

    Args:
        images: Images or directories from the mounted camera, with the board on the ground at several positions.
        board_width_mm: The measured width of the printed pattern, across its 7 squares. Required.
        ahead_m: For each of the first images: the distance from the nozzles forward to the pattern's near edge, with
            the board's arrows in the direction of travel. Required. Two distant positions fix that direction best.
        right_m: For the same images, or one value for all: the distance from the boom's center to the board's arrows,
            negative to the left.
        board_height_mm: The measured height of the pattern, across its 5 squares, if the printer changed its shape.
        rig: The rig file to update or create. Replaced lines remain in it as comments.
        camera_index: The item of the rig's ``cameras``, from 0, if it lists several.
        max_error_mm: Fail, and write nothing, if the error or the uncertainty on the ground exceeds this.
        preview: A new PNG or JPEG file that shows a 10 cm ground grid on the first image.
    """
    from mmagri.core.validation import parse_schema
    from mmagri.field.calibration.procedure import CalibrationSettings, run_calibration
    from mmagri.field.calibration.rig_target import RigTarget

    values = {
        '--board-width-mm': board_width_mm,
        '--board-height-mm': board_height_mm,
        '--ahead-m': [ahead_m] if isinstance(ahead_m, int | float) else ahead_m,
        '--right-m': [right_m] if isinstance(right_m, int | float) else right_m,
        '--max-error-mm': max_error_mm,
    }
    return run_calibration(
        [images] if isinstance(images, str | os.PathLike) else images,
        parse_schema(CalibrationSettings, values, 'The calibration'),
        RigTarget(rig, camera_index),
        None if preview is None else Path(preview).expanduser(),
    )


def write_calibration_board(board: str | os.PathLike[str], *, paper: str = 'a4') -> BoardResult:
    """Write the printable board.

    Args:
        board: A new PDF file for the board.
        paper: ``a4``, ``a3``, ``a2``, ``a1``, ``a0``, ``letter`` or ``tabloid``.
    """
    from mmagri.field.calibration.board import write_board_pdf

    width_mm, height_mm = write_board_pdf(Path(board).expanduser(), paper)
    return BoardResult(board=os.fspath(board), board_width_mm=width_mm, board_height_mm=height_mm)


def capture_calibration_image(
    source: str | int | FrameSource,
    directory: str | os.PathLike[str],
    *,
    rig: str | os.PathLike[str] | None = None,
    camera_index: int | None = None,
) -> CaptureResult:
    """Save one frame of a camera, opened as a spray run opens it, and count the board's corners in it.

    Args:
        source: A camera index or stream. In Python, also a live ``FrameSource``.
        directory: Save one frame of the camera to the next numbered file in this directory.
        rig: A rig file, whose ``camera.image_size`` is the size to request.
        camera_index: The item of the rig's ``cameras``, from 0, if it lists several.
    """
    from mmagri.field.calibration.board import detect_board
    from mmagri.field.calibration.images import save_camera_frame
    from mmagri.field.calibration.rig_target import RigTarget

    path, image = save_camera_frame(RigTarget(rig, camera_index).open_camera(source), Path(directory).expanduser())
    view = detect_board(image, str(path))
    corner_count = len(view.board_xy) if view else 0
    return CaptureResult(file=str(path), width=image.shape[1], height=image.shape[0], corners=corner_count)


def measure_camera_delay(
    source: str | int | FrameSource,
    *,
    rig: str | os.PathLike[str] | None = None,
    camera_index: int | None = None,
    light_pin: int | None = None,
    switch_light: Callable[[bool], object] | None = None,
    light_delay_s: float | None = None,
    duration_s: float = 12.0,
) -> CameraDelayResult:
    """Measure ``camera_delay_s`` by flashing a light that the camera sees; by default the terminal.

    Args:
        source: A camera index or stream. In Python, also a live ``FrameSource``.
        rig: The rig file to update or create.
        camera_index: The item of the rig's ``cameras``, from 0, if it lists several.
        light_pin: Flash an LED on this BCM pin instead of the terminal.
        switch_light: A function that turns another light on or off.
        light_delay_s: The light's own latency, which is subtracted; by default 0.025 for the terminal and otherwise 0.
        duration_s: How long to flash, in seconds.
    """
    from mmagri.field.calibration import delay
    from mmagri.field.calibration.rig_target import RigTarget

    if not 3 <= duration_s <= 120 or not 0 <= (light_delay_s or 0) <= 1:
        raise ConfigError(
            f'--duration-s must be from 3 to 120 (got {duration_s}), and --light-delay-s from 0 to 1 '
            f'(got {light_delay_s}).'
        )
    target = RigTarget(rig, camera_index)
    target.validate_light_pin(light_pin)
    camera = target.open_camera(source)
    if light_delay_s is None:
        light_delay_s = delay.TERMINAL_DELAY_S if switch_light is None and light_pin is None else 0
    built_in_light = delay.open_terminal_light() if light_pin is None else delay.open_gpio_light(light_pin)
    with nullcontext(switch_light) if switch_light else built_in_light as switch:
        switch_times_s, arrival_times_s, brightness = delay.record_light_response(camera, switch, duration_s)
    total_delay_s, uncertainty_s = delay.estimate_delay(switch_times_s, arrival_times_s, brightness)
    if total_delay_s + uncertainty_s < light_delay_s:
        raise DataError(
            f'The light appears after {total_delay_s:.3f} s, so --light-delay-s {light_delay_s} is too high.'
        )
    delay_s = round(max(0.0, total_delay_s - light_delay_s), 3)
    target.set_value('camera_delay_s', delay_s)
    return CameraDelayResult(
        rig=target.name,
        camera_delay_s=delay_s,
        uncertainty_s=round(uncertainty_s, 4),
        frames=len(arrival_times_s),
    )
