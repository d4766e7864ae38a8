"""The command line of a script in ``tools/``."""

import argparse
import sys
from collections.abc import Callable, Sequence

from mmagri.cli.arguments import add_function_arguments, parse_cfg_options
from mmagri.core.errors import MmagriError


def run_script(function: Callable[..., str], argv: Sequence[str] | None = None) -> None:
    """Call ``function``, whose first parameter is ``config``, with the arguments in ``argv``, and print its result."""
    description = (function.__doc__ or '').partition('\n')[0]
    parser = argparse.ArgumentParser(description=description, argument_default=argparse.SUPPRESS)
    add_function_arguments(parser, function, ['config'])
    options = vars(parser.parse_args(argv))
    try:
        if 'cfg_options' in options:
            options['cfg_options'] = parse_cfg_options(options['cfg_options'])
        print(function(**options))
    except (MmagriError, OSError) as error:
        sys.exit(f'error: {error}')


def remove_launcher_arguments(argv: Sequence[str], keep_launcher: bool) -> list[str]:
    """Return ``argv`` without the arguments that ``mim`` and ``torch.distributed.launch`` add.

    Args:
        argv: A script's arguments.
        keep_launcher: Whether the command has ``--launcher``. Otherwise only ``none`` is accepted.
    """
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument('--local-rank', '--local_rank')  # the launcher also sets LOCAL_RANK
    if not keep_launcher:
        parser.add_argument('--launcher', choices=['none'])
    return parser.parse_known_args(argv)[1]
