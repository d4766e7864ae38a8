"""Georeferencing of orthomosaics. :mod:`mmagri.io.rasters` reads their pixels."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

import numpy as np
import pyproj
import shapely

from mmagri.core.errors import ConfigError, DataError
from mmagri.field.geometry.association import select_best_classes
from mmagri.field.geometry.camera import project_points
from mmagri.field.geometry.datum import build_wgs84_transformer, estimate_datum_error_m
from mmagri.field.geometry.footprint import CHUNK_SIZE, find_imaged_region
from mmagri.field.geometry.geojson import PlantFeatures
from mmagri.field.geometry.survey import PREVIEW_SIZE, Survey
from mmagri.field.geometry.survey_options import SurveyOptions
from mmagri.field.thresholds import get_listing_thresholds, select_confident
from mmagri.inference.predictor import Predictor
from mmagri.inference.scale import select_tile_size
from mmagri.inference.tiling import detect_tiled, get_window_size
from mmagri.inference.vegetation import DEFAULT_TILE_SIZE, VegetationPredictor
from mmagri.io.rasters import MaskedImage, Raster, open_raster
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import MAX_TILE_SIZE

_MAX_SEGMENT_M = 20  # a straight edge is curved in longitude and latitude


class NotGeoreferencedError(DataError):
    """A raster has no CRS or no geotransform."""


@contextmanager
def open_mosaic(path: Path, white_level: int | None = None, options: SurveyOptions | None = None) -> Iterator[Mosaic]:
    """Open the GeoTIFF at ``path``. ``white_level`` is the model's scale for samples of more than 8 bits."""
    options = options or SurveyOptions()
    with open_raster(path, white_level, options.bands, options.white_level) as raster:
        yield Mosaic(raster)


class Mosaic(Survey):
    """A georeferenced raster whose pixels are square on the ground.

    A file with non-square pixels, as is common in a geographic CRS, is resampled vertically when read.

    Args:
        raster: An open raster.

    Attributes:
        width: In pixels.
        height: In resampled pixels.
    """

    def __init__(self, raster: Raster) -> None:
        self.path, self._raster = raster.path, raster
        if not raster.is_georeferenced:
            raise NotGeoreferencedError(f'{self.path} is not georeferenced. Export it as a GeoTIFF with its CRS.')
        try:
            self._crs_to_lonlat = build_wgs84_transformer(crs := pyproj.CRS.from_wkt(raster.crs.to_wkt()))
        except pyproj.exceptions.ProjError as error:
            raise DataError(f'The CRS of {self.path} has no transformation to WGS84: {error}') from error
        self._pixels_to_crs = np.reshape(raster.transform, (3, 3))
        # The center pixel, and its neighbors in x and y.
        lonlat = self.to_lonlat(np.array([raster.width / 2, raster.height / 2]) + np.array([[0, 0], [1, 0], [0, 1]]))
        if not (abs(lonlat) <= (360, 90)).all():
            raise DataError(
                f'{self.path} is outside the domain of its CRS, {raster.crs}. Export it with the correct CRS.'
            )
        center_xy = project_points(self._pixels_to_crs, np.array([raster.width / 2, raster.height / 2]))
        self.datum_error_m = estimate_datum_error_m(crs, *center_xy)
        self._set_origin(*lonlat[0])
        self.pixel_m, pixel_height_m = np.linalg.norm(self.to_meters(lonlat[1:]), axis=1).tolist()
        y_scale = pixel_height_m / self.pixel_m if abs(pixel_height_m / self.pixel_m - 1) > 0.02 else 1
        self.width, self.height = raster.width, round(raster.height * y_scale)
        self._pixels_to_crs[:, 1] *= raster.height / self.height

    def to_lonlat(self, pixels_xy: np.ndarray) -> np.ndarray:
        crs_xy = project_points(self._pixels_to_crs, pixels_xy)
        return np.stack(self._crs_to_lonlat.transform(crs_xy[..., 0], crs_xy[..., 1]), axis=-1)

    def to_pixels(self, lonlat: np.ndarray) -> np.ndarray:
        crs_xy = self._crs_to_lonlat.transform(lonlat[..., 0], lonlat[..., 1], direction='INVERSE')
        return project_points(np.linalg.inv(self._pixels_to_crs), np.stack(crs_xy, axis=-1))

    def select_tile_size(self, predictor: Predictor, tile: int | str | None) -> int:
        if tile == 'off':
            if (size := max(self.width, self.height)) > MAX_TILE_SIZE:
                raise ConfigError(f'--tile off reads {self.path} whole, but its {size} px exceed {MAX_TILE_SIZE}.')
            return size
        if tile in (None, 'auto') and isinstance(predictor, VegetationPredictor):
            return DEFAULT_TILE_SIZE
        return select_tile_size(predictor, tile, self._read_tile, self.width, self.height, self.pixel_m)

    def locate_plants(
        self, predictor: Predictor, tile_size: int | None, thresholds: Mapping[str, float]
    ) -> tuple[PlantFeatures, np.ndarray]:
        min_scores = get_listing_thresholds(predictor.info, thresholds)
        predictor = predictor.without_detection_limit(separate_classes=True)
        detections = self.detect_plants(predictor, tile_size or max(self.width, self.height), min(min_scores.values()))
        detections = detections.filter_by_score(min_scores)
        is_confident = select_confident(detections, thresholds)
        is_counted = is_confident & self._select_imaged_boxes(detections.boxes_xyxy)
        is_counted[is_counted] = select_best_classes(detections[is_counted])
        polygons = shapely.transform(shapely.box(*detections.boxes_xyxy.astype(float).T), self.to_lonlat)
        return PlantFeatures(polygons, detections, ~is_confident), is_counted

    def detect_plants(self, predictor: Predictor, tile_size: int, score: float | None = None) -> Detections:
        """Run tiled detection, and return boxes in the mosaic's pixels. ``score`` defaults to the model's."""
        with self._raster.limit_cache(get_window_size(predictor, tile_size)[0]):
            return detect_tiled(predictor, self._read_tile, self.width, self.height, tile_size, score, exhaustive=True)

    def _read_window(self, left: int, top: int, width: int, height: int) -> MaskedImage:
        y_scale = self._raster.height / self.height
        return self._raster.read_window(left, top * y_scale, width, height * y_scale, (height, width))

    def _read_tile(self, left: int, top: int, width: int, height: int) -> np.ndarray | None:
        image, valid_mask = self._read_window(left, top, width, height)
        return image if valid_mask.any() else None

    @cached_property
    def _preview(self) -> MaskedImage:
        scale = min(1, PREVIEW_SIZE / max(self.width, self.height))
        return self._raster.read_preview((max(1, round(self.height * scale)), max(1, round(self.width * scale))))

    def read_preview(self) -> tuple[np.ndarray, np.ndarray]:
        image, valid_mask = self._preview
        image = image.copy()
        if self._raster.dtype != 'uint8' and valid_mask.any():  # reflectance is too dark to check by eye
            gain = 255 / max(1, np.percentile(image[valid_mask], 99.9))
            image[valid_mask] = (image[valid_mask] * gain).clip(max=255)
        return image, np.array([image.shape[1] / self.width, image.shape[0] / self.height])

    @cached_property
    def _imaged_region(self) -> shapely.Geometry:
        with self._raster.limit_cache(CHUNK_SIZE):
            region = find_imaged_region(self._read_window, self.width, self.height, self.pixel_m)
        if region.is_empty:
            raise DataError(f'{self.path} has no valid pixel. Export the orthomosaic again.')
        shapely.prepare(region)
        return region

    @cached_property
    def footprint(self) -> shapely.Geometry:
        return shapely.transform(self._imaged_region.segmentize(_MAX_SEGMENT_M / self.pixel_m), self.to_lonlat)

    def _select_imaged_boxes(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """Return the (N,) mask of the (N, 4) pixel boxes that lie mostly on imaged ground."""
        fractions = np.array([1, 3, 5]) / 6
        x, y = (boxes_xyxy[:, [axis]] * (1 - fractions) + boxes_xyxy[:, [axis + 2]] * fractions for axis in (0, 1))
        return shapely.intersects_xy(self._imaged_region, x[:, None], y[:, :, None]).mean(axis=(1, 2)) > 0.5
