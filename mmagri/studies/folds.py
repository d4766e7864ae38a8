"""Divide a dataset into the folds of a grouped cross-validation.

Each fold is the test split of one partition. The other images are divided into train and val, so that the weights and
the score threshold are selected without the fold.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmagri.annotations.duplicates.scanner import ImageScanner, NamePair
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.split.assignment import (
    SplitAssignment,
    apply_split,
    compute_split,
    find_connected_components,
    link_groups,
    remove_leaks,
)
from mmagri.annotations.split.grouping import GROUPINGS, read_groups
from mmagri.annotations.validation.checks import check_boxes, check_images, has_boxes, list_image_names
from mmagri.annotations.validation.problems import format_problems, raise_for_fatal_problems
from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.studies.partitions import Partition
from mmagri.studies.schema import LEAVE_ONE_OUT, MAX_FOLD_COUNT, Study

GROUPS_FILE = 'groups.csv'
_SPLIT_SEED = 0  # every row and seed must be evaluated on the same folds
_INNER_FRACTIONS = {'train': 0.85, 'val': 0.15}
_MAX_CLUSTER_RATIO = 1.5  # to the size of a fold
_MAX_GROUPED_VAL_FRACTION = 0.3


def build_folds(data: str, study: Study) -> list[Partition]:
    """Return one partition for each fold of ``study``. The dataset's own split is ignored.

    Args:
        data: The dataset.
        study: Supplies ``folds``, ``by``, ``groups``, ``format`` and the class selection.

    Raises:
        DataError: If the dataset is invalid, or has too few groups.
    """
    dataset = check_boxes(read_dataset(data, study.format, study.class_selection), for_training=True)
    raise_for_fatal_problems(dataset)
    group_by_name = _load_groups(dataset, study)
    scanner = None if dataset.generated else ImageScanner(dataset.images)
    if scanner:
        raise_for_fatal_problems(check_images(dataset, scanner))
    for paragraph in format_problems(dataset.problems):
        logger.warning(paragraph)
    images, names = dataset.images, [image.name for image in dataset.images]
    duplicate_pairs = scanner.find_near_duplicates(names) if scanner else []
    clusters = _label_components(names, duplicate_pairs + link_groups(group_by_name))
    if isinstance(study.folds, int):
        names_by_fold = _assign_balanced_folds(images, study.folds, scanner, group_by_name, clusters)
    else:
        names_by_fold = _assign_group_folds(images, group_by_name)
    inner_groupings = clusters, _label_components(names, duplicate_pairs)
    partitions = []
    for fold_name, test_names in names_by_fold.items():
        try:
            fold_dataset = _split_around_fold(dataset, set(test_names), inner_groupings, scanner)
        except DataError as error:
            raise DataError(f'Without fold {fold_name!r}, too few images remain to train on. {error}') from error
        groups = tuple(sorted({group_by_name[name] for name in test_names if name in group_by_name}))
        partitions.append(replace(Partition.from_dataset(fold_dataset, 'test', fold_name), groups=groups))
    return partitions


def list_fold_warnings(partitions: Sequence[Partition]) -> list[str]:
    """Return a warning for each fold in ``partitions`` whose mAP lacks a class, or includes an untrained one."""
    warnings = []
    for partition in partitions:
        dataset = partition.dataset
        all_classes = _find_classes(dataset.images, dataset.classes)
        test_classes = _find_classes(partition.images, dataset.classes)
        if names := sorted(all_classes - test_classes):
            warnings.append(f'Fold {partition.name} has no box of {", ".join(names)}; its mAP is over the others.')
        if names := sorted(test_classes - _find_classes(dataset.get_split('train'), dataset.classes)):
            warnings.append(f'Fold {partition.name} has boxes of {", ".join(names)}, but its training images do not.')
    return warnings


def _find_classes(images: Sequence[AnnotatedImage], classes: Sequence[str]) -> set[str]:
    return {classes[label] for image in images for label in np.unique(image.labels[~image.ignored])}


def _load_groups(dataset: Dataset, study: Study) -> dict[str, str]:
    if study.by:
        return GROUPINGS[study.by](dataset.images)
    if study.groups:
        return read_groups(dataset.images, Path(study.groups).expanduser())
    source = Path(dataset.source)
    if not dataset.generated and (path := (source if source.is_dir() else source.parent) / GROUPS_FILE).is_file():
        logger.info(f'Each group of {path} stays in one fold.')
        return read_groups(dataset.images, path)
    return {}


def _label_components(names: Sequence[str], edges: Sequence[NamePair]) -> dict[str, str]:
    return {name: component[0] for component in find_connected_components(names, edges) for name in component}


def _assign_balanced_folds(
    images: Sequence[AnnotatedImage],
    fold_count: int,
    scanner: ImageScanner | None,
    group_by_name: Mapping[str, str],
    cluster_by_name: Mapping[str, str],
) -> SplitAssignment:
    """A cluster joins the groups that share near-duplicates. It stays in one fold, unless it is far larger than one."""
    group_count = len(set(group_by_name.values())) + len(images) - len(group_by_name)
    error = DataError(
        f'{len(images)} images in {group_count} groups cannot be divided into {fold_count} folds: each fold needs '
        'boxes, and near-duplicates stay together. Use fewer folds.'
    )
    if group_count < fold_count:
        raise error
    fractions = dict.fromkeys(['train', *map(str, range(1, fold_count))], 1 / fold_count)
    try:
        if max(Counter(cluster_by_name.values()).values()) <= _MAX_CLUSTER_RATIO * len(images) / fold_count:
            assignment = compute_split(images, fractions, _SPLIT_SEED, None, cluster_by_name)
        else:  # without groups, the scanner divides a video into segments
            assignment = compute_split(
                images, fractions, _SPLIT_SEED, None if group_by_name else scanner, group_by_name
            )
    except DataError as cause:
        raise error from cause
    return {str(number): names for number, names in enumerate(assignment.values(), 1)}


def _assign_group_folds(images: Sequence[AnnotatedImage], group_by_name: Mapping[str, str]) -> SplitAssignment:
    if ungrouped_names := [image.name for image in images if image.name not in group_by_name]:
        raise DataError(
            f'folds: {LEAVE_ONE_OUT} needs a group for every image, and {len(ungrouped_names)} have none, such as '
            f'{ungrouped_names[0]}. Set by, or list every image in the CSV file of groups.'
        )
    images_by_group = defaultdict(list)
    for image in images:
        images_by_group[group_by_name[image.name] or '.'].append(image)
    names_by_fold = {}
    for group, group_images in sorted(images_by_group.items()):
        if has_boxes(group_images):
            names_by_fold[group] = sorted(image.name for image in group_images)
        else:
            logger.warning(f'Group {group!r} has no box, so it is trained on but never evaluated.')
    if not 2 <= len(names_by_fold) <= MAX_FOLD_COUNT:
        raise DataError(
            f'folds: {LEAVE_ONE_OUT} needs 2 to {MAX_FOLD_COUNT} groups with boxes, got {len(names_by_fold)}. '
            'Use other groups, or set folds to a count.'
        )
    return names_by_fold


def _split_around_fold(
    dataset: Dataset, test_names: set[str], groupings: Sequence[Mapping[str, str]], scanner: ImageScanner | None
) -> Dataset:
    """Return ``dataset`` with ``test_names`` as its test split, and without their near-duplicates in train and val."""

    def split_images(excluded_names: set[str]) -> Dataset:
        images = [image for image in dataset.images if image.name not in excluded_names]
        assignment = _split_training_images(images, groupings, scanner) | {'test': sorted(test_names)}
        return apply_split(replace(dataset, problems=()), assignment)

    fold_dataset = split_images(test_names)
    train, val, test = (list_image_names(fold_dataset, split) for split in ('train', 'val', 'test'))
    # A run makes the same two searches, so it finds them in the cache.
    if scanner and (scanner.find_near_duplicates(test, train) or scanner.find_near_duplicates(test, val)):
        kept_names = remove_leaks({'train': train + val, 'test': test}, scanner)['train']
        return split_images({image.name for image in dataset.images}.difference(kept_names))
    return fold_dataset


def _split_training_images(
    images: Sequence[AnnotatedImage], groupings: Sequence[Mapping[str, str]], scanner: ImageScanner | None
) -> SplitAssignment:
    """Keep whole the groups of the first of ``groupings`` that leaves most images, and every class, in train."""
    if not has_boxes(images):
        raise DataError('Every other image has no box, or is a near-duplicate of an image in the fold.')
    for group_by_name in groupings:
        with suppress(DataError):
            assignment = compute_split(images, _INNER_FRACTIONS, _SPLIT_SEED, None, group_by_name)
            train_names = set(assignment['train'])
            train_labels = {label for image in images if image.name in train_names for label in image.labels.tolist()}
            has_all_classes = all(train_labels.issuperset(image.labels.tolist()) for image in images)
            if has_all_classes and len(assignment['val']) <= _MAX_GROUPED_VAL_FRACTION * len(images):
                return assignment
    return compute_split(images, _INNER_FRACTIONS, _SPLIT_SEED, scanner)
