"""Choose the tile size for camera images, which unlike an orthomosaic may have the scale of the training images."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.inference.predictor import Predictor
from mmagri.inference.scale import select_tile_size
from mmagri.inference.tiling import parse_tile_size
from mmagri.inference.vegetation import DEFAULT_TILE_SIZE, VegetationPredictor

_SAMPLED_IMAGE_COUNT = 8
_MAX_UNVERIFIED_REDUCTION = 2  # of a whole image, relative to the training images
_ASSUMED_TRAINING_SIZE = 1024, 1024


def select_image_tile_size(
    predictor: Predictor,
    tile: int | str | None,
    read_image: Callable[[int], np.ndarray],
    image_count: int,
    size: tuple[int, int],
    pixel_m: float | None = None,
) -> int | None:
    """Return the tile size in pixels, or None for whole images. If samples verify no scale, it is the model's own.

    Args:
        predictor: The model.
        tile: The value of ``--tile``.
        read_image: Returns the BGR image with an index below ``image_count``.
        image_count: The number of images.
        size: Their minimum (width, height).
        pixel_m: Their ground sample distance, if it is known.
    """
    if tile not in (None, 'auto'):
        return None if tile == 'off' else parse_tile_size(tile, pixel_m)
    if isinstance(predictor, VegetationPredictor):
        return DEFAULT_TILE_SIZE
    info, (width, height), read_cached = predictor.info, size, lru_cache(1)(read_image)
    sample_count = min(image_count, _SAMPLED_IMAGE_COUNT)

    def read_window(left: int, top: int, window_width: int, window_height: int) -> np.ndarray:
        """Read from evenly spaced images that lie side by side, within the one that has the window's center."""
        column = (left + window_width // 2) // width
        image, left = read_cached(int((column + 0.5) * image_count / sample_count)), left - column * width
        return image[top : top + window_height, max(0, left) : left + window_width]

    try:
        return select_tile_size(predictor, tile, read_window, width * sample_count, height, pixel_m)
    except ConfigError:
        max_size = _MAX_UNVERIFIED_REDUCTION * max(info.image_size or _ASSUMED_TRAINING_SIZE)
        if (pixel_m and info.ground_sample_distance) or (info.tile_size is None and max(size) > max_size):
            raise
    logger.warning(
        f'Too few plants were detected in samples to verify the scale, so {info.name} runs at its training scale. If '
        'the ground resolution differs from that of the training images, give --tile.'
    )
    return info.tile_size
