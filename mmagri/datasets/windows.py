"""Rectangular windows of an image, and the scale at which the network receives them."""

from dataclasses import dataclass
from typing import Self


def compute_scaled_size(image_size: tuple[int, int], input_size: int, tile_size: int | None) -> tuple[int, int]:
    """Return the (height, width) of a whole image at the scale at which one window fits the network input.

    Args:
        image_size: (height, width) of the image, in pixels.
        input_size: Edge length of the network input, in pixels.
        tile_size: Edge length of a window, in image pixels. None means the longer edge of the image.
    """
    scale = input_size / (tile_size or max(image_size))
    return max(1, round(image_size[0] * scale)), max(1, round(image_size[1] * scale))


@dataclass(frozen=True)
class Window:
    """A non-empty rectangle inside an image, in whole pixels."""

    top: int
    left: int
    height: int
    width: int

    def rescale(self, image_size: tuple[int, int], scaled_size: tuple[int, int]) -> Self:
        """Return this window after its image is resized from ``image_size`` to ``scaled_size`` (height, width)."""
        scale_y, scale_x = scaled_size[0] / image_size[0], scaled_size[1] / image_size[1]
        height, width = max(1, round(self.height * scale_y)), max(1, round(self.width * scale_x))
        top = min(round(self.top * scale_y), scaled_size[0] - height)
        left = min(round(self.left * scale_x), scaled_size[1] - width)
        return type(self)(top, left, height, width)
