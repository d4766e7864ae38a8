"""Choose the scale, the tile size and the length of a run from a dataset's image sizes and boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.model_info import MAX_TILE_SIZE, MIN_TILE_SIZE

_SMALL_QUANTILE, _LARGE_QUANTILE = 0.1, 0.9
_FULL_WEIGHT_BOX_COUNT = 50  # a class with fewer boxes has less say in the quantiles
_TARGET_SMALL_SIZE_PX = 16  # two cells of the finest stride
_MIN_WHOLE_IMAGE_SIZE_PX = 12  # a whole image shows the context, which is worth somewhat smaller objects
_MIN_ENLARGED_SIZE_PX = 10  # enlarging adds no detail, so it stops once an object covers a cell
_MAX_SCALE = 2
_MAX_LARGE_FRACTION = 0.75  # of the network input
_FULL_LENGTH_BOX_COUNT = 1500
_MIN_LENGTH_FRACTION = 0.15


@dataclass(frozen=True)
class ObjectSizes:
    """Quantiles of sqrt(width * height) over a split's boxes, in which every class has equal weight.

    Attributes:
        box_count: The number of boxes.
        small_px: The 10% quantile, in image pixels.
        large_px: The 90% quantile, in image pixels.
        small_fraction: The 10% quantile, as a fraction of the image's longer edge.
    """

    box_count: int
    small_px: float
    large_px: float
    small_fraction: float

    @classmethod
    def from_images(cls, images: Sequence[AnnotatedImage]) -> Self:
        """Measure the boxes of ``images`` that are not ignored. Without any, all values are zero."""
        boxes = np.concatenate([image.boxes_xyxy[~image.ignored] for image in images]).astype(np.float64)
        if not len(boxes):
            return cls(0, 0, 0, 0)
        labels = np.concatenate([image.labels[~image.ignored] for image in images])
        box_counts = [np.count_nonzero(~image.ignored) for image in images]
        long_edges = np.repeat([max(image.width, image.height) for image in images], box_counts)
        sizes = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(axis=1))
        weights = 1 / np.maximum(np.bincount(labels), _FULL_WEIGHT_BOX_COUNT)[labels]

        def compute_quantile(values: np.ndarray, quantile: float) -> float:
            return float(np.quantile(values, quantile, weights=weights, method='inverted_cdf'))

        return cls(
            len(boxes),
            compute_quantile(sizes, _SMALL_QUANTILE),
            compute_quantile(sizes, _LARGE_QUANTILE),
            compute_quantile(sizes / long_edges, _SMALL_QUANTILE),
        )


def choose_tile_size(images: Sequence[AnnotatedImage], img_size: int) -> int | None:
    """Return the number of image pixels along an edge of the network input, or None to train on whole images.

    Args:
        images: The training images.
        img_size: Edge length of the network input, in pixels.
    """
    sizes = ObjectSizes.from_images(images)
    if not sizes.box_count or sizes.small_fraction * img_size >= _MIN_WHOLE_IMAGE_SIZE_PX:
        return None
    max_scale = np.clip(_MIN_ENLARGED_SIZE_PX / sizes.small_px, 1, _MAX_SCALE)
    scale = min(_TARGET_SMALL_SIZE_PX / sizes.small_px, max_scale)
    if (large_scale := _MAX_LARGE_FRACTION * img_size / sizes.large_px) < scale:
        scale = math.sqrt(scale * large_scale)  # the two requirements conflict, and both are missed equally
    # Quarter octaves keep the plan stable when a few boxes change, and select scale 1, which needs no resampling.
    tile_size = round(img_size / 2 ** (round(4 * math.log2(scale)) / 4))
    tile_size = int(np.clip(tile_size, MIN_TILE_SIZE, MAX_TILE_SIZE))
    # With mixed image sizes, the small objects may be in images that are much larger than the median.
    median_edge = np.median([max(image.width, image.height) for image in images])
    return tile_size if tile_size < max(median_edge, round(sizes.small_px / sizes.small_fraction)) else None


def count_boxes(images: Sequence[AnnotatedImage]) -> int:
    """Return the number of boxes in ``images`` that are not ignored."""
    return sum(int(np.count_nonzero(~image.ignored)) for image in images)


def choose_step_count(images: Sequence[AnnotatedImage], max_steps: int) -> int:
    """Return the number of optimizer steps, which grows with the square root of the box count up to ``max_steps``."""
    length_fraction = math.sqrt(count_boxes(images) / _FULL_LENGTH_BOX_COUNT)
    return round(max_steps * np.clip(length_fraction, _MIN_LENGTH_FRACTION, 1))


def describe_scale(images: Sequence[AnnotatedImage], img_size: int, tile_size: int | None) -> str:
    """Return a sentence with the scale of a run, and the object sizes that result from it.

    Args:
        images: The training images.
        img_size: Edge length of the network input, in pixels.
        tile_size: As :func:`choose_tile_size` returns it.
    """
    sizes = ObjectSizes.from_images(images)
    whole_image_px = sizes.small_fraction * img_size
    if tile_size is None:
        return (
            f'Whole images at {img_size} px, where the smallest tenth of the objects are up to {whole_image_px:.0f} px.'
        )
    scale = img_size / tile_size
    return (
        f'Tiles of {tile_size} px at scale {scale:.2f}, where the smallest tenth of the objects are up to '
        f'{sizes.small_px * scale:.0f} px; in whole images at {img_size} px they would be {whole_image_px:.1f} px.'
    )
