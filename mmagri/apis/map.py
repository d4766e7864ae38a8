"""Prescription maps."""

from __future__ import annotations  # keeps inspect.signature working without the imports for type checking

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mmagri.apis.predict import load_model
from mmagri.core.errors import ConfigError
from mmagri.core.packages import import_optional
from mmagri.structures.results.field import MapResult

if TYPE_CHECKING:
    from mmagri.inference.predictor import Predictor


def map(
    model: str | os.PathLike[str] | Predictor,
    mosaic: str | os.PathLike[str],
    *,
    target: str | Sequence[str],
    rate_l_ha: float,
    out: str | os.PathLike[str],
    protect: str | Sequence[str] = (),
    tile: int | str | None = 'auto',
    score: float | None = None,
    buffer_m: float | None = None,
    protect_buffer_m: float | None = None,
    cell_m: float | None = None,
    boundary: str | os.PathLike[str] | None = None,
    datum_error_m: float | None = None,
    section_width_m: float | None = None,
    min_run_m: float | None = None,
    heading_deg: float | None = None,
    max_polygons: int | None = None,
    bands: Sequence[str | int] = (),
    white_level: float | None = None,
    gps_error_m: float | None = None,
    config: str | os.PathLike[str] | None = None,
) -> MapResult:
    """Write a prescription for an orthomosaic or geotagged drone images as a shapefile and as ISOXML, with a preview.

    Args:
        model: A checkpoint, a work dir, an export, ``vegetation``, or the ``plants.geojson`` of an earlier run.
        mosaic: A GeoTIFF file, or a directory of geotagged images.
        target: The classes to spray. Required. ``vegetation`` is all green outside the ``protect`` classes.
        rate_l_ha: The application rate on targets, in liters per hectare. All other ground gets an explicit zero.
        out: A new output directory.
        protect: The classes that must not be sprayed, even if a target is left untreated.
        tile: ``auto`` for the model's own scale, ``off`` for whole images, or the extent that one network input
            would cover, in pixels (``640``) or, for georeferenced input, in meters (``1.3m``).
        score: The score threshold for targets; by default the model's threshold for each class.
        buffer_m: The buffer around a target, in meters. It must cover the position errors of imagery and sprayer. By
            default it is 0.5, plus the position error of geotagged images.
        protect_buffer_m: The buffer around a protected plant, in meters; by default that of a target.
        cell_m: The edge length of an ISOXML cell, in meters; by default 0.25, or less where that is too coarse for
            the gaps between protected plants.
        boundary: A GeoJSON, shapefile, GeoPackage or KML file with the field's polygons; by default the imaged ground.
        datum_error_m: For inputs in a datum other than WGS84: the measured offset from the sprayer's receiver, in
            meters; by default the stated accuracy of the datum shift. It must not exceed the buffers.
        section_width_m: The width that one valve switches, in meters. The sprayed area grows to whole sections.
        min_run_m: The shortest distance for which a section can open, in meters.
        heading_deg: The driving direction, in degrees clockwise from north; by default along the field's longer side.
        max_polygons: The terminal's limit for a shapefile. The nearest patches are joined until it is met.
        bands: For a TIFF: the bands to read as red, green and blue, or one to read as gray, by number from 1 or by
            description. By default the file's tags select them.
        white_level: For a TIFF: the sample value that is white, such as 0.3 for reflectance. By default it follows
            from the bit depth, as in training.
        gps_error_m: For geotagged images: the measured offset of the drone's receiver, in meters. By default it is
            taken from RTK tags, or else 3.
        config: A checkpoint's config, which is trusted and may build any registered module.
    """
    for module in 'rasterio', 'pyproj', 'shapely', 'shapefile', 'scipy':
        import_optional(module, 'Building a map', 'rasterio pyproj shapely pyshp scipy')
    from mmagri.core.validation import parse_schema
    from mmagri.field.geometry.survey_options import SurveyOptions
    from mmagri.field.prescription.builder import MapSettings, build_prescription_map
    from mmagri.inference.vegetation import add_vegetation_class

    values = {'--rate': rate_l_ha, '--buffer': buffer_m, '--protect-buffer': protect_buffer_m, '--cell': cell_m}
    values |= {'--datum-error': datum_error_m, '--section-width': section_width_m, '--min-run': min_run_m}
    values |= {'--heading': heading_deg, '--max-polygons': max_polygons}
    settings = parse_schema(MapSettings, values, 'The map configuration')
    options = SurveyOptions.from_arguments(bands, white_level, gps_error_m)
    plant_source: Predictor | Path
    if isinstance(model, str | os.PathLike) and Path(model).suffix.lower() in ('.geojson', '.json'):
        if config is not None:
            raise ConfigError(f'--config has no effect when the plants are read from {model}. Omit it.')
        plant_source = Path(model)
    else:
        plant_source = add_vegetation_class(load_model(model, config=config), target, protect)
    boundary_path = None if boundary is None else Path(boundary)
    return build_prescription_map(
        plant_source, Path(mosaic), target, protect, settings, options, out, tile, score, boundary_path
    )
