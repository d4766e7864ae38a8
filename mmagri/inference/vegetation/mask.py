"""Separate green plants from soil and residue by color.

The index is a difference of logarithms of the color channels. Exposure and shadows scale all channels alike and
cancel. White balance and lens shading add an offset, which is measured on the surrounding soil and subtracted.
"""

import cv2
import numpy as np

from mmagri.structures.letterbox import PAD_VALUE

# Chosen on the training splits of the datasets in docs/green_on_brown.md. Color values are natural-log ratios.
_RED_WEIGHT = 0.67  # soil, straw and gray then have about the same index
_MIN_CONTRAST = 0.04  # of a plant pixel over the soil
_MIN_SOIL_INDEX = -0.08  # with a lower one, gray stones on red soil would count as green
_MAX_SOIL_INDEX = 0.15  # a greener background is a canopy
_MAX_SHADING = 0.14  # of the local soil index over that of the whole image
_HUE_TOLERANCE = 0.06
_NOISE_FLOOR, _NOISE_LEVELS = 0.1, 5  # a fraction of the median color plus 8-bit levels, added to damp color noise
_SHADOW_BRIGHTNESS, _SHADOW_CONTRAST = 0.7, 0.15  # below this fraction of the median, extra contrast per log unit
_NOISE_CONTRAST = 1.5 / (np.arange(256, dtype=np.float32) + _NOISE_LEVELS)  # by green level, for sensor noise
_CLIPPED_LEVEL, _CLIPPED_KERNEL = 250, np.ones((3, 3), np.uint8)  # the kernel is the extent of the smoothing

_GRID_SIZE, _SOIL_WINDOW = 64, 7  # cells along the longer edge, and cells per edge of the median filter
_QUANTIZATION = 250  # levels per unit of the index, since the median filter takes only 8 bits


def compute_greenness(image: np.ndarray) -> np.ndarray:
    """Return (H, W) float32, the margin by which each pixel is greener than soil. It is positive on plants.

    Args:
        image: (H, W, 3) uint8 BGR. Black and letterbox padding do not count as soil.
    """
    height, width = image.shape[:2]
    grid_size = tuple(max(1, round(size * _GRID_SIZE / max(height, width, _GRID_SIZE))) for size in (width, height))
    smoothed = cv2.GaussianBlur(image, (3, 3), 0)
    samples = cv2.resize(smoothed, grid_size, interpolation=cv2.INTER_NEAREST_EXACT)
    is_valid = (samples != PAD_VALUE).any(axis=2) & samples.any(axis=2)
    is_valid |= not is_valid.any()
    # With a noise floor in the color of the image, dark pixels tend to that color and not to gray.
    median_bgr = np.median(samples[is_valid], axis=0)
    log_tables = np.log(np.arange(256)[:, None] + _NOISE_FLOOR * median_bgr + _NOISE_LEVELS).astype(np.float32)
    channels = cv2.split(smoothed)
    blue, green, red = map(cv2.LUT, channels, log_tables.T.copy(), strict=True)
    green_over_red, green_over_blue = np.subtract(green, red, out=red), np.subtract(green, blue, out=blue)
    index = cv2.addWeighted(green_over_red, _RED_WEIGHT, green_over_blue, 1 - _RED_WEIGHT, 0, dst=green)

    log_blue, log_green, log_red = np.take_along_axis(log_tables, samples[is_valid], axis=0).T
    # No soil has more blue than green, so any such excess is a color cast.
    red_cast, blue_cast = (min(0, float(np.median(log_green - other))) for other in (log_red, log_blue))
    soil_index = _estimate_soil_index(cv2.resize(index, grid_size, interpolation=cv2.INTER_AREA), is_valid)
    soil_index = soil_index.clip(_MIN_SOIL_INDEX + blue_cast, _MAX_SOIL_INDEX)
    index -= cv2.resize(soil_index + _MIN_CONTRAST, (width, height), interpolation=cv2.INTER_LINEAR)
    darkness = (log_tables[round(_SHADOW_BRIGHTNESS * median_bgr[1]), 1] - log_tables[:, 1]).clip(0)
    cv2.subtract(index, cv2.LUT(channels[1], _SHADOW_CONTRAST * darkness + _NOISE_CONTRAST), dst=index)
    # Yellow straw and blue shadows can have a high index, but their green does not exceed both other channels.
    green_over_red -= max(red_cast, red_cast / 2 + blue_cast) - _HUE_TOLERANCE
    green_over_blue -= blue_cast - _HUE_TOLERANCE
    # Overexposed straw clips in red first, and would appear green.
    green_over_red[cv2.dilate(cv2.extractChannel(image, 2), _CLIPPED_KERNEL) >= _CLIPPED_LEVEL] = -1
    return np.minimum(index, np.minimum(green_over_red, green_over_blue, out=red), out=index)


def compute_vegetation_mask(image: np.ndarray) -> np.ndarray:
    """Return the (H, W) boolean mask of the green pixels in an (H, W, 3) uint8 BGR ``image``."""
    return compute_greenness(image) > 0


def _estimate_soil_index(index: np.ndarray, is_valid: np.ndarray) -> np.ndarray:
    """Return the index of the soil around each cell of the (rows, columns) grid ``index``."""
    image_soil_index = np.quantile(index[is_valid], 0.3)
    levels = (np.where(is_valid, index, image_soil_index) * _QUANTIZATION + 128.5).clip(0, 255).astype(np.uint8)
    local_index = (cv2.medianBlur(levels, _SOIL_WINDOW).astype(np.float32) - 128) / _QUANTIZATION
    return np.minimum(local_index, np.float32(image_soil_index + _MAX_SHADING))
