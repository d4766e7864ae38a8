"""The same as ``mmagri flops``."""

import sys

from mmagri.cli import run_and_exit

if __name__ == '__main__':
    run_and_exit(['flops', *sys.argv[1:]])
