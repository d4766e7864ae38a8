from hypothesis import given
from hypothesis import strategies as st

from mmagri.field.spray.intervals import has_overlap, merge_intervals, subtract_intervals

interval_lists = st.lists(st.tuples(st.integers(0, 30), st.integers(1, 8)).map(lambda pair: (pair[0], sum(pair))))


def list_integers(intervals):
    return [value for start, end in intervals for value in range(start, end)]


@given(interval_lists, interval_lists)
def test_interval_operations_match_set_operations(first, second):
    first_set, second_set = set(list_integers(first)), set(list_integers(second))
    merged = merge_intervals(first)
    assert list_integers(merged) == sorted(first_set)
    assert list_integers(subtract_intervals(merged, merge_intervals(second))) == sorted(first_set - second_set)
    assert has_overlap(merged, 10, 12) == bool({10, 11} & first_set)
