"""Prepare the datasets of the table that trains on one dataset and evaluates on another."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.annotations.preparation import prepare_dataset, prepare_for_scoring
from mmagri.annotations.validation.checks import has_boxes
from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.evaluation.held_out import mark_leaked_images
from mmagri.labeling.unlabeled import find_unlabeled_duplicates
from mmagri.reports.run_report import list_dataset_warnings
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.model_info import DataSource
from mmagri.studies.partitions import Partition
from mmagri.studies.results import CrossColumn
from mmagri.studies.schema import CrossData


@dataclass(frozen=True)
class CrossPlan:
    """The datasets of the cross-dataset table. The study's own dataset is the first in each list.

    Attributes:
        training_sets: The datasets to train every row on.
        evaluation_sets: The images to evaluate every model on, with only the classes of ``columns``.
        columns: The description of each of ``evaluation_sets``.
    """

    training_sets: list[Partition]
    evaluation_sets: list[Partition]
    columns: list[CrossColumn]


def plan_cross_datasets(
    partition: Partition,
    entries: Sequence[CrossData],
    is_trained: bool,
    pretraining_data: Sequence[DataSource | None],
    unlabeled_directories: Collection[str] = (),
) -> CrossPlan | None:
    """Read the other datasets, match their classes by name, and exclude the images that leak between datasets.

    Args:
        partition: The study's own dataset.
        entries: The other datasets. Without any, the result is None.
        is_trained: Whether the study trains any row.
        pretraining_data: The training data of the rows' initial weights.
        unlabeled_directories: The rows' ``unlabeled`` settings.

    Raises:
        DataError: If a dataset is invalid, shares no class with a training dataset, or consists of leaks.
    """
    if not entries:
        return None
    partitions = [replace(partition, name=_get_default_name(partition.dataset))]
    for entry in entries:
        prepare_data = prepare_dataset if entry.train else prepare_for_scoring
        dataset = prepare_data(entry.data, entry.format, class_selection=entry.class_selection)
        partitions.append(Partition.from_dataset(dataset, entry.split, entry.name or _get_default_name(dataset)))
    names = [item.name for item in partitions]
    if len(set(names)) < len(names):
        raise ConfigError(f'The datasets need different names, got {names}. Set name in cross_data.')
    train_flags = [True, *(entry.train for entry in entries)]
    training_sets = [item for item, flag in zip(partitions, train_flags, strict=True) if flag and is_trained]
    images = [image for item in partitions for image in item.images]
    unlabeled_paths = set[Path]().union(*(find_unlabeled_duplicates(path, images) for path in unlabeled_directories))
    columns = [_build_column(item, training_sets, pretraining_data, unlabeled_paths) for item in partitions]
    return CrossPlan(training_sets, [item for item, _ in columns], [column for _, column in columns])


def _get_default_name(dataset: Dataset) -> str:
    path = Path(dataset.source)
    return dataset.source if dataset.generated else (path if path.is_dir() else path.parent).name


def _build_column(
    partition: Partition,
    training_sets: Sequence[Partition],
    pretraining_data: Sequence[DataSource | None],
    unlabeled_paths: Collection[Path],
) -> tuple[Partition, CrossColumn]:
    """All rows of a column are evaluated on the same images and classes, whichever dataset they were trained on."""
    dataset, images = partition.dataset, partition.images
    labels = sorted({label for image in images for label in image.labels[~image.ignored].tolist()})
    shared_labels = labels
    leaked_names: set[str] = set()
    other_sets = [item for item in training_sets if item is not partition]
    for training_set in other_sets:
        class_keys = set(map(normalize_class_name, training_set.dataset.classes))
        shared_labels = [label for label in shared_labels if normalize_class_name(dataset.classes[label]) in class_keys]
        if not shared_labels:
            raise DataError(
                f'{partition.name} has boxes of {[dataset.classes[label] for label in labels]}, and none of them is in '
                f'every training dataset: {training_set.name} has {list(training_set.dataset.classes)}. Rename the '
                'classes with class_map.'
            )
    for training_set in other_sets:
        leaked_names |= _find_leaked_names(images, training_set)
    if other_sets:  # a run excludes from its unlabeled images only the duplicates of its own dataset's evaluated images
        leaked_names |= {image.name for image in images if image.path in unlabeled_paths}
    if leaked_names:
        logger.warning(
            f'{len(leaked_names)} images of {partition.name}, such as {min(leaked_names)}, have a near-duplicate that '
            'another dataset trains on, so the cross-dataset table excludes them.'
        )
    kept_images = tuple(
        replace(image, instances=image.instances[np.isin(image.labels, shared_labels)], split='test')
        for image in images
        if image.name not in leaked_names
    )
    if not has_boxes(kept_images):
        raise DataError(f'Every labeled image of {partition.name} has a near-duplicate that another dataset trains on.')
    # Leaks within a dataset matter only to the rows that train on it.
    own_leaks = dataset.leaked_images if len(other_sets) < len(training_sets) else ()
    dataset = replace(dataset, images=kept_images, leaked_images=own_leaks)
    for data_source in pretraining_data:
        dataset = mark_leaked_images(dataset, 'test', data_source)
    return Partition.from_dataset(dataset, 'test', partition.name), CrossColumn(
        name=partition.name,
        split=partition.split,
        images=len(kept_images),
        classes=[dataset.classes[label] for label in shared_labels],
        omitted_classes=[dataset.classes[label] for label in labels if label not in shared_labels],
        excluded_images=len(leaked_names),
        caveats=list_dataset_warnings(dataset, 'test'),
    )


def _find_leaked_names(images: Sequence[AnnotatedImage], training_set: Partition) -> set[str]:
    """Return the ``images`` with a near-duplicate in a split that trains or selects the weights."""
    splits = ('train', 'val') if training_set.split == 'test' else ('train',)
    queries = {f'evaluated/{image.name}': image for image in images}  # the datasets may have equal names
    gallery = {f'trained/{image.name}': image for image in training_set.dataset.images if image.split in splits}
    scanner = ImageScanner([replace(image, name=name) for name, image in (queries | gallery).items()])
    return {queries[name].name for name, _ in scanner.find_near_duplicates(list(queries), list(gallery))}
