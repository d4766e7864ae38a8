"""Features as GeoJSON: WGS84 with longitude first (RFC 7946), unless a file declares a CRS."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely

from mmagri.core.errors import DataError
from mmagri.field.geometry.datum import build_wgs84_transformer, estimate_datum_error_m
from mmagri.io.files import write_atomically
from mmagri.structures.classes import match_classes, normalize_class_name
from mmagri.structures.detections import Detections

_COORDINATE_DECIMALS = 9  # about 0.1 mm
_CRS_PATTERN = re.compile(r'\b(EPSG|ESRI|OGC)[:/](?:[\d.]{0,12}[:/])?(\w{1,12})(?:,|$)')
_DEFAULT_CRS = 'OGC:CRS84'
_STRUCTURE_ERRORS = AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError


@dataclass(frozen=True, eq=False)
class PlantFeatures:
    """The N plants of a ``plants.geojson``.

    Attributes:
        geometries: (N,) shapely geometries in longitude and latitude.
        detections: The class and score of each plant. The boxes have no meaning.
        is_below_threshold: (N,) bool. Such a plant is listed only so that a map can protect it.
        declared_classes: The file's ``classes`` member, or None if a GIS removed it.
        datum_error_m: The accuracy of the transformation from the file's CRS.
        position_error_m: For plants from geotagged images, the 95% bound of their position error; otherwise 0.
    """

    geometries: np.ndarray
    detections: Detections
    is_below_threshold: np.ndarray
    declared_classes: tuple[str, ...] | None = None
    datum_error_m: float = 0.0
    position_error_m: float = 0.0


class Features(NamedTuple):
    """The content of a vector file."""

    document: dict[str, Any]
    geometries: np.ndarray  # in longitude and latitude; None for a feature without a geometry
    properties: list[Any]
    datum_error_m: float


def write_plants(path: Path, plants: PlantFeatures, row_numbers: np.ndarray | None = None) -> None:
    """Write one feature per plant, with ``class``, ``score`` and, where they apply, ``row`` and ``below_threshold``.

    Args:
        path: The output file.
        plants: N plants with polygons.
        row_numbers: (N,) crop row numbers from 1; 0 is written as null.
    """
    detections = plants.detections
    properties = [
        {'class': name, 'score': round(score, 4)}
        | ({} if row_numbers is None else {'row': int(row_numbers[index]) or None})
        | ({'below_threshold': True} if plants.is_below_threshold[index] else {})
        for index, (name, score) in enumerate(zip(detections.names, detections.scores.tolist(), strict=True))
    ]
    members = {'position_error_m': plants.position_error_m} if plants.position_error_m else {}
    write_features(path, plants.geometries, properties, classes=list(detections.classes), **members)


def write_features(path: Path, polygons: np.ndarray, properties: Sequence[dict[str, Any]], **members: Any) -> None:
    """Write (N,) ``polygons`` in longitude and latitude, with their ``properties`` and top-level ``members``."""
    rounded = shapely.transform(shapely.orient_polygons(polygons), lambda lonlat: lonlat.round(_COORDINATE_DECIMALS))
    header = json.dumps({'type': 'FeatureCollection', **members}).removesuffix('}')
    # Feature by feature, because the document of a million plants would take gigabytes.
    with write_atomically(path) as temporary_path, temporary_path.open('w', encoding='utf-8') as file:
        file.write(f'{header}, "features": [')
        for index, (polygon, values) in enumerate(zip(rounded, properties, strict=True)):
            feature = (
                f'"type": "Feature", "geometry": {shapely.to_geojson(polygon)}, "properties": {json.dumps(values)}'
            )
            file.write(f'{"," * bool(index)}\n{{{feature}}}')
        file.write(']}\n')


def read_plants(path: Path) -> PlantFeatures:
    """Read the file at ``path`` that :func:`write_plants` wrote, possibly edited in a GIS. A missing score is 1."""
    document, geometries, properties, datum_error_m = read_features(path)
    declared_names = document.get('classes') or []
    if not isinstance(declared_names, list) or not all(isinstance(name, str) for name in declared_names):
        raise DataError(f'{path}: "classes" must be a list of class names, got {declared_names!r:.80}.')
    position_error_m = document.get('position_error_m') or 0
    if not isinstance(position_error_m, int | float) or not 0 <= position_error_m < math.inf:
        raise DataError(f'{path}: "position_error_m" must be a number of at least 0, got {position_error_m!r:.80}.')
    if len(missing_indices := np.flatnonzero(shapely.get_num_coordinates(geometries) == 0)):
        raise DataError(f'{path}: feature {missing_indices[0] + 1} has no geometry. Draw the plant, or delete it.')
    names, scores, is_below_threshold = [], np.ones(len(geometries)), np.zeros(len(geometries), bool)
    for index, plant in enumerate(properties):
        try:
            plant = {key.casefold(): value for key, value in plant.items()}
            scores[index] = 1 if plant.get('score') is None else float(plant['score'])
            if not normalize_class_name(plant['class']) or not 0 <= scores[index] < math.inf:
                raise ValueError
        except _STRUCTURE_ERRORS as error:
            raise DataError(
                f'{path}: feature {index + 1} needs a string property "class", and its "score" must be a number of '
                f'at least 0; got {plant!r:.120}.'
            ) from error
        names.append(plant['class'])
        is_below_threshold[index] = plant.get('below_threshold') in (True, 'true')
    classes = tuple({normalize_class_name(name): name for name in [*names, *declared_names]}.values())
    detections = Detections(shapely.bounds(geometries), scores, match_classes(names, classes, str(path)), classes)
    declared_classes = tuple(declared_names) or None
    return PlantFeatures(geometries, detections, is_below_threshold, declared_classes, datum_error_m, position_error_m)


def read_features(path: Path) -> Features:
    """Read the GeoJSON file at ``path``."""
    if not path.is_file():
        raise DataError(f'There is no file at {path}. Check the path.')
    try:
        document = json.loads(path.read_bytes())
        features = document['features'] if document['type'] == 'FeatureCollection' else [document]
        shapes = [feature.get('geometry', feature) for feature in features]
        geometries = shapely.from_geojson(np.array([json.dumps(shape) if shape else None for shape in shapes], object))
        properties = [feature.get('properties') for feature in features]
        # PostGIS declares the CRS in each geometry.
        crs_members = [
            (shape and shape.get('crs')) or feature.get('crs') or document.get('crs')
            for shape, feature in zip(shapes, features, strict=True)
        ]
    except (*_STRUCTURE_ERRORS, shapely.errors.ShapelyError) as error:
        raise DataError(f'{path} is not GeoJSON ({error!s:.200}). Export it from a GIS as GeoJSON.') from error
    geometries, datum_error_m = shapely.force_2d(geometries), 0.0
    crs_names = np.array([_parse_crs_name(path, member) for member in crs_members])
    for crs_name in dict.fromkeys(crs_names.tolist()):
        has_crs = crs_names == crs_name
        geometries[has_crs], error_m = transform_to_lonlat(path, geometries[has_crs], crs_name)
        datum_error_m = max(datum_error_m, error_m)
    # The default method would turn the overlap of two parts into a hole.
    return Features(document, shapely.make_valid(geometries, method='structure'), properties, datum_error_m)


def _parse_crs_name(path: Path, member: Any) -> str:
    """Return ``AUTHORITY:CODE`` for a ``crs`` member. PROJ would match any other text to a similar name."""
    match member:
        case None:
            return _DEFAULT_CRS
        case {'type': 'EPSG', 'properties': {'code': int(code)}}:
            return f'EPSG:{code}'
        case {'properties': {'name': str(name)}} | str(name) if parsed := _CRS_PATTERN.search(name.strip().upper()):
            return f'{parsed[1]}:{parsed[2]}'
    raise DataError(f'The CRS of {path} has no EPSG code: {member!r:.120}. Save it with the CRS EPSG:4326.')


def transform_to_lonlat(path: Path, geometries: np.ndarray, crs_name: str) -> tuple[np.ndarray, float]:
    """Transform the ``geometries`` of ``path`` from ``crs_name``, a code or WKT; also return the datum error."""
    if not len(coordinates := shapely.get_coordinates(geometries)):
        return geometries, 0.0
    try:
        crs = pyproj.CRS(crs_name) if '[' in crs_name else pyproj.CRS.from_authority(*crs_name.split(':'))
        if not (crs.is_projected or crs.is_geographic):
            raise pyproj.exceptions.CRSError('it is neither projected nor geographic')
        lonlat = np.c_[build_wgs84_transformer(crs).transform(*coordinates.T.tolist())]
    except pyproj.exceptions.ProjError as error:
        raise DataError(
            f'{path} declares the unusable CRS {crs_name:.80} ({error!s:.200}). Save it in EPSG:4326.'
        ) from error
    if not (abs(lonlat) <= (180, 90)).all():
        expected = 'longitude and latitude' if crs.is_geographic else f'within the domain of its CRS, {crs_name:.80}'
        raise DataError(f'The coordinates in {path} are not {expected}. Save it with the CRS EPSG:4326.')
    return shapely.set_coordinates(geometries, lonlat), estimate_datum_error_m(crs, *coordinates[0])
