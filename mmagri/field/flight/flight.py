"""A directory of geotagged images as a survey."""

import math
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
import shapely

from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.field.flight.alignment import align_images
from mmagri.field.flight.cameras import AlignedImage, to_complex, to_xy
from mmagri.field.flight.composite import draw_composite
from mmagri.field.flight.sightings import merge_sightings, project_detections
from mmagri.field.geometry.geojson import PlantFeatures, write_features
from mmagri.field.geometry.survey import PREVIEW_SIZE, Survey
from mmagri.field.image_scale import select_image_tile_size
from mmagri.field.thresholds import get_listing_thresholds, select_confident
from mmagri.inference.predictor import Predictor
from mmagri.inference.sources import find_sources
from mmagri.inference.tiling import apply_per_class_nms, detect_exhaustively
from mmagri.io.geotags import Geotag, read_geotag
from mmagri.io.images import is_image, read_image, write_image
from mmagri.structures.detections import Detections
from mmagri.structures.results.field import FlightSummary

_MAX_TILT_DEG = 30
_MAX_FAILED_FRACTION = 0.25
_MAX_RADIUS_M = 10_000
_LISTED_FAILURE_COUNT = 5
_OUTLINE_BGR = (0, 255, 255)


class Flight(Survey):
    """Aligned images. Their pixel grid is north up, at the median ground sample distance.

    Args:
        path: The directory, which is searched recursively.
        gps_error_m: See :func:`mmagri.count`.
        white_level: The model's scale for samples of more than 8 bits.

    Attributes:
        images: The usable images.
    """

    def __init__(self, path: Path, gps_error_m: float | None = None, white_level: int | None = None) -> None:
        self.path, self._white_level = path, white_level
        geotags, failures = _read_geotags(path)
        image_count = len(geotags) + len(failures)
        self._validate_failures(failures, image_count)
        lonlat = np.array([(geotag.longitude, geotag.latitude) for geotag in geotags])
        self._set_origin(*np.percentile(lonlat, 50, axis=0, method='nearest'))
        positions_m = to_complex(self.to_meters(lonlat))
        if not (distances_m := abs(positions_m)).max() <= _MAX_RADIUS_M:
            raise DataError(
                f'{geotags[distances_m.argmax()].path} is more than {_MAX_RADIUS_M // 1000} km from the other images. '
                'Give a directory with the images of one field.'
            )
        alignment = align_images(geotags, positions_m, gps_error_m, white_level)
        self._validate_failures(failures := failures + alignment.failures, image_count)
        if failures:
            logger.warning(f'{len(failures)} of {image_count} images are skipped:{_format_failures(failures)}')
        self.images = alignment.images
        self.pixel_m = float(np.median([image.pixel_m for image in self.images]))
        outlines_m = shapely.polygons([to_xy(image.compute_outline()) for image in self.images])
        self._outlines_m = shapely.STRtree(shapely.make_valid(outlines_m, method='structure'))
        west, south, east, north = shapely.total_bounds(outlines_m)
        self._corner_m, self._size_m = complex(west, north), np.array([east - west, north - south])
        self.flight = FlightSummary(
            images=len(self.images),
            skipped_images=len(failures),
            ground_sample_distance_m=round(self.pixel_m, 5),
            alignment_error_m=round(alignment.alignment_error_m, 3),
            position_error_m=math.ceil(alignment.position_error_m * 100) / 100,
        )

    def _validate_failures(self, failures: list[str], image_count: int) -> None:
        if len(failures) > _MAX_FAILED_FRACTION * image_count:
            raise DataError(
                f'{len(failures)} of the {image_count} images in {self.path} are unusable. Give the original images of '
                f'one flight, sharp and with an overlap of at least 60%.{_format_failures(failures)}'
            )

    def to_lonlat(self, pixels_xy: np.ndarray) -> np.ndarray:
        return self.from_meters(to_xy(self._corner_m + np.conj(to_complex(pixels_xy)) * self.pixel_m))

    def to_pixels(self, lonlat: np.ndarray) -> np.ndarray:
        return self._convert_to_pixels(self.to_meters(lonlat))

    def _convert_to_pixels(self, positions_m: np.ndarray) -> np.ndarray:
        return to_xy(np.conj(to_complex(positions_m) - self._corner_m) / self.pixel_m)

    @cached_property
    def footprint(self) -> shapely.Geometry:
        return shapely.transform(shapely.union_all(self._outlines_m.geometries), self.from_meters)

    @cached_property
    def _preview(self) -> tuple[np.ndarray, float]:
        pixel_m = max(self.pixel_m, self._size_m.max() / PREVIEW_SIZE)
        width, height = np.ceil(self._size_m / pixel_m - 1e-6).astype(int).tolist()
        image = draw_composite(self.images, self._corner_m, pixel_m, (width, height), self._white_level)
        return image, self.pixel_m / pixel_m

    def read_preview(self) -> tuple[np.ndarray, np.ndarray]:
        image, scale = self._preview
        return image.copy(), np.full(2, scale)

    def write_coverage(self, directory: Path) -> None:
        """Write each image's footprint to ``images.geojson``, and draw them in ``images.png``."""
        properties = [
            {'image': image.geotag.path.relative_to(self.path).as_posix(), 'alignment_error_m': round(image.error_m, 3)}
            for image in self.images
        ]
        outlines_m = self._outlines_m.geometries
        write_features(directory / 'images.geojson', shapely.transform(outlines_m, self.from_meters), properties)
        preview, scale_xy = self.read_preview()
        rings = [self._convert_to_pixels(shapely.get_coordinates(outline)) * scale_xy for outline in outlines_m]
        cv2.polylines(preview, [ring.astype(np.int32) for ring in rings], True, _OUTLINE_BGR, 1, cv2.LINE_AA)
        write_image(directory / 'images.png', preview)

    def _read_image(self, image: AlignedImage) -> np.ndarray:
        return read_image(image.geotag.path, white_level=self._white_level)

    def select_tile_size(self, predictor: Predictor, tile: int | str | None) -> int | None:
        width, height = np.min([image.sensor.size for image in self.images], axis=0).tolist()
        return select_image_tile_size(
            predictor,
            tile,
            lambda index: self._read_image(self.images[index]),
            len(self.images),
            (width, height),
            self.pixel_m,
        )

    def locate_plants(
        self, predictor: Predictor, tile_size: int | None, thresholds: Mapping[str, float]
    ) -> tuple[PlantFeatures, np.ndarray]:
        classes, min_scores = predictor.info.classes, get_listing_thresholds(predictor.info, thresholds)
        predictor = predictor.without_detection_limit(separate_classes=True).with_tile_size(tile_size)
        sightings, arrays = [], prefetch_items(map(self._read_image, self.images))
        for image, array in zip(track_progress(self.images, 'Detecting plants'), arrays, strict=True):
            detections = detect_exhaustively(predictor, array, min(min_scores.values())).filter_by_score(min_scores)
            sightings.append(project_detections(image, apply_per_class_nms(detections), self._outlines_m))
        plants = merge_sightings(self.images, sightings, self._outlines_m)
        boxes_xyxy = shapely.bounds(shapely.transform(plants.polygons_m, self._convert_to_pixels))
        detections = Detections(boxes_xyxy, plants.scores, plants.labels, classes)
        is_confident = select_confident(detections, thresholds)
        features = PlantFeatures(
            shapely.transform(plants.polygons_m, self.from_meters),
            detections,
            ~is_confident,
            position_error_m=self.flight.position_error_m if self.flight else 0,
        )
        return features, is_confident & plants.is_countable


def _read_geotags(directory: Path) -> tuple[list[Geotag], list[str]]:
    """Return the metadata of the downward color images in ``directory``, and one sentence for each unusable file."""
    try:
        contents = [source.content for source in find_sources([directory])[0]]
    except DataError:
        contents = []
    paths = [content for content in contents if isinstance(content, Path) and is_image(content)]
    if not paths:
        raise DataError(f'{directory} contains no image. Give the directory with the geotagged images of a flight.')
    geotags, failures = [], []
    for path in track_progress(paths, 'Reading geotags'):
        try:
            geotags.append(read_geotag(path))
        except DataError as error:
            failures.append(str(error))
    selected = [
        tag for tag in geotags if tag.is_color and (tag.pitch_deg is None or abs(tag.pitch_deg + 90) <= _MAX_TILT_DEG)
    ]
    if geotags and not selected:
        raise DataError(
            f'{directory} has no color image that looks down to within {_MAX_TILT_DEG} degrees. Stitch single bands '
            'or oblique images into an orthomosaic first.'
        )
    if omitted_count := len(geotags) - len(selected):
        logger.warning(f'{omitted_count} oblique, thermal or single-band images in {directory} are not used.')
    return selected, failures


def _format_failures(failures: list[str]) -> str:
    remaining_count = len(failures) - _LISTED_FAILURE_COUNT
    lines = failures[:_LISTED_FAILURE_COUNT] + [f'... and {remaining_count} more.'] * (remaining_count > 0)
    return ''.join(f'\n  {line}' for line in lines)
