"""Draw the aligned images of a flight on one canvas."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.field.flight.cameras import AlignedImage, to_xy
from mmagri.io.images import read_image
from mmagri.structures.letterbox import PAD_VALUE, resize_image

_MESH_STEP_PX = 8  # the projection is computed on a grid of this spacing, and interpolated


def draw_composite(
    images: Sequence[AlignedImage], corner_m: complex, pixel_m: float, size: tuple[int, int], white_level: int | None
) -> np.ndarray:
    """Return a north-up BGR image in which each pixel comes from the nearest camera. Seams are not blended.

    Args:
        images: The sources.
        corner_m: The ground position of the northwest corner.
        pixel_m: The ground sample distance of the result.
        size: Its (width, height).
        white_level: See :func:`mmagri.io.images.read_image`.
    """

    def read_reduced_image(image: AlignedImage) -> np.ndarray:
        reduced_size = np.ceil(np.multiply(image.sensor.size, min(1, image.pixel_m / pixel_m))).astype(int).tolist()
        return resize_image(read_image(image.geotag.path, max(reduced_size), white_level), *reduced_size)

    canvas, distances = np.full((size[1], size[0], 3), PAD_VALUE, np.uint8), np.full(size[::-1], np.inf, np.float32)
    sources = prefetch_items(map(read_reduced_image, images))
    for image, source in zip(track_progress(images, 'Drawing the preview'), sources, strict=True):
        outline = to_xy(np.conj(image.compute_outline() - corner_m) / pixel_m)
        (left, top), (right, bottom) = np.clip([outline.min(axis=0), outline.max(axis=0) + 1], 0, size).astype(int)
        if left == right or top == bottom:
            continue
        columns, rows = (
            start + (np.arange(-1, (end - start) // _MESH_STEP_PX + 2) + 0.5) * _MESH_STEP_PX
            for start, end in ((left, right), (top, bottom))
        )
        positions_m = corner_m + pixel_m * (columns - 1j * rows[:, None])
        mesh = np.dstack([image.to_pixels(positions_m) / image.sensor.size, abs(positions_m - image.pose[0])])
        mesh = cv2.resize(mesh.astype(np.float32), None, fx=_MESH_STEP_PX, fy=_MESH_STEP_PX)
        mesh = mesh[_MESH_STEP_PX:, _MESH_STEP_PX:][: bottom - top, : right - left]
        x, y, distance = cv2.split(mesh)
        window = np.s_[top:bottom, left:right]
        is_nearest = (distance < distances[window]) & (abs(x - 0.5) <= 0.5) & (abs(y - 0.5) <= 0.5)
        x, y = x * source.shape[1] - 0.5, y * source.shape[0] - 0.5
        warped = cv2.remap(source, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        np.copyto(canvas[window], warped, where=is_nearest[..., None])
        np.copyto(distances[window], distance, where=is_nearest)
    return canvas
