"""Join datasets: their classes by name, the images that they share, their groups and their splits."""

import os
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path, PurePosixPath

import numpy as np

from mmagri.annotations.class_names import find_misspellings
from mmagri.annotations.class_selection import relabel_images
from mmagri.annotations.duplicates.conflicts import find_unmatched_boxes
from mmagri.annotations.duplicates.scanner import ImageScanner, NamePair
from mmagri.annotations.parsing.keypoints import KeypointSchema
from mmagri.annotations.parsing.paths import normalize_file_name
from mmagri.annotations.reader import SourceDetails, read_dataset_with_details
from mmagri.annotations.split.assignment import find_connected_components, find_leaks, link_groups
from mmagri.annotations.split.grouping import read_groups
from mmagri.annotations.validation.checks import check_boxes, check_images, count_boxes_per_class
from mmagri.annotations.validation.problems import raise_for_fatal_problems
from mmagri.annotations.writer import GROUPS_FILE_NAME
from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.structures.classes import ClassSelection, deduplicate_class_names, normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset, Problem
from mmagri.structures.instances import Instances

_SPLIT_PRIORITIES = (None, 'train', 'val', 'test')  # related images go to the last split that has one of them


def read_merged_dataset(
    sources: Sequence[str | os.PathLike[str]], format: str | None, class_selection: ClassSelection
) -> tuple[Dataset, SourceDetails, dict[str, str]]:
    """Read and join datasets. The name of each image starts with a directory that stands for its source.

    Args:
        sources: The datasets, in descending order of priority.
        format: See :func:`read_dataset`.
        class_selection: Applies to all sources. Each name must occur in at least one.

    Returns:
        The dataset, what else its labels hold, and the group of each image that has one.
    """
    lenient_selection = replace(class_selection, strict=False)
    datasets, all_details = zip(*(_read_source(data, format, lenient_selection) for data in sources), strict=True)
    classes = _join_classes(datasets, [details.source_classes for details in all_details], class_selection)
    schemas: dict[str, KeypointSchema] = {}
    images, problems, group_by_name = list[AnnotatedImage](), list[Problem](), dict[str, str]()
    for prefix, dataset, details in zip(_name_sources(datasets), datasets, all_details, strict=True):
        images += [
            replace(image, name=f'{prefix}/{image.name}', origin=image.origin or f'{prefix}/{image.name}')
            for image in relabel_images(dataset, details.keypoint_schemas, dataset.classes, classes, schemas)
        ]
        problems += [replace(problem, file=f'{prefix}/{problem.file}') for problem in dataset.problems]
        if (path := _get_directory(dataset) / GROUPS_FILE_NAME).is_file() and not dataset.generated:
            group_by_name |= {f'{prefix}/{name}': group for name, group in read_groups(dataset.images, path).items()}
    is_generated = all(dataset.generated for dataset in datasets)
    merged = Dataset(' + '.join(map(str, sources)), '', classes, tuple(images), tuple(problems), is_generated)
    scanner = ImageScanner(merged.images)
    raise_for_fatal_problems(check_images(merged, scanner))
    copies = scanner.find_identical_images([image.name for image in images], _have_different_sources)
    merged = _join_splits(merged, copies, group_by_name, scanner) if merged.splits else merged
    merged, group_by_name = _join_copies(merged, copies), _join_groups(group_by_name, copies)
    _warn_about_absent_classes(merged)
    new_names = _avoid_name_collisions(merged.images)
    return (
        replace(merged, images=tuple(replace(image, name=new_names[image.name]) for image in merged.images)),
        SourceDetails(schemas, sum(details.reduced_shape_count for details in all_details)),
        {new_names[name]: group for name, group in group_by_name.items() if name in new_names},
    )


def _read_source(
    data: str | os.PathLike[str], format: str | None, class_selection: ClassSelection
) -> tuple[Dataset, SourceDetails]:
    dataset, details = read_dataset_with_details(data, format, class_selection)
    raise_for_fatal_problems(dataset if dataset.images else check_boxes(dataset, for_training=False))
    # A split without boxes, such as the test set of a challenge, would become background in the other sources' split.
    message = 'has no box, so that split is excluded.'
    problems = *dataset.problems, *(Problem('no_boxes', split, message) for split in details.unlabeled_splits)
    images = tuple(image for image in dataset.images if image.split not in details.unlabeled_splits)
    return replace(dataset, images=images, problems=problems), details


def _get_directory(dataset: Dataset) -> Path:
    return path.parent if (path := Path(dataset.source)).is_file() else path


def _name_sources(datasets: Sequence[Dataset]) -> list[str]:
    """Return a unique name for each of ``datasets``: that of its directory, numbered if necessary."""
    name_by_key: dict[str, str] = {}
    for dataset in datasets:
        stem = 'generated' if dataset.generated else _get_directory(dataset).name.lstrip('.') or 'source'
        candidates = (stem if number == 1 else f'{stem}-{number}' for number in count(1))
        name = next(name for name in candidates if normalize_file_name(name) not in name_by_key)
        name_by_key[normalize_file_name(name)] = name
    return list(name_by_key.values())


def _get_source_name(image_name: str) -> str:
    return image_name.partition('/')[0]


def _have_different_sources(first_name: str, second_name: str) -> bool:
    return _get_source_name(first_name) != _get_source_name(second_name)


def _join_classes(
    datasets: Sequence[Dataset], class_lists: Sequence[Sequence[str]], class_selection: ClassSelection
) -> tuple[str, ...]:
    """Return the classes of ``datasets``, whose original ``class_lists`` must be unambiguous."""
    source_classes = deduplicate_class_names(name for names in class_lists for name in names)
    class_selection.validate_names(source_classes, 'the merged dataset')
    if pairs := find_misspellings(list(map(normalize_class_name, source_classes)), class_lists, class_selection):
        first, second = pairs[0]
        raise DataError(
            f'One source has the class {first!r}, and another has {second!r}. Join them with --class-map '
            f'"{second}={first}" or, if both are intended, list all classes with --classes.'
        )
    unnamed = [dataset for dataset in datasets if any(problem.kind == 'no_names' for problem in dataset.problems)]
    if unnamed:
        raise DataError(
            f'{unnamed[0].source} has the class ids {list(unnamed[0].classes)} without names, and ids differ between '
            'datasets. Add a classes.txt to it, or name them as in --class-map 0=crop.'
        )
    classes = deduplicate_class_names(name for dataset in datasets for name in dataset.classes)
    for dataset in datasets:
        for label in np.flatnonzero(count_boxes_per_class(dataset.images, dataset.classes) == 0):
            logger.info(f'{dataset.source} lists {dataset.classes[label]!r} without a box, so it is background there.')
    order = list(map(normalize_class_name, class_selection.classes or classes))
    return tuple(sorted(classes, key=lambda name: order.index(normalize_class_name(name))))


def _join_splits(
    dataset: Dataset, copies: Sequence[NamePair], group_by_name: Mapping[str, str], scanner: ImageScanner
) -> Dataset:
    """Give each image a split such that merging adds no leak. A leak within one source's own split remains."""
    source_splits = {image.name: image.split for image in dataset.images}
    names = list(source_splits)

    def is_source_leak(first: str, second: str) -> bool:
        return source_splits[first] != source_splits[second] and not _have_different_sources(first, second)

    # Sources may use one group name by coincidence, so it decides only for the images that have no split.
    edges = link_groups(
        {name: (group, _get_source_name(name), source_splits[name]) for name, group in group_by_name.items()}
    )
    ranked_names = sorted(group_by_name, key=lambda name: _SPLIT_PRIORITIES.index(source_splits[name]))
    representatives = {group_by_name[name]: name for name in ranked_names}
    edges += [(name, representatives[group]) for name, group in group_by_name.items() if not source_splits[name]]
    edges += copies
    if dataset.splits != ('train',):
        edges += [pair for pair in scanner.find_near_duplicates(names) if not is_source_leak(*pair)]
    while True:
        splits: dict[str, str] = {}
        for component in find_connected_components(names, edges):
            split = max((source_splits[name] for name in component), key=_SPLIT_PRIORITIES.index)
            splits |= dict.fromkeys(component, split or 'train')
        assignment = {split: [name for name in names if splits[name] == split] for split in ('train', 'val', 'test')}
        # The search over all images returns only the nearest matches, so repeat it across splits, as `check` does.
        if not (leaks := [pair for pair in find_leaks(assignment, scanner) if not is_source_leak(*pair)]):
            break
        edges += leaks
    for source, image_count in Counter(_get_source_name(name) for name in names if not source_splits[name]).items():
        logger.info(f'{source} has no split, so its {image_count} images are added to train unless they would leak.')
    problems = [
        Problem('moved', name, f'is in {splits[name]}, with its copy, its near-duplicates or its group.')
        for name in names
        if splits[name] != (source_splits[name] or 'train')
    ]
    images = tuple(replace(image, split=splits[image.name]) for image in dataset.images)
    return replace(dataset, images=images, problems=(*dataset.problems, *problems))


def _join_copies(dataset: Dataset, copies: Sequence[NamePair]) -> Dataset:
    """Replace the ``copies`` of each image by one. Each class has the boxes of the first copy that labels it."""
    image_by_name = {image.name: image for image in dataset.images}
    rank_by_name = {name: rank for rank, name in enumerate(image_by_name)}
    problems = []
    for component in find_connected_components([name for name, _ in copies], copies):
        # A copy without boxes may be one that nobody has labeled yet.
        kept, *others = sorted(
            (image_by_name[name] for name in component),
            key=lambda image: (not len(image.labels), image.is_model_labeled, rank_by_name[image.name]),
        )
        for other in others:
            is_labeled, is_other_labeled = (image.get_labeled_mask(dataset.classes) for image in (kept, other))
            shared = [
                replace(image, instances=image.instances[(is_labeled & is_other_labeled)[image.labels]])
                for image in (kept, other)
            ]
            if any(len(find_unmatched_boxes(source, target, np.eye(3))) for source, target in (shared, shared[::-1])):
                problems.append(Problem('two_labels', other.name, f'is a copy of {kept.name}, whose labels are used.'))
            else:
                problems.append(Problem('merged_copy', other.name, f'is a copy of {kept.name}.'))
            scale = np.array([[kept.width / other.width, 0, 0], [0, kept.height / other.height, 0]])
            added = other.instances[~is_labeled[other.labels]].transform(scale, enclose_corners=True)
            added = replace(added, boxes_xyxy=added.boxes_xyxy.astype(np.float32))
            kept = replace(
                kept,
                instances=Instances.concatenate([kept.instances, added]),
                unlabeled_classes=tuple(name for name in kept.unlabeled_classes if name in other.unlabeled_classes),
                is_model_labeled=kept.is_model_labeled or (other.is_model_labeled and len(added) > 0),
            )
            del image_by_name[other.name]
        image_by_name[kept.name] = kept
    return replace(dataset, images=tuple(image_by_name.values()), problems=(*dataset.problems, *problems))


def _join_groups(group_by_name: Mapping[str, str], copies: Sequence[NamePair]) -> dict[str, str]:
    """Return the group of each image, where groups that share an image are one."""
    joined: dict[str, str] = {}
    for component in find_connected_components(list(group_by_name), [*link_groups(group_by_name), *copies]):
        joined |= dict.fromkeys(component, min(group_by_name[name] for name in component if name in group_by_name))
    return dict(sorted(joined.items()))


def _avoid_name_collisions(images: Sequence[AnnotatedImage]) -> dict[str, str]:
    """Return the new name of each of ``images``. If a source repeats a stem of an earlier one, it prefixes its stems.

    It prefixes all of them, so that an image and its augmentations keep related names.
    """
    paths_by_source: dict[str, dict[str, PurePosixPath]] = defaultdict(dict)
    for image in images:
        paths_by_source[_get_source_name(image.name)][image.name] = PurePosixPath(image.name)
    new_names, used_stems = dict[str, str](), set[str]()
    for source, paths in paths_by_source.items():
        stems = {normalize_file_name(path.stem) for path in paths.values()}
        prefix = '' if used_stems.isdisjoint(stems) else f'{source}_'
        new_names |= {name: str(path.with_name(prefix + path.name)) for name, path in paths.items()}
        used_stems |= stems
    return new_names


def _warn_about_absent_classes(dataset: Dataset) -> None:
    for split in ('train', 'val') if 'val' in dataset.splits else ():
        images = [image for image in dataset.images if image.split == split]
        total_counts, counts = (count_boxes_per_class(items, dataset.classes) for items in (dataset.images, images))
        if names := [dataset.classes[label] for label in np.flatnonzero((total_counts > 0) & (counts == 0))]:
            logger.warning(f'The merged {split} split has no box of {names}. `mmagri split` creates a balanced split.')
