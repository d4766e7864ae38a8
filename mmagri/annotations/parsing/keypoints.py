"""The names and connections of the keypoints of one class."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmagri.annotations.parsing.documents import LabelError

MAX_KEYPOINTS = 1000
HIDDEN, VISIBLE = 1, 2  # COCO's visibility flags; 0 is unlabeled

type NamedKeypoint = tuple[str, float, float, float]
"""Name, x, y and COCO visibility."""


@dataclass
class KeypointSchema:
    """The keypoints of one class. Label files may order them differently, so they are matched by name.

    Attributes:
        indices: The row of each name in the keypoint arrays. Empty if the labels have no names.
        edges: The skeleton, as pairs of 0-based rows.
        flip_indices: The row that each keypoint moves to in a horizontal flip. Empty if unknown.
    """

    indices: dict[str, int] = field(default_factory=dict)
    edges: list[tuple[int, int]] = field(default_factory=list)
    flip_indices: list[int] = field(default_factory=list)

    def add_names(self, names: Iterable[str], edges: Iterable[Sequence[int]] = ()) -> list[int]:
        """Append the new ones of ``names``, and return the row of each. A repeated name is numbered.

        Args:
            names: Keypoint names.
            edges: Pairs of 0-based indices into ``names``. A pair that is out of range is ignored.
        """
        counts, rows = Counter[str](), []
        for name in names:
            counts[name] += 1
            unique_name = name if counts[name] == 1 else f'{name}_{counts[name]}'
            rows.append(self.indices.setdefault(unique_name, len(self.indices)))
        if len(self.indices) > MAX_KEYPOINTS:
            raise LabelError(f'a class has more than {MAX_KEYPOINTS:,} keypoints, which is the limit. Remove some.')
        valid_rows = range(len(rows))
        new_edges = [(rows[start], rows[end]) for start, end in edges if start in valid_rows and end in valid_rows]
        if new_edges:
            self.edges = list(dict.fromkeys(self.edges + new_edges))
        return rows

    def list_names(self, count: int) -> list[str]:
        """Return ``count`` names. A keypoint without one is named by its row."""
        return [*self.indices, *(f'keypoint_{row}' for row in range(len(self.indices), count))][:count]

    def arrange_keypoints(self, keypoints: Sequence[NamedKeypoint]) -> np.ndarray:
        """Return ``keypoints`` as a (K, 3) array in the order of ``indices``. Missing keypoints are unlabeled."""
        rows = self.add_names(name for name, *_ in keypoints)
        array = np.zeros((len(self.indices), 3))
        array[rows] = [values for _, *values in keypoints]
        return array


type KeypointSchemas = Mapping[str, KeypointSchema]
"""The schema of each class that has one, by normalized class name."""
