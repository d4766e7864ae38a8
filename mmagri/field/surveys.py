"""Open an orthomosaic or a directory of geotagged images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmagri.core.errors import ConfigError
from mmagri.field.geometry.mosaic import open_mosaic
from mmagri.field.geometry.survey import Survey
from mmagri.field.geometry.survey_options import SurveyOptions


@contextmanager
def open_survey(path: Path, options: SurveyOptions, model_white_level: int | None) -> Iterator[Survey]:
    """Open the GeoTIFF at ``path``, or align the images in the directory at ``path``.

    Args:
        path: The file or directory.
        options: The user's settings. One that has no effect on this kind of survey is an error.
        model_white_level: The model's scale for samples of more than 8 bits.
    """
    if path.is_dir():
        if options.bands or options.white_level:
            raise ConfigError(f'--bands and --white-level apply only to a TIFF file, and {path} is a directory.')
        from mmagri.field.flight.flight import Flight

        yield Flight(path, options.gps_error_m, model_white_level)
        return
    if options.gps_error_m is not None:
        raise ConfigError(f'--gps-error applies only to a directory of geotagged images, got {path}. Omit it.')
    with open_mosaic(path, model_white_level, options) as mosaic:
        yield mosaic
