"""Detection at a fixed scale: an image is resized once and processed in as few windows as the network allows."""

import math
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Protocol

import cv2
import numpy as np

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.inference.seams import DUPLICATE_IOU, SeamMerger
from mmagri.inference.windows import MAX_WINDOW_EDGE, WindowLayout, compute_scaled_size, plan_windows
from mmagri.structures.boxes import box_area, clip_boxes
from mmagri.structures.detections import Detections
from mmagri.structures.letterbox import PAD_VALUE, resize_image
from mmagri.structures.model_info import MAX_TILE_SIZE, MIN_TILE_SIZE, ModelInfo

type WindowReader = Callable[[int, int, int, int], np.ndarray | None]
"""Maps left, top, width and height to a uint8 BGR image, or to None if the window has no valid pixel."""

type _Detector = Callable[[np.ndarray], Detections]
type _Spans = Sequence[tuple[int, int]]

_MAX_READ_EDGE = 3072  # in image pixels, unless one tile is larger
_MAX_RESIZED_PIXELS = 2**26  # a larger result is resized window by window
_SATURATION_FRACTION = 0.9  # of max_detections; boxes in the letterbox padding are dropped after the limit applies
_MIN_PART_SIZE = 16
_SPLIT_FRACTION = 0.6  # of a saturated window's edge, so that 2 x 2 overlapping windows cover it
_PROGRESS_WINDOW_THRESHOLD = 64  # fewer windows get no progress bar, which would nest inside that of the caller


class TilePredictor(Protocol):
    """The members of ``Predictor`` that tiling uses. ``Predictor`` itself imports this module."""

    info: ModelInfo

    def __call__(self, image: np.ndarray, score: float | None = None) -> Detections: ...

    @property
    def accepts_any_size(self) -> bool:
        """See ``Predictor.accepts_any_size``."""

    def detect_window(self, image: np.ndarray, score: float, max_detections: int) -> Detections:
        """See ``Predictor.detect_window``."""


def resolve_tile_size(tile: int | str | None, info: ModelInfo) -> int | None:
    """Return the tile size in pixels, or None for whole images.

    Args:
        tile: The value of ``--tile``: ``auto`` or None for the model's own, ``off``, or a number of pixels.
        info: The model's metadata.
    """
    if tile in (None, 'auto'):
        return info.tile_size
    if tile == 'off':
        return None
    if not re.fullmatch(r'[\d.]+ ?m?', str(tile)):
        raise ConfigError(f'--tile must be auto, off or a number of pixels, got {tile!r}.')
    return parse_tile_size(tile)


def parse_tile_size(tile: int | str | None, pixel_m: float | None = None) -> int:
    """Return the tile size in pixels.

    Args:
        tile: The value of ``--tile``: pixels (``640``) or meters (``1.3m``).
        pixel_m: The ground sample distance in meters per pixel. A size in meters requires it.
    """
    match = re.fullmatch(r'(\d{1,9})|(\d{0,9}\.?\d{1,9}) ?m', str(tile))
    if not match:
        raise ConfigError(
            'Give --tile as the extent that one network input covers, in pixels (640) or, for a GeoTIFF, in meters '
            f'(1.3m); got {tile}. A model detects plants only near the scale at which it was trained.'
        )
    if match[2] and pixel_m is None:
        raise ConfigError(f'--tile {tile} needs a georeferenced image. Pass the tile size in pixels.')
    tile_size = round(float(match[2]) / pixel_m) if match[2] and pixel_m else int(match[1])
    if not MIN_TILE_SIZE <= tile_size <= MAX_TILE_SIZE:
        raise ConfigError(f'--tile {tile} is {tile_size} pixels; it must be from {MIN_TILE_SIZE} to {MAX_TILE_SIZE}.')
    return tile_size


def detect_tiled_image(
    predictor: TilePredictor,
    image: np.ndarray,
    tile_size: float,
    score: float | None = None,
    exhaustive: bool = False,
    max_detections: int | None = None,
) -> Detections:
    """Resize an (H, W, 3) uint8 BGR ``image`` once, and detect in it as :func:`detect_tiled` does.

    ``max_detections`` limits the boxes of each window, which bounds the time of NMS at a very low ``score``.
    """
    height, width = image.shape[:2]
    scale = predictor.info.tile_edge / tile_size
    scaled_height, scaled_width = scaled_size = compute_scaled_size(image.shape, scale)
    if scale > 1 and scaled_height * scaled_width > _MAX_RESIZED_PIXELS:
        return detect_tiled(predictor, partial(_crop_image, image), width, height, tile_size, score, exhaustive)
    layout = plan_windows(predictor.info, scaled_size, predictor.accepts_any_size)
    detect_window = _build_window_detector(predictor, layout.size, score, exhaustive, max_detections)
    scaled_image = resize_image(image, scaled_width, scaled_height)
    detections = _detect_in_layout(detect_window, scaled_image, layout, predictor.info.tile_edge, predictor.info)
    return _rescale_boxes(_apply_thresholds(detections, predictor.info, score), scaled_size, (height, width))


def detect_tiled(
    predictor: TilePredictor,
    read_window: WindowReader,
    width: int,
    height: int,
    tile_size: float,
    score: float | None = None,
    exhaustive: bool = False,
) -> Detections:
    """Detect in overlapping windows of at most :func:`get_window_size`, row by row, with only a few in memory.

    Args:
        predictor: Runs on each window. Its own ``info.tile_size`` is ignored.
        read_window: Reads one window. It is called from a background thread.
        width: Of the whole image, in pixels.
        height: Of the whole image, in pixels.
        tile_size: The number of image pixels that is resized to the edge of a training window.
        score: The minimum score; by default the model's threshold for each class.
        exhaustive: Whether a window that reaches the detection limit is processed again in parts.

    Returns:
        One box per object, in pixels of the whole image, in descending order of score.
    """
    info, scale = predictor.info, predictor.info.tile_edge / tile_size
    scaled_size = compute_scaled_size((height, width), scale)
    layout = plan_windows(info, scaled_size, predictor.accepts_any_size, int(_MAX_READ_EDGE * scale))
    rows, columns = (
        [(min(round(start * length / limit), length - 1), max(1, round(end * length / limit))) for start, end in spans]
        for spans, limit, length in zip(_list_spans(layout, scaled_size), scaled_size, (height, width), strict=True)
    )
    detect_window = _build_window_detector(predictor, layout.size, score, exhaustive)

    def detect_resized(image: np.ndarray) -> Detections:
        scaled_height, scaled_width = map(min, compute_scaled_size(image.shape, scale), layout.size, strict=True)
        detections = detect_window(resize_image(image, scaled_width, scaled_height))
        return _rescale_boxes(detections, (scaled_height, scaled_width), image.shape[:2])

    images = prefetch_items(_iter_windows(read_window, rows, columns))
    return _apply_thresholds(_merge_windows(detect_resized, images, rows, columns, tile_size, info), info, score)


def get_window_size(predictor: TilePredictor, tile_size: int) -> tuple[int, int]:
    """Return the largest (height, width), in image pixels, that :func:`detect_tiled` reads at once."""
    info = predictor.info
    size = (max(MAX_WINDOW_EDGE, *info.input_size),) * 2 if predictor.accepts_any_size else info.input_size
    height, width = (min(length * tile_size / info.tile_edge, max(_MAX_READ_EDGE, tile_size)) for length in size)
    return math.ceil(height) + 1, math.ceil(width) + 1


def detect_exhaustively(predictor: TilePredictor, image: np.ndarray, score: float | None = None) -> Detections:
    """Detect in an (H, W, 3) uint8 BGR ``image``, and lose no box to ``predictor.info.max_detections``.

    A network input that reaches the limit is processed again in overlapping parts, at the same scale.

    Raises:
        DataError: If even a part of the minimum size reaches the limit.
    """
    info = predictor.info
    if info.tile_size is not None:
        return detect_tiled_image(predictor, image, info.tile_size, score, exhaustive=True)
    min_score = min(info.get_thresholds(score).values())

    def detect_padded(part: np.ndarray) -> Detections:
        return predictor(pad_image(part, image.shape[:2]), min_score)

    return _apply_thresholds(_detect_below_limit(detect_padded, info, info.max_detections, image), info, score)


def reaches_detection_limit(detections: Detections, limit: int) -> bool:
    """Return whether boxes may be missing from ``detections``, the result of one network input, due to ``limit``."""
    return _SATURATION_FRACTION * limit <= len(detections) <= limit


def apply_per_class_nms(detections: Detections) -> Detections:
    """Apply per-class NMS at an IoU of 0.5. A model's own threshold is higher, because duplicates raise its mAP."""
    boxes_xyxy = detections.boxes_xyxy
    boxes_xywh = np.c_[boxes_xyxy[:, :2], boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]]
    indices = cv2.dnn.NMSBoxesBatched(
        boxes_xywh.tolist(), detections.scores.tolist(), detections.labels.tolist(), 0, DUPLICATE_IOU
    )
    return detections[np.array(indices, int)]


def pad_image(image: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Pad the bottom and right of ``image`` to the (height, width) ``size``."""
    bottom, right = size[0] - image.shape[0], size[1] - image.shape[1]
    if not (bottom or right):
        return image
    return cv2.copyMakeBorder(image, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3)


def _build_window_detector(
    predictor: TilePredictor,
    window_size: tuple[int, int],
    score: float | None,
    exhaustive: bool,
    max_detections: int | None = None,
) -> _Detector:
    """Return a function from a window at the model's scale to its detections, without duplicates."""
    info = predictor.info
    input_size = window_size if predictor.accepts_any_size else info.input_size
    min_score, limit = min(info.get_thresholds(score).values()), info.get_detection_limit(input_size)
    limit = min(limit, max_detections or limit)

    def detect_padded(image: np.ndarray) -> Detections:
        return predictor.detect_window(pad_image(image, input_size), min_score, limit)

    def detect_window(image: np.ndarray) -> Detections:
        detections = _detect_below_limit(detect_padded, info, limit, image) if exhaustive else detect_padded(image)
        return _clean_detections(detections, image)

    return detect_window


def _clean_detections(detections: Detections, image: np.ndarray) -> Detections:
    """Clip the boxes to ``image``, and drop those in the padding and the duplicates."""
    boxes_xyxy = clip_boxes(detections.boxes_xyxy, image.shape[1], image.shape[0])
    return apply_per_class_nms(replace(detections, boxes_xyxy=boxes_xyxy)[box_area(boxes_xyxy) > 0])


def _apply_thresholds(detections: Detections, info: ModelInfo, score: float | None) -> Detections:
    return detections.filter_by_score(info.get_thresholds()) if score is None else detections


def _rescale_boxes(detections: Detections, scaled_size: tuple[int, int], size: tuple[int, ...]) -> Detections:
    factors = np.array([size[1] / scaled_size[1], size[0] / scaled_size[0]] * 2)
    return replace(detections, boxes_xyxy=clip_boxes(detections.boxes_xyxy * factors, size[1], size[0]))


def _detect_below_limit(detect: _Detector, info: ModelInfo, limit: int, image: np.ndarray) -> Detections:
    detections = detect(image)
    if not reaches_detection_limit(detections, limit):
        return detections
    height, width = image.shape[:2]
    if (edge := math.ceil(_SPLIT_FRACTION * max(height, width))) < _MIN_PART_SIZE:
        raise DataError(
            f'{info.name} reaches its limit of {limit} detections within {width} x {height} pixels, so '
            'plants would be lost. Increase --score, or use a model with a higher max_detections.'
        )

    def detect_part(part: np.ndarray) -> Detections:
        return _clean_detections(_detect_below_limit(detect, info, limit, part), part)

    layout = WindowLayout.from_window_size((height, width), (edge, edge), edge // 4)
    return _detect_in_layout(detect_part, image, layout, edge, info)


def _crop_image(image: np.ndarray, left: int, top: int, width: int, height: int) -> np.ndarray:
    return image[top : top + height, left : left + width]


def _list_spans(layout: WindowLayout, image_size: tuple[int, ...]) -> list[_Spans]:
    """Return the (start, end) of the rows and of the columns of ``layout``, clipped to ``image_size``."""
    return [
        [(start, min(start + layout.size[axis], image_size[axis])) for start in offsets]
        for axis, offsets in enumerate((layout.tops, layout.lefts))
    ]


def _iter_windows(read_window: WindowReader, rows: _Spans, columns: _Spans) -> Generator[np.ndarray | None]:
    for (top, bottom), (left, right) in product(rows, columns):
        yield read_window(left, top, right - left, bottom - top)


def _detect_in_layout(
    detect: _Detector, image: np.ndarray, layout: WindowLayout, tile_size: int, info: ModelInfo
) -> Detections:
    rows, columns = _list_spans(layout, image.shape)
    if len(rows) == len(columns) == 1:
        return detect(image)
    images = _iter_windows(partial(_crop_image, image), rows, columns)
    return _merge_windows(detect, images, rows, columns, tile_size, info)


def _merge_windows(
    detect: _Detector,
    images: Generator[np.ndarray | None],
    rows: _Spans,
    columns: _Spans,
    tile_size: float,
    info: ModelInfo,
) -> Detections:
    merger, grid = SeamMerger(rows, columns, tile_size), list(np.ndindex(len(rows), len(columns)))
    cells = track_progress(grid, 'Tiles') if len(grid) > _PROGRESS_WINDOW_THRESHOLD else grid
    with closing(images):  # after an exception, a thread must stop reading before the caller closes the file
        for (row, column), image in zip(cells, images, strict=True):
            if image is not None:
                merger.add_window(row, column, detect(image))
    return merger.merge_boxes(info.classes)
