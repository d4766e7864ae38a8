"""Find overlapping boxes without comparing every pair."""

from collections.abc import Iterator

import numpy as np


def iter_overlap_blocks(
    a_xyxy: np.ndarray, b_xyxy: np.ndarray, max_pairs: int = 2**14
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Partition ``a_xyxy`` as a k-d tree does, and yield each block with the boxes of ``b_xyxy`` that it can overlap.

    Every overlapping pair is in exactly one block. A box of ``a_xyxy`` that overlaps nothing may be in none.

    Args:
        a_xyxy: (A, 4).
        b_xyxy: (B, 4).
        max_pairs: A block with more pairs is split, unless it has only one box of ``a_xyxy``.

    Yields:
        Indices into ``a_xyxy`` and into ``b_xyxy``, both ascending and not empty.
    """
    pending = [(np.arange(len(a_xyxy)), np.arange(len(b_xyxy)))] if len(a_xyxy) else []
    while pending:
        a_indices, b_indices = pending.pop()
        boxes, others = a_xyxy[a_indices], b_xyxy[b_indices]
        lower, upper = boxes.min(axis=0), boxes.max(axis=0)
        b_indices = b_indices[((others[:, 2:] > lower[:2]) & (others[:, :2] < upper[2:])).all(axis=1)]
        if len(a_indices) > 1 and len(a_indices) * len(b_indices) > max_pairs:
            order = np.argsort(boxes[:, (upper - lower).argmax()], kind='stable')
            pending += [(np.sort(a_indices[half]), b_indices) for half in np.array_split(order, 2)]
        elif len(b_indices):
            yield a_indices, b_indices
