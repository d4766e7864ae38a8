"""Capture and read the images of a calibration, and draw its result on one of them."""

import math
import os
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from mmagri.core.errors import DataError
from mmagri.core.progress import track_progress
from mmagri.field.calibration.board import BoardView, detect_board
from mmagri.field.geometry.camera import GroundView
from mmagri.io.frame_sources import FrameSource
from mmagri.io.images import is_image, read_image, write_image
from mmagri.io.text import draw_text

_MAX_IMAGE_COUNT = 100
_WARMUP_FRAME_COUNT = 20  # for the automatic exposure and focus to settle
_GRID_SPACING_M, _GRID_HALF_WIDTH_M = 0.1, 4
BOARD_HINT = 'It must be the board of `mmagri calibrate --board`, sharp, evenly lit, and at least 150 pixels wide.'


def list_image_paths(sources: Sequence[str | os.PathLike[str]]) -> list[Path]:
    """Return each image once, in the order of ``sources``. In a directory, ``2.png`` precedes ``10.png``."""
    path_by_target: dict[Path, Path] = {}
    for source in (Path(source).expanduser() for source in sources):
        if not source.exists():
            raise DataError(f'There is no file or directory at {source}. Check the path.')
        paths = sorted(filter(is_image, source.iterdir()), key=_get_natural_key) if source.is_dir() else [source]
        for path in paths:
            path_by_target.setdefault(path.resolve(), path)
    if not 1 <= len(path_by_target) <= _MAX_IMAGE_COUNT:
        raise DataError(
            f'Calibration takes 1 to {_MAX_IMAGE_COUNT} images, got {len(path_by_target)}. About 10 suffice.'
        )
    return list(path_by_target.values())


def _get_natural_key(path: Path) -> str:
    return re.sub(r'\d+', lambda match: match[0].zfill(20), path.name.casefold())


def read_board_views(paths: Sequence[Path], measured_count: int) -> tuple[list[BoardView], tuple[int, int]]:
    """Return the views of the images that show the board, and the images' (width, height).

    Raises:
        DataError: If the images differ in size, or one of the first ``measured_count`` does not show the board.
    """
    views, sizes = [], []
    for index, path in enumerate(track_progress(paths, 'Images')):
        image = read_image(path)
        sizes.append((image.shape[1], image.shape[0]))
        if sizes[-1] != sizes[0]:
            raise DataError(
                f'{path} has (width, height) {sizes[-1]}, but {paths[0]} has {sizes[0]}. All images must come from the '
                'mounted camera, at the size that it sprays with.'
            )
        if view := detect_board(image, str(path)):
            views.append(view)
        elif index < measured_count:
            raise DataError(f'--ahead-m gives the position of the board in {path}, but none is found. {BOARD_HINT}')
    return views, sizes[0]


def save_camera_frame(source: FrameSource, directory: Path) -> tuple[Path, np.ndarray]:
    """Write one frame to the number that follows the images in ``directory``, and return its path and its pixels."""
    frames = list(islice(source, _WARMUP_FRAME_COUNT, _WARMUP_FRAME_COUNT + 1))
    if not frames:
        raise DataError(f'{source} ended within {_WARMUP_FRAME_COUNT} frames. Check the camera.')
    numbers = [int(path.stem) for path in directory.glob('*.png') if path.stem.isdecimal()]
    path = directory / f'{max(numbers, default=0) + 1:02}.png'
    write_image(path, frames[0].image)
    return path, frames[0].image


def draw_ground_grid(image: np.ndarray, view: GroundView, board_views: Sequence[BoardView]) -> np.ndarray:
    """Return ``image`` with a 10 cm grid over the usable ground, the boom's center line, and every detected corner."""
    image, thickness = image.copy(), max(1, image.shape[1] // 1200)
    limit_px = 4 * max(image.shape)

    def draw_line(start_m: tuple[float, float], end_m: tuple[float, float], color: tuple[int, int, int]) -> None:
        pixels_xy = view.to_pixels(np.linspace(start_m, end_m, 400))
        points = pixels_xy[(abs(pixels_xy) < limit_px).all(axis=1)].round().astype(np.int32)
        cv2.polylines(image, [points], False, color, thickness, cv2.LINE_AA)

    center_m = view.to_ground(np.array(image.shape[1::-1]) * (0.5, 0.5))[0]
    center_m = round(float(np.nan_to_num(center_m)), 1)
    for right_m in center_m + np.arange(-_GRID_HALF_WIDTH_M, _GRID_HALF_WIDTH_M, _GRID_SPACING_M):
        draw_line((right_m, view.near_m), (right_m, view.far_m), (0, 0, 255) if abs(right_m) < 0.01 else (0, 220, 255))
    for index in range(math.ceil(view.near_m / _GRID_SPACING_M), math.floor(view.far_m / _GRID_SPACING_M) + 1):
        ahead_m = index * _GRID_SPACING_M
        draw_line((center_m - _GRID_HALF_WIDTH_M, ahead_m), (center_m + _GRID_HALF_WIDTH_M, ahead_m), (0, 220, 255))
        x, y = np.nan_to_num(view.to_pixels(np.array([center_m, ahead_m])), nan=-1).astype(int).tolist()
        if index % 2 == 0 and 0 <= x < image.shape[1] and 0 <= y < image.shape[0]:
            draw_text(image, f'{ahead_m:.1f} m', (x + 4, y + 2), 14 * thickness, (0, 0, 255))
    for x, y in np.concatenate([board_view.pixels_xy for board_view in board_views]).astype(int).tolist():
        cv2.circle(image, (x, y), 2 * thickness, (255, 120, 0), -1, cv2.LINE_AA)
    return image
