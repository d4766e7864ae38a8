"""Recognize the images that a model was trained or validated on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.annotations.descriptors import decode_descriptors, describe_images, find_copies, merge_descriptors
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.validation.checks import count_boxes_per_class
from mmagri.core.errors import MmagriError
from mmagri.core.logging import logger
from mmagri.evaluation.held_out import add_descriptors
from mmagri.structures.classes import ClassSelection, normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.model_info import ModelInfo


@dataclass(frozen=True, eq=False)
class KnownImages:
    """What is available of the labeled data of a model.

    Attributes:
        images: All images of its dataset, if that is still readable.
        descriptors: The descriptors that the model stores, which also cover the data of its initial weights.
        box_counts: (C,) the number of boxes of each of its classes in ``images``.
    """

    images: tuple[AnnotatedImage, ...]
    descriptors: np.ndarray
    box_counts: np.ndarray


def load_known_images(info: ModelInfo) -> KnownImages:
    """Return the labeled data of the model ``info``, and warn if its validation images cannot be recognized."""
    images, count_by_key, encoded = tuple[AnnotatedImage, ...](), {}, []
    if trained_on := info.data:
        encoded = [trained_on.train_descriptors or '', *(trained_on.held_out_descriptors or {}).values()]
        try:
            if trained_on.source:
                class_selection = ClassSelection(trained_on.class_map or {}, strict=False)
                dataset = read_dataset(trained_on.source, trained_on.format, class_selection)
                images, counts = dataset.images, count_boxes_per_class(dataset.images, dataset.classes)
                count_by_key = dict(zip(map(normalize_class_name, dataset.classes), counts, strict=True))
        except MmagriError as error:
            logger.debug(f'The training data cannot be read: {error}')
        if not images and not trained_on.held_out_descriptors:
            logger.warning(
                f'The dataset of {info.name} is not readable at {trained_on.source or "a recorded path"}, so its '
                'validation images cannot be recognized. Do not include them among the images.'
            )
    box_counts = np.array([count_by_key.get(normalize_class_name(name), 0) for name in info.classes], float)
    return KnownImages(images, merge_descriptors(*map(decode_descriptors, encoded or [''])), box_counts)


def find_training_images(info: ModelInfo, dataset: Dataset, images: Sequence[AnnotatedImage]) -> np.ndarray:
    """Return an (N,) mask of the ``images`` of ``dataset`` that trained the model ``info`` or its initial weights."""
    if not (encoded := info.data and add_descriptors(info.data, dataset).train_descriptors):
        return np.zeros(len(images), bool)
    return find_copies(describe_images(images), decode_descriptors(encoded))
