"""Score a model, or a file of predictions, on a dataset."""

import argparse

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments
from mmagri.cli.output import Output
from mmagri.core.errors import ConfigError

_MODEL_HELP = 'A checkpoint, work dir or export. A config before a checkpoint supplies its modules and test_cfg.'


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(
        parser,
        apis.test,
        ['model'],
        model={'nargs': '*', 'metavar': '[CONFIG] MODEL', 'help': _MODEL_HELP},
        img_size={'nargs': None},
        out={'flags': ['--out', '--work-dir']},
    )


def run_command(options: Options, as_json: bool) -> Output:
    paths = options.pop('model', [])
    if len(paths) > 2:
        raise ConfigError(f'test takes MODEL or CONFIG MODEL, got {len(paths)} paths: {paths}.')
    if len(paths) == 2 and options.setdefault('config', paths[0]) != paths[0]:
        raise ConfigError(f'test got two configs, {paths[0]} and --config {options["config"]}. Pass one.')
    options['model'] = paths[-1] if paths else None
    result = apis.test(**options)
    from mmagri.reports.summary import format_evaluation_result

    return Output(result, format_evaluation_result(result))
