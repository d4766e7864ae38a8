"""Choose the tile size for a raster, whose ground resolution may differ from that of the training images."""

import math
from dataclasses import dataclass

import numpy as np

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.inference.seams import DUPLICATE_IOU
from mmagri.inference.tiling import (
    TilePredictor,
    WindowReader,
    apply_per_class_nms,
    detect_tiled_image,
    parse_tile_size,
)
from mmagri.structures.box_blocks import iter_overlap_blocks
from mmagri.structures.boxes import box_area, box_iou
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import MAX_TILE_SIZE, MIN_TILE_SIZE

_CANDIDATE_TILE_SIZES = [round(64 * 2 ** (step / 2)) for step in range(12)]
_SAMPLE_EDGE = 3072  # image pixels
_SAMPLE_COUNT, _MIN_SAMPLE_COUNT = 8, 3
_GRID_LENGTH = 8
_EDGE_MARGIN = 0.01  # of the tile size
_MIN_OBJECT_COUNT = 8
_MIN_RELATIVE_SCORE = 0.9  # of the best candidate's mean score
_MAX_SIZE_RATIO = 1.5
_VERIFICATION_RATIO = 1.2
_MIN_AGREEMENT = 0.7


@dataclass(frozen=True)
class _Sample:
    """A part of the raster, with its top-left corner and a valid point, as (x, y) in the raster's pixels."""

    image: np.ndarray
    origin: np.ndarray
    center: np.ndarray


@dataclass(frozen=True)
class _Candidate:
    """The detections at one tile size: their mean score, and their median edge in network input pixels."""

    tile_size: int
    score: float
    object_size: float


def select_tile_size(
    predictor: TilePredictor,
    tile: int | str | None,
    read_window: WindowReader,
    width: int,
    height: int,
    pixel_m: float | None = None,
) -> int:
    """Return the tile size for a raster, in its pixels.

    Args:
        predictor: The model.
        tile: Pixels (``640``), meters (``1.3m``), or ``auto`` or None: from the model's ground sample distance if both
            it and ``pixel_m`` are known, and otherwise from the detections in sampled windows.
        read_window: Reads a part of the raster.
        width: Of the raster, in pixels.
        height: Of the raster, in pixels.
        pixel_m: The raster's ground sample distance in meters per pixel, if it is georeferenced.

    Raises:
        ConfigError: If ``tile`` is invalid, or no scale can be verified.
    """
    if tile not in (None, 'auto'):
        return parse_tile_size(tile, pixel_m)
    info = predictor.info
    training_tile_size = info.tile_size or (info.image_size and info.tile_edge / info.get_scale(info.image_size))
    if pixel_m and info.ground_sample_distance and training_tile_size:
        tile_m = training_tile_size * info.ground_sample_distance
        if not MIN_TILE_SIZE <= (tile_size := round(tile_m / pixel_m)) <= MAX_TILE_SIZE:
            raise ConfigError(
                f'{info.name} was trained at {info.ground_sample_distance:.3g} m per pixel, and this raster has '
                f'{pixel_m:.3g} m, so a tile would have {tile_size} pixels. Use another model, or pass --tile.'
            )
        logger.info(f"Tiles of {tile_size} px ({tile_m:.3g} m), from the model's ground sample distance.")
        return tile_size

    samples = _read_samples(predictor, read_window, width, height)
    found_size = _search_tile_size(predictor, samples)
    if found_size is None or _measure_agreement(predictor, samples, found_size) < _MIN_AGREEMENT:
        raise ConfigError(
            f'{info.name} detects plants consistently at no scale in {len(samples)} sampled windows. Give --tile as '
            'the extent that one network input covers, in pixels (640) or, for a GeoTIFF, in meters (1.3m).'
        )
    extent = f' ({found_size * pixel_m:.3g} m)' if pixel_m else ''
    logger.info(f'Tiles of {found_size} px{extent}, verified on {len(samples)} sampled windows. --tile overrides it.')
    return found_size


def _read_samples(predictor: TilePredictor, read_window: WindowReader, width: int, height: int) -> list[_Sample]:
    """Return images around the cells of a grid that have valid pixels, in a fixed random order."""
    area_ratio = math.prod(predictor.info.input_size) / predictor.info.tile_edge**2
    sample_count, samples = max(_MIN_SAMPLE_COUNT, round(_SAMPLE_COUNT / max(1, area_ratio))), []
    for index in np.random.default_rng(0).permutation(_GRID_LENGTH**2).tolist():
        row, column = divmod(index, _GRID_LENGTH)
        x, y = int(width * (column + 0.5) / _GRID_LENGTH), int(height * (row + 0.5) / _GRID_LENGTH)
        if read_window(x, y, 1, 1) is None:
            continue
        left, top = max(0, x - _SAMPLE_EDGE // 2), max(0, y - _SAMPLE_EDGE // 2)
        right, bottom = min(width, x + _SAMPLE_EDGE // 2), min(height, y + _SAMPLE_EDGE // 2)
        if (image := read_window(left, top, right - left, bottom - top)) is not None:
            samples.append(_Sample(image, np.array([left, top]), np.array([x, y])))
        if len(samples) == sample_count:
            break
    return samples


def _detect_in_samples(
    predictor: TilePredictor, samples: list[_Sample], tile_size: int, crop_tile_size: int
) -> Detections:
    """Detect at ``tile_size`` in the part of each sample that fills one network input at ``crop_tile_size``.

    The boxes are in the raster's pixels. An object in several samples counts once, and a truncated one does not count.
    """
    info = predictor.info
    columns_by_corner = {}
    for sample in samples:
        sample_size = np.array(sample.image.shape[1::-1])
        size = np.minimum(np.array(info.input_size[::-1]) * crop_tile_size // info.tile_edge, sample_size)
        left, top = offset = (sample.center - sample.origin - size // 2).clip(0, sample_size - size)
        if (corner := tuple(sample.origin + offset)) in columns_by_corner:
            continue
        detections = detect_tiled_image(predictor, sample.image[top : top + size[1], left : left + size[0]], tile_size)
        margins = np.c_[detections.boxes_xyxy[:, :2], size - detections.boxes_xyxy[:, 2:]]
        detections = detections[margins.min(axis=1) > _EDGE_MARGIN * crop_tile_size]
        columns_by_corner[corner] = detections.boxes_xyxy + corner * 2, detections.scores, detections.labels
    if not columns_by_corner:
        return Detections.empty(info.classes)
    boxes_xyxy, scores, labels = map(np.concatenate, zip(*columns_by_corner.values(), strict=True))
    return apply_per_class_nms(Detections(boxes_xyxy, scores, labels, info.classes))


def _search_tile_size(predictor: TilePredictor, samples: list[_Sample]) -> int | None:
    """Return the tile size with high scores at which objects have their training size, if the model records that."""
    info, candidates = predictor.info, []
    for tile_size in _CANDIDATE_TILE_SIZES:
        if len(detections := _detect_in_samples(predictor, samples, tile_size, tile_size)) >= _MIN_OBJECT_COUNT:
            edge = np.median(box_area(detections.boxes_xyxy)) ** 0.5 * info.tile_edge / tile_size
            candidates.append(_Candidate(tile_size, float(detections.scores.mean()), float(edge)))
    if not candidates:
        return None
    best = max(candidates, key=lambda item: item.score)
    if (object_size := info.object_size) is None:
        return best.tile_size
    confident = [item for item in candidates if item.score >= _MIN_RELATIVE_SCORE * best.score]
    best = min(confident, key=lambda item: abs(math.log(item.object_size / object_size)))
    if not 1 / _MAX_SIZE_RATIO <= (ratio := best.object_size / object_size) <= _MAX_SIZE_RATIO:
        return None
    return round(best.tile_size * ratio)


def _measure_agreement(predictor: TilePredictor, samples: list[_Sample], tile_size: int) -> float:
    """Return the fraction of boxes that recur at a slightly different scale, as plants do and soil texture does not."""
    first, second = (
        _detect_in_samples(predictor, samples, size, tile_size).boxes_xyxy
        for size in (tile_size, round(tile_size * _VERIFICATION_RATIO))
    )
    matched_count = sum(
        int((box_iou(first[rows], second[columns]).max(axis=1) >= DUPLICATE_IOU).sum())
        for rows, columns in iter_overlap_blocks(first, second)
    )
    return 2 * matched_count / max(len(first) + len(second), 2 * _MIN_OBJECT_COUNT)
