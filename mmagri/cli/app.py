"""Parse the command line, run one command and turn errors into messages."""

import argparse
import atexit
import gc
import importlib
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from typing import NoReturn

from mmagri.cli import commands
from mmagri.cli.arguments import parse_cfg_options
from mmagri.cli.output import BROKEN_PIPE_STATUS, print_output
from mmagri.cli.signals import get_exit_status, interrupt_on_termination
from mmagri.core.errors import MmagriError
from mmagri.core.logging import logger
from mmagri.version import __version__


def build_parser() -> argparse.ArgumentParser:
    """Return the parser, with a subcommand for each module of :mod:`mmagri.cli.commands`."""
    parser = argparse.ArgumentParser(
        prog='mmagri',
        description='From labeled field images to a crop or weed detector and a spray decision.',
        suggest_on_error=True,
    )
    parser.add_argument('--version', action='version', version=f'mmagri {__version__}')
    subparsers = parser.add_subparsers(required=True, metavar='COMMAND')
    for module_info in pkgutil.iter_modules(commands.__path__):
        module = importlib.import_module(f'{commands.__name__}.{module_info.name}')
        subparser = subparsers.add_parser(
            module_info.name, help=module.__doc__, description=module.__doc__, argument_default=argparse.SUPPRESS
        )
        module.add_arguments(subparser)
        subparser.add_argument('--json', action='store_true', help='Print the result as one JSON document.')
        subparser.set_defaults(run_command=module.run_command, json=False)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command in ``argv`` (by default ``sys.argv``) and return its exit status."""
    try:
        with interrupt_on_termination(keep_ignored=True):
            return _run_command(argv)
    except BrokenPipeError:
        logger.error('error: the output is incomplete, because its reader closed the pipe.')
        return BROKEN_PIPE_STATUS
    except (MmagriError, OSError) as error:
        logger.error(f'error: {error}')
        return 1
    except ImportError as error:
        if 'libGL' not in str(error):
            raise
        logger.error('error: OpenCV needs libGL. Install it: apt-get install libgl1 libglib2.0-0')
        return 1
    except KeyboardInterrupt as interrupt:
        logger.error('interrupted')
        return get_exit_status(interrupt)


def _run_command(argv: Sequence[str] | None) -> int:
    options = vars(build_parser().parse_args(argv))
    run_command, as_json = options.pop('run_command'), options.pop('json')
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        if 'cfg_options' in options:
            options['cfg_options'] = parse_cfg_options(options['cfg_options'])
        output = run_command(options, as_json)
    print_output(output, as_json)
    return output.exit_status


def _configure_process() -> None:
    """Apply the process-wide settings that a library call must not apply."""
    gc.set_threshold(*gc.get_threshold()[:2], 100)  # full collections take seconds while torch and MMDetection load
    # OpenCV, FFmpeg and Pillow warn about unused metadata, and about corrupt files, which are reported as errors.
    os.environ.setdefault('OPENCV_LOG_LEVEL', 'ERROR')
    os.environ.setdefault('OPENCV_FFMPEG_LOGLEVEL', '-8')
    warnings.filterwarnings('ignore', module=r'PIL\.TiffImagePlugin')
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale's encoding may lack a character of a class or file name
        sys.stdout.reconfigure(errors='backslashreplace')


def run_and_exit(argv: Sequence[str] | None = None) -> NoReturn:
    """Run one command as the whole process: the entry point of the console script and of ``tools/``."""
    exit_status: int | None = None

    # Registered first, so it runs after the libraries' exit handlers. It skips the interpreter's teardown, which takes
    # seconds with torch and MMDetection loaded.
    @atexit.register
    def exit_without_teardown() -> None:
        if exit_status is not None:
            for stream in sys.stdout, sys.stderr:
                with suppress(OSError):  # main() has reported it
                    stream.flush()
            os._exit(exit_status)

    _configure_process()
    exit_status = main(argv)
    sys.exit(exit_status)
