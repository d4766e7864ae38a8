"""Show a model's errors by type, its heat maps, and its mAP under fog, noise, blur and low light."""

import argparse

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(parser, apis.analyze, ['model', 'other'], other={'nargs': '?'})


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.analyze(**options)
    from mmagri.analysis.error_analysis import format_analysis_result

    return Output(result, format_analysis_result(result))
