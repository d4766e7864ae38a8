"""Overlap the production of items, such as image decoding, with their consumption."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_PREFETCH_DEPTH = 3
_SENTINEL: Any = object()


def prefetch_items[T](items: Iterable[T]) -> Generator[T]:
    """Yield ``items`` in order, producing the next few in a thread. An exception is re-raised in order too."""
    iterator = iter(items)
    pool = ThreadPoolExecutor(1, 'prefetch')
    try:
        pending = deque(pool.submit(next, iterator, _SENTINEL) for _ in range(_PREFETCH_DEPTH))
        while (item := pending.popleft().result()) is not _SENTINEL:
            pending.append(pool.submit(next, iterator, _SENTINEL))
            yield item
    finally:
        pool.shutdown(cancel_futures=True)
        if isinstance(iterator, Generator):
            iterator.close()
