"""A dataset with the split that a study evaluates: its own split, or one fold."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from mmagri.annotations.snapshot import SNAPSHOT_SUFFIX, compute_fingerprint, save_snapshot
from mmagri.structures.dataset import AnnotatedImage, Dataset


@dataclass(frozen=True, eq=False)
class Partition:
    """The images to train on and to evaluate.

    Attributes:
        dataset: The dataset, with the splits to use.
        split: The split to evaluate.
        fingerprint: The fingerprint of ``dataset``.
        name: The title of a fold, or of a dataset in the cross-dataset table.
        groups: The groups that a fold evaluates.
    """

    dataset: Dataset
    split: str
    fingerprint: str
    name: str = ''
    groups: tuple[str, ...] = ()

    @classmethod
    def from_dataset(cls, dataset: Dataset, split: str | None = None, name: str = '') -> Self:
        """Fingerprint ``dataset``. The default ``split`` is test, else val, else all."""
        split = split or next((candidate for candidate in ('test', 'val') if candidate in dataset.splits), 'all')
        return cls(dataset, split, compute_fingerprint(dataset), name)

    @property
    def images(self) -> tuple[AnnotatedImage, ...]:
        """The evaluated images."""
        return self.dataset.get_split(self.split)

    def get_snapshot_path(self, store_directory: Path) -> Path:
        """Return the file in the run store ``store_directory`` from which a run reads ``dataset``."""
        return store_directory / 'data' / f'{self.fingerprint[:12]}{SNAPSHOT_SUFFIX}'

    def save_snapshot(self, store_directory: Path) -> None:
        """Write the file of :meth:`get_snapshot_path`, with the images' current paths."""
        (path := self.get_snapshot_path(store_directory)).parent.mkdir(parents=True, exist_ok=True)
        save_snapshot(replace(self.dataset, problems=(), leaked_images=()), path)
