"""Application zones as polygons and as a grid. Geometries are in WGS84 longitude and latitude."""

from dataclasses import dataclass, replace
from typing import Self

import cv2
import numpy as np
import rasterio
import rasterio.features
import shapely

from mmagri.core.errors import ConfigError
from mmagri.field.geometry.survey import Survey

_MAX_CELL_COUNT = 100_000_000
_MIN_BUFFER_M = 0.001  # gives an area to a plant that is drawn as a point
_MIN_AREA_DEG2 = 1e-16  # about 1 mm²


@dataclass(frozen=True, eq=False)
class Grid:
    """A binary application grid.

    Attributes:
        sprayed: (rows, columns) bool, north up.
        west: Longitude of the western edge.
        south: Latitude of the southern edge.
        cell_deg: Width and height of a cell.
    """

    sprayed: np.ndarray
    west: float
    south: float
    cell_deg: tuple[float, float]

    @property
    def transform(self) -> rasterio.Affine:
        """From column and row to longitude and latitude."""
        width, height = self.cell_deg
        return rasterio.Affine(width, 0, self.west, 0, -height, self.south + len(self.sprayed) * height)

    def rasterize_zone(self, zone: shapely.Geometry) -> np.ndarray:
        """Return the (rows, columns) bool mask of the cells that touch ``zone``."""
        cells = np.zeros(self.sprayed.shape, np.uint8)
        if polygons := _list_polygons(zone):
            rasterio.features.rasterize(polygons, out=cells, transform=self.transform, all_touched=True)
        return cells.view(bool)

    def sample_points(self, lonlat: np.ndarray) -> np.ndarray:
        """Return whether each of the (N, 2) points is in a sprayed cell. A point outside takes the nearest cell."""
        indices = ((lonlat - (self.west, self.south)) // self.cell_deg).astype(int)
        columns, rows = indices.clip(0, np.array(self.sprayed.shape[::-1]) - 1).T
        return self.sprayed[::-1][rows, columns]


@dataclass(frozen=True, eq=False)
class Prescription:
    """One application rate on a subset of a field, and zero elsewhere.

    Attributes:
        boundary: The outline of the field, for display on a terminal.
        extent: The area that gets an explicit rate. It has no holes, where a terminal would apply its default rate.
        field: The imaged ground within the boundary.
        sprayed: The area that receives ``rate_l_ha``.
        protected: The protected plants with their buffers.
        rate_l_ha: The application rate.
    """

    boundary: shapely.Geometry
    extent: shapely.Geometry
    field: shapely.Geometry
    sprayed: shapely.Geometry
    protected: shapely.Geometry
    rate_l_ha: float

    def to_polygons(self) -> list[tuple[shapely.Polygon, float]]:
        """Partition the extent into (polygon, rate) pairs without holes, which some terminals ignore."""
        zones = (self.sprayed, self.rate_l_ha), (self.extent.difference(self.sprayed), 0.0)
        return [(polygon, rate_l_ha) for zone, rate_l_ha in zones for polygon in _split_at_holes(zone)]

    def to_grid(self, cell_deg: tuple[float, float]) -> Grid:
        """Rasterize to cells of ``cell_deg`` (width, height).

        A cell is sprayed if it touches the sprayed area, and neither the protected area nor the field's exterior.
        """
        west, south, east, north = self.extent.bounds
        west, south = np.floor(np.array([west, south]) * 1e9) / 1e9  # the precision of ISOXML
        shape = compute_grid_shape((west, south, east, north), cell_deg)
        grid = Grid(np.zeros(shape, bool), float(west), float(south), cell_deg)
        exterior = shapely.box(west, south, east, north).buffer(2 * max(cell_deg)).difference(self.field)
        is_excluded = grid.rasterize_zone(self.protected) | grid.rasterize_zone(exterior)
        return replace(grid, sprayed=grid.rasterize_zone(self.sprayed) & ~is_excluded)

    def restrict_to_grid(self, grid: Grid) -> Self:
        """Remove the sprayed area that is neither in nor next to a sprayed cell of ``grid``.

        Such an area is too narrow for a cell, as between two protected plants.
        """
        is_reachable = cv2.dilate(grid.sprayed.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        is_omitted = grid.rasterize_zone(self.sprayed) & ~is_reachable
        if not is_omitted.any():
            return self
        regions = rasterio.features.shapes(is_omitted.view(np.uint8), is_omitted, transform=grid.transform)
        omitted = shapely.MultiPolygon([shapely.geometry.shape(region) for region, _ in regions])
        return replace(self, sprayed=shapely.MultiPolygon(_list_polygons(self.sprayed.difference(omitted))))


def fill_holes(geometry: shapely.Geometry) -> shapely.Geometry:
    """Return the area within the outer rings of a polygon or multipolygon."""
    return shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(geometry))))


def intersect_polygons(first: shapely.Geometry, second: shapely.Geometry) -> shapely.MultiPolygon:
    """Return the common area of two geometries, without the lines and points at which they only touch."""
    return shapely.MultiPolygon(_list_polygons(first.intersection(second)))


def compute_cell_degrees(survey: Survey, cell_m: float) -> tuple[float, float]:
    """Compute the width and height, in degrees, of a square of ``cell_m`` at the center of ``survey``."""
    center, corner = survey.from_meters(np.array([[0, 0], [cell_m, cell_m]]))
    return float(corner[0] - center[0]), float(corner[1] - center[1])


def compute_grid_shape(bounds: tuple[float, ...], cell_deg: tuple[float, float]) -> tuple[int, int]:
    """Compute (rows, columns) of a grid of ``cell_deg`` over ``bounds`` (west, south, east, north)."""
    column_count, row_count = np.ceil(np.subtract(bounds[2:], bounds[:2]) / cell_deg).astype(int).tolist()
    if (cell_count := row_count * column_count) > _MAX_CELL_COUNT:
        raise ConfigError(
            f'The grid would have {cell_count:,} cells; the limit is {_MAX_CELL_COUNT:,}. Increase --cell.'
        )
    return row_count, column_count


def buffer_plants(survey: Survey, plants: np.ndarray, buffer_m: float) -> shapely.Geometry:
    """Return the union of the (N,) geometries ``plants``, each buffered by ``buffer_m`` in ``survey``'s projection."""
    # Square corners keep the full distance with far fewer vertices than round corners.
    buffered = shapely.buffer(
        shapely.transform(plants, survey.to_meters),
        max(buffer_m, _MIN_BUFFER_M),
        join_style='mitre',
        cap_style='square',
    )
    merged = shapely.disjoint_subset_union_all(buffered).simplify(1e-4)
    return shapely.make_valid(shapely.transform(merged, survey.from_meters), method='structure', keep_collapsed=False)


def _list_polygons(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    return [polygon for polygon in shapely.get_parts(geometry) if polygon.area > _MIN_AREA_DEG2]


def _split_at_holes(geometry: shapely.Geometry) -> list[shapely.Polygon]:
    """Split each polygon along the meridian through its median hole, until no polygon has a hole."""
    polygons, pending = [], _list_polygons(geometry)
    while pending:
        polygon = pending.pop()
        rings = shapely.get_rings(polygon)
        holes = rings[1:][shapely.area(shapely.polygons(rings[1:])) > _MIN_AREA_DEG2]
        if not len(holes):
            polygons.append(shapely.Polygon(rings[0]))
            continue
        longitude = np.sort(shapely.bounds(holes)[:, ::2].mean(axis=1))[len(holes) // 2]
        west, south, east, north = np.add(polygon.bounds, (-1e-6, -1e-6, 1e-6, 1e-6))
        for half in shapely.box([west, longitude], south, [longitude, east], north):
            pending += _list_polygons(polygon.intersection(half))
    return polygons
