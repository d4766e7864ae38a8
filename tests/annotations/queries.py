"""Reduce datasets and errors to values that tests can compare."""

import pytest

from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.validation.checks import list_image_names
from mmagri.core.errors import DataError


def list_objects(dataset):
    """Return the objects of each image as in ``BOXES``, sorted by decreasing count."""
    objects_by_image = [
        sorted(
            (dataset.classes[label], *box.round().astype(int).tolist())
            for label, box in zip(image.labels, image.boxes_xyxy, strict=True)
        )
        for image in dataset.images
    ]
    return sorted(objects_by_image, key=len, reverse=True)


def list_problems(dataset):
    """Return the kind and file of each problem."""
    return [(problem.kind, problem.file) for problem in dataset.problems]


def get_assignment(dataset):
    """Return the image names of each split."""
    return {split: list_image_names(dataset, split) for split in dataset.splits}


def get_error_message(root):
    """Return the message of the DataError that preparing ``root`` must raise."""
    with pytest.raises(DataError) as error_info:
        prepare_dataset(root)
    return str(error_info.value)
