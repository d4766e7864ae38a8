"""The ``mmagri`` command line."""

from mmagri.cli.app import main as main
from mmagri.cli.app import run_and_exit as run_and_exit
