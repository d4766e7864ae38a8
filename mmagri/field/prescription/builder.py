"""Build a prescription map from an orthomosaic or a flight."""

import math
import os
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely
from pydantic import Field, model_validator

from mmagri.core.errors import ConfigError, DataError, format_suggestion
from mmagri.core.logging import logger
from mmagri.core.validation import Schema
from mmagri.field.geometry.geojson import PlantFeatures, read_plants, write_plants
from mmagri.field.geometry.polygon_files import read_boundary
from mmagri.field.geometry.survey import Survey
from mmagri.field.geometry.survey_options import SurveyOptions
from mmagri.field.prescription.formats import write_isoxml, write_shapefile
from mmagri.field.prescription.machine import MachineFitter
from mmagri.field.prescription.preview import draw_preview
from mmagri.field.prescription.zones import (
    Grid,
    Prescription,
    buffer_plants,
    compute_cell_degrees,
    compute_grid_shape,
    fill_holes,
    intersect_polygons,
)
from mmagri.field.surveys import open_survey
from mmagri.field.targets import ClassNames, Targets
from mmagri.inference.predictor import Predictor
from mmagri.io.files import stage_output_directory
from mmagri.io.images import write_image
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.results.field import (
    ApplicationTotals,
    IsoxmlTotals,
    MachineFit,
    MapResult,
    ShapefileTotals,
    format_flight_summary,
)

_DEFAULT_BUFFER_M = 0.5
_POLYGON_WARNING_COUNT = 1000
_AUTOMATIC_CELL_SIZES_M = 0.25, 0.1, 0.05
_MAX_AUTOMATIC_CELL_COUNT = 5_000_000  # a grid file of 20 MB
_MAX_OMITTED_FRACTION = 0.02  # of the sprayed area, above which a smaller cell is tried


class MapSettings(Schema):
    """The numeric arguments of :func:`mmagri.map`. The aliases make validation errors name the flags."""

    rate_l_ha: float = Field(alias='--rate', ge=0.01, le=100_000)
    buffer_m: float | None = Field(alias='--buffer', ge=0, le=50)
    protect_buffer_m: float | None = Field(alias='--protect-buffer', ge=0, le=50)
    cell_m: float | None = Field(alias='--cell', ge=0.01, le=50)
    datum_error_m: float | None = Field(alias='--datum-error', ge=0)
    section_width_m: float | None = Field(alias='--section-width', ge=0.02, le=60)
    min_run_m: float | None = Field(alias='--min-run', ge=0, le=100)
    heading_deg: float | None = Field(alias='--heading', ge=-360, le=360)
    max_polygons: int | None = Field(alias='--max-polygons', ge=1)

    @model_validator(mode='after')
    def _validate_sections(self) -> Self:
        if self.section_width_m is None and (self.min_run_m is not None or self.heading_deg is not None):
            raise ValueError('--min-run and --heading describe the runs of a section, so give --section-width too.')
        return self

    def compute_buffers_m(self, position_error_m: float) -> tuple[float, float]:
        """Return the buffers of a target and of a protected plant. The defaults cover ``position_error_m``."""
        buffer_m = round(_DEFAULT_BUFFER_M + position_error_m, 6) if self.buffer_m is None else self.buffer_m
        return buffer_m, max(buffer_m, position_error_m) if self.protect_buffer_m is None else self.protect_buffer_m


def build_prescription_map(
    plant_source: Predictor | Path,
    survey_path: Path,
    target: ClassNames,
    protect: ClassNames,
    settings: MapSettings,
    options: SurveyOptions,
    out: str | os.PathLike[str],
    tile: int | str | None = None,
    score: float | None = None,
    boundary_path: Path | None = None,
) -> MapResult:
    """Write a map for the plants of ``plant_source``, a model or a GeoJSON file.

    :func:`mmagri.map` documents the other arguments.
    """
    position_error_m, datum_errors_m, tile_size = 0.0, {}, None
    if isinstance(plant_source, Path):
        if tile not in (None, 'auto'):
            raise ConfigError(f'--tile has no effect when the plants are read from {plant_source}. Omit it.')
        plants = read_plants(plant_source)
        targets = Targets.from_names(target, protect, plants.detections.classes, 0, score, str(plant_source))
        _validate_class_names(plant_source, plants, targets)
        datum_errors_m[plant_source], white_level = plants.datum_error_m, None
        position_error_m = plants.position_error_m if options.gps_error_m is None else 0
    else:
        info, white_level = plant_source.info, plant_source.info.white_level
        targets = Targets.from_names(target, protect, info.classes, info.score_threshold, score)
    boundary = None
    if boundary_path:
        boundary, datum_errors_m[boundary_path] = read_boundary(boundary_path)
    with stage_output_directory(out) as directory, open_survey(survey_path, options, white_level) as survey:
        position_error_m = max(position_error_m, survey.flight.position_error_m if survey.flight else 0)
        buffers_m = settings.compute_buffers_m(position_error_m)
        for path, error_m in ({survey_path: survey.datum_error_m} | datum_errors_m).items():
            _validate_datum_error(path, error_m, settings, buffers_m, targets)
        _validate_position_error(position_error_m, buffers_m, targets)
        boundary, extent, field = _resolve_field(survey, boundary, boundary_path)
        shapely.prepare(field)
        # Rejects an oversized grid before detection.
        compute_grid_shape(extent.bounds, compute_cell_degrees(survey, settings.cell_m or _AUTOMATIC_CELL_SIZES_M[0]))
        if isinstance(plant_source, Predictor):
            tile_size = survey.select_tile_size(plant_source, tile)
            plants = survey.locate_plants(plant_source, tile_size, plant_source.info.get_thresholds(score))[0]
            write_plants(directory / 'plants.geojson', plants)
        elif len(plants.geometries) and not shapely.intersects(survey.footprint.convex_hull, plants.geometries).any():
            raise DataError(f'No plant of {plant_source} is within {survey_path}. Give the matching imagery.')
        is_target, is_protected = (
            np.isin(plants.detections.names, names) for names in (targets.target, targets.protect)
        )
        is_file_rescored = isinstance(plant_source, Path) and score is not None
        is_target &= plants.detections.scores >= score if is_file_rescored else ~plants.is_below_threshold
        target_plants = plants.geometries[is_target & shapely.intersects(field, plants.geometries)]
        protected_plants = plants.geometries[is_protected]
        protected = buffer_plants(survey, protected_plants, buffers_m[1])
        sprayed = intersect_polygons(buffer_plants(survey, target_plants, buffers_m[0]).difference(protected), field)
        prescription = Prescription(boundary, extent, field, sprayed, protected, settings.rate_l_ha)
        prescription, grid, cell_m = _fit_grid(survey, prescription, settings.cell_m)
        prescription, machine = _fit_machine(survey, prescription, settings, cell_m)
        grid = prescription.to_grid(grid.cell_deg) if machine else grid
        polygons = prescription.to_polygons()
        field_m2, sprayed_m2 = survey.compute_area_m2(field), survey.compute_area_m2(prescription.sprayed)
        write_shapefile(directory / 'shapefile' / 'rx', polygons)
        write_isoxml(directory / 'TASKDATA', prescription, grid, survey_path.absolute().stem, field_m2)
        write_image(directory / 'preview.png', draw_preview(survey, prescription, target_plants, protected_plants))
        survey.write_coverage(directory)
    shapely.prepare(protected)
    grid_totals = _compute_totals(int(np.count_nonzero(grid.sprayed)) * cell_m**2, field_m2, settings)
    is_in_sprayed_cell = grid.sample_points(shapely.get_coordinates(shapely.centroid(target_plants)))
    flight_fields: dict[str, Any] = {**(survey.flight or {}), 'position_error_m': position_error_m or None}
    result = MapResult(
        targets=len(target_plants),
        protected=len(protected_plants),
        targets_near_protected=int(shapely.intersects(protected, target_plants).sum()),
        rate_l_ha=settings.rate_l_ha,
        field_m2=round(field_m2, 2),
        shapefile=ShapefileTotals(**_compute_totals(sprayed_m2, field_m2, settings), polygons=len(polygons)),
        isoxml=IsoxmlTotals(**grid_totals, rows=grid.sprayed.shape[0], columns=grid.sprayed.shape[1], cell_m=cell_m),
        buffer_m=buffers_m[0],
        protect_buffer_m=buffers_m[1],
        machine=machine,
        tile_size=tile_size,
        out=str(out),
        **flight_fields,
    )
    _log_warnings(result, int(np.count_nonzero(~is_in_sprayed_cell)))
    return result


def _validate_class_names(path: Path, plants: PlantFeatures, targets: Targets) -> None:
    """Reject a class that would be ignored although it may be a misspelled target or protected class."""
    selected_names = targets.protect + targets.target
    known_keys = {normalize_class_name(name) for name in (*selected_names, *(plants.declared_classes or ()))}
    for name in plants.detections.classes:
        if (key := normalize_class_name(name)) in known_keys:
            continue
        suggestion = format_suggestion(name, selected_names)
        is_variant = any(normalize_class_name(selected_name) in key for selected_name in selected_names)
        if plants.declared_classes or suggestion or is_variant:
            raise DataError(
                f'{path} has plants of class {name!r}{suggestion}, which is not in --target, --protect or the '
                'file\'s "classes" list. Correct the name, or add it to one of them.'
            )


def _validate_position_error(error_m: float, buffers_m: tuple[float, float], targets: Targets) -> None:
    """Warn of a buffer that may miss its target, and reject one that may not protect its plant."""
    advice = "If you have measured the offset of the drone's receiver at a known point, give it as --gps-error METERS."
    if targets.protect and buffers_m[1] < error_m:
        raise ConfigError(
            f'The plants have a position error of up to {error_m:g} m, and --protect-buffer is {buffers_m[1]:g} m. '
            f'Increase it, or fly with RTK. {advice}'
        )
    if buffers_m[0] < error_m:
        logger.warning(
            f'--buffer is {buffers_m[0]:g} m, and the position error is up to {error_m:g} m, so the map may miss its '
            f'targets. {advice}'
        )


def _validate_datum_error(
    path: Path, stated_error_m: float, settings: MapSettings, buffers_m: tuple[float, float], targets: Targets
) -> None:
    """Reject a file whose transformation to WGS84 may displace a plant by more than its buffer."""
    if not stated_error_m:
        return
    error_m = stated_error_m if settings.datum_error_m is None else settings.datum_error_m
    flag, buffer_m = '--buffer', buffers_m[0]
    if targets.protect and buffers_m[1] < buffer_m:
        flag, buffer_m = '--protect-buffer', buffers_m[1]
    if error_m > buffer_m:
        error = 'an unknown error' if math.isinf(error_m) else f'an error of up to {error_m:g} m'
        raise DataError(
            f'The datum shift from the CRS of {path} to WGS84 has {error}, and {flag} is {buffer_m:g} m. Export the '
            "file in the datum of the sprayer's receiver as a WGS84 CRS, or increase the buffer. If you have measured "
            "the offset at a known point with the sprayer's receiver, give it as --datum-error METERS."
        )


def _resolve_field(
    survey: Survey, boundary: shapely.Geometry | None, boundary_path: Path | None
) -> tuple[shapely.Geometry, shapely.Geometry, shapely.Geometry]:
    """Return the ``boundary``, ``extent`` and ``field`` of a :class:`Prescription`."""
    footprint = survey.footprint
    if boundary_path is None:
        outline = footprint.simplify(min(compute_cell_degrees(survey, survey.pixel_m)))
        return outline, footprint.convex_hull, footprint
    return boundary, fill_holes(boundary), survey.clip_boundary(boundary, boundary_path)


def _fit_machine(
    survey: Survey, prescription: Prescription, settings: MapSettings, cell_m: float
) -> tuple[Prescription, MachineFit | None]:
    if settings.section_width_m is None and settings.max_polygons is None:
        return prescription, None
    fitter = MachineFitter(
        survey, prescription, settings.section_width_m, settings.min_run_m or 0, settings.heading_deg
    )
    fitted, unfitted_m2 = fitter.fit_prescription(settings.max_polygons, cell_m)
    added_m2 = survey.compute_area_m2(fitted.sprayed) - survey.compute_area_m2(prescription.sprayed)
    return fitted, MachineFit(
        heading_deg=fitter.heading_deg if settings.section_width_m else None,
        added_m2=round(max(0, added_m2), 2),
        unfitted_m2=round(unfitted_m2, 2),
    )


def _fit_grid(survey: Survey, prescription: Prescription, cell_m: float | None) -> tuple[Prescription, Grid, float]:
    """Return the part of ``prescription`` that a grid can represent, that grid, and its cell size in meters."""
    for size_m in [cell_m] if cell_m else _AUTOMATIC_CELL_SIZES_M:
        cell_deg = compute_cell_degrees(survey, size_m)
        cell_count = shapely.envelope(prescription.extent).area / math.prod(cell_deg)
        if not cell_m and size_m < _AUTOMATIC_CELL_SIZES_M[0] and cell_count > _MAX_AUTOMATIC_CELL_COUNT:
            break
        grid = prescription.to_grid(cell_deg)
        restricted, grid_cell_m = prescription.restrict_to_grid(grid), size_m
        if restricted.sprayed.area >= (1 - _MAX_OMITTED_FRACTION) * prescription.sprayed.area:
            break
    return restricted, grid, grid_cell_m


def _compute_totals(sprayed_m2: float, field_m2: float, settings: MapSettings) -> ApplicationTotals:
    return ApplicationTotals(
        sprayed_m2=round(sprayed_m2, 2),
        area_sprayed=round(sprayed_m2 / field_m2, 4),
        litres=round(sprayed_m2 / 10_000 * settings.rate_l_ha, 3),
    )


def _log_warnings(result: MapResult, zero_cell_target_count: int) -> None:
    if not result.targets:
        logger.warning('There is no target in the field, so the rate is zero everywhere.')
    if result.targets_near_protected:
        logger.warning(
            f'{result.targets_near_protected} of {result.targets} targets intersect the buffer of a protected plant, '
            'where the rate is zero.'
        )
    if zero_cell_target_count > result.targets_near_protected:
        logger.warning(
            f'{zero_cell_target_count} of {result.targets} targets are in an ISOXML cell whose rate is zero, because '
            'it touches the edge of the field or a protected plant. A smaller --cell covers more of them.'
        )
    if result.machine and result.machine.unfitted_m2:
        logger.warning(
            f'{result.machine.unfitted_m2:g} m² are narrower than a section or shorter than a run, because they adjoin '
            'a protected plant or the edge of the field. Set the terminal to open a section only at full overlap if '
            'that ground must stay unsprayed.'
        )
    if result.shapefile.polygons > _POLYGON_WARNING_COUNT:
        logger.warning(
            f'The shapefile has {result.shapefile.polygons:,} polygons, and some terminals accept at most '
            f'{_POLYGON_WARNING_COUNT:,}. Merge them with --max-polygons, or use the ISOXML grid.'
        )


def format_map_result(result: MapResult) -> str:
    """Format ``result`` for the console."""
    lines = [
        f'{result.targets} targets and {result.protected} protected plants on {result.field_m2:,.1f} m², '
        f'at {result.rate_l_ha:g} L/ha.'
    ]
    if result.images:
        lines.append(format_flight_summary(result))
    if result.position_error_m:
        lines.append(f'The buffer is {result.buffer_m:g} m.')
    if machine := result.machine:
        lanes = '' if machine.heading_deg is None else f', in lanes at a heading of {machine.heading_deg:g}°'
        lines.append(f'Fitting the map to the machine added {machine.added_m2:,.1f} m²{lanes}.')
    count = result.shapefile.polygons
    for name, totals, size in (
        ('shapefile/rx.shp', result.shapefile, f'{count} polygon{"s" * (count != 1)}, L/ha in the column RATE'),
        (
            'TASKDATA',
            result.isoxml,
            f'{result.isoxml.columns} x {result.isoxml.rows} cells of {result.isoxml.cell_m:g} m',
        ),
    ):
        amount = f'{totals.area_sprayed:.1%} sprayed ({totals.sprayed_m2:,.1f} m²), {totals.litres:g} L'
        lines.append(f'{Path(result.out, name)}: {size}; {amount}')
    return '\n'.join([*lines, f'Inspect {Path(result.out, "preview.png")} before spraying.'])
