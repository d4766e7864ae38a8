"""Dataset splitting."""

import os
from collections.abc import Mapping, Sequence

from mmagri.structures.results.datasets import DatasetSummary


def split(
    data: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    val: float = 0.2,
    test: float = 0.0,
    seed: int = 0,
    by: str | None = None,
    groups: str | os.PathLike[str] | None = None,
    to: str | None = None,
    format: str | None = None,
    link: bool = False,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
) -> DatasetSummary:
    """Write a copy of a dataset with a seeded, class-balanced split that keeps near-duplicates together.

    Args:
        data: A dataset directory, dataset YAML or annotation file.
        out: A new directory for the copy.
        val: The fraction of images for validation.
        test: The fraction of images for testing.
        seed: The same seed gives the same split.
        by: Also keep together the images of one directory (``folder``) or of one day (``date``).
        groups: Also keep together the groups in this CSV file, which has an image column and a group column.
        to: The output format; by default the dataset's own if that is writable, otherwise ``coco``.
        format: The label format. Required only where a directory has two formats that disagree.
        link: Create symbolic links to the images instead of copies.
        class_map: Rename classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Keep only these classes, named as after the renaming. Other objects become background.
    """
    from mmagri.annotations.conversion import split_dataset
    from mmagri.structures.classes import ClassSelection

    return split_dataset(
        data,
        out,
        {'val': val, 'test': test},
        seed,
        by,
        groups,
        to,
        format,
        link,
        ClassSelection.parse(class_map, classes),
    )
