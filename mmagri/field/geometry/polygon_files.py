"""Field boundaries and plots as GeoJSON, shapefile, GeoPackage or KML, in any CRS."""

import re
import warnings
import zipfile
from collections import Counter
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import shapely

from mmagri.core.errors import ConfigError, DataError, format_suggestion
from mmagri.core.packages import import_optional
from mmagri.field.geometry.geojson import Features, read_features, transform_to_lonlat

# GDAL chooses its driver by content, and some drivers follow references to other files and to URLs.
_SIGNATURE_BY_SUFFIX = {
    '.shp': re.compile(rb"\0\0'\n"),
    '.gpkg': re.compile(rb'SQLite format 3\0'),
    '.kml': re.compile(rb'(\xef\xbb\xbf)?(\s|<\?[^>]*>|<!--[^<>]*-->)*<(\w+:)?kml\b'),
}
_MEMBER_SUFFIXES = {'.zip': ('.shp', '.gpkg', '.kml'), '.kmz': ('.kml',)}
_HEADER_BYTES = 2048
_ID_PATTERNS = r'plot[ _-]?(ids?|names?|no|nr|num|number)?', 'name', 'id', r'.*plot.*'


class Plots(NamedTuple):
    """N plots.

    Attributes:
        names: The identifier of each.
        polygons: (N,), in longitude and latitude.
        datum_error_m: The accuracy of the transformation from the file's CRS.
    """

    names: list[str]
    polygons: np.ndarray
    datum_error_m: float


def read_boundary(path: Path) -> tuple[shapely.Geometry, float]:
    """Return the union of the polygons in the file at ``path``, and the accuracy of their datum shift in meters."""
    features = _read_polygons(path)
    return shapely.union_all(features.geometries), features.datum_error_m


def read_plots(path: Path, id_column: str | None = None) -> Plots:
    """Read one plot per polygon feature.

    Args:
        path: The file.
        id_column: The attribute that names a plot. By default it is one such as ``plot_id`` or ``name`` whose values
            are all distinct, and without one the plots are numbered from 1.
    """
    features = _read_polygons(path)
    columns = list(dict.fromkeys(key for properties in features.properties for key in properties))

    def list_values(column: str) -> list[str]:
        return [_format_id(properties.get(column)) for properties in features.properties]

    if id_column is None:
        candidates = (
            list_values(column) for pattern in _ID_PATTERNS for column in columns if re.fullmatch(pattern, column, re.I)
        )
        numbers = [str(number) for number in range(1, len(features.geometries) + 1)]
        names = next((values for values in candidates if len(set(values) - {''}) == len(values)), numbers)
        return Plots(names, features.geometries, features.datum_error_m)
    column_by_key = {column.casefold(): column for column in columns} | {column: column for column in columns}
    if not (column := column_by_key.get(id_column) or column_by_key.get(id_column.casefold())):
        raise ConfigError(
            f'--plot-id {id_column!r} is not an attribute of {path}{format_suggestion(id_column, columns)}. '
            f'Its attributes are {columns}.'
        )
    names = list_values(column)
    if invalid_names := [name for name, count in Counter(names).items() if count > 1 or not name]:
        raise DataError(f'{path}: {column!r} must name each plot once, but {invalid_names[0]!r} is empty or repeated.')
    return Plots(names, features.geometries, features.datum_error_m)


def _format_id(value: Any) -> str:
    if isinstance(value, float):  # a shapefile may store an integer as a real
        return '' if np.isnan(value) else f'{value:.15g}'
    return '' if value is None else str(value).strip()


def _read_polygons(path: Path) -> Features:
    """Read the features that have an area. ``FILE.gpkg:LAYER`` selects a layer."""
    layer = None
    if not path.exists() and (match := re.fullmatch(r'(.+\.gpkg):(.+)', str(path), re.IGNORECASE)):
        path, layer = Path(match[1]), match[2]
    if path.suffix.lower() in ('.dbf', '.shx', '.prj'):
        raise DataError(f'{path} is a part of a shapefile. Give the .shp file.')
    is_gdal_format = path.suffix.lower() in _SIGNATURE_BY_SUFFIX | _MEMBER_SUFFIXES
    features = _read_with_gdal(path, layer) if is_gdal_format and path.is_file() else read_features(path)
    polygons, properties = [], []
    for geometry, attributes in zip(features.geometries, features.properties, strict=True):
        parts = shapely.get_parts(shapely.get_parts(geometry))
        if len(parts := parts[shapely.area(parts) > 0]):
            polygons.append(shapely.union_all(parts))
            properties.append(attributes if isinstance(attributes, dict) else {})
    if not polygons:
        raise DataError(f'{path} contains no polygon. Draw boundaries and plots as polygons, not as lines or points.')
    return Features({}, np.array(polygons), properties, features.datum_error_m)


def _resolve_gdal_path(path: Path) -> str:
    """Return the path of the data set, which may be in an archive, after checking its signature."""
    name, gdal_path = path.name, str(path.absolute())
    if suffixes := _MEMBER_SUFFIXES.get(path.suffix.lower()):
        with zipfile.ZipFile(path) as archive:
            members = map(PurePosixPath, archive.namelist())
            names = [str(item) for item in members if item.suffix.lower() in suffixes and item.name[0] != '.']
            if len(names) != 1:
                raise DataError(
                    f'{path} must hold one {" or ".join(suffixes)} file, got {names}. Extract and give one.'
                )
            with archive.open(name := names[0]) as member:
                header, gdal_path = member.read(_HEADER_BYTES), f'/vsizip/{{{gdal_path}}}/{name}'
    else:
        with path.open('rb') as file:
            header = file.read(_HEADER_BYTES)
    if not _SIGNATURE_BY_SUFFIX[suffix := Path(name).suffix.lower()].match(header):
        raise DataError(f'{path} does not have the content of a {suffix} file. Export it again from a GIS.')
    return gdal_path


def _read_with_gdal(path: Path, layer: str | None) -> Features:
    pyogrio = import_optional('pyogrio', f'Reading {path}')
    errors = pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError, shapely.errors.ShapelyError
    try:
        with warnings.catch_warnings(action='ignore'):  # such as for dropped M coordinates
            gdal_path = _resolve_gdal_path(path)
            names = [
                name
                for name, kind in pyogrio.list_layers(gdal_path)
                if re.search('Polygon|Unknown|Surface|Coll', kind or '')
            ]
            # The layers of KML are its folders, which belong together.
            if (layer and layer not in names) or (not layer and len(names) > 1 and gdal_path.lower().endswith('.gpkg')):
                raise DataError(
                    f'{path} has the polygon layers {names}. Select one, as in {path}:{(names or [layer])[0]}'
                )
            layers = [pyogrio.raw.read(gdal_path, name, force_2d=True) for name in ([layer] if layer else names)]
            shapes = [shapely.from_wkb(wkb, on_invalid='fix') for _, _, wkb, _ in layers]
    except (*errors, zipfile.BadZipFile, UnicodeError, RuntimeError) as error:
        raise DataError(f'{path} cannot be read ({error!s:.200}). Export it again from a GIS.') from error
    geometries, properties, datum_error_m = [], [], 0.0
    for (metadata, _, _, columns), layer_shapes in zip(layers, shapes, strict=True):
        if not metadata['crs'] and not (abs(shapely.get_coordinates(layer_shapes)) <= (180, 90)).all():
            raise DataError(
                f'{path} states no CRS. Assign one in a GIS, or copy the .prj file along with the .shp file.'
            )
        lonlat, error_m = transform_to_lonlat(path, layer_shapes, metadata['crs'] or 'OGC:CRS84')
        geometries += list(shapely.make_valid(lonlat, method='structure'))
        fields = dict(zip(metadata['fields'], (column.tolist() for column in columns), strict=True))
        properties += [{name: values[index] for name, values in fields.items()} for index in range(len(lonlat))]
        datum_error_m = max(datum_error_m, error_m)
    return Features({}, np.array(geometries, object), properties, datum_error_m)
