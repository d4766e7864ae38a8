"""``mmagri train --unlabeled``: choose the unlabeled images to train on, and label them with a model."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from mmagri.annotations.descriptors import describe_images, find_copies
from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.annotations.snapshot import compute_content_digest
from mmagri.annotations.validation.checks import count_boxes_per_class
from mmagri.core.errors import DataError, MissingPackageError
from mmagri.core.logging import logger
from mmagri.core.progress import track_progress
from mmagri.inference.predictor import Predictor
from mmagri.io.images import read_header
from mmagri.labeling.candidates import Candidates
from mmagri.labeling.prelabeling import find_images
from mmagri.labeling.views import predict_candidates
from mmagri.structures.boxes import box_area, clip_boxes
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances

_NO_INSTANCES = Instances(np.zeros((0, 4), np.float32), np.zeros(0, np.int64), np.zeros(0, bool))
_PREFIX, _SCORED_PREFIX = 'unlabeled/', 'scored/'
_ZOOMS = 1, 0.75, 1.25, 1
_THRESHOLD_RATIO, _MIN_THRESHOLD, _MAX_THRESHOLD = 0.45, 0.15, 0.3
_MAX_OCCLUSION = 0.8  # above it, a candidate duplicates one with a higher score
_MAX_LISTED_FAILURES = 10


def count_inputs(images: Sequence[AnnotatedImage], tile_size: int | None) -> float:
    """Return the number of network inputs that cover ``images``."""
    return sum(max(1, image.width * image.height / tile_size**2) if tile_size else 1 for image in images)


def read_unlabeled_images(directory: str, dataset: Dataset, tile_size: int | None, max_input_count: float) -> Dataset:
    """Return the images to train on, as a dataset without boxes.

    Its ``leaked_images`` names those that are excluded as near-duplicates of a validation or test image. Copies of the
    labeled training images are excluded too, since their labels are more accurate than a model's.

    Args:
        directory: Searched recursively.
        dataset: The labeled dataset, with its final split.
        tile_size: As the run has planned it.
        max_input_count: The most network inputs that the run can label. Beyond that, a random sample is returned.

    Raises:
        DataError: If no image remains.
    """
    images, failures = _read_headers(directory)
    images = [images[index] for index in np.random.default_rng(0).permutation(len(images))]
    if (input_count := count_inputs(images, tile_size)) > max_input_count:
        sample_size = max(1, int(len(images) * max_input_count / input_count))
        logger.info(f'--unlabeled has {len(images):,} images. At this --epochs, {sample_size:,} of them are sampled.')
        images = images[:sample_size]

    scored = [replace(image, name=_SCORED_PREFIX + image.name) for image in dataset.images if image.split != 'train']
    scanner = ImageScanner([*images, *scored])
    errors = scanner.find_corrupt_images()
    failures += errors.values()
    images = [image for image in images if image.name not in errors]
    leaked_names = _find_duplicates(scanner, images, scored)
    is_copy = find_copies(describe_images(images), describe_images(dataset.get_split('train')))
    copy_names = {image.name for image in compress(images, is_copy)}
    images = [image for image in images if image.name not in leaked_names and image.name not in copy_names]
    exclusions = (
        f'{len(leaked_names):,} near-duplicates of validation or test images, {len(copy_names - leaked_names):,} '
        f'copies of training images, and {len(failures):,} unreadable files'
    )
    details = ''.join(f'\n  {failure}' for failure in failures[:_MAX_LISTED_FAILURES])
    if not images:
        raise DataError(f'--unlabeled {directory} has only {exclusions}. Pass other images.{details}')
    log = logger.warning if failures else logger.info
    log(f'Unlabeled: {len(images):,} images of {directory}, excluding {exclusions}.{details}')
    return Dataset(directory, 'images', dataset.classes, tuple(images), leaked_images=tuple(sorted(leaked_names)))


def find_unlabeled_duplicates(directory: str, images: Sequence[AnnotatedImage]) -> set[Path]:
    """Return the paths of the ``images`` that have a near-duplicate among the unlabeled ones in ``directory``."""
    unlabeled = _read_headers(directory)[0]
    scored = [replace(image, name=f'{_SCORED_PREFIX}{index}/{image.name}') for index, image in enumerate(images)]
    scanner = ImageScanner([*unlabeled, *scored])
    errors = scanner.find_corrupt_images()
    names = _find_duplicates(scanner, scored, [image for image in unlabeled if image.name not in errors])
    return {image.path for image in scored if image.name in names}


def _find_duplicates(
    scanner: ImageScanner, queries: Sequence[AnnotatedImage], gallery: Sequence[AnnotatedImage]
) -> set[str]:
    """Return the names of the ``queries`` with a near-duplicate in ``gallery``. One of the two is unlabeled."""
    is_copy = find_copies(describe_images(queries), describe_images(gallery))
    # If neither image has a box, the scanner takes any two images of a fixed camera for near-duplicates.
    query_names, gallery_names = (
        [image.name for image in images if len(image.labels) or image.name.startswith(_PREFIX)]
        for images in (queries, gallery)
    )
    pairs = scanner.find_near_duplicates(query_names, gallery_names)
    return {image.name for image in compress(queries, is_copy)} | {name for name, _ in pairs}


def compute_unlabeled_digest(directory: str) -> str:
    """Return a digest of the content of the images in ``directory``."""
    return compute_content_digest([image.path for image in _read_headers(directory)[0]])


def _read_headers(directory: str) -> tuple[list[AnnotatedImage], list[str]]:
    """Return the images in ``directory``, sorted by name, and a message for each other file."""
    images, (path_by_name, failures) = [], find_images([directory])
    for name, path in track_progress(sorted(path_by_name.items()), 'Reading unlabeled images'):
        try:
            header = read_header(path)
            images.append(AnnotatedImage(path, _PREFIX + name, header.width, header.height, _NO_INSTANCES, 'train'))
        except (DataError, MissingPackageError) as error:
            failures.append(str(error))
    return images, failures


def restore_unlabeled_images(snapshot: Dataset, directory: str) -> Dataset:
    """Return the ``snapshot`` of a run's unlabeled images with their paths in ``directory``, which may have moved."""
    images = tuple(
        replace(image, path=Path(directory, image.path.relative_to(snapshot.source))) for image in snapshot.images
    )
    if missing_paths := [image.path for image in images if not image.path.is_file()]:
        raise DataError(
            f"--unlabeled lacks {len(missing_paths)} of the run's images, such as {missing_paths[0]}. Restore them."
        )
    return replace(snapshot, source=directory, images=images)


def predict_pseudo_labels(
    predictor: Predictor,
    images: Sequence[AnnotatedImage],
    labeled_images: Sequence[AnnotatedImage],
    classes: Sequence[str],
) -> list[Instances]:
    """Return the objects that ``predictor`` finds in each of ``images``, over several mirrored and zoomed views.

    Args:
        predictor: A model that has all ``classes``.
        images: The unlabeled images.
        labeled_images: The training images, from which the number of objects of each class is estimated.
        classes: The class names that the returned labels index.
    """
    box_density = max(len(image.labels) / (image.width * image.height) for image in labeled_images)
    candidates = predict_candidates(predictor, images, classes, _ZOOMS, box_density)[0]
    candidates = [items[items.occlusions < _MAX_OCCLUSION] for items in candidates]
    expected_counts = count_boxes_per_class(labeled_images, classes) * len(images) / len(labeled_images)
    thresholds, results = select_thresholds(candidates, expected_counts), []
    for image, items in zip(images, candidates, strict=True):
        labels = items.class_scores.argmax(axis=1)
        boxes_xyxy = clip_boxes(items.boxes_xyxy.astype(np.float32), image.width, image.height)
        is_kept = (items.class_scores.max(axis=1) >= thresholds[labels]) & (box_area(boxes_xyxy) > 0)
        results.append(Instances(boxes_xyxy, labels, np.zeros(len(labels), bool))[is_kept])
    return results


def select_thresholds(candidates: Sequence[Candidates], expected_counts: np.ndarray) -> np.ndarray:
    """Return a threshold for each class, in proportion to the median score of its (C,) ``expected_counts`` objects.

    One threshold for all would turn a rare class, whose scores are low, into background.
    """
    scores = np.vstack([*(items.class_scores for items in candidates), np.zeros(len(expected_counts))])
    ranks = np.minimum(expected_counts // 2, len(scores) - 1).astype(int)
    medians = -np.sort(-scores, axis=0)[ranks, np.arange(len(ranks))]
    return np.clip(_THRESHOLD_RATIO * medians, _MIN_THRESHOLD, _MAX_THRESHOLD)
