"""Label format conversion."""

import os
from collections.abc import Mapping, Sequence

from mmagri.structures.results.datasets import DatasetSummary


def convert(
    data: str | os.PathLike[str],
    to: str,
    out: str | os.PathLike[str],
    *,
    format: str | None = None,
    link: bool = False,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
) -> DatasetSummary:
    """Write a copy of a dataset, with its split, in another label format.

    Args:
        data: A dataset directory, dataset YAML or annotation file.
        to: The output format. YOLO requires a val split, so a missing one is created.
        out: A new directory for the copy.
        format: The label format. Required only where a directory has two formats that disagree.
        link: Create symbolic links to the images instead of copies.
        class_map: Rename classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Keep only these classes, named as after the renaming. Other objects become background.
    """
    from mmagri.annotations.conversion import convert_dataset
    from mmagri.structures.classes import ClassSelection

    return convert_dataset(data, to, out, format, link, ClassSelection.parse(class_map, classes))
