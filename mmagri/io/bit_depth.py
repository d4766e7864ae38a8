"""Convert 16-bit and floating-point samples to uint8."""

import cv2
import numpy as np

from mmagri.core.errors import DataError

_MAX_SAMPLE_COUNT = 2**21
_OUTLIER_FRACTION = 1e-4
_MIN_OUTLIER_COUNT = 3  # the three channels of one pixel


def estimate_white_level(values: np.ndarray, source: object, dataset_level: int | None = None) -> int:
    """Return the sample value that maps to 255. A 12-bit image in a 16-bit file would be black if divided by 257.

    The largest 0.01% of the values, and at least one pixel, are ignored as outliers.

    Args:
        values: The valid samples of an image, in any shape.
        source: Names the image in the error message.
        dataset_level: The white level of the model's training data, because one image cannot tell a dark exposure from
            a lower bit depth. It applies unless the values exceed it, or are floats that span 0 to 1 or 0 to 255.

    Raises:
        DataError: If the values are not uint16 and fit neither 0 to 1, 0 to 255 nor ``dataset_level``.
    """
    values = values.ravel()[:: values.size // _MAX_SAMPLE_COUNT * 6 + 1]  # a step coprime to the channel count
    is_uint16 = values.dtype == np.uint16
    # 0 and 65535 are common undeclared nodata values, and fit every bit depth.
    values = values[(values > 0) & (values < (65535 if is_uint16 else np.inf))]
    if not values.size:
        return 255 if is_uint16 else 1
    outlier_count = max(_MIN_OUTLIER_COUNT, int(values.size * _OUTLIER_FRACTION))
    rank = max(0, values.size - 1 - outlier_count)
    peak = float(np.partition(values, rank)[rank])
    if is_uint16:
        is_rescaled = max(np.mean(values % 257 == 0), np.mean(values % 16 == 0)) > 0.99  # from 8 bits, or left-shifted
        level = 65535 if is_rescaled else next(2**bits - 1 for bits in (8, 10, 12, 14, 16) if peak < 2**bits)
        return max(level, dataset_level or 0)
    if not (0.05 <= peak <= 1.5 or 16 <= peak <= 255):
        if dataset_level and dataset_level / 1000 <= peak <= dataset_level:
            return dataset_level
        raise DataError(
            f'{source} has {values.dtype} values up to {peak:g}, which span neither 0 to 1 nor 0 to 255, so its '
            'intensity scale is unknown. Save it as uint8 or uint16.'
        )
    return 1 if peak <= 1.5 else 255


def scale_to_uint8(image: np.ndarray, white_level: float) -> np.ndarray:
    """Map 0 to ``white_level`` linearly onto 0 to 255. Larger values saturate; negative and NaN values become 0."""
    if image.dtype == np.uint8 and white_level == 255:
        return image
    if image.dtype != np.uint16:
        image = np.nan_to_num(image.clip(0, None).astype(np.float32), posinf=0).clip(max=white_level)
    return cv2.convertScaleAbs(image, alpha=255 / white_level)
