"""``mmagri split``, ``convert`` and ``merge``: write a copy of a dataset. The source is never modified."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.annotations.formats import FORMATS, WRITABLE_FORMATS
from mmagri.annotations.merging import read_merged_dataset
from mmagri.annotations.reader import SourceDetails, read_dataset_with_details
from mmagri.annotations.split.assignment import DEFAULT_FRACTIONS, apply_split, compute_split
from mmagri.annotations.split.grouping import GROUPINGS, read_groups
from mmagri.annotations.summary import summarize_dataset
from mmagri.annotations.validation.checks import check_boxes, check_images
from mmagri.annotations.validation.problems import raise_for_fatal_problems
from mmagri.annotations.writer import write_dataset
from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.io.files import (
    validate_output_directory,
)
from mmagri.structures.classes import ClassSelection
from mmagri.structures.dataset import Dataset
from mmagri.structures.results.datasets import DatasetSummary

type StrPath = str | os.PathLike[str]


def convert_dataset(
    data: StrPath, to: str, out: StrPath, format: str | None, link: bool, class_selection: ClassSelection
) -> DatasetSummary:
    """Write a dataset in another label format, and summarize the copy.

    Args:
        data: See :func:`read_dataset`.
        to: The output format, one of ``WRITABLE_FORMATS``.
        out: A new or empty output directory.
        format: See :func:`read_dataset`.
        link: Create symbolic links to the images instead of copies.
        class_selection: See :func:`read_dataset`.
    """
    validate_choice('to', to, WRITABLE_FORMATS)
    output_directory = validate_output_directory(out, data)
    dataset, details = read_dataset_with_details(data, format, class_selection)
    if not dataset.images:
        dataset = check_boxes(dataset, for_training=False)
    raise_for_fatal_problems(dataset)
    return _write_copy(_ensure_required_split(dataset, to), details, to, output_directory, link)


def merge_datasets(
    sources: Sequence[StrPath], out: StrPath, to: str, format: str | None, link: bool, class_selection: ClassSelection
) -> DatasetSummary:
    """Write the union of several datasets, and summarize it. See :func:`convert_dataset` for the other arguments.

    Args:
        sources: The datasets, in descending order of priority.
    """
    validate_choice('to', to, WRITABLE_FORMATS)
    if isinstance(sources, str | os.PathLike) or len(sources) < 2:
        raise ConfigError(f'merge needs at least two datasets, got {sources!r}. To copy one, use `mmagri convert`.')
    output_directory = validate_output_directory(out, *sources)
    dataset, details, group_by_name = read_merged_dataset(sources, format, class_selection)
    dataset = _ensure_required_split(dataset, to, group_by_name)
    return _write_copy(dataset, details, to, output_directory, link, group_by_name)


def _ensure_required_split(dataset: Dataset, format: str, group_by_name: Mapping[str, str] | None = None) -> Dataset:
    """Hold out a leak-free val split from the images outside test, if ``format`` requires one and there is none."""
    if not (FORMATS[format].requires_split and dataset.splits in ((), ('train',), ('train', 'test'))):
        return dataset
    test_names = [image.name for image in dataset.images if image.split == 'test']
    images = [image for image in dataset.images if image.split != 'test']
    scanner = None if dataset.generated else ImageScanner(dataset.images)
    if scanner:
        raise_for_fatal_problems(check_images(dataset, scanner))
    try:
        assignment = compute_split(images, DEFAULT_FRACTIONS, 0, scanner, group_by_name)
    except DataError:
        logger.warning(f'{format} requires a val split, but there are too few independent images, so val is empty.')
        assignment = {'train': [image.name for image in images]}
    else:
        logger.info(
            f'{format} requires a val split, so {len(assignment["val"])} images are held out (seed 0), with '
            'near-duplicates in the same split. Use `mmagri split` for other fractions.'
        )
    return apply_split(dataset, assignment | {'test': test_names})


def split_dataset(
    data: StrPath,
    out: StrPath,
    held_out_fractions: dict[str, float],
    seed: int,
    by: str | None,
    groups: StrPath | None,
    to: str | None,
    format: str | None,
    link: bool,
    class_selection: ClassSelection,
) -> DatasetSummary:
    """Write a dataset with a new split, and summarize the copy.

    Args:
        data: See :func:`read_dataset`.
        out: A new or empty output directory.
        held_out_fractions: The fraction of the images for ``val`` and for ``test``.
        seed: Random seed.
        by: A key of ``GROUPINGS``. Each group stays in one split.
        groups: A CSV file of images and groups, as an alternative to ``by``.
        to: The output format. By default the source's format if it is writable, otherwise COCO.
        format: See :func:`read_dataset`.
        link: Create symbolic links to the images instead of copies.
        class_selection: See :func:`read_dataset`.
    """
    validate_choice('to', to, WRITABLE_FORMATS)
    validate_choice('by', by, tuple(GROUPINGS))
    held_out_total = sum(held_out_fractions.values())
    if not (held_out_fractions['val'] > 0 and held_out_fractions['test'] >= 0 and held_out_total < 1):
        raise ConfigError(f'val must be above 0, test at least 0, and their sum less than 1, got {held_out_fractions}.')
    if by and groups:
        raise ConfigError('--by and --groups are mutually exclusive. Pass only one.')
    if seed < 0:
        raise ConfigError(f'seed must be non-negative, got {seed}.')
    output_directory = validate_output_directory(out, data)
    dataset, details = read_dataset_with_details(data, format, class_selection)
    dataset = _remove_split(dataset, details.unlabeled_splits)
    raise_for_fatal_problems(check_boxes(dataset, for_training=True))
    group_by_name = (
        GROUPINGS[by](dataset.images) if by else read_groups(dataset.images, Path(groups)) if groups else None
    )
    scanner = None if dataset.generated else ImageScanner(dataset.images)
    if scanner:
        raise_for_fatal_problems(check_images(dataset, scanner))
    fractions = {'train': 1 - held_out_total} | {
        split: fraction for split, fraction in held_out_fractions.items() if fraction
    }
    assignment = compute_split(dataset.images, fractions, seed, scanner, group_by_name)
    for split, names in assignment.items():
        if abs((actual := len(names) / len(dataset.images)) - fractions[split]) > 0.1:
            logger.warning(
                f'{split} has {actual:.0%} of the images, not {fractions[split]:.0%}, because groups are not divided.'
            )
    to = to or (dataset.format if dataset.format in WRITABLE_FORMATS else 'coco')
    return _write_copy(apply_split(dataset, assignment), details, to, output_directory, link)


def _remove_split(dataset: Dataset, unlabeled_splits: Sequence[str]) -> Dataset:
    """Clear the split of every image. An unlabeled split is excluded, so that it does not become background."""
    if dataset.splits:
        logger.info(f'{dataset.source} has its own split, which the copy replaces.')
    for split in unlabeled_splits:
        logger.warning(
            f'None of the {len(dataset.get_split(split))} images of {split} has a box, so they are excluded.'
        )
    images = tuple(replace(image, split=None) for image in dataset.images if image.split not in unlabeled_splits)
    return replace(dataset, images=images)


def validate_choice(parameter: str, value: str | None, choices: Sequence[str]) -> None:
    """Raise ConfigError unless the ``value`` of ``parameter`` is None or one of ``choices``."""
    if value is not None and value not in choices:
        raise ConfigError(f'{parameter} must be one of {", ".join(choices)}, got {value!r}.')


def _write_copy(
    dataset: Dataset,
    details: SourceDetails,
    format: str,
    output_directory: Path,
    link: bool,
    group_by_name: Mapping[str, str] | None = None,
) -> DatasetSummary:
    group_by_name = {image.name: group for image in dataset.images if (group := (group_by_name or {}).get(image.name))}
    write_dataset(dataset, format, output_directory, link, details, group_by_name)
    return summarize_dataset(replace(dataset, source=str(output_directory), format=format))
