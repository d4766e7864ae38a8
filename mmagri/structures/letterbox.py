"""The resize-and-pad transform that validation, prediction and exports share."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from mmagri.structures.boxes import clip_boxes

PAD_VALUE = 114


def resize_image(image: np.ndarray, width: int, height: int, antialias: bool = True) -> np.ndarray:
    """Resize bilinearly to ``width`` by ``height``. With ``antialias``, a large reduction first halves repeatedly."""
    while antialias and image.shape[1] >= 2 * width and image.shape[0] >= 2 * height:
        image = cv2.resize(image, (image.shape[1] // 2, image.shape[0] // 2), interpolation=cv2.INTER_LINEAR)
    if image.shape[:2] == (height, width):
        return image
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_LINEAR)


@dataclass(frozen=True)
class Letterbox:
    """The scale and offset of an image within a padded network input.

    Attributes:
        image_size: (height, width) of the original image.
        input_size: (height, width) of the letterboxed image.
        scaled_size: (height, width) of the resized image, before padding.
        top: The padding above the image, in pixels.
        left: The padding left of the image, in pixels.
    """

    image_size: tuple[int, int]
    input_size: tuple[int, int]
    scaled_size: tuple[int, int]
    top: int
    left: int

    @classmethod
    def fit(cls, image_size: tuple[int, ...], input_size: tuple[int, int], centered: bool = True) -> Self:
        """Return the largest aspect-preserving letterbox.

        Args:
            image_size: (height, width) of the image. Further dimensions are ignored.
            input_size: (height, width) of the letterboxed image.
            centered: Whether to center the image, or align it to the top-left corner.
        """
        height, width = image_size[:2]
        scale = min(input_size[0] / height, input_size[1] / width)
        scaled = max(1, round(height * scale)), max(1, round(width * scale))
        top, left = ((input_size[0] - scaled[0]) // 2, (input_size[1] - scaled[1]) // 2) if centered else (0, 0)
        return cls((height, width), input_size, scaled, top, left)

    @property
    def scale_xy(self) -> tuple[float, float]:
        """Letterboxed pixels per image pixel."""
        return self.scaled_size[1] / self.image_size[1], self.scaled_size[0] / self.image_size[0]

    @property
    def padding(self) -> tuple[int, int, int, int]:
        """Top, bottom, left and right padding, in pixels."""
        padding_y, padding_x = self.input_size[0] - self.scaled_size[0], self.input_size[1] - self.scaled_size[1]
        return self.top, padding_y - self.top, self.left, padding_x - self.left

    def apply(self, image: np.ndarray, antialias: bool = True) -> np.ndarray:
        """Resize and pad the image, or a reduced copy of it. ``antialias`` is as for :func:`resize_image`."""
        scaled = resize_image(image, self.scaled_size[1], self.scaled_size[0], antialias)
        return cv2.copyMakeBorder(scaled, *self.padding, cv2.BORDER_CONSTANT, value=(PAD_VALUE,) * 3)

    def to_input(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """Convert (N, 4) boxes from image pixels to letterboxed pixels."""
        return (boxes_xyxy * (self.scale_xy * 2) + (self.left, self.top) * 2).astype(np.float32)

    def to_image(self, boxes_xyxy: np.ndarray) -> np.ndarray:
        """Convert (N, 4) boxes from letterboxed pixels to image pixels, clipped to the image."""
        boxes = ((boxes_xyxy - (self.left, self.top) * 2) / (self.scale_xy * 2)).astype(np.float32)
        return clip_boxes(boxes, self.image_size[1], self.image_size[0])
