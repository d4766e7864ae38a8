"""Record a model's training images, select the images to evaluate it on, and detect those that it was trained on."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from mmagri.annotations.descriptors import (
    assign_copies,
    decode_descriptors,
    describe_images,
    encode_descriptors,
    find_copies,
    merge_descriptors,
)
from mmagri.annotations.preparation import contains_most_images, needs_split, prepare_for_scoring
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import DataError, MmagriError
from mmagri.core.logging import logger
from mmagri.structures.classes import ClassSelection
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.model_info import DataSource
from mmagri.synthetic import is_generated


def build_data_source(dataset: Dataset, *inherited: DataSource | None) -> DataSource:
    """Describe the training data of a run.

    Args:
        dataset: The run's dataset, with its final split.
        *inherited: The training data of the run's initial weights and teacher, whose training images are included.
    """
    inherited_encoded = [add_descriptors(source, dataset).train_descriptors or '' for source in inherited if source]
    descriptors = merge_descriptors(
        describe_images(dataset.get_split('train')), *map(decode_descriptors, inherited_encoded)
    )
    held_out_splits = [split for split in dataset.splits if split != 'train' and dataset.split_made]
    return DataSource(
        dataset.source,
        dataset.format,
        train_descriptors=encode_descriptors(descriptors),
        held_out_descriptors={split: _encode_images(dataset.get_split(split)) for split in held_out_splits} or None,
        class_map=dict(dataset.class_selection.class_map) or None,
        classes=list(dataset.class_selection.classes) or None,
    )


def add_descriptors(trained_on: DataSource, dataset: Dataset) -> DataSource:
    """Compute the descriptors that a model of format version 1 lacks, if its training data is still readable.

    Args:
        trained_on: The model's training data.
        dataset: The dataset in use. It replaces the training data if it has the run's restored split. A generated
            training dataset is rendered only if it is this one.
    """
    source = trained_on.source
    if trained_on.train_descriptors is not None or not source or (is_generated(source) and source != dataset.source):
        return trained_on
    split_by_name = {name: split for split, names in (trained_on.held_out or {}).items() for name in names}
    has_split = split_by_name and all(split_by_name.get(image.name, 'train') == image.split for image in dataset.images)
    images_by_split: dict[str | None, list[AnnotatedImage]] = {}
    try:
        for image in (dataset if has_split and dataset.split_made else read_dataset(source, trained_on.format)).images:
            split = split_by_name.get(image.name, 'train') if split_by_name else image.split
            images_by_split.setdefault(split, []).append(image)
        held_out = {split: _encode_images(images_by_split.get(split, [])) for split in trained_on.held_out or {}}
        train_descriptors = _encode_images(images_by_split.get('train', []))
    except MmagriError:
        return trained_on
    return replace(trained_on, train_descriptors=train_descriptors, held_out_descriptors=held_out or None)


def _encode_images(images: Sequence[AnnotatedImage]) -> str:
    """Keep equal descriptors, each of which stands for one image, but not the order of the file names."""
    return encode_descriptors(np.sort(describe_images(images), order='hash'))


def load_evaluation_split(
    trained_on: DataSource | None,
    data: str | os.PathLike[str] | None = None,
    split: str | None = None,
    label_format: str | None = None,
    class_selection: ClassSelection | None = None,
) -> tuple[Dataset, str]:
    """Return the dataset to evaluate on, with the model's training images in ``leaked_images``, and the split's name.

    Args:
        trained_on: The model's training data. A split that its run created is reused, even if the images have been
            moved, renamed or re-encoded, so that the model is not evaluated on its training images.
        data: The dataset; by default ``trained_on``.
        split: The split's name; by default ``test``, else ``val``, else ``all``.
        label_format: The annotation format, if the directory contains several.
        class_selection: The user's ``--class-map`` and ``--classes``. Without them, those of the run apply to its own
            dataset, and its class map to any other.
    """
    is_training_data = data is None
    if data is None:
        data, label_format = _locate_training_data(trained_on, label_format)
    if not class_selection and trained_on:
        is_same_source = Path(data).resolve() == Path(trained_on.source or '').resolve() and trained_on.source
        kept_classes = tuple(trained_on.classes or ()) if is_same_source else ()
        class_selection = ClassSelection(trained_on.class_map or {}, kept_classes, strict=False)
    held_out = None
    if trained_on and (trained_on.held_out or trained_on.held_out_descriptors) and split != 'all':
        dataset = read_dataset(data, label_format, class_selection)
        if is_training_data or needs_split(dataset):
            held_out = find_held_out_names(dataset, trained_on)
        if is_training_data and not held_out:
            raise DataError(
                f'{data} no longer has most of the images that the run held out. Restore them, or pass --data.'
            )
        if held_out and not is_training_data:
            logger.info(f"{data} has the images that the model's run held out, so the run's split is reused.")
    dataset = prepare_for_scoring(data, label_format, held_out, class_selection=class_selection)
    split = split or next((name for name in ('test', 'val') if name in dataset.splits), 'all')
    return mark_leaked_images(dataset, split, trained_on), split


def _locate_training_data(trained_on: DataSource | None, label_format: str | None) -> tuple[str, str]:
    """Return the source and the annotation format of ``trained_on``, or raise DataError if it is not available."""
    if trained_on is None:
        raise DataError('There is no ground truth to evaluate against. Pass the dataset with --data.')
    if trained_on.source is None:
        raise DataError("This machine has no record of the model's training data. Pass the dataset with --data.")
    if not (is_generated(trained_on.source) or Path(trained_on.source).exists()):
        raise DataError(f"The model's training data, {trained_on.source}, does not exist. Pass it with --data.")
    return trained_on.source, label_format or trained_on.format


def find_held_out_names(dataset: Dataset, trained_on: DataSource) -> dict[str, list[str]] | None:
    """Find the split that a model's run created.

    Args:
        dataset: The dataset to search.
        trained_on: The model's training data.

    Returns:
        The image names of each split other than ``train``; None if ``dataset`` has less than half of any of them.
    """
    if not trained_on.held_out_descriptors:
        return trained_on.held_out if contains_most_images(dataset, trained_on.held_out or {}) else None
    names, descriptors = np.array([image.name for image in dataset.images], object), describe_images(dataset.images)
    held_out, missing_count = {}, 0
    for split, encoded in trained_on.held_out_descriptors.items():
        expected = decode_descriptors(encoded)
        indices = assign_copies(expected, descriptors)
        if not indices or 2 * len(indices) < len(expected):
            return None
        held_out[split], missing_count = names[indices].tolist(), missing_count + len(expected) - len(indices)
        names, descriptors = np.delete(names, indices), np.delete(descriptors, indices)
    if missing_count:
        logger.warning(f'{dataset.source} lacks {missing_count} of the images that the run held out.')
    return held_out


def mark_leaked_images(dataset: Dataset, split: str, trained_on: DataSource | None) -> Dataset:
    """Add the images that trained a model or its initial weights to ``dataset.leaked_images``, and log their count.

    Args:
        dataset: The dataset.
        split: The split to search.
        trained_on: The model's training data.
    """
    if not (encoded := trained_on and add_descriptors(trained_on, dataset).train_descriptors):
        return dataset
    images = dataset.get_split(split)
    is_copy = find_copies(describe_images(images), decode_descriptors(encoded))
    if names := [image.name for image in compress(images, is_copy)]:
        logger.warning(
            f'The model or its initial weights were trained on {len(names)} of the {len(images)} images to evaluate, '
            f'such as {names[0]}.'
        )
    return replace(dataset, leaked_images=tuple(dict.fromkeys((*dataset.leaked_images, *names))))
