"""Read, validate and, if necessary, split a dataset for training or scoring."""

import os
from collections.abc import Mapping, Sequence

from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.split.assignment import DEFAULT_FRACTIONS, apply_split, compute_split, remove_leaks
from mmagri.annotations.validation.checks import check_boxes, check_images, check_leaks, list_image_names
from mmagri.annotations.validation.problems import format_problems, raise_for_fatal_problems
from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.structures.classes import ClassSelection
from mmagri.structures.dataset import Dataset

type HeldOut = Mapping[str, Sequence[str]]
"""The image names of each split other than ``train``."""


def prepare_dataset(
    data: str | os.PathLike[str],
    format: str | None = None,
    seed: int = 0,
    held_out: HeldOut | None = None,
    class_selection: ClassSelection | None = None,
    snapshot: Dataset | None = None,
) -> Dataset:
    """Read and validate a dataset, and ensure that it has ``train`` and ``val`` splits.

    If either is missing, a split is created that keeps near-duplicates together. An existing ``test`` is unchanged.

    Args:
        data: See :func:`read_dataset`.
        format: See :func:`read_dataset`.
        seed: Random seed for a new split.
        held_out: The split of an earlier run, which is reused if the dataset needs one and has most of its images.
        class_selection: See :func:`read_dataset`.
        snapshot: The dataset of a run that is resumed. If the run created its split and every image of it still
            exists, exactly that split is used: another release may find other near-duplicates.

    Raises:
        DataError: If the dataset cannot be used for training.
    """
    dataset, scanner = _read_validated_dataset(data, format, class_selection, for_training=True)
    names = {image.name for image in dataset.images}
    if snapshot and needs_split(dataset) and names.issuperset(image.name for image in snapshot.images):
        if unused_count := len(dataset.images) - len(snapshot.images):
            logger.warning(f'The run does not use {unused_count} images that were added since, or excluded as leaks.')
        dataset = apply_split(dataset, {split: list_image_names(snapshot, split) for split in snapshot.splits})
    elif held_out and needs_split(dataset) and contains_most_images(dataset, held_out):
        logger.info(f'{dataset.source} keeps the split of an earlier run. New images are added to train.')
        dataset = _restore_split(dataset, held_out, scanner)
    elif needs_split(dataset):
        dataset = _create_split(dataset, seed, scanner)
    return _check_leaks_and_log(dataset, scanner)


def prepare_for_scoring(
    data: str | os.PathLike[str],
    format: str | None = None,
    held_out: HeldOut | None = None,
    class_selection: ClassSelection | None = None,
) -> Dataset:
    """Read and validate a dataset. It needs no ``train`` split, and no split is created.

    Args:
        data: See :func:`read_dataset`.
        format: See :func:`read_dataset`.
        held_out: The split of an earlier run, to apply.
        class_selection: See :func:`read_dataset`.

    Raises:
        DataError: If the dataset cannot be scored, or lacks most images of ``held_out``.
    """
    dataset, scanner = _read_validated_dataset(data, format, class_selection, for_training=False)
    return _check_leaks_and_log(_restore_split(dataset, held_out, scanner) if held_out else dataset, scanner)


def needs_split(dataset: Dataset) -> bool:
    """Return whether ``dataset`` lacks a ``train`` or a ``val`` split."""
    return not {'train', 'val'} <= set(dataset.splits)


def contains_most_images(dataset: Dataset, held_out: HeldOut) -> bool:
    """Return whether ``dataset`` contains at least half of each split in ``held_out``."""
    all_names = {image.name for image in dataset.images}
    return all(2 * len(all_names.intersection(names)) >= len(names) for names in held_out.values())


def _read_validated_dataset(
    data: str | os.PathLike[str], format: str | None, class_selection: ClassSelection | None, for_training: bool
) -> tuple[Dataset, ImageScanner | None]:
    """Validate the labels before decoding any image. Synthetic images are not scanned."""
    dataset = check_boxes(read_dataset(data, format, class_selection), for_training)
    raise_for_fatal_problems(dataset)
    if dataset.generated:
        return dataset, None
    scanner = ImageScanner(dataset.images)
    raise_for_fatal_problems(check_images(dataset, scanner))
    return dataset, scanner


def _create_split(dataset: Dataset, seed: int, scanner: ImageScanner | None) -> Dataset:
    test_names = list_image_names(dataset, 'test') if len(dataset.splits) > 1 else []
    images = [image for image in dataset.images if not test_names or image.split != 'test']
    reason = f'has only {" and ".join(dataset.splits)}' if dataset.splits else 'has no split'
    try:
        assignment, detail = (
            compute_split(images, DEFAULT_FRACTIONS, seed, scanner),
            'with near-duplicates in the same split',
        )
    except DataError:
        if test_names:
            logger.info(f'{dataset.source} {reason}, and too few images for a third split, so test is used as val.')
            return apply_split(dataset, {'train': [image.name for image in images], 'val': test_names})
        assignment, detail = (
            compute_split(images, DEFAULT_FRACTIONS, seed, None),
            'but the images are too similar to avoid leaks',
        )
    logger.info(
        f'{dataset.source} {reason}. Created a split of {len(assignment["train"])} training and '
        f'{len(assignment["val"])} validation images (seed {seed}), {detail}. It is saved with the run.'
        f'{" The test split is unchanged." * bool(test_names)}'
    )
    return apply_split(dataset, assignment | {'test': test_names})


def _restore_split(dataset: Dataset, held_out: HeldOut, scanner: ImageScanner | None) -> Dataset:
    all_names = [image.name for image in dataset.images]
    held_out_names = {name for names in held_out.values() for name in names}
    if missing_names := sorted(held_out_names.difference(all_names)):
        message = (
            f'{dataset.source} no longer has {len(missing_names)} of the images that the run held out, '
            f'such as {missing_names[0]}.'
        )
        if not contains_most_images(dataset, held_out):
            raise DataError(f'{message} Restore them, or pass other data.')
        logger.warning(message)
    assignment = {'train': [name for name in all_names if name not in held_out_names]}
    assignment |= {split: sorted(set(names).difference(missing_names)) for split, names in held_out.items()}
    if scanner and 'val' in assignment:
        # held_out does not record the images that were excluded as leaks, so exclude them again. If that removes most
        # images, the original split was created with leaks, and it is kept.
        filtered = remove_leaks({split: assignment[split] for split in ('train', 'val')}, scanner)
        if (
            filtered['train']
            and sum(map(len, filtered.values())) >= (len(assignment['train']) + len(assignment['val'])) / 2
        ):
            assignment |= filtered
    return apply_split(dataset, assignment)


def _check_leaks_and_log(dataset: Dataset, scanner: ImageScanner | None) -> Dataset:
    if scanner:
        dataset, _ = check_leaks(dataset, scanner)
    for paragraph in format_problems(dataset.problems):
        logger.warning(paragraph)
    return dataset
