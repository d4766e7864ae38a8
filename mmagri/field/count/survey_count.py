"""Count the plants of an orthomosaic or a flight, within a boundary and by plot."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely

from mmagri.field.count.plots import count_by_plot, validate_plots, write_plot_table
from mmagri.field.count.stand import Stand, compute_box_centers
from mmagri.field.geometry.geojson import write_plants
from mmagri.field.geometry.polygon_files import Plots, read_boundary, read_plots
from mmagri.field.geometry.survey import Survey
from mmagri.inference.predictor import Predictor
from mmagri.io.images import write_image
from mmagri.io.text import draw_text

_OUTLINE_BGR = (0, 255, 255)
_MIN_LABELED_SIZE_PX = 24


class CountRegions(NamedTuple):
    """The optional ``--boundary`` and ``--plots``, each with its path."""

    boundary: tuple[shapely.Geometry, Path] | None
    plots: tuple[Plots, Path] | None


def read_regions(boundary_path: Path | None, plots_path: Path | None, plot_id: str | None) -> CountRegions:
    """Read the files that :func:`mmagri.count` takes as ``boundary``, ``plots`` and ``plot_id``."""
    return CountRegions(
        (read_boundary(boundary_path)[0], boundary_path) if boundary_path else None,
        (read_plots(plots_path, plot_id), plots_path) if plots_path else None,
    )


def count_survey(
    predictor: Predictor,
    survey: Survey,
    tile: int | str | None,
    crop_label: int | None,
    thresholds: Mapping[str, float],
    regions: CountRegions,
    directory: Path | None,
) -> tuple[Stand, dict[str, Any]]:
    """Return the stand, and the fields of ``CountResult`` that only a survey has. Files go to ``directory``."""
    field = survey.clip_boundary(*regions.boundary) if regions.boundary else survey.footprint
    if regions.plots:
        validate_plots(*regions.plots, survey)
    tile_size = survey.select_tile_size(predictor, tile)
    plants, is_counted = survey.locate_plants(predictor, tile_size, thresholds)
    lonlat = survey.to_lonlat(compute_box_centers(plants.detections.boxes_xyxy))
    if regions.boundary:
        is_counted &= shapely.intersects_xy(regions.boundary[0], *lonlat.T)
    lonlat = lonlat[is_counted]
    stand = Stand.from_plants(plants.detections[is_counted], survey.to_meters(lonlat), 'm', crop_label)
    plot_counts = count_by_plot(regions.plots[0], survey, field, stand.plants, lonlat) if regions.plots else None
    if directory:
        row_numbers = np.zeros(len(is_counted), int)
        row_numbers[is_counted] = stand.row_numbers
        write_plants(directory / 'plants.geojson', plants, row_numbers)
        stand.write_tables(directory, ['longitude', 'latitude'], lonlat, 9)
        if plot_counts:
            write_plot_table(directory / 'plots.csv', plot_counts)
        write_image(directory / 'preview.png', _draw_preview(survey, stand, regions))
        survey.write_coverage(directory)
    fields = dict(area_m2=round(survey.compute_area_m2(field), 2), plots=plot_counts, tile_size=tile_size)
    return stand, fields | dict(survey.flight or {})


def _draw_preview(survey: Survey, stand: Stand, regions: CountRegions) -> np.ndarray:
    image, scale_xy = survey.read_preview()
    image = stand.draw_preview(image, scale_xy)
    outlines = [('', regions.boundary[0])] if regions.boundary else []
    if regions.plots:
        outlines += zip(regions.plots[0].names, regions.plots[0].polygons, strict=True)
    for name, polygon in outlines:
        polygon = shapely.transform(polygon, lambda lonlat: (survey.to_pixels(lonlat) * scale_xy).clip(-1e6, 1e6))
        rings = [
            shapely.get_coordinates(ring).astype(np.int32) for ring in shapely.get_rings(shapely.get_parts(polygon))
        ]
        cv2.polylines(image, rings, True, _OUTLINE_BGR, 1, cv2.LINE_AA)
        if name and polygon.area > _MIN_LABELED_SIZE_PX**2:
            draw_text(image, name, (int(polygon.centroid.x), int(polygon.centroid.y)), 14, _OUTLINE_BGR)
    return image
