"""The eight EXIF orientations, applied to images and coordinates."""

from typing import NamedTuple, Self

import cv2
import numpy as np


class Orientation(NamedTuple):
    """The operations that map a stored image to its displayed form, in the order in which they apply."""

    transpose: bool
    flip_x: bool
    flip_y: bool

    @classmethod
    def from_tag(cls, tag: object) -> Self:
        """Decode an EXIF orientation tag. A value outside 1 to 8 means the identity."""
        return cls(tag in (5, 6, 7, 8), tag in (2, 3, 6, 7), tag in (3, 4, 7, 8))

    def orient_size(self, width: int, height: int) -> tuple[int, int]:
        """Convert a stored size to the displayed size, or the reverse."""
        return (height, width) if self.transpose else (width, height)

    def orient_image(self, image: np.ndarray) -> np.ndarray:
        """Convert a stored (H, W) or (H, W, C) uint8 image to the displayed image."""
        image = cv2.transpose(image) if self.transpose else image
        if self.flip_x or self.flip_y:
            image = cv2.flip(image, -1 if self.flip_x and self.flip_y else int(self.flip_x))
        return image

    def get_inverse_matrix(self, width: int, height: int) -> np.ndarray:
        """Return the (3, 3) matrix from displayed to stored pixels, for a displayed size of ``width`` by ``height``."""
        x_row = (-1, 0, width) if self.flip_x else (1, 0, 0)
        y_row = (0, -1, height) if self.flip_y else (0, 1, 0)
        return np.array([y_row, x_row, (0, 0, 1)] if self.transpose else [x_row, y_row, (0, 0, 1)])
