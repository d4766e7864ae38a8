"""A calibration from the user's arguments to the rig file."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, model_validator

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.core.validation import Schema
from mmagri.field.calibration.board import COLUMN_COUNT, ROW_COUNT
from mmagri.field.calibration.ground import GroundCalibration, calibrate_ground
from mmagri.field.calibration.images import BOARD_HINT, draw_ground_grid, list_image_paths, read_board_views
from mmagri.field.calibration.rig_target import RigTarget
from mmagri.io.images import read_image, write_image
from mmagri.structures.results.calibration import CalibrationResult

_GOOD_UNCERTAINTY_M = 0.01
_MAX_STRETCH = 0.1  # of the printed height over the width

type _Distance = Annotated[float, Field(ge=-20, le=20)]


class CalibrationSettings(Schema):
    """The numbers that :func:`mmagri.calibrate` documents. The ranges reject other units."""

    board_width_mm: float = Field(alias='--board-width-mm', ge=100, le=5000)
    board_height_mm: float | None = Field(alias='--board-height-mm')
    ahead_m: list[_Distance] = Field(alias='--ahead-m', min_length=1)
    right_m: list[_Distance] = Field(alias='--right-m')
    max_error_mm: float = Field(alias='--max-error-mm', gt=0)

    @model_validator(mode='after')
    def _validate_consistency(self) -> Self:
        if len(self.right_m) not in (1, len(self.ahead_m)):
            raise ValueError(f'--right-m takes one value, or as many as --ahead-m {self.ahead_m}, got {self.right_m}.')
        if abs(self.square_size_m[1] / self.square_size_m[0] - 1) > _MAX_STRETCH:
            raise ValueError(
                f'--board-height-mm must be about {ROW_COUNT}/{COLUMN_COUNT} of --board-width-mm '
                f'({self.board_width_mm:g}), got {self.board_height_mm:g}. Measure the pattern, not the page.'
            )
        return self

    @property
    def square_size_m(self) -> np.ndarray:
        """The printed width and height of one square."""
        width_mm = self.board_width_mm / COLUMN_COUNT
        return (
            np.array([width_mm, width_mm if self.board_height_mm is None else self.board_height_mm / ROW_COUNT]) / 1000
        )


def run_calibration(
    sources: Sequence[str | os.PathLike[str]],
    settings: CalibrationSettings,
    rig: RigTarget,
    preview_path: Path | None,
) -> CalibrationResult:
    """Calibrate from the images in ``sources``, and write the rig and the preview if they have a path."""
    if preview_path and (preview_path.exists() or preview_path.suffix.lower() not in ('.png', '.jpg', '.jpeg')):
        raise ConfigError(f'--preview must be the path of a new .png or .jpg file, got {preview_path}.')
    paths, marks_m = list_image_paths(sources), np.column_stack(np.broadcast_arrays(settings.right_m, settings.ahead_m))
    if len(marks_m) > len(paths):
        raise ConfigError(f'--ahead-m has {len(marks_m)} values, but there are only {len(paths)} images.')
    views, image_size = read_board_views(paths, len(marks_m))
    calibration = calibrate_ground(views, settings.square_size_m, image_size, marks_m)
    used_names = {view.name for view in calibration.views}
    skipped_names = [str(path) for path in paths if str(path) not in used_names]
    if skipped_names:
        logger.warning(f'These images have no usable board: {", ".join(skipped_names)}. {BOARD_HINT}')
    _validate_accuracy(calibration, settings.max_error_mm)
    view = calibration.camera.compute_view(*image_size)
    section: dict[str, Any] = calibration.camera.model_dump(mode='json') | {'image_size': list(image_size)}
    for point in section['ground_points']:
        point[2] = round(point[2] - rig.right_m, 6)  # a spray run adds it again
    if preview_path:
        write_image(preview_path, draw_ground_grid(read_image(paths[0]), view, calibration.views))
    rig.set_value('camera', section)
    position_error_m = calibration.position_error_m
    return CalibrationResult(
        rig=rig.name,
        camera=section,
        images=len(used_names),
        ground_images=calibration.ground_view_count,
        measured_images=list(map(str, paths[: len(marks_m)])),
        skipped_images=skipped_names,
        error_mm=round(1000 * calibration.error_m, 2),
        uncertainty_mm=round(1000 * calibration.uncertainty_m, 2),
        position_error_mm=None if position_error_m is None else round(1000 * position_error_m, 2),
        near_m=round(view.near_m, 3),
        far_m=round(view.far_m, 3),
        preview=str(preview_path) if preview_path else None,
    )


def _validate_accuracy(calibration: GroundCalibration, max_error_mm: float) -> None:
    if not 1000 * calibration.error_m <= max_error_mm:
        raise DataError(
            f'The boards fit with an error of {1000 * calibration.error_m:.1f} mm, above --max-error-mm '
            f'{max_error_mm:g}. Glue the board to a flat sheet, and do not move or refocus the camera between images.'
        )
    message = (
        f'The images leave positions uncertain by {1000 * calibration.uncertainty_m:.0f} mm. Add images with the '
        f'board near the corners of the view, first at the {calibration.least_certain_region} of the image.'
    )
    if not 1000 * calibration.uncertainty_m <= max_error_mm:
        raise DataError(f'{message} Nothing was written, because --max-error-mm is {max_error_mm:g}.')
    if calibration.uncertainty_m > _GOOD_UNCERTAINTY_M:
        logger.warning(message)
    if calibration.position_error_m is None:
        logger.warning(
            'The direction of travel comes from one board, and each degree of its misalignment is 17 mm per meter. '
            'Measure a second position: --ahead-m takes several.'
        )
