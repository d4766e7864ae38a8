"""Dataset-level validation. Each check returns the dataset with its findings appended to ``problems``."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from mmagri.annotations.duplicates.scanner import ImageScanner, NamePair
from mmagri.structures.dataset import AnnotatedImage, Dataset, Problem


def count_boxes_per_class(images: Sequence[AnnotatedImage], classes: Sequence[str]) -> np.ndarray:
    """Return the (C,) number of boxes in ``images`` for each of ``classes``, including ignored boxes."""
    labels = np.concatenate([np.zeros(0, np.int64), *(image.labels for image in images)])
    return np.bincount(labels, minlength=len(classes))


def has_boxes(images: Iterable[AnnotatedImage]) -> bool:
    """Return whether any of ``images`` has a box that is not ignored."""
    return any(not image.ignored.all() for image in images)


def list_image_names(dataset: Dataset, split: str) -> list[str]:
    """Return the image names of ``split``, or an empty list if ``dataset`` has no such split."""
    return [image.name for image in dataset.images if image.split == split]


def get_corrupt_names(dataset: Dataset) -> set[str]:
    """Return the names of the images that ``dataset`` reports as unreadable."""
    return {problem.file for problem in dataset.problems if problem.kind == 'bad_image'}


def _add_problems(dataset: Dataset, problems: Iterable[Problem]) -> Dataset:
    return replace(dataset, problems=(*dataset.problems, *problems))


def check_boxes(dataset: Dataset, for_training: bool) -> Dataset:
    """Check that each split has boxes. An unlabeled test split, as in a challenge, is excluded.

    Args:
        dataset: The dataset.
        for_training: Also require boxes in ``train``, and in at least two images.
    """
    if any(problem.fatal for problem in dataset.problems):  # which may be the cause of missing boxes
        return dataset
    if not has_boxes(dataset.images):
        message = f'none of its {len(dataset.images)} images has a box. Check that the export includes the labels.'
        return _add_problems(dataset, [Problem('no_boxes', '.', message, fatal=True)])
    problems = []
    for split in dataset.splits:
        images = dataset.get_split(split)
        if has_boxes(images):
            continue
        message = f'none of the {len(images)} images of {split} has a box'
        if split == 'test':
            problems.append(Problem('no_boxes', split, f'{message}, so that split is excluded.'))
            names = {image.name for image in images}
            dataset = replace(
                dataset,
                images=tuple(image for image in dataset.images if image.name not in names),
                problems=tuple(problem for problem in dataset.problems if problem.file not in names),
            )
        else:
            fatal = for_training or split == 'val'
            problems.append(Problem('no_boxes', split, f'{message}. Add its labels, or run `mmagri split`.', fatal))
    if (
        for_training
        and not any(problem.fatal for problem in problems)
        and sum(has_boxes([image]) for image in dataset.images) == 1
    ):
        message = 'only one image has boxes, but train and val each need one. Label more images.'
        problems.append(Problem('too_few', '.', message, fatal=True))
    if 'train' in dataset.splits and has_boxes(train_images := dataset.get_split('train')):
        total_counts, train_counts = (
            count_boxes_per_class(images, dataset.classes) for images in (dataset.images, train_images)
        )
        for label in np.flatnonzero((total_counts > 0) & (train_counts == 0)):
            message = f'has no box of {dataset.classes[label]!r}, but the other splits have {total_counts[label]}.'
            problems.append(Problem('untrained_class', 'train', message))
    return _add_problems(dataset, problems)


def check_images(dataset: Dataset, scanner: ImageScanner) -> Dataset:
    """Check with ``scanner`` that every image of ``dataset`` can be decoded."""
    errors = scanner.find_corrupt_images()
    return _add_problems(dataset, (Problem('bad_image', name, message, fatal=True) for name, message in errors.items()))


def check_leaks(dataset: Dataset, scanner: ImageScanner) -> tuple[Dataset, list[NamePair]]:
    """Search ``dataset`` with ``scanner`` for near-duplicates across splits, and for copies with other labels.

    Returns:
        The dataset with ``leaked_images`` set, and the pairs of a held-out image and its near-duplicate.
    """
    # Unreadable images must not be in the cache key, or the result without them would be reused after they recover.
    corrupt_names = get_corrupt_names(dataset)
    train, val, test = (
        [name for name in list_image_names(dataset, split) if name not in corrupt_names]
        for split in ('train', 'val', 'test')
    )
    train_pairs, val_pairs = (
        scanner.find_near_duplicates(val, train) + scanner.find_near_duplicates(test, train),
        scanner.find_near_duplicates(test, val),
    )
    problems = [
        Problem('near_copy', name, f'is a near-duplicate of {duplicate_name}, in {split}.')
        for split, pairs in (('train', train_pairs), ('val', val_pairs))
        for name, duplicate_name in pairs
    ]
    valid_names = [image.name for image in dataset.images if image.name not in corrupt_names]
    problems += [
        Problem('two_labels', name, f'is the same image as {copy_name}, with other classes or boxes. Correct one.')
        for name, copy_name in scanner.find_label_conflicts(valid_names)
    ]
    leaked_images = tuple(name for name, _ in train_pairs)
    return replace(_add_problems(dataset, problems), leaked_images=leaked_images), train_pairs + val_pairs
