"""Counts per plot, for field trials."""

from collections import Counter
from pathlib import Path

import numpy as np
import shapely

from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.field.geometry.polygon_files import Plots
from mmagri.field.geometry.survey import Survey
from mmagri.io.tables import format_table
from mmagri.structures.detections import Detections
from mmagri.structures.results.field import PlotCount

_MIN_IMAGED_FRACTION = 0.99


def count_by_plot(
    plots: Plots, survey: Survey, field: shapely.Geometry, plants: Detections, lonlat: np.ndarray
) -> list[PlotCount]:
    """Count the ``plants`` whose (N, 2) centers ``lonlat`` are in each plot. ``field`` is the counted ground."""
    plot_indices, plant_indices = shapely.STRtree(shapely.points(lonlat)).query(plots.polygons, 'contains')
    counts = Counter(zip(plot_indices.tolist(), plants.labels[plant_indices].tolist(), strict=True))
    if repeated_count := len(plant_indices) - len(np.unique(plant_indices)):
        logger.warning(f'Some plots overlap, so {repeated_count} plants count in more than one plot.')
    shapely.prepare(field)
    records = []
    for index, (name, polygon) in enumerate(zip(plots.names, plots.polygons, strict=True)):
        area_m2 = survey.compute_area_m2(polygon)
        imaged_m2 = area_m2 if field.contains(polygon) else survey.compute_area_m2(field.intersection(polygon))
        per_class = {class_name: counts[index, label] for label, class_name in enumerate(plants.classes)}
        records.append(
            PlotCount(
                plot=name,
                count=sum(per_class.values()),
                per_class=per_class,
                area_m2=round(area_m2, 3),
                imaged_fraction=round(imaged_m2 / area_m2, 3),
                plants_per_m2=round(sum(per_class.values()) / imaged_m2, 3) if imaged_m2 else None,
            )
        )
    if partial_names := [record.plot for record in records if record.imaged_fraction < _MIN_IMAGED_FRACTION]:
        logger.warning(
            f'{len(partial_names)} of {len(records)} plots, such as {partial_names[0]!r}, are not fully imaged, so '
            'their counts are incomplete.'
        )
    return records


def validate_plots(plots: Plots, path: Path, survey: Survey) -> None:
    """Reject ``plots``, read from ``path``, if none is imaged. Warn if plants may be assigned to a neighboring plot."""
    if not shapely.intersects(survey.footprint, plots.polygons).any():
        raise DataError(f'No plot of {path} overlaps {survey.path}. Check that both show one field.')
    # Two files in one datum share their shift to WGS84, so its error cancels.
    error_m = max(plots.datum_error_m, survey.datum_error_m) if plots.datum_error_m != survey.datum_error_m else 0
    if error_m := error_m + (survey.flight.position_error_m if survey.flight else 0):
        logger.warning(f'The plots may be displaced by {error_m:g} m against the plants. Check them in preview.png.')


def write_plot_table(path: Path, records: list[PlotCount]) -> None:
    """Write one CSV line per plot. The counts of a plot that is not imaged at all are empty, not zero."""
    header = ['plot', 'area_m2', 'imaged_fraction', 'count', 'plants_per_m2']
    lines = []
    for record in records:
        counts = [record.count, record.plants_per_m2, *record.per_class.values()]
        is_imaged = record.plants_per_m2 is not None
        lines.append(
            [record.plot, record.area_m2, record.imaged_fraction, *(counts if is_imaged else [''] * len(counts))]
        )
    header += [f'count_{name}' for name in records[0].per_class]
    path.write_text(format_table(header, lines, 'csv') + '\n', encoding='utf-8')
