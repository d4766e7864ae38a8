import numpy as np
import pytest

from mmagri.structures.box_blocks import iter_overlap_blocks
from mmagri.structures.boxes import box_intersection


@pytest.mark.parametrize('seed', range(5))
def test_every_overlapping_pair_is_in_exactly_one_block(seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(0, 200, (300, 2))
    boxes, others = np.split(np.hstack([corners, corners + rng.geometric(0.05, (300, 2))]), [60 * seed])
    counts = np.zeros((len(boxes), len(others)), int)
    for rows, columns in iter_overlap_blocks(boxes, others, max_pairs=64):
        counts[np.ix_(rows, columns)] += 1
    assert (counts[box_intersection(boxes, others) > 0] == 1).all() and counts.max(initial=0) <= 1


@pytest.mark.parametrize('row_count', [30, 120])
def test_compared_pairs_are_linear_in_box_count(row_count):
    corners = 12 * np.argwhere(np.ones((row_count, row_count)))
    boxes = np.hstack([corners, corners + 14])
    assert sum(len(rows) * len(columns) for rows, columns in iter_overlap_blocks(boxes, boxes)) < 160 * len(boxes)
