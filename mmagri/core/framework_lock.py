"""Serialize the work that uses the process-wide state of PyTorch and MMEngine.

That state includes the random generators, the default registry scope, the message hub and the attention backend.
Training, counting operations and building a network depend on it. Running a built network does not.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mmagri.core.logging import logger

_LOG_DELAY_S = 10
_lock = threading.RLock()


@contextmanager
def lock_framework() -> Iterator[None]:
    """Wait until no other thread holds the lock, and hold it for the ``with`` block. It is reentrant."""
    if not _lock.acquire(timeout=_LOG_DELAY_S):
        logger.info('Waiting for another thread that trains or builds a model. To train in parallel, use processes.')
        _lock.acquire()
    try:
        yield
    finally:
        _lock.release()
