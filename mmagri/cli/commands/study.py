"""Train an ablation or a comparison over seeds, and write its tables and figures. Run it again to resume."""

import argparse
from pathlib import Path

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(parser, apis.study, ['study'])


def run_command(options: Options, as_json: bool) -> Output:
    result = apis.study(**options)
    from mmagri.studies.results import load_results
    from mmagri.studies.tables import format_study_result

    if options.get('dry_run'):
        return Output(result, '\n'.join(f'{row.name}: {row.status}' for row in result.rows))
    text = f'{format_study_result(load_results(Path(result.out)))}\nReport: {result.report}'
    return Output(result, text, exit_status=int(any(row.failures for row in result.rows)))
