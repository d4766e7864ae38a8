"""Nadir images of a field, north up, with the boxes of its crop."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from mmagri.synthetic.field import RIDGE_PITCH_M, Field
from mmagri.synthetic.hash_rng import HashRng
from mmagri.synthetic.shapes import Shapes, build_crop_shapes, build_litter_shapes, build_weed_shapes

PIXEL_M = 0.002
MAX_RENDER_SIZE_PX = 2048  # keeps the number of plants in an image within one byte
_MIN_VISIBLE_FRACTION = 1 / 3
_COARSE_STEP_PX = 8  # low-frequency shading is computed on a grid of this many pixels
_REACH_M = 0.2  # of a leaf or its shadow, from the plant's center
_SUBPIXEL_BITS = 4
_LENS_BLUR = np.array([0.16, 0.68, 0.16])


@dataclass(frozen=True)
class Scene:
    """A BGR image, and the (N, 4) tight boxes of the crop plants that are at least one third visible in it."""

    image: np.ndarray
    boxes_xyxy: np.ndarray


def render_scene(field: Field, left: int, top: int, width: int, height: int) -> Scene:
    """Render a window of the field. Pixel (x, y) has its corner ``x`` pixels east and ``y`` south of the origin."""
    if max(width, height) > MAX_RENDER_SIZE_PX:
        raise ValueError(f'width and height must be at most {MAX_RENDER_SIZE_PX} px, got {width} x {height}.')
    # The buffer lies on the coarse grid and has a margin, so that adjacent windows join without a seam.
    x, y = (left // _COARSE_STEP_PX - 1) * _COARSE_STEP_PX, (top // _COARSE_STEP_PX - 1) * _COARSE_STEP_PX
    size = ((height // _COARSE_STEP_PX + 4) * _COARSE_STEP_PX, (width // _COARSE_STEP_PX + 4) * _COARSE_STEP_PX)
    west, north = x * PIXEL_M - _REACH_M, -y * PIXEL_M + _REACH_M
    bounds = west, north - size[0] * PIXEL_M - 2 * _REACH_M, west + size[1] * PIXEL_M + 2 * _REACH_M, north
    crop = build_crop_shapes(field, field.sample_crop(bounds))
    plants = [
        crop,
        *(build_weed_shapes(field, k, field.sample_scattered(k, bounds)) for k in ('grass', 'rosette', 'seedling')),
    ]
    litter = [build_litter_shapes(field, kind, field.sample_scattered(kind, bounds)) for kind in ('stone', 'straw')]

    shadow = np.zeros(size, np.uint8)
    for shapes, length in zip(plants + litter, (1, 0.8, 0.35, 0.25, 0.15, 0.1), strict=True):
        for outline in _to_fixed_point(shapes.outlines_m[:, ::2] + length * field.shadow_m, x, y):
            cv2.fillConvexPoly(shadow, outline, (255,), cv2.LINE_8, _SUBPIXEL_BITS)
    buffer = _render_soil(field, x, y, cv2.blur(shadow, (5, 5)))
    _paint_shapes(buffer, plants + litter, x, y)

    window = np.s_[top - y : top - y + height, left - x : left - x + width]
    boxes = _compute_visible_boxes(crop, buffer[window][..., 3], left, top)
    image = cv2.sepFilter2D(cv2.cvtColor(buffer, cv2.COLOR_BGRA2BGR), -1, _LENS_BLUR, _LENS_BLUR)
    return Scene(np.ascontiguousarray(_apply_lighting(field, image, x, y)[window]), boxes)


def _to_fixed_point(points_m: np.ndarray, left: int, top: int) -> np.ndarray:
    """Convert ground positions to OpenCV's fixed-point pixel centers, shape (..., 2)."""
    xy = np.stack([points_m.real, -points_m.imag], axis=-1) / PIXEL_M - 0.5
    return ((xy * 2**_SUBPIXEL_BITS).round() - np.array([left, top]) * 2**_SUBPIXEL_BITS).astype(np.int32)


def _paint_shapes(buffer: np.ndarray, shape_groups: list[Shapes], left: int, top: int) -> None:
    """Paint shapes from the lowest up. The fourth channel gets the 1-based index of the topmost crop plant."""
    strokes: list[tuple] = []
    for shapes in shape_groups:
        whole, half = shapes.colors[:, 0], shapes.colors[:, 1]
        plant_number = (shapes.owner + 1) * (shapes is shape_groups[0])
        colors = [np.c_[color, plant_number].tolist() for color in (whole, half, whole * 0.62, whole * 1.12 + 14)]
        outlines, ribs = _to_fixed_point(shapes.outlines_m, left, top), _to_fixed_point(shapes.ribs_m, left, top)
        strokes += zip(shapes.height.tolist(), outlines, ribs, *colors, strict=True)
    for _, outline, rib, whole, half, edge, vein in sorted(strokes, key=lambda stroke: stroke[0]):
        cv2.fillPoly(buffer, [outline], whole, cv2.LINE_8, _SUBPIXEL_BITS)
        cv2.fillPoly(buffer, [outline[:9]], half, cv2.LINE_8, _SUBPIXEL_BITS)
        if len(rib):
            cv2.polylines(buffer, [outline], True, edge, 1, cv2.LINE_8, _SUBPIXEL_BITS)
            cv2.polylines(buffer, [rib], False, vein, 1, cv2.LINE_8, _SUBPIXEL_BITS)


def _compute_visible_boxes(crop: Shapes, topmost_plant: np.ndarray, left: int, top: int) -> np.ndarray:
    """Return the boxes, clipped to the window, of the plants that are at least ``_MIN_VISIBLE_FRACTION`` visible."""
    outlines, boxes = _to_fixed_point(crop.outlines_m, left, top), []
    for plant in np.unique(crop.owner):
        leaves = outlines[crop.owner == plant]
        low, high = leaves.min(axis=(0, 1)) >> _SUBPIXEL_BITS, (leaves.max(axis=(0, 1)) >> _SUBPIXEL_BITS) + 2
        (x1, y1), (x2, y2) = np.clip([low, high], 0, topmost_plant.shape[::-1])
        if not (visible := np.count_nonzero(topmost_plant[y1:y2, x1:x2] == plant + 1)):
            continue
        full_mask = np.zeros((high - low)[::-1], np.uint8)
        for leaf in leaves - (low << _SUBPIXEL_BITS):
            cv2.fillPoly(full_mask, [leaf], (1,), cv2.LINE_8, _SUBPIXEL_BITS)
        if visible >= _MIN_VISIBLE_FRACTION * np.count_nonzero(full_mask):
            x, y, width, height = cv2.boundingRect(full_mask[y1 - low[1] : y2 - low[1], x1 - low[0] : x2 - low[0]])
            boxes.append((x1 + x, y1 + y, x1 + x + width, y1 + y + height))
    return np.array(boxes, np.float32).reshape(-1, 4)


@cache
def _build_noise_tile(size_px: int, finest: float, coarsest: float) -> np.ndarray:
    """Return a periodic noise tile of unit variance, with features from ``finest`` to ``coarsest`` pixels."""
    white = (
        HashRng.from_coordinates(size_px, np.arange(size_px * size_px)).draw_uniform(-1, 1).reshape(size_px, size_px)
    )
    frequency = np.hypot(np.fft.fftfreq(size_px)[:, None], np.fft.rfftfreq(size_px))
    gain = np.exp(-((frequency * finest) ** 2)) / (frequency + 1 / coarsest) ** 1.3
    gain[0, 0] = 0
    tile = np.fft.irfft2(np.fft.rfft2(white) * gain, (size_px, size_px))
    return (tile / tile.std()).astype(np.float32)


@cache
def _build_textures() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return three tiles centered on 128: the soil's east and south gradients, and a fine intensity noise."""
    lumps = _build_noise_tile(750, 9, 25)
    relief = 0.7 * _build_noise_tile(750, 2, 40) + 1.3 * (lumps - 0.4).clip(min=0) ** 0.7
    east, south = (np.roll(relief, -1, axis) - np.roll(relief, 1, axis) for axis in (1, 0))
    tiles = 128 - 17 * east, 128 - 17 * south, 128 + 6.5 * _build_noise_tile(512, 1, 20)
    east, south, mottle = (tile.clip(0, 255).astype(np.uint8) for tile in tiles)
    return east, south, mottle


def _crop_periodic(tile: np.ndarray, left: int, top: int, size: tuple[int, ...]) -> np.ndarray:
    """Return a window of the plane that ``tile`` covers periodically."""
    left, top = left % tile.shape[1], top % tile.shape[0]
    below, right = max(0, top + size[0] - tile.shape[0]), max(0, left + size[1] - tile.shape[1])
    return np.pad(tile, ((0, below), (0, right)), 'wrap')[top : top + size[0], left : left + size[1]]


def _crop_coarse_noise(field: Field, tile: np.ndarray, left: int, top: int, size: tuple[int, ...]) -> np.ndarray:
    """Return a window of ``tile`` on the coarse grid, at an offset drawn from the field's seed."""
    x, y = HashRng.from_coordinates(field.seed, len(tile), np.arange(2)).draw_uniform(0, len(tile)).astype(int)
    return _crop_periodic(
        tile,
        left // _COARSE_STEP_PX + x,
        top // _COARSE_STEP_PX + y,
        (size[0] // _COARSE_STEP_PX, size[1] // _COARSE_STEP_PX),
    )


def _upsample_coarse(coarse: np.ndarray) -> np.ndarray:
    return cv2.resize(coarse.clip(0, 255).astype(np.uint8), None, fx=_COARSE_STEP_PX, fy=_COARSE_STEP_PX)


def _render_soil(field: Field, left: int, top: int, shadow: np.ndarray) -> np.ndarray:
    """Render bare soil under the plants' shadows: BGR, and a fourth channel of zeros."""
    damp = _crop_coarse_noise(field, _build_noise_tile(405, 3, 90), left, top, shadow.shape)
    rows, columns = np.ogrid[: damp.shape[0], : damp.shape[1]]
    position_m = (left + (columns + 0.5) * _COARSE_STEP_PX - 1j * (top + (rows + 0.5) * _COARSE_STEP_PX)) * PIXEL_M
    phase = 2 * np.pi * field.compute_row_offset(position_m) / RIDGE_PITCH_M + 0.07 * damp
    furrow = ((1 - np.cos(phase)) / 2) ** 4
    sun = field.shadow_m / abs(field.shadow_m)
    flank = np.sin(phase) * np.sqrt(furrow) * field.compute_row_offset(np.array(sun))
    shade = _upsample_coarse(128 * (1.08 - 0.3 * furrow - 0.45 * field.sunshine * flank + 0.045 * damp))

    east, south = (
        _crop_periodic(tile, left + field.seed % 743, top + field.seed % 701, shadow.shape)
        for tile in _build_textures()[:2]
    )
    clods = cv2.addWeighted(east, -sun.real, south, sun.imag, 128 * (1 + sun.real - sun.imag))
    shade = cv2.multiply(shade, clods, scale=1 / 128)
    shade = cv2.multiply(shade, cv2.convertScaleAbs(shadow, alpha=-0.55 * field.sunshine, beta=255), scale=1 / 255)
    return cv2.merge([cv2.convertScaleAbs(shade, alpha=value / 128) for value in (*field.soil_bgr, 0)])


def _apply_lighting(field: Field, image: np.ndarray, left: int, top: int) -> np.ndarray:
    """Apply the intensity noise, the light color, and the broad shadows of objects outside the image."""
    cover = _crop_coarse_noise(field, _build_noise_tile(375, 45, 300), left, top, image.shape)
    broad = _upsample_coarse(128 * (1.04 - 0.36 * field.sunshine * ((cover - 0.7) * 5).clip(0, 1)))
    light = cv2.multiply(broad, _crop_periodic(_build_textures()[2], left, top, image.shape), scale=1 / 128)
    return cv2.multiply(image, cv2.merge([cv2.convertScaleAbs(light, alpha=g) for g in field.light_bgr]), scale=1 / 128)
