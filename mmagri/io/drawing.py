"""Draw boxes and captions on images."""

from collections.abc import Sequence

import cv2
import numpy as np

from mmagri.io.text import draw_text, measure_text
from mmagri.structures.detections import Detections

Color = tuple[int, int, int]

# BGR, and neither green nor brown, for contrast with plants and soil.
_PALETTE = ((255, 220, 0), (200, 60, 255), (0, 220, 255), (255, 130, 90), (60, 90, 255), (255, 255, 255))


def get_class_color(label: int) -> Color:
    """Return the BGR color for the class index ``label``."""
    blue, green, red = (round(value * (1 - 0.2 * (label // len(_PALETTE) % 3))) for value in _PALETTE[label % 6])
    return blue, green, red


def draw_boxes(
    image: np.ndarray,
    boxes_xyxy: np.ndarray,
    colors: Sequence[Color],
    captions: Sequence[str] | None = None,
    zoom: float = 1,
) -> np.ndarray:
    """Return a copy of an image with boxes, and with captions that stay inside the image.

    Earlier boxes are drawn on top. In a large box, a caption moves down to avoid an earlier caption.

    Args:
        image: (H, W, 3) uint8 BGR.
        boxes_xyxy: (N, 4), in pixels of ``image``.
        colors: N BGR colors.
        captions: N strings, or None.
        zoom: Scales lines and text, for an image that will be displayed at reduced size.
    """
    overlay = image.copy()
    thickness = max(1, round(zoom * max(image.shape[:2]) / 400))
    font_size_px = round(max(11, zoom * max(image.shape[:2]) / 58))
    corners = boxes_xyxy.round().astype(int).tolist()
    for (x1, y1, x2, y2), color in zip(corners[::-1], colors[::-1], strict=True):
        cv2.rectangle(overlay, (x1, y1), (x2 - 1, y2 - 1), color, thickness)
    is_occupied, layouts = np.zeros(image.shape[:2], bool), []
    for (x1, y1, _, y2), color, caption in zip(corners, colors, captions or (), strict=False):
        width, line_height = measure_text(caption, font_size_px)
        left, top = max(0, min(x1, image.shape[1] - width - 2)), max(0, y1 - line_height + 1)
        columns = slice(left, left + width + 3)
        candidate_rows = range(top, y1 + (y2 - y1) // 3 - line_height, line_height)  # lower rows would hide the object
        top = next((row for row in candidate_rows if not is_occupied[row : row + line_height, columns].any()), top)
        is_occupied[top : top + line_height, columns] = True
        layouts.append((caption, color, (left, top), (left + width + 2, top + line_height - 1)))
    for caption, color, (left, top), bottom_right in reversed(layouts):
        cv2.rectangle(overlay, (left, top), bottom_right, color, cv2.FILLED)
        draw_text(overlay, caption, (left + 1, top), font_size_px)
    return overlay


def draw_detections(image: np.ndarray, detections: Detections, zoom: float = 1) -> np.ndarray:
    """Return a copy of a BGR image with each detection's box, class and score.

    Args:
        image: (H, W, 3) uint8 BGR.
        detections: In pixels of ``image``.
        zoom: See :func:`draw_boxes`.
    """
    colors = [get_class_color(label) for label in detections.labels]
    captions = [f'{name} {score:.2f}' for name, score in zip(detections.names, detections.scores, strict=True)]
    return draw_boxes(image, detections.boxes_xyxy, colors, captions, zoom)
