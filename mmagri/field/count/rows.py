"""Detect crop rows, plant spacing and gaps from plant positions."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mmagri.structures.results.field import RowStatistics

_MIN_PLANTS_PER_ROW = 3
_NEIGHBOR_COUNT = 12
_MIN_ALIGNMENT = 0.4  # mean resultant length of the nearest-neighbor directions
# These three are multiples of the plant spacing.
_MAX_MEDIAN_DISTANCE = 2.5  # within a row; outliers align by chance, but farther apart
_MIN_GAP = 1.5
_MAX_LATERAL_OFFSET = 0.4  # between consecutive plants of a row


@dataclass(frozen=True, eq=False)
class Rows:
    """The row structure of N plants. Lengths are in the unit of their positions.

    Attributes:
        row_numbers: (N,), each plant's row from 1, or 0 if it is in no row.
        links: (L, 2), the plant indices of each pair of neighbors in a row.
        distances: (L,), the length of each link along the row.
    """

    row_numbers: np.ndarray
    links: np.ndarray
    distances: np.ndarray

    @property
    def spacing(self) -> float:
        """The median of ``distances``."""
        return float(np.median(self.distances))

    @property
    def missing_counts(self) -> np.ndarray:
        """(L,), the number of plants missing in each link."""
        is_gap = self.distances > _MIN_GAP * self.spacing
        return np.where(is_gap, (self.distances / self.spacing).round() - 1, 0).astype(int)

    def compute_statistics(self) -> RowStatistics:
        """Summarize the rows."""
        missing_counts = self.missing_counts
        return RowStatistics(
            rows=int(self.row_numbers.max()),
            plants_in_rows=int(np.count_nonzero(self.row_numbers)),
            spacing=round(self.spacing, 4),
            spacing_sd=round(float(self.distances[missing_counts == 0].std()), 4),
            gaps=int(np.count_nonzero(missing_counts)),
            missing_plants=int(missing_counts.sum()),
        )


def find_rows(positions: np.ndarray) -> Rows | None:
    """Link (N, 2) ``positions`` into rows, or return None if they form none.

    The spacing within a row must be less than the spacing between rows. Each plant is linked only to its neighbors,
    so a row may curve slightly, and an outlier does not connect two rows.
    """
    if len(positions) < _MIN_PLANTS_PER_ROW:
        return None
    points = positions[:, 0] + 1j * positions[:, 1]
    neighbor_offsets = points[KDTree(positions).query(positions, 2)[1][:, 1]] - points
    spacing = float(np.median(abs(neighbor_offsets)))
    mean_axis = np.exp(2j * np.angle(neighbor_offsets)).mean()  # angles are doubled because a row is undirected
    if abs(mean_axis) < _MIN_ALIGNMENT or spacing == 0:
        return None
    heading = np.exp(0.5j * np.angle(mean_axis))
    for _ in range(2):  # whole rows give a more accurate heading than pairs of plants
        links = _link_neighbors(points / heading, _MAX_LATERAL_OFFSET * spacing)
        if not len(links):
            return None
        heading = np.exp(1j * np.angle((points[links[:, 1]] - points[links[:, 0]]).sum()))
    aligned = points / heading
    row_numbers = _number_rows(links, aligned.real / spacing, -aligned.imag * np.sign(heading.real + heading.imag))
    links = links[row_numbers[links[:, 0]] > 0]
    return Rows(row_numbers, links, (aligned[links[:, 1]] - aligned[links[:, 0]]).real) if len(links) else None


def _link_neighbors(points: np.ndarray, max_lateral_offset: float) -> np.ndarray:
    """Greedily give each point at most one successor and one predecessor. Rows run along the real axis."""
    weighted = np.c_[points.real, 10 * points.imag]
    successors = KDTree(weighted).query(weighted, min(_NEIGHBOR_COUNT, len(points)))[1]
    predecessors = np.broadcast_to(np.arange(len(points))[:, None], successors.shape)
    offsets = points[successors] - points[predecessors]
    is_candidate = (offsets.real > 0) & (abs(offsets.imag) < max_lateral_offset + 0.01 * offsets.real)
    order = np.argsort(offsets.real[is_candidate] + abs(offsets.imag[is_candidate]))
    successor_by_index: dict[int, int] = {}
    linked_successors = set()
    for index, successor in np.c_[predecessors[is_candidate], successors[is_candidate]][order].tolist():
        if index not in successor_by_index and successor not in linked_successors:
            successor_by_index[index] = successor
            linked_successors.add(successor)
    return np.array(list(successor_by_index.items()), int).reshape(-1, 2)


def _number_rows(links: np.ndarray, longitudinal: np.ndarray, lateral: np.ndarray) -> np.ndarray:
    """Number the chains of links that are long and dense enough to be rows. ``longitudinal`` is in plant spacings."""
    successor_by_index = dict(links.tolist())
    chains = []
    for first_index in sorted(successor_by_index.keys() - successor_by_index.values()):
        chain = [first_index]
        while chain[-1] in successor_by_index:
            chain.append(successor_by_index[chain[-1]])
        if len(chain) >= _MIN_PLANTS_PER_ROW and np.median(np.diff(longitudinal[chain])) < _MAX_MEDIAN_DISTANCE:
            chains.append(chain)
    row_numbers = np.zeros(len(lateral), int)
    for number, chain in enumerate(sorted(chains, key=lambda chain: lateral[chain].mean()), 1):
        row_numbers[chain] = number
    return row_numbers
