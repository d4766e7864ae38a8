"""Thread pool for work that releases the GIL."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor

from mmagri.core.progress import track_progress

_MAX_THREADS = 8


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def map_in_threads[T, R](function: Callable[[T], R], items: Collection[T], description: str | None) -> list[R]:
    """Return ``function(item)`` for each item, in order. An exception or interrupt cancels the pending calls.

    Args:
        function: Must be thread-safe.
        items: The arguments.
        description: The progress label; None reports no progress.
    """
    pool = ThreadPoolExecutor(min(get_cpu_count(), _MAX_THREADS))
    try:
        results = pool.map(function, items)
        return list(track_progress(results, description, len(items)) if description else results)
    finally:
        pool.shutdown(cancel_futures=True)
