"""The statistics of a dataset that the config expansion depends on."""

from dataclasses import dataclass, field
from statistics import median_low
from typing import Self

import numpy as np

from mmagri.io.images import estimate_dataset_white_level
from mmagri.structures.dataset import Dataset

DEFAULT_MAX_DETECTIONS = 300  # the max_per_img of every shipped config


@dataclass(frozen=True)
class DatasetStatistics:
    """The statistics of a dataset that the config expansion depends on.

    Attributes:
        classes: Class names.
        train_image_count: The number of images in the training split.
        box_sizes: (N, 2) widths and heights of the training boxes, as fractions of the edge length that is resized
            to the network input: the tile size, or else their image's longer edge.
        max_box_count: The largest number of boxes in one image.
        has_test_split: Whether there is a test split, so that the validation split can select the best epoch.
        white_level: The sample value that maps to 255 in images of more than 8 bits; None if there are none.
        scored_pixel_counts: The pixel count of each image in the validation and test splits.
        image_size: The median (height, width) of the training images.
    """

    classes: tuple[str, ...]
    train_image_count: int = 1
    box_sizes: np.ndarray = field(default_factory=lambda: np.zeros((0, 2), np.float32))
    max_box_count: int = 0
    has_test_split: bool = False
    white_level: int | None = None
    scored_pixel_counts: tuple[int, ...] = ()
    image_size: tuple[int, int] = (1, 1)

    @classmethod
    def from_dataset(cls, dataset: Dataset, tile_size: int | None = None) -> Self:
        """Compute the statistics.

        Args:
            dataset: A dataset that has a training split.
            tile_size: The edge length of a training window, in image pixels; None for whole images.
        """
        train_images = dataset.get_split('train')
        box_sizes = [
            (image.boxes_xyxy[:, 2:] - image.boxes_xyxy[:, :2]) / (tile_size or max(image.width, image.height))
            for image in train_images
        ]
        max_box_count = max(len(image.labels) for image in dataset.images)
        return cls(
            dataset.classes,
            len(train_images),
            np.concatenate(box_sizes),
            max_box_count,
            'test' in dataset.splits,
            estimate_dataset_white_level([image.path for image in dataset.images]),
            tuple(image.width * image.height for image in dataset.images if image.split != 'train'),
            median_low((image.height, image.width) for image in train_images),
        )

    @property
    def reported_split(self) -> str:
        """The split whose score is the run's result."""
        return 'test' if self.has_test_split else 'val'

    @property
    def max_detections(self) -> int:
        """The detection limit per image: twice ``max_box_count``, to allow for false positives, and at least 300."""
        return max(DEFAULT_MAX_DETECTIONS, 2 * self.max_box_count)
