"""The same as ``mmagri train``."""

import sys

from mmagri.cli import run_and_exit

if __name__ == '__main__':
    run_and_exit(['train', *sys.argv[1:]])
