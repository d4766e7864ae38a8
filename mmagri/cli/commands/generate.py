"""Render a drive-over video and an orthomosaic of the generated field, as inputs for count, spray and map."""

import argparse

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(
        parser,
        apis.generate,
        drive_s={'flags': ['--drive'], 'metavar': 'SECONDS'},
        mosaic_px={'flags': ['--mosaic'], 'metavar': 'PIXELS'},
        flight_passes={'flags': ['--flight'], 'metavar': 'PASSES'},
    )


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.generate(**options)
    lines = [
        f'The {name} holds {result[name]["crop"]} crop plants and {result[name]["weed"]} weeds.'
        for name in ('drive', 'mosaic', 'flight')
        if name in result
    ]
    return Output(result, '\n'.join([*lines, f'Saved in {options["out"]}']))
