"""Simulate a full disk."""

from contextlib import contextmanager

import pytest


@contextmanager
def limit_file_size(byte_count):
    """Make a write past ``byte_count`` bytes of any file fail. Python ignores the signal that accompanies it."""
    resource = pytest.importorskip('resource')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
