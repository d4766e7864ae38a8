"""Stream timed nozzle commands from a camera or video, or with --data, score the spraying on a dataset."""

import argparse
import sys
from contextlib import redirect_stdout

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments, list_parameters
from mmagri.cli.output import Output
from mmagri.cli.signals import interrupt_on_termination
from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.structures.results.spray import SprayResult


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_function_arguments(
        parser,
        apis.spray,
        ['model', 'source'],
        exclude=['on_command', 'output'],
        model={'nargs': '?'},
        source={'nargs': '*', 'action': 'store'},
        rig={'required': False},
        target={'required': False, 'default': []},  # the function's error lists the model's classes
    )
    test_group = parser.add_argument_group('valve test, which needs only --rig')
    test_group.add_argument('--test-valves', action='store_true', help='Open each nozzle in turn, from the left.')
    add_function_arguments(test_group, apis.pulse_valves, exclude=['rig', 'output'])
    add_function_arguments(
        parser.add_argument_group('scoring, with --data instead of SOURCE and --rig'),
        apis.spray_scores,
        exclude=list_parameters(apis.spray),
    )


def run_command(options: Options, as_json: bool) -> Output:
    """Print each command as a line of JSON, and the totals on standard error."""
    if options.pop('test_valves', False):
        return _test_valves(options, as_json)
    if {'model', 'data'} <= options.keys() <= list_parameters(apis.spray_scores):
        scores = apis.spray_scores(**options)
        from mmagri.field.spray.scores import format_spray_scores

        return Output(scores, format_spray_scores(scores))
    if not {'model', 'rig'} <= options.keys() <= list_parameters(apis.spray):
        raise ConfigError(
            'Pass MODEL, SOURCE and --rig to spray, MODEL and --data to score, or --test-valves and --rig. Their '
            'options do not combine.'
        )
    from mmagri.field.spray.devices import open_frame_sources, uses_rig_output
    from mmagri.field.spray.outputs import JsonLinesOutput
    from mmagri.field.spray.rig_file import read_rig

    options['rig'] = rig = read_rig(options['rig'])
    options['source'] = sources = open_frame_sources(options.get('source'), rig)
    has_output = as_json or options.get('actuate') or uses_rig_output(rig, sources[0].is_live)
    output = None if has_output else JsonLinesOutput(sys.stdout, heartbeat_records=rig.heartbeat_records)
    with redirect_stdout(sys.stderr), interrupt_on_termination():  # only commands may reach a valve driver
        result = apis.spray(output=output, **options)
    logger.info(_format_totals(result))
    return Output(result)


def _test_valves(options: Options, as_json: bool) -> Output:
    """Run the valve test. It ignores the other options, so that it can be appended to the usual command."""
    from mmagri.field.spray.outputs import JsonLinesOutput
    from mmagri.field.spray.rig_file import read_rig

    if 'rig' not in options:
        raise ConfigError('--test-valves requires --rig.')
    options = {name: options[name] for name in options.keys() & list_parameters(apis.pulse_valves)}
    options['rig'] = rig = read_rig(options['rig'])
    output = None if as_json or rig.output else JsonLinesOutput(sys.stdout, heartbeat_records=rig.heartbeat_records)
    with redirect_stdout(sys.stderr), interrupt_on_termination():
        return Output(apis.pulse_valves(output=output, **options))


def _format_totals(result: SprayResult) -> str:
    text = (
        f'{result.frames} frames over {result.distance_m:.1f} m: {result.pulses} pulses, {result.late} late, '
        f'{result.area_sprayed:.1%} of the ground sprayed. A frame took {result.model_ms:.1f} ms in the model and '
        f'{result.control_ms:.2f} ms after it. The rig works up to {result.highest_speed_m_s:.2f} m/s.'
    )
    if result.lateness_ms:
        text += f' 99% of the commands left within {result.lateness_ms.p99:g} ms of their due time.'
    if result.applied:
        text += f'\nRecorded {result.applied.sprayed_m2:.1f} of {result.applied.covered_m2:.1f} m2 in {result.record}'
    return text
