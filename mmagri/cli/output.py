"""What a command prints on standard output."""

import json
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass

BROKEN_PIPE_STATUS = 141  # 128 + SIGPIPE


@dataclass(frozen=True)
class Output:
    """A command's result.

    Attributes:
        data: Printed as JSON with ``--json``. An iterator yields the lines of a document too large to hold in memory.
        text: Printed without ``--json``.
        exit_status: The process's exit status.
    """

    data: object
    text: str = ''
    exit_status: int = 0


def print_output(output: Output, as_json: bool) -> None:
    """Print ``output.data`` if ``as_json`` is set, and otherwise ``output.text``."""
    if isinstance(output.data, Iterator):
        sys.stdout.writelines(output.data)
    elif as_json and output.data is not None:
        print(json.dumps(output.data))
    elif output.text:
        print(output.text)
    sys.stdout.flush()


def discard_stdout() -> None:
    """Redirect standard output to the null device, after its reader has closed the pipe as ``head`` does."""
    with open(os.devnull, 'wb') as null_file:
        os.dup2(null_file.fileno(), sys.stdout.fileno())
