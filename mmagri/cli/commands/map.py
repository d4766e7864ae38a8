"""Turn a GeoTIFF orthomosaic or geotagged drone images into a prescription map, as a shapefile and as ISOXML."""

import argparse

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags = {'rate_l_ha': '--rate', 'buffer_m': '--buffer', 'protect_buffer_m': '--protect-buffer', 'cell_m': '--cell'}
    flags |= {'datum_error_m': '--datum-error', 'gps_error_m': '--gps-error', 'section_width_m': '--section-width'}
    flags |= {'min_run_m': '--min-run', 'heading_deg': '--heading'}
    overrides = {name: {'flags': [flag]} for name, flag in flags.items()}
    target = {'required': False, 'default': []}  # the function's error lists the model's classes
    add_function_arguments(parser, apis.map, ['model', 'mosaic'], target=target, **overrides)


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.map(**options)
    from mmagri.field.prescription.builder import format_map_result

    return Output(result, format_map_result(result))
