"""The label formats. To add one, write a module in this package and add it to ``FORMATS``.

A format module defines:

- ``read_annotations(file_index: FileIndex) -> ParsedAnnotations | None``, which returns None if the directory has no
  labels in this format. That is also the format detection.
- If it is writable, ``generate_files(dataset: Dataset, file_names: FileNames) -> OutputFiles``. A writer that
  stores keypoints takes a third argument, ``keypoint_schemas: KeypointSchemas``.

The command line imports this module for ``--help``, so format modules are imported on first use.
"""

import importlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import ModuleType

type FileNames = Mapping[str, PurePosixPath]
"""A file name with a unique stem for each ``AnnotatedImage.name``."""

type OutputFiles = Iterator[tuple[str, str | Path]]
"""Pairs of a relative output path and either its text or the image file to copy there."""


@dataclass(frozen=True)
class LabelFormat:
    """The registration of a format.

    Attributes:
        writable: Whether the module defines ``generate_files``.
        written_fields: The optional fields of ``Instances`` that the writer stores or reports itself. For the others,
            ``write_dataset`` logs how many objects lose them.
        metadata_suffixes: Suffixes of the files whose parse errors are fatal. By default, those of the label files.
        requires_split: Whether the format's tools need train and val, so that ``convert`` creates a missing split.
    """

    writable: bool = False
    written_fields: tuple[str, ...] = ()
    metadata_suffixes: tuple[str, ...] = ()
    requires_split: bool = False


# Keys are module names. If a directory has the same labels in several formats, the first with splits and names is used.
FORMATS = {
    'coco': LabelFormat(writable=True, written_fields=('ignored', 'polygons', 'keypoints')),
    'voc': LabelFormat(writable=True, written_fields=('ignored',)),
    'cvat': LabelFormat(),
    'labelme': LabelFormat(),
    'via': LabelFormat(),
    'labelstudio': LabelFormat(),
    'createml': LabelFormat(),
    'supervisely': LabelFormat(),
    'csv': LabelFormat(),
    # These two precede yolo, which reads the directories of text files that they do not claim.
    'kitti': LabelFormat(),
    'dota': LabelFormat(metadata_suffixes=('.yaml', '.yml')),
    'yolo': LabelFormat(
        writable=True,
        written_fields=('polygons', 'keypoints'),
        metadata_suffixes=('.yaml', '.yml', '.data'),
        requires_split=True,
    ),
}
READABLE_FORMATS = tuple(FORMATS)
WRITABLE_FORMATS = tuple(name for name, label_format in FORMATS.items() if label_format.writable)
PRELABEL_FORMATS = ('cvat', 'labelstudio', 'labelme', *WRITABLE_FORMATS)
MODEL_LABEL_MARK = 'model-labelled'


def import_format(name: str) -> ModuleType:
    """Import the module of the format ``name``, a key of ``FORMATS``."""
    return importlib.import_module(f'{__name__}.{name}')
