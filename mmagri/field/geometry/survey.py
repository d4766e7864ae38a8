"""Georeferenced imagery of a field: what counts and maps need from an orthomosaic or a flight."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
import pyproj
import shapely

from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.field.geometry.geojson import PlantFeatures
from mmagri.inference.predictor import Predictor
from mmagri.structures.results.field import FlightSummary

PREVIEW_SIZE = 2000


class Survey(ABC):
    """Imagery with a pixel grid on the ground. Lengths are in a local transverse Mercator projection of true scale.

    Attributes:
        path: The file or directory.
        pixel_m: The ground sample distance.
        datum_error_m: The accuracy of the transformation to WGS84; infinite if unknown.
        flight: For geotagged images, the outcome of their alignment.
    """

    path: Path
    pixel_m: float
    datum_error_m: float = 0.0
    flight: FlightSummary | None = None

    def _set_origin(self, longitude: float, latitude: float) -> None:
        self._local_projection = pyproj.Proj(proj='tmerc', lon_0=longitude, lat_0=latitude, ellps='WGS84')

    def to_meters(self, lonlat: np.ndarray) -> np.ndarray:
        """Convert (..., 2) longitude and latitude to meters east and north of the survey's center."""
        return np.stack(self._local_projection(lonlat[..., 0], lonlat[..., 1]), axis=-1)

    def from_meters(self, positions_m: np.ndarray) -> np.ndarray:
        """Invert :meth:`to_meters`."""
        return np.stack(self._local_projection(positions_m[..., 0], positions_m[..., 1], inverse=True), axis=-1)

    def compute_area_m2(self, geometry: shapely.Geometry) -> float:
        """Compute the area of a ``geometry`` in longitude and latitude."""
        return shapely.transform(geometry, self.to_meters).area

    def clip_boundary(self, boundary: shapely.Geometry, boundary_path: Path) -> shapely.MultiPolygon:
        """Return the imaged ground within ``boundary``, which was read from ``boundary_path``."""
        parts = shapely.get_parts(boundary.intersection(self.footprint))
        field = shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
        if field.is_empty:
            raise DataError(f'--boundary {boundary_path} does not overlap {self.path}. Check that both show one field.')
        if (uncovered_fraction := 1 - field.area / boundary.area) > 0.01:
            logger.warning(f'{uncovered_fraction:.0%} of --boundary is masked or not imaged, and is excluded.')
        return field

    def write_coverage(self, directory: Path) -> None:  # noqa: B027
        """Write the files that show how the imagery was put together to ``directory``. An orthomosaic has none."""

    @cached_property
    @abstractmethod
    def footprint(self) -> shapely.Geometry:
        """The imaged ground, in longitude and latitude. Masked and unimaged areas within it are holes."""

    @abstractmethod
    def to_lonlat(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Convert (..., 2) pixel coordinates, with (0, 0) at the outer corner, to WGS84 longitude and latitude."""

    @abstractmethod
    def to_pixels(self, lonlat: np.ndarray) -> np.ndarray:
        """Invert :meth:`to_lonlat`."""

    @abstractmethod
    def read_preview(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a reduced BGR image, and its (x, y) scale relative to the pixel grid."""

    @abstractmethod
    def select_tile_size(self, predictor: Predictor, tile: int | str | None) -> int | None:
        """Return the tile size in pixels for the value of ``--tile``, or None for whole images."""

    @abstractmethod
    def locate_plants(
        self, predictor: Predictor, tile_size: int | None, thresholds: Mapping[str, float]
    ) -> tuple[PlantFeatures, np.ndarray]:
        """Detect N plants, without a detection limit and with a box for each plausible class.

        Plants between the model's own threshold and a higher one are included, so that a map can protect them.

        Args:
            predictor: The model.
            tile_size: From :meth:`select_tile_size`.
            thresholds: The score at which a plant counts, by class name.

        Returns:
            The plants, with boxes in the pixel grid, and the (N,) mask that selects each counted plant once.
        """
