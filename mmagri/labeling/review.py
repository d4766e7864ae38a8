"""``mmagri check --model``: run a model on a labeled dataset, and rank the labels that it contradicts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from mmagri.annotations.validation.checks import get_corrupt_names
from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.inference.predictor import Predictor
from mmagri.labeling.known_images import find_training_images
from mmagri.labeling.label_errors import rank_label_errors
from mmagri.labeling.review_report import write_review_report
from mmagri.labeling.views import predict_candidates
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.results.datasets import SuspectedError

_MIN_CALIBRATION_BOXES = 100


def review_labels(
    predictor: Predictor, dataset: Dataset, output_directory: Path
) -> tuple[list[SuspectedError], list[Path]]:
    """Rank the suspected label errors of ``dataset``, and write their report to ``output_directory``.

    Returns:
        The errors, most likely first, and the paths of the report's files.

    Raises:
        DataError: If the model and the dataset have no class in common.
    """
    corrupt_names = get_corrupt_names(dataset)
    images = [image for image in dataset.images if image.name not in corrupt_names]
    if not any(len(image.labels) for image in images):  # which the dataset's problems explain
        return [], []
    classes, images = _restrict_to_model_classes(predictor, dataset, images)
    is_trained_on = find_training_images(predictor.info, dataset, images)
    candidates, pixel_sizes = predict_candidates(predictor, images, classes)
    # A model agrees more closely with its training labels, so those images have their own error statistics.
    masks, box_counts = [is_trained_on, ~is_trained_on], np.array([len(image.labels) for image in images])
    if min(box_counts[mask].sum() for mask in masks) < _MIN_CALIBRATION_BOXES:
        masks = [np.ones(len(images), bool)]
    errors = []
    for mask in masks:
        errors += rank_label_errors(
            [*compress(images, mask)], classes, [*compress(candidates, mask)], [*compress(pixel_sizes, mask)]
        )
    errors.sort(key=lambda error: -error.score)
    warning = ''
    if is_trained_on.any():
        warning = (
            f'{predictor.info.name} was trained on {is_trained_on.sum()} of the {len(images)} images. It may have '
            'learned their wrong labels, so fewer errors are found there.'
        )
        logger.warning(warning)
    return errors, write_review_report(errors, dataset, predictor.info, warning, output_directory)


def _restrict_to_model_classes(
    predictor: Predictor, dataset: Dataset, images: Sequence[AnnotatedImage]
) -> tuple[list[str], list[AnnotatedImage]]:
    """Return the classes that the model has too, and ``images`` with the boxes of other classes ignored."""
    model_keys = set(map(normalize_class_name, predictor.info.classes))
    is_shared = np.array([normalize_class_name(name) in model_keys for name in dataset.classes])
    if not is_shared.any():
        raise DataError(
            f'{dataset.source} has the classes {list(dataset.classes)}, and the model has '
            f'{list(predictor.info.classes)}. Rename them with --class-map, or use the matching model.'
        )
    if not is_shared.all():
        logger.warning(f'The model lacks {[*compress(dataset.classes, ~is_shared)]}, so those boxes are not checked.')
    new_labels = (is_shared.cumsum() - 1).clip(min=0)
    return [*compress(dataset.classes, is_shared)], [
        replace(
            image,
            instances=replace(
                image.instances, labels=new_labels[image.labels], ignored=image.ignored | ~is_shared[image.labels]
            ),
        )
        for image in images
    ]
