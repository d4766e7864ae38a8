"""Random numbers keyed by position, so that a plant is identical in every window that shows it."""

from typing import Self

import numpy as np


def _hash_keys(keys: np.ndarray) -> np.ndarray:
    """The SplitMix64 hash of uint64 keys."""
    keys = keys + np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    keys = (keys ^ (keys >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return keys ^ (keys >> np.uint64(31))


class HashRng:
    """N independent random streams. A stream depends only on its own key."""

    def __init__(self, keys: np.ndarray) -> None:
        self._keys = keys

    @classmethod
    def from_coordinates(cls, *coordinates: int | np.ndarray) -> Self:
        """Key the streams by integers or (N,) integer arrays, such as a seed, an object type and a grid cell."""
        keys = np.zeros(1, np.uint64)
        for coordinate in coordinates:
            keys = _hash_keys(keys ^ np.asarray(coordinate, np.int64).astype(np.uint64))
        return cls(keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(self._keys[index])

    def spawn_children(self, counts: np.ndarray) -> tuple[Self, np.ndarray, np.ndarray]:
        """Return ``counts[i]`` child streams of each stream, each child's parent index, and its rank among siblings."""
        owner = np.repeat(np.arange(len(self)), counts)
        rank = np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]
        return type(self)(_hash_keys(self._keys[owner] ^ (rank + 1).astype(np.uint64))), owner, rank

    def draw_uniform(self, low: float = 0.0, high: float = 1.0) -> np.ndarray:
        """Return the next number of every stream, from ``low`` to ``high``, shape (N,)."""
        self._keys = _hash_keys(self._keys)
        return low + (high - low) * (self._keys >> np.uint64(11)) / 2.0**53
