import itertools
import threading

import pytest

from mmagri.core.errors import DataError
from mmagri.core.prefetch import prefetch_items


def test_prefetch_preserves_order_of_items_and_exceptions():
    def generate_items():
        yield from range(10)
        raise DataError('item 10')

    actual = []
    with pytest.raises(DataError, match='item 10'):
        actual.extend(prefetch_items(generate_items()))
    assert actual == list(range(10))


def test_prefetch_depth_is_bounded_and_source_is_closed():
    produced, prefetched_event, closed_event = [], threading.Event(), threading.Event()

    def generate_items():
        try:
            for index in itertools.count():
                produced.append(index)
                if index == 2:
                    prefetched_event.set()
                yield index
        finally:
            closed_event.set()

    items = prefetch_items(generate_items())
    assert next(items) == 0
    assert prefetched_event.wait(30)
    items.close()
    assert closed_event.is_set()
    assert len(produced) <= 4
