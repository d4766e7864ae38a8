"""Convert the images that a program passes in memory."""

import os
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from mmagri.core.errors import DataError
from mmagri.io.images import convert_samples_to_bgr, read_image

type ImageLike = np.ndarray | Image.Image | str | os.PathLike[str]


def convert_to_bgr(image: ImageLike, white_level: int | None = None) -> np.ndarray:
    """Return ``image`` as a contiguous (H, W, 3) uint8 BGR array. An array of that kind is not copied.

    Args:
        image: A path; a PIL image, whose EXIF orientation is applied; or a gray, BGR or BGRA array of uint8 or uint16.
        white_level: See :func:`mmagri.io.images.read_image`.

    Raises:
        DataError: If ``image`` has another type, dtype or shape.
    """
    if isinstance(image, str | os.PathLike):
        return read_image(Path(os.path.expanduser(image)), white_level=white_level)
    if isinstance(image, Image.Image):
        image = ImageOps.exif_transpose(image)
        if image.mode.startswith(('I', 'F')):  # convert() would clip these to 255
            samples = np.asarray(image).astype(np.float32 if image.mode in ('I', 'F') else np.uint16)
            return convert_samples_to_bgr(samples, 'The PIL image', white_level)
        image = np.asarray(image.convert('RGB'))[..., ::-1]
    if not isinstance(image, np.ndarray):
        raise DataError(f'An image must be a path, a NumPy array or a PIL image, got {type(image).__name__}.')
    has_image_shape = image.size and image.ndim >= 2 and image.shape[2:] in ((), (1,), (3,), (4,))
    if image.dtype not in (np.uint8, np.uint16) or not has_image_shape:
        raise DataError(
            'An image must be a uint8 or uint16 array of (height, width, 3) in BGR order, as cv2.imread returns, or '
            f'gray or BGRA; got {image.dtype} of {image.shape}. Convert it, or pass the path of its file.'
        )
    return np.ascontiguousarray(convert_samples_to_bgr(image, 'The array', white_level))
