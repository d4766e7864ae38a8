"""Train a detector and score it."""

import argparse

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(parser, apis.train, ['config'], launcher={'choices': ['none', 'pytorch']})


def run_command(options: Options, as_json: bool) -> Output:
    if not (result := apis.train(**options)):  # a rank above 0
        return Output(None)
    from mmagri.reports.summary import format_evaluation_result

    paths = f'Checkpoint: {result.checkpoint}\nReport and plots: {result.work_dir}'
    return Output(result, f'{format_evaluation_result(result)}\n{paths}')
