"""Read a dataset, detecting its label format."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mmagri.annotations.assembly import assemble_dataset
from mmagri.annotations.class_selection import select_classes
from mmagri.annotations.formats import FORMATS, import_format
from mmagri.annotations.formats.labelstudio import has_only_predictions
from mmagri.annotations.image_metadata import apply_image_metadata
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.keypoints import KeypointSchemas
from mmagri.annotations.parsing.records import ParsedAnnotations
from mmagri.annotations.snapshot import SNAPSHOT_SUFFIX, load_snapshot
from mmagri.core.errors import ConfigError, DataError, format_suggestion
from mmagri.io.images import is_image
from mmagri.structures.classes import ClassSelection, normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.synthetic import is_generated, load_generated_dataset

_TOLERANCE_PX = 2  # formats round differently, and VOC is 1-based


@dataclass(frozen=True)
class SourceDetails:
    """What the label files hold besides the ``Dataset``, for writing a copy.

    Attributes:
        keypoint_schemas: The keypoint names and skeleton of each class.
        reduced_shape_count: The number of masks, ellipses and other shapes that the dataset only approximates.
        source_classes: The class names before ``--class-map`` and ``--classes``.
        unlabeled_splits: The splits that had no box before ``--classes``, if another split had.
    """

    keypoint_schemas: KeypointSchemas = field(default_factory=dict)
    reduced_shape_count: int = 0
    source_classes: tuple[str, ...] = ()
    unlabeled_splits: tuple[str, ...] = ()


def read_dataset(
    data: str | os.PathLike[str], format: str | None = None, class_selection: ClassSelection | None = None
) -> Dataset:
    """Read a dataset without decoding its images. Errors in individual files are returned in ``problems``.

    Args:
        data: A directory, a dataset YAML, an annotation file, or the name of a synthetic dataset.
        format: A key of ``FORMATS``. Required only if a directory has conflicting labels in two formats.
        class_selection: The classes to rename and to keep.

    Raises:
        ConfigError: If ``format`` is unknown.
        DataError: If there are no labels, two formats conflict, or ``class_selection`` names an unknown class.
    """
    return read_dataset_with_details(data, format, class_selection)[0]


def read_dataset_with_details(
    data: str | os.PathLike[str], format: str | None = None, class_selection: ClassSelection | None = None
) -> tuple[Dataset, SourceDetails]:
    """Return the result of :func:`read_dataset` for the same arguments, and what else the labels hold."""
    dataset, details = _read_source(data, format, class_selection or ClassSelection())
    labeled_splits = {image.split for image in dataset.images if not image.ignored.all()}
    unlabeled_splits = tuple(split for split in dataset.splits if labeled_splits and split not in labeled_splits)
    details = replace(details, source_classes=dataset.classes, unlabeled_splits=unlabeled_splits)
    if not class_selection:
        return dataset, details
    if class_selection.strict and not _has_errors(dataset):  # an unreadable file may have the class
        class_selection.validate_names(dataset.classes, dataset.source)
    dataset, keypoint_schemas = select_classes(dataset, details.keypoint_schemas, class_selection)
    return dataset, replace(details, keypoint_schemas=keypoint_schemas)


def _read_source(
    data: str | os.PathLike[str], format: str | None, class_selection: ClassSelection
) -> tuple[Dataset, SourceDetails]:
    if isinstance(data, str) and is_generated(data):
        return load_generated_dataset(data), SourceDetails()
    if format is not None and format not in FORMATS:
        raise ConfigError(
            f'format must be one of {", ".join(FORMATS)}, got {format!r}{format_suggestion(format, FORMATS)}.'
        )
    path = Path(os.path.abspath(os.path.expanduser(data)))
    if not path.exists():
        suggestion = format_suggestion(path.name, os.listdir(path.parent)) if path.parent.is_dir() else ''
        raise DataError(f'{path} does not exist{suggestion}. Pass a directory, a dataset YAML or an annotation file.')
    if path.name.endswith(SNAPSHOT_SUFFIX):  # a dataset that was already read, such as a fold of a study
        return replace(load_snapshot(path), source=str(path), class_selection=ClassSelection()), SourceDetails()
    file_index = FileIndex(path)
    parsed_by_format: dict[str, ParsedAnnotations] = {
        name: parsed
        for name in ((format,) if format else FORMATS)
        if (parsed := import_format(name).read_annotations(file_index))
    }
    if not parsed_by_format:
        raise DataError(_explain_missing_labels(file_index, format))
    for name, parsed in parsed_by_format.items():
        suffixes = FORMATS[name].metadata_suffixes or {
            record.label_path.suffix.lower() for record in parsed.records if record.label_path
        }
        for file, message in file_index.parse_errors.items():
            fatal = file.suffix.lower() in suffixes
            parsed.add_problem('bad_label' if fatal else 'unread_file', file, message, fatal)
    dataset = _select_dataset(
        [assemble_dataset(parsed, str(path), name, class_selection) for name, parsed in parsed_by_format.items()]
    )
    parsed = parsed_by_format[dataset.format]
    objects_by_path = {record.image_path: record.objects for record in parsed.records}
    reduced_shape_count = sum(
        shape.is_reduced for image in dataset.images for _, shape, _ in objects_by_path.get(image.path, ()) if shape
    )
    return apply_image_metadata(dataset), SourceDetails(parsed.keypoint_schemas, reduced_shape_count)


def _explain_missing_labels(file_index: FileIndex, format: str | None) -> str:
    if file_index.parse_errors:
        return '\n'.join(f'{file} {message}' for file, message in list(file_index.parse_errors.items())[:10])
    path = file_index.annotation_file or file_index.root
    if task_paths := [path for path, document in file_index.json_documents if has_only_predictions(document)]:
        return (
            f'{task_paths[0]} has only the predictions of a model. Import it into Label Studio, submit the tasks, and '
            f'save the JSON export in {file_index.root}.'
        )
    if archives := file_index.list_label_files('.zip', '.7z', '.rar', '.tar', '.gz', '.tgz'):
        return f'{archives[0]} is an archive. Unpack it, and pass the directory.'
    if {'images', 'JPEGImages'}.intersection(path.parts[-2:]):
        return f'{path} contains no labels. Pass the parent directory that contains both the images and the labels.'
    contents = '' if file_index.annotation_file else f', only {sum(map(is_image, file_index.files))} images'
    return (
        f'{path} contains no {format + " " if format else ""}labels{contents}. Pass a directory, dataset YAML or '
        f'annotation file in one of these formats: {", ".join(FORMATS)}.'
    )


def _select_dataset(candidates: list[Dataset]) -> Dataset:
    """Return the most complete of ``candidates``, one per detected format, or raise DataError if they conflict."""
    # Label files without boxes or without any existing image are stale, and are not a conflict.
    candidates = [
        dataset for dataset in candidates if _count_boxes(dataset) or (dataset.images and _has_errors(dataset))
    ] or candidates
    best = max(
        candidates, key=lambda dataset: (not _has_errors(dataset), _has_class_names(dataset), len(dataset.splits))
    )
    for candidate in candidates:
        if candidate is not best and (names := _find_conflicting_images(best, candidate)):
            counts = ', '.join(f'{dataset.format} has {_count_boxes(dataset)} boxes' for dataset in candidates)
            options = ' or '.join(f'--format {dataset.format}' for dataset in candidates)
            raise DataError(
                f'{best.source} contains label formats that disagree on {len(names)} images, such as {names[0]} '
                f'({counts}). Select one with {options}, or pass the label file or directory as the data.'
            )
    return best


def _count_boxes(dataset: Dataset) -> int:
    return sum(len(image.labels) for image in dataset.images)


def _has_errors(dataset: Dataset) -> bool:
    return any(problem.fatal for problem in dataset.problems)


def _has_class_names(dataset: Dataset) -> bool:
    return all(problem.kind != 'no_names' for problem in dataset.problems)


def _find_conflicting_images(first: Dataset, second: Dataset) -> list[str]:
    """Return the images whose boxes, classes or splits differ. An unnamed id may map to any one class name."""
    first_images, second_images = (
        {image.name: image for image in dataset.images if len(image.labels)} for dataset in (first, second)
    )
    label_map: dict[int, int] = {}  # from second to first
    if _has_class_names(first) and _has_class_names(second):
        label_by_key = {normalize_class_name(name): label for label, name in enumerate(first.classes)}
        label_map = {
            label: label_by_key.get(normalize_class_name(name), -1) for label, name in enumerate(second.classes)
        }

    def is_consistent(expected: AnnotatedImage | None, actual: AnnotatedImage | None) -> bool:
        if expected is None or actual is None or len(expected.labels) != len(actual.labels):
            return False
        if expected.split and actual.split and expected.split != actual.split:
            return False
        for box, label in zip(actual.boxes_xyxy, actual.labels, strict=True):
            matched_labels = expected.labels[np.abs(expected.boxes_xyxy - box).max(axis=1) <= _TOLERANCE_PX]
            if not len(matched_labels) or label_map.setdefault(label, matched_labels[0]) not in matched_labels:
                return False
        return True

    names = sorted(first_images | second_images)
    return [name for name in names if not is_consistent(first_images.get(name), second_images.get(name))]
