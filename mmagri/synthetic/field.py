"""An unbounded field: the positions of its plants and litter, and its lighting.

A position is a complex number of meters, east + i north.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mmagri.synthetic.hash_rng import HashRng

RIDGE_PITCH_M = 0.96
ROW_GAP_M = 0.38  # between the two rows of a ridge
PLANT_SPACING_M = 0.3
MISSING_PROBABILITY = 0.08

# For each scattered object type: the size of the grid cell that holds at most one, and the range of its radius.
_SCATTERED_TYPES = {
    'grass': (0.23, 0.07, 0.14),
    'rosette': (0.19, 0.04, 0.095),
    'seedling': (0.17, 0.012, 0.028),
    'stone': (0.15, 0.003, 0.016),
    'straw': (0.2, 0.015, 0.06),
}
WEEDS = ('grass', 'rosette')
type Bounds = tuple[float, float, float, float]


@dataclass(frozen=True)
class FieldObjects:
    """Objects of one type: their positions (N,), radii (N,) and the random streams that determine their shapes."""

    position_m: np.ndarray
    radius_m: np.ndarray
    rng: HashRng


@dataclass(frozen=True)
class Field:
    """Ridges that each carry two staggered rows of crop. One ridge passes through the origin.

    Attributes:
        seed: Determines every plant, weed and stone.
        row_angle: Direction of the rows, in radians counterclockwise from north.
        vigor: Scales the crop.
        weediness: The probability that a grid cell holds a weed.
        soil_bgr: Color of dry soil.
        leaf_bgr: Color of crop and weeds alike.
        light_bgr: Gain of each channel.
        shadow_m: The offset of a leaf's shadow.
        sunshine: From 0 (overcast) to 1 (hard shadows).
    """

    seed: int
    row_angle: float
    vigor: float
    weediness: float
    soil_bgr: tuple[float, ...]
    leaf_bgr: tuple[float, ...]
    light_bgr: tuple[float, ...]
    shadow_m: complex
    sunshine: float

    @classmethod
    def from_seed(cls, seed: int, row_angle: float | None = None) -> Self:
        """Draw the soil, the lighting and, unless ``row_angle`` is set, the row direction from ``seed``."""
        rng = HashRng.from_coordinates(seed).spawn_children(np.array([11]))[0]
        angle, vigor, weeds, red, pale, yellow, gain, warmth, sun, low_sun, sunshine = rng.draw_uniform().tolist()
        soil = (np.array([98, 122, 146]) + red * np.array([-16, -11, 2])) * (0.82 + 0.33 * pale)
        return cls(
            seed=seed,
            row_angle=np.pi * (angle - 0.5) if row_angle is None else row_angle,
            vigor=0.92 + 0.16 * vigor,
            weediness=0.42 + 0.28 * weeds,
            soil_bgr=tuple(soil),
            leaf_bgr=tuple(np.array([66, 132, 72]) + yellow * np.array([-14, 10, 24])),
            light_bgr=tuple((0.85 + 0.3 * gain) * (1 + (warmth - 0.5) * np.array([-0.14, 0, 0.1]))),
            shadow_m=complex((0.012 + 0.022 * low_sun) * np.exp(2j * np.pi * sun)),
            sunshine=0.35 + 0.65 * sunshine,
        )

    def compute_row_offset(self, position_m: np.ndarray) -> np.ndarray:
        """Return the distance in meters to the right of the ridge through the origin."""
        return (position_m * np.exp(-1j * self.row_angle)).real

    def sample_crop(self, bounds_m: Bounds) -> FieldObjects:
        """Return the crop plants whose stems are within ``bounds_m`` (west, south, east, north)."""
        rotation = np.exp(1j * self.row_angle)
        west, south, east, north = bounds_m
        corners = (np.array([west, east, west, east]) + 1j * np.array([south, south, north, north])) / rotation
        row, plant_index = _list_grid_cells(corners, RIDGE_PITCH_M / 2, PLANT_SPACING_M)
        rng = HashRng.from_coordinates(self.seed, 0, row, plant_index)
        across = row // 2 * RIDGE_PITCH_M + (row % 2 - 0.5) * ROW_GAP_M + rng.draw_uniform(-0.02, 0.02)
        along = (plant_index + row % 2 / 2) * PLANT_SPACING_M + rng.draw_uniform(-0.025, 0.025)
        radius = rng.draw_uniform(0.088, 0.145) * self.vigor
        return _select_objects(bounds_m, (across + 1j * along) * rotation, radius, rng, 1 - MISSING_PROBABILITY)

    def sample_scattered(self, kind: str, bounds_m: Bounds) -> FieldObjects:
        """Return the objects of one ``kind`` of weed or litter within ``bounds_m``."""
        cell, min_radius, max_radius = _SCATTERED_TYPES[kind]
        west, south, east, north = bounds_m
        column, row = _list_grid_cells(np.array([west + 1j * south, east + 1j * north]), cell, cell)
        rng = HashRng.from_coordinates(self.seed, 1 + list(_SCATTERED_TYPES).index(kind), column, row)
        position = (column + rng.draw_uniform() + 1j * (row + rng.draw_uniform())) * cell
        radius = min_radius + (max_radius - min_radius) * rng.draw_uniform() ** 1.5
        return _select_objects(bounds_m, position, radius, rng, self.weediness if kind in WEEDS else 0.6)


def _list_grid_cells(corners: np.ndarray, width: float, height: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the column and row of each grid cell that covers ``corners``, with a margin of one cell."""
    columns = np.arange(int(corners.real.min() // width) - 1, int(corners.real.max() // width) + 3)
    rows = np.arange(int(corners.imag.min() // height) - 1, int(corners.imag.max() // height) + 2)
    return np.repeat(columns, len(rows)), np.tile(rows, len(columns))


def _select_objects(
    bounds_m: Bounds, position_m: np.ndarray, radius_m: np.ndarray, rng: HashRng, probability: float
) -> FieldObjects:
    west, south, east, north = bounds_m
    x, y = position_m.real, position_m.imag
    keep = (rng.draw_uniform() < probability) & (west <= x) & (x < east) & (south <= y) & (y < north)
    return FieldObjects(position_m[keep], radius_m[keep], rng[keep])
