"""Dataset merging."""

import os
from collections.abc import Mapping, Sequence

from mmagri.structures.results.datasets import DatasetSummary


def merge(
    data: Sequence[str | os.PathLike[str]],
    out: str | os.PathLike[str],
    *,
    to: str = 'coco',
    format: str | None = None,
    link: bool = False,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
) -> DatasetSummary:
    """Write the union of several datasets. A class that one of them lacks is unlabeled in its images, not background.

    Args:
        data: Two or more datasets, in any formats. If several label one class in one image, the first is used.
        out: A new directory for the merged dataset.
        to: The output format.
        format: The label format of all sources. Required only where a directory has two formats that disagree.
        link: Create symbolic links to the images instead of copies.
        class_map: Rename classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Keep only these classes, named as after the renaming. Other objects become background.
    """
    from mmagri.annotations.conversion import merge_datasets
    from mmagri.structures.classes import ClassSelection

    return merge_datasets(data, out, to, format, link, ClassSelection.parse(class_map, classes))
