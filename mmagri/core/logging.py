"""The package's logger. It writes to standard error, because standard output is reserved for results."""

import logging
import sys
from contextlib import suppress


class _StandardErrorHandler(logging.Handler):
    """Resolves ``sys.stderr`` for each record, because a progress bar redirects it."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = 'warning: ' if record.levelno == logging.WARNING else ''
        with suppress(OSError):  # a closed pipe or terminal must not stop the work
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


logger = logging.getLogger('mmagri')
logger.addHandler(_StandardErrorHandler())
logger.setLevel(logging.INFO)
logger.propagate = False
