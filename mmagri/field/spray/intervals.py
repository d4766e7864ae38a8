"""Set operations on sorted lists of disjoint (start, end) intervals."""

from collections.abc import Iterable

type Intervals = list[tuple[float, float]]


def merge_intervals(intervals: Iterable[tuple[float, float]]) -> Intervals:
    """Return the union of ``intervals``, which may be unsorted and may overlap."""
    merged: Intervals = []
    for start, end in sorted(intervals):
        if not merged or start > merged[-1][1]:
            merged.append((start, end))
        elif end > merged[-1][1]:
            merged[-1] = merged[-1][0], end
    return merged


def subtract_intervals(intervals: Intervals, excluded: Intervals) -> Intervals:
    """Return the set difference of ``intervals`` and ``excluded``."""
    difference, first_index = [], 0
    for start, end in intervals:
        while first_index < len(excluded) and excluded[first_index][1] <= start:
            first_index += 1
        index = first_index
        while index < len(excluded) and excluded[index][0] < end:
            if excluded[index][0] > start:
                difference.append((start, excluded[index][0]))
            start, index = excluded[index][1], index + 1
        if start < end:
            difference.append((start, end))
    return difference


def has_overlap(intervals: Intervals, start: float, end: float) -> bool:
    """Return whether any of ``intervals`` overlaps the open interval from ``start`` to ``end``."""
    return any(other_start < end and start < other_end for other_start, other_end in intervals)
