"""Confine the process-wide side effects of MMEngine's runner to its own calls.

The stock runner seeds the global random generators, forces the ``fork`` start method, sets cuDNN flags, disables
OpenCV's threads, replaces the current ``MMLogger`` and logs to standard output. It reverts none of these.
"""

import logging
import multiprocessing
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from mmengine.logging import MMLogger
from mmengine.runner import Runner
from torch import nn


def _capture_process_state() -> list[Callable[[], object]]:
    """Return functions that each restore one process-wide setting to its current value."""
    return [
        partial(random.setstate, random.getstate()),
        partial(np.random.set_state, np.random.get_state()),
        partial(torch.set_rng_state, torch.get_rng_state()),
        partial(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all() if torch.cuda.is_available() else []),
        partial(multiprocessing.set_start_method, multiprocessing.get_start_method(allow_none=True), force=True),
        partial(setattr, torch.backends.cudnn, 'benchmark', torch.backends.cudnn.benchmark),
        partial(setattr, torch.backends.cudnn, 'deterministic', torch.backends.cudnn.deterministic),
        partial(torch.set_num_threads, torch.get_num_threads()),
        partial(cv2.setNumThreads, cv2.getNumThreads()),
        partial(setattr, MMLogger, '_instance_dict', MMLogger._instance_dict.copy()),
    ]


@contextmanager
def preserve_process_state() -> Iterator[None]:
    """Restore the random generators, start method, cuDNN flags, thread counts and MMEngine loggers on exit."""
    restore_functions = _capture_process_state()
    try:
        yield
    finally:
        for restore in restore_functions:
            restore()


class IsolatedRunner(Runner):
    """A runner whose process-wide settings apply only inside ``train``, ``val`` and ``test``."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        with preserve_process_state():
            multiprocessing.set_start_method(None, force=True)  # avoids a warning that the caller's is replaced
            super().__init__(*args, **kwargs)
            self._restore_functions = _capture_process_state()

    def build_logger(self, log_level: int | str = 'INFO', log_file: str | None = None, **kwargs: Any) -> MMLogger:
        """Return a logger that writes only to the log file."""
        logger = super().build_logger(log_level, log_file, **kwargs)
        logger.handlers = [handler for handler in logger.handlers if isinstance(handler, logging.FileHandler)]
        return logger

    def _call_isolated[T](self, method: Callable[[], T]) -> T:
        with preserve_process_state():
            for restore in self._restore_functions:
                restore()
            try:
                return method()
            finally:
                for handler in self.logger.handlers:
                    handler.close()  # a later record reopens the file for appending

    def train(self) -> nn.Module:
        return self._call_isolated(super().train)

    def val(self) -> dict[str, Any]:
        return self._call_isolated(super().val)

    def test(self) -> dict[str, Any]:
        return self._call_isolated(super().test)
