"""Decide which boxes show the same plant, in time that is linear in their number."""

from itertools import chain, pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from mmagri.structures.detections import Detections

_DUPLICATE_TOLERANCE = 0.15  # maximum difference of each box coordinate, as a fraction of the shorter edge
_BATCH_SIZE = 1024  # candidates per call of the solver, whose time is quadratic


def find_best_classes(detections: Detections) -> np.ndarray:
    """Return, for each of N boxes, the index of the highest score among the near-identical boxes of all classes."""
    boxes = detections.boxes_xyxy
    tolerances = _DUPLICATE_TOLERANCE * (boxes[:, 2:] - boxes[:, :2]).min(axis=1)
    groups = KDTree(boxes).query_ball_point(boxes, tolerances, p=np.inf)
    return np.array([max(sorted(group), key=detections.scores.item) for group in groups], int)


def select_best_classes(detections: Detections) -> np.ndarray:
    """Return the (N,) mask that keeps one box of a plant that has a box in several classes."""
    return find_best_classes(detections) == np.arange(len(detections))


def find_candidates(points: np.ndarray, radii: np.ndarray, other_points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index pairs of (N, 2) ``points`` and the ``other_points`` within their (N,) ``radii`` on both axes."""
    groups = KDTree(other_points).query_ball_point(points, radii, p=np.inf)
    return np.repeat(np.arange(len(points)), list(map(len, groups))), np.fromiter(chain.from_iterable(groups), int)


def solve_assignment(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and columns of the one-to-one matching with the highest total weight.

    Args:
        rows: (E,), the row of each candidate pair. No pair occurs twice.
        columns: (E,), its column.
        weights: (E,), positive.
    """
    if not len(rows):
        return rows, columns
    node_count = rows.max() + columns.max() + 2
    graph = sparse.coo_array((weights, (rows, columns + rows.max() + 1)), (node_count, node_count))
    components = connected_components(graph, directed=False)[1][rows]
    order = np.argsort(components, kind='stable')
    starts = np.unique(np.searchsorted(components[order], components[order][::_BATCH_SIZE]))
    batches = (order[start:end] for start, end in pairwise([*starts, len(order)]))
    matched_rows, matched_columns = np.hstack([_solve_batch(rows[i], columns[i], weights[i]) for i in batches])
    return matched_rows, matched_columns


def _solve_batch(rows: np.ndarray, columns: np.ndarray, weights: np.ndarray) -> np.ndarray:
    (row_ids, rows), (column_ids, columns) = (np.unique(indices, return_inverse=True) for indices in (rows, columns))
    # Each row gets a column of its own, which stands for no match.
    graph = sparse.hstack([sparse.coo_array((weights + 1, (rows, columns))), sparse.eye_array(len(row_ids))], 'csr')
    rows, columns = min_weight_full_bipartite_matching(graph, maximize=True)
    is_matched = columns < len(column_ids)
    return np.array([row_ids[rows[is_matched]], column_ids[columns[is_matched]]])
