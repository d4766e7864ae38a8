"""The input size of an export, and sample inputs of that size."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmagri.core.logging import logger
from mmagri.inference.tiling import pad_image
from mmagri.inference.windows import compute_frame_size, compute_scaled_size, round_up_size
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.letterbox import Letterbox, resize_image
from mmagri.structures.model_info import ModelInfo

_MAX_SCALE_RATIO = 1.25


def fit_to_frames(info: ModelInfo, image_size: tuple[int, int] | None) -> ModelInfo:
    """Return ``info`` with the input size of the windows in which its checkpoint processes images of ``image_size``.

    Args:
        info: A convolutional model's metadata.
        image_size: (height, width) of a typical image; None keeps the input size.
    """
    if image_size is None or (frame_size := compute_frame_size(info, image_size)) == info.input_size:
        return info
    return replace(info, input_size=frame_size, tile_input_size=info.tile_edge)


def warn_about_scale(info: ModelInfo, image_size: tuple[int, int] | None) -> None:
    """Warn if a whole image of ``image_size``, resized to the input of a tiled model, is not at the model's scale."""
    if info.scale is None or image_size is None:
        return
    ratio = replace(info, tile_size=None).get_scale(image_size) / info.scale
    if not 1 / _MAX_SCALE_RATIO <= ratio <= _MAX_SCALE_RATIO:
        height, width = round_up_size(compute_scaled_size(image_size, info.scale), info)
        logger.warning(
            f'In this whole-frame graph, objects in {image_size[1]} x {image_size[0]} images have {ratio:.2f} times '
            f'their training size. --img-size {height} {width} keeps that size, and so does --tile auto.'
        )


def read_samples(info: ModelInfo, images: Sequence[AnnotatedImage], max_count: int) -> list[np.ndarray]:
    """Return network inputs from up to ``max_count`` evenly spaced ``images``; adjacent ones tend to show one scene."""
    samples = []
    for index in np.linspace(0, len(images) - 1, min(max_count, len(images))).astype(int):
        pixels = read_image(images[index].path, None if info.scale else max(info.input_size), info.white_level)
        if info.scale is None:
            samples.append(Letterbox.fit(pixels.shape, info.input_size, info.centred).apply(pixels))
            continue
        height, width = compute_scaled_size(pixels.shape, info.scale)
        # One window, centered on the first object.
        center_yx = images[index].boxes_xyxy[:1].reshape(-1, 2).sum(axis=0)[::-1] * info.scale / 2
        size = np.array(info.input_size)
        top, left = np.minimum(center_yx.astype(int) - size // 2, (height, width) - size).clip(min=0)
        window = resize_image(pixels, width, height)[top : top + size[0], left : left + size[1]]
        samples.append(pad_image(window, info.input_size).copy())
    return samples
