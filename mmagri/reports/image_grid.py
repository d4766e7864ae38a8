"""Grids that show the same images with ground truth, detections, errors or heat maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from mmagri.evaluation.error_types import DetectionError
from mmagri.io.drawing import draw_boxes, draw_detections, get_class_color
from mmagri.io.images import read_image, write_image
from mmagri.io.text import draw_text
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.letterbox import Letterbox

GRID_COLUMN_COUNT = 4
_THUMBNAIL_WIDTH = 400
_ANNOTATION_SCALE = 2.2
_MAX_CAPTIONS = 8  # more would occlude the plants
_SPACING, _TITLE_HEIGHT = 4, 30
_WHITE, _GRAY = (255, 255, 255), (170, 170, 170)


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """An image letterboxed to the size of a grid cell.

    Each ``draw_`` method returns a new BGR array. Boxes are drawn after resizing, so that they stay legible.
    """

    image: AnnotatedImage
    letterbox: Letterbox
    pixels: np.ndarray

    def draw_ground_truth(self, classes: Sequence[str]) -> np.ndarray:
        """Draw the ground-truth boxes, with ignored boxes in gray."""
        labels, ignored = self.image.labels, self.image.ignored
        colors = [_GRAY if ignored[index] else get_class_color(label) for index, label in enumerate(labels)]
        captions = [classes[label] for label in labels] if len(labels) <= _MAX_CAPTIONS else None
        boxes = self.letterbox.to_input(self.image.boxes_xyxy)
        return draw_boxes(self.pixels, boxes, colors, captions, _ANNOTATION_SCALE)

    def draw_detections(self, detections: Detections) -> np.ndarray:
        """Draw ``detections``, whose boxes are in the pixels of the full-resolution image."""
        boxes = self.letterbox.to_input(detections.boxes_xyxy)
        if len(detections) > _MAX_CAPTIONS:
            return draw_boxes(
                self.pixels, boxes, list(map(get_class_color, detections.labels)), None, _ANNOTATION_SCALE
            )
        return draw_detections(self.pixels, replace(detections, boxes_xyxy=boxes), _ANNOTATION_SCALE)

    def draw_errors(self, detections: Detections, errors: Sequence[DetectionError]) -> np.ndarray:
        """Draw only the detections involved in ``errors``, and the ground-truth boxes involved in white."""
        pixels = self._draw_white_boxes(self.pixels, [index for error in errors for index in error.gt_indices])
        indices = np.array([index for error in errors for index in error.detection_indices], dtype=int)
        return replace(self, pixels=pixels).draw_detections(detections[indices])

    def draw_heat_map(self, heat_map: np.ndarray) -> np.ndarray:
        """Overlay an (H, W) map from 0 to 1 that spans the image, and draw the ground-truth boxes in white."""
        size = self.letterbox.scaled_size[::-1]
        is_larger = heat_map.shape[1] > 2 * size[0]  # bilinear sampling would skip the peaks of small plants
        resized = cv2.resize(heat_map, size, interpolation=cv2.INTER_AREA if is_larger else cv2.INTER_LINEAR)
        padded = cv2.copyMakeBorder(resized, *self.letterbox.padding, cv2.BORDER_CONSTANT, value=(0,))
        colors = cv2.applyColorMap((padded * 255).astype(np.uint8), cv2.COLORMAP_TURBO)
        return self._draw_white_boxes(
            cv2.addWeighted(self.pixels, 0.55, colors, 0.45, 0), range(len(self.image.labels))
        )

    def _draw_white_boxes(self, pixels: np.ndarray, gt_indices: Sequence[int]) -> np.ndarray:
        boxes = self.letterbox.to_input(self.image.boxes_xyxy[list(gt_indices)])
        return draw_boxes(pixels, boxes, [_WHITE] * len(boxes), None, _ANNOTATION_SCALE)


def read_thumbnails(images: Sequence[AnnotatedImage]) -> list[Thumbnail]:
    """Read ``images`` as thumbnails of one size, which has their median aspect ratio."""
    aspect_ratio = np.clip(np.median([image.height / image.width for image in images]), 0.4, 1.5)
    size = round(_THUMBNAIL_WIDTH * aspect_ratio), _THUMBNAIL_WIDTH
    letterboxes = [Letterbox.fit((image.height, image.width), size) for image in images]
    return [
        Thumbnail(image, letterbox, letterbox.apply(read_image(image.path, max(size))))
        for image, letterbox in zip(images, letterboxes, strict=True)
    ]


def select_example_indices(images: Sequence[AnnotatedImage], count: int) -> list[int]:
    """Return up to ``count`` evenly spaced indices of images that have boxes. The choice depends on no model."""
    indices = [index for index, image in enumerate(images) if len(image.labels)]
    count = min(count, len(indices))
    return [indices[(2 * step + 1) * len(indices) // (2 * count)] for step in range(count)]


def save_grid(path: Path, rows: Sequence[tuple[str, Sequence[np.ndarray]]]) -> None:
    """Save a grid of images.

    Args:
        path: The image file to write.
        rows: Each row's title and BGR images. All images have one size, and all rows have one length.
    """
    row_images = []
    for title, cells in rows:
        padded = [
            cv2.copyMakeBorder(cell, 0, _SPACING, 0, _SPACING, cv2.BORDER_CONSTANT, value=_WHITE) for cell in cells
        ]
        row_image = cv2.copyMakeBorder(np.hstack(padded), _TITLE_HEIGHT, 0, 0, 0, cv2.BORDER_CONSTANT, value=_WHITE)
        draw_text(row_image, title, (2, 3), 19)
        row_images.append(row_image)
    write_image(path, np.vstack(row_images))


def save_comparison(
    path: Path,
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    models: Sequence[tuple[str, Sequence[Detections]]],
) -> None:
    """Save a grid with one row for the ground truth and one row for each model.

    Args:
        path: The image file to write.
        images: The columns of the grid.
        classes: The dataset's class names.
        models: Each model's name and its detections for each image.
    """
    thumbnails = read_thumbnails(images)
    rows = [
        (name, list(map(Thumbnail.draw_detections, thumbnails, predictions, strict=True)))
        for name, predictions in models
    ]
    save_grid(path, [('Ground truth', [thumbnail.draw_ground_truth(classes) for thumbnail in thumbnails]), *rows])
