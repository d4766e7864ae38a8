"""Write a generated drive, orthomosaic and flight as input files for the field commands."""

import math
import os
from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from mmagri.core.errors import ConfigError
from mmagri.core.packages import import_optional
from mmagri.core.progress import track_progress
from mmagri.io.files import stage_output_directory
from mmagri.io.tables import format_table
from mmagri.io.video import VideoWriter
from mmagri.structures.results.field import GenerateResult
from mmagri.synthetic.dataset import IMAGE_SIZE_PX
from mmagri.synthetic.field import Bounds, Field
from mmagri.synthetic.flight import Exposure, FlightPlan, simulate_flight
from mmagri.synthetic.rendering import MAX_RENDER_SIZE_PX, PIXEL_M, render_scene
from mmagri.synthetic.survey import Drive, get_plant_boxes

MOSAIC_CRS = 'EPSG:32650'
MOSAIC_CORNER_M = 620_000.0, 4_060_000.0  # easting and northing of the northwest corner
CAMERA_OFFSET_M = 0.8
_FRAME_RATE = 30
_CAMERA_HEIGHT_M = 1.1
_FOV_DEG = math.degrees(2 * math.atan(IMAGE_SIZE_PX * PIXEL_M / 2 / _CAMERA_HEIGHT_M))
_BLOCK_SIZE = 256

RIG_TEXT = f"""\
camera:
  height_m: {_CAMERA_HEIGHT_M}         # above the plants, pointing straight down
  fov_deg: {_FOV_DEG:.3f}       # across the image width
  offset_m: {CAMERA_OFFSET_M}         # from the nozzles forward to the image center
  forward: up           # the image edge at which new ground appears
  # image_size: [1280, 720]  # the frame size at which fov_deg was measured; a camera is opened at this size
nozzles:
  count: 12
  spacing_m: 0.1
  open_delay_s: 0.02
  close_delay_s: 0.01
  fall_s: 0.04
speed_m_s: 2.0          # the working speed; a camera also requires --speed
margin_m: 0.03
# camera_delay_s:       # required for a camera: measure the time from exposure until the frame arrives
"""


def write_samples(
    out: str | os.PathLike[str], seed: int, drive_s: float, mosaic_px: int, flight_passes: int = 0
) -> GenerateResult:
    """Write a rig file, a drive, an orthomosaic and a flight. :func:`mmagri.generate` documents the arguments."""
    if not (0 <= seed < 2**32 and (drive_s == 0 or 1 <= drive_s <= 3600) and 0 <= mosaic_px <= 100_000):
        raise ConfigError(
            f'--seed must be from 0 to 2**32 - 1 (got {seed}), --drive 0 or from 1 to 3600 (got {drive_s}), and '
            f'--mosaic from 0 to 100000 (got {mosaic_px}).'
        )
    if not 0 <= flight_passes <= 20:
        raise ConfigError(f'--flight must be from 0 to 20 passes, got {flight_passes}.')
    if flight_passes:
        for module in 'pyproj', 'shapely':
            import_optional(module, 'Writing a flight', 'pyproj shapely')
    if mosaic_px:
        import_optional('rasterio', 'Writing an orthomosaic')
    with stage_output_directory(out) as directory:
        (directory / 'rig.yaml').write_text(RIG_TEXT, encoding='utf-8')
        times_s = np.arange(round(drive_s * _FRAME_RATE)) / _FRAME_RATE
        speeds_m_s = 1.5 + 0.5 * np.sin(2 * np.pi * times_s / 8)
        return GenerateResult(
            out=str(out),
            drive=write_drive(directory, Drive(Field.from_seed(seed, 0), times_s, speeds_m_s)) if drive_s else None,
            mosaic=write_mosaic(directory, Field.from_seed(seed), mosaic_px) if mosaic_px else None,
            flight=write_flight(directory, seed, FlightPlan(flight_passes, flight_passes + 1))
            if flight_passes
            else None,
        )


def write_drive(directory: Path, drive: Drive) -> dict[str, int]:
    """Write ``drive.mp4``, ``speed.csv`` and ``drive_truth.csv`` to ``directory``; return plant counts by class."""
    with VideoWriter(directory / 'drive.mp4', 1 / (drive.times_s[1] - drive.times_s[0])) as writer:
        for index in track_progress(range(len(drive.times_s)), 'Rendering the drive'):
            writer.write(drive.render_frame(index).image)
    readings = np.c_[drive.times_s, drive.speeds_m_s]
    np.savetxt(directory / 'speed.csv', readings, '%.5f', ',', header='time_s,speed_m_s', comments='')
    columns = ['left_m', 'near_m', 'right_m', 'far_m']
    return _write_ground_truth(
        directory / 'drive_truth.csv', drive.field, drive.bounds_m, columns, (0, CAMERA_OFFSET_M)
    )


def write_mosaic(directory: Path, field: Field, size_px: int) -> dict[str, int]:
    """Write a square ``mosaic.tif`` and ``mosaic_truth.csv`` to ``directory``; return plant counts by class."""
    import rasterio

    transform = rasterio.Affine(PIXEL_M, 0, MOSAIC_CORNER_M[0], 0, -PIXEL_M, MOSAIC_CORNER_M[1])
    profile = dict(driver='GTiff', width=size_px, height=size_px, count=3, dtype='uint8', bigtiff='IF_SAFER')
    profile |= dict(crs=MOSAIC_CRS, transform=transform, tiled=True, blockxsize=_BLOCK_SIZE, blockysize=_BLOCK_SIZE)
    profile |= dict(compress='JPEG', jpeg_quality=90, photometric='YCBCR')
    corners = list(product(range(0, size_px, MAX_RENDER_SIZE_PX), repeat=2))
    with rasterio.Env(GDAL_CACHEMAX=64 * 2**20), rasterio.open(directory / 'mosaic.tif', 'w', **profile) as file:
        for top, left in track_progress(corners, 'Rendering the orthomosaic'):
            window = left, top, min(MAX_RENDER_SIZE_PX, size_px - left), min(MAX_RENDER_SIZE_PX, size_px - top)
            file.write(
                render_scene(field, *window).image.transpose(2, 0, 1)[::-1], window=rasterio.windows.Window(*window)
            )
    bounds_m = 0, -size_px * PIXEL_M, size_px * PIXEL_M, 0
    columns = ['west_m', 'south_m', 'east_m', 'north_m']
    return _write_ground_truth(directory / 'mosaic_truth.csv', field, bounds_m, columns, MOSAIC_CORNER_M)


def write_flight(directory: Path, seed: int, plan: FlightPlan) -> dict[str, int]:
    """Write ``flight/*.jpg`` and ``flight_truth.csv`` to ``directory``; return the imaged plants' counts by class."""
    import shapely

    field, exposures = Field.from_seed(seed), simulate_flight(plan, seed)
    reduction = round(plan.pixel_m / PIXEL_M)
    width, height = np.ceil(plan.ground_size_m / (reduction * PIXEL_M)).astype(int).tolist()
    ground, block_size = np.empty((height, width, 3), np.uint8), MAX_RENDER_SIZE_PX // reduction
    corners = list(product(range(0, height, block_size), range(0, width, block_size)))
    for top, left in track_progress(corners, 'Rendering the ground'):
        block = ground[top : top + block_size, left : left + block_size]
        scene = render_scene(field, *(reduction * value for value in (left, top, *block.shape[1::-1])))
        block[:] = cv2.resize(scene.image, block.shape[1::-1], interpolation=cv2.INTER_AREA)
    write_flight_images(directory / 'flight', exposures, ground, reduction * PIXEL_M)
    footprint = shapely.union_all(shapely.polygons([exposure.compute_outline() * (1, -1) for exposure in exposures]))
    return _write_ground_truth(
        directory / 'flight_truth.csv',
        field,
        footprint.bounds,
        ['west_m', 'south_m', 'east_m', 'north_m'],
        MOSAIC_CORNER_M,
        lambda boxes: shapely.contains_xy(footprint, (boxes[:, :2] + boxes[:, 2:]) / 2),
    )


def write_flight_images(directory: Path, exposures: Sequence[Exposure], ground: np.ndarray, pixel_m: float) -> None:
    """Write the views of the BGR image ``ground``, whose pixels of ``pixel_m`` start at ``MOSAIC_CORNER_M``."""
    import pyproj

    projection = pyproj.Proj(MOSAIC_CRS)
    directory.mkdir()
    for number, exposure in enumerate(track_progress(exposures, 'Rendering the flight'), 1):
        easting, northing = MOSAIC_CORNER_M + exposure.tagged_position_m * (1, -1)
        lonlat = projection(easting, northing, inverse=True)
        exposure.write_image(directory / f'{number:04}.jpg', exposure.render_image(ground, pixel_m), *lonlat)


def _write_ground_truth(
    path: Path,
    field: Field,
    bounds_m: Bounds,
    columns: list[str],
    origin_m: tuple[float, float],
    select_boxes: Callable[[np.ndarray], np.ndarray] | None = None,
) -> dict[str, int]:
    boxes_by_class = get_plant_boxes(field, bounds_m)
    if select_boxes:
        boxes_by_class = {name: boxes[select_boxes(boxes)] for name, boxes in boxes_by_class.items()}
    records = [
        [name, *(f'{coordinate:.4f}' for coordinate in box + origin_m * 2)]
        for name, boxes in boxes_by_class.items()
        for box in boxes
    ]
    path.write_text(format_table(['class', *columns], records, 'csv') + '\n', encoding='utf-8')
    return {name: len(boxes) for name, boxes in boxes_by_class.items()}
