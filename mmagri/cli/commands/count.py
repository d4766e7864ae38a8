"""Count each plant once in a video, an orthomosaic, drone images or a large image, by row and by plot."""

import argparse

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(parser, apis.count, ['model', 'source'], gps_error_m={'flags': ['--gps-error']})


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.count(**options)
    from mmagri.field.count.stand import format_count_result

    return Output(result, format_count_result(result))
