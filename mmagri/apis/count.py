"""Stand counts."""

from __future__ import annotations  # keeps inspect.signature working without the imports for type checking

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mmagri.apis.predict import load_model
from mmagri.core.packages import import_optional
from mmagri.structures.results.field import CountResult

if TYPE_CHECKING:
    from mmagri.field.spray.rig_file import RigSource
    from mmagri.inference.predictor import Predictor


def count(
    model: str | os.PathLike[str] | Predictor,
    source: str | os.PathLike[str],
    *,
    tile: int | str | None = 'auto',
    rig: RigSource | None = None,
    crop: str | None = None,
    score: float | None = None,
    out: str | os.PathLike[str] | None = None,
    boundary: str | os.PathLike[str] | None = None,
    plots: str | os.PathLike[str] | None = None,
    plot_id: str | None = None,
    bands: Sequence[str | int] = (),
    white_level: float | None = None,
    gps_error_m: float | None = None,
    config: str | os.PathLike[str] | None = None,
) -> CountResult:
    """Count each plant once in a drive-over video, an orthomosaic, geotagged drone images or a large image.

    Args:
        model: A checkpoint, a work dir, an export or ``vegetation``.
        source: A video, GeoTIFF or image file, or a directory of geotagged images.
        tile: ``auto`` for the model's own scale, ``off`` for whole images, or the extent that one network input
            would cover, in pixels (``640``) or, for georeferenced input, in meters (``1.3m``).
        rig: For a video: a rig file, whose ``camera`` section converts pixels to meters.
        crop: The class whose rows, spacing and gaps are measured; by default the class of a single-class model.
        score: The score threshold of all classes; by default the model's threshold for each class.
        out: A new directory for the tables of plants and gaps, a preview and, for georeferenced input, GeoJSON.
        boundary: A GeoJSON, shapefile, GeoPackage or KML file with the field's polygons, outside which nothing counts.
        plots: Such a file with one polygon for each plot, to get a count per plot.
        plot_id: The attribute that names a plot; by default one such as ``plot_id`` or ``name``.
        bands: For a TIFF: the bands to read as red, green and blue, or one to read as gray, by number from 1 or by
            description. By default the file's tags select them.
        white_level: For a TIFF: the sample value that is white, such as 0.3 for reflectance. By default it follows
            from the bit depth, as in training.
        gps_error_m: For geotagged images: the measured offset of the drone's receiver, in meters. By default it is
            taken from RTK tags, or else 3.
        config: A checkpoint's config, which is trusted and may build any registered module.
    """
    import_optional('scipy', 'Counting')
    from mmagri.field.count.counter import CountOptions, count_plants
    from mmagri.field.geometry.survey_options import SurveyOptions

    boundary_path, plots_path = (None if path is None else Path(path) for path in (boundary, plots))
    survey_options = SurveyOptions.from_arguments(bands, white_level, gps_error_m)
    options = CountOptions(tile, rig, crop, score, boundary_path, plots_path, plot_id, survey_options)
    return count_plants(load_model(model, config=config), Path(source), options, out)
