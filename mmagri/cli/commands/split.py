"""Copy a dataset into class-balanced splits that keep near-duplicates together."""

import argparse

from mmagri import apis
from mmagri.annotations.formats import READABLE_FORMATS, WRITABLE_FORMATS
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(
        parser,
        apis.split,
        ['data'],
        format={'type': str.lower, 'choices': READABLE_FORMATS},
        to={'type': str.lower, 'choices': WRITABLE_FORMATS},
    )


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.split(**options)
    from mmagri.annotations.summary import format_dataset_summary

    return Output(result, format_dataset_summary(result))
