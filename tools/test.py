"""The same as ``mmagri test``."""

import sys

from mmagri.cli import run_and_exit
from mmagri.cli.scripts import remove_launcher_arguments

if __name__ == '__main__':
    run_and_exit(['test', *remove_launcher_arguments(sys.argv[1:], keep_launcher=False)])
