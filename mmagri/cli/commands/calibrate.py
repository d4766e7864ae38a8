"""Measure a sprayer's camera with a printed board, or its delay with a flashing light, and update the rig file."""

import argparse
from collections.abc import Callable

from mmagri import apis
from mmagri.cli.arguments import Options, add_function_arguments, list_parameters
from mmagri.cli.output import Output
from mmagri.core.errors import ConfigError

_USAGE = """Pass the arguments of one step:
  mmagri calibrate --board board.pdf [--paper a3]
  mmagri calibrate CAMERA --capture DIRECTORY [--rig RIG]
  mmagri calibrate IMAGES --board-width-mm WIDTH --ahead-m DISTANCE [DISTANCE] [--rig RIG]
  mmagri calibrate CAMERA --delay [--rig RIG]"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    optional = {'required': False}
    add_function_arguments(
        parser,
        apis.calibrate,
        ['images'],
        images={'nargs': '*', 'action': 'store', 'metavar': 'IMAGES | CAMERA'},
        board_width_mm=optional,
        ahead_m=optional,
    )
    add_function_arguments(
        parser.add_argument_group('printing the board'), apis.write_calibration_board, board=optional
    )
    add_function_arguments(
        parser.add_argument_group('capturing an image, with a CAMERA index or stream'),
        apis.capture_calibration_image,
        exclude=['source', 'rig', 'camera_index'],
        directory=optional | {'flags': ['--capture']},
    )
    group = parser.add_argument_group('measuring the delay, with a CAMERA index or stream')
    group.add_argument('--delay', action='store_true', help='Flash the terminal, and measure camera_delay_s.')
    add_function_arguments(group, apis.measure_camera_delay, exclude=['source', 'rig', 'camera_index', 'switch_light'])


def _call_step[T](function: Callable[..., T], options: Options, *required_names: str) -> T:
    if not set(required_names) <= options.keys() <= list_parameters(function):
        raise ConfigError(_USAGE)
    return function(**options)


def run_command(options: Options, as_json: bool) -> Output:
    options = {name: value for name, value in options.items() if value != []}
    if 'board' in options:
        board = _call_step(apis.write_calibration_board, options)
        size = f'{board.board_width_mm} x {board.board_height_mm} mm'
        return Output(board, f'Wrote {board.board}. Print it, and measure the pattern: at 100% it is {size}.')
    if options.keys() & {'directory', 'delay'} and len(options.get('images', ())) == 1:
        options['source'] = options.pop('images')[0]
    if 'directory' in options:
        capture = _call_step(apis.capture_calibration_image, options, 'source')
        corners = f'{capture.corners} corners of the board' if capture.corners else 'no usable board'
        return Output(capture, f'Wrote {capture.file} ({capture.width} x {capture.height}), which shows {corners}.')
    if options.pop('delay', False):
        delay = _call_step(apis.measure_camera_delay, options, 'source')
        text = f'camera_delay_s: {delay.camera_delay_s} (± {delay.uncertainty_s:.3f}, from {delay.frames} frames)'
        return Output(delay, f'{text}\n{_describe_rig(delay.rig)}')
    result = _call_step(apis.calibrate, options, 'images', 'board_width_mm', 'ahead_m')
    lines = [
        f'Used {result.images} images, {result.ground_images} with the board on the ground. '
        f'Measured: {", ".join(result.measured_images)}.',
        f'Error on the boards: {result.error_mm:.1f} mm. Uncertainty over the view: {result.uncertainty_mm:.1f} mm.',
        f'The view is from {result.near_m:.2f} to {result.far_m:.2f} m ahead of the nozzles.',
        _describe_rig(result.rig),
    ]
    if result.position_error_mm is not None:
        lines[1] += f' Disagreement with the measured positions: {result.position_error_mm:.1f} mm.'
    return Output(result, '\n'.join(lines))


def _describe_rig(rig: str | None) -> str:
    return f'Updated {rig}.' if rig else 'Pass --rig to write this to a rig file.'
