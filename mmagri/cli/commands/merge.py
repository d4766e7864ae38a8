"""Join datasets of any formats into one, with their splits and groups."""

import argparse

from mmagri import apis
from mmagri.annotations.formats import READABLE_FORMATS, WRITABLE_FORMATS
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(
        parser,
        apis.merge,
        ['data'],
        format={'type': str.lower, 'choices': READABLE_FORMATS},
        to={'type': str.lower, 'choices': WRITABLE_FORMATS},
    )


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.merge(**options)
    from mmagri.annotations.summary import format_dataset_summary

    return Output(result, format_dataset_summary(result))
