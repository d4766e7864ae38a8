"""Image grids for visual inspection of boxes and near-duplicates."""

from collections.abc import Sequence
from itertools import zip_longest

import cv2
import numpy as np

from mmagri.io.drawing import draw_boxes, get_class_color
from mmagri.io.images import read_image
from mmagri.io.text import draw_text
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.letterbox import Letterbox

_COLUMN_COUNT, MAX_TILES = 6, 24
_TILE_SIZE, _CAPTION_HEIGHT, _MARGIN = 300, 20, 6
_MAX_CAPTIONS = 12


def select_samples(images: Sequence[AnnotatedImage]) -> list[AnnotatedImage]:
    """Select up to ``MAX_TILES`` of ``images``: the densest, then round-robin by class, including background."""
    images_by_class: dict[int, list[AnnotatedImage]] = {}
    for index in np.random.default_rng(0).permutation(len(images)):
        for label in set(images[index].labels.tolist()) or {-1}:
            images_by_class.setdefault(label, []).append(images[index])
    interleaved = (
        image
        for row in zip_longest(*(group[:MAX_TILES] for group in images_by_class.values()))
        for image in row
        if image
    )
    return list(dict.fromkeys([max(images, key=lambda image: len(image.labels)), *interleaved]))[:MAX_TILES]


def render_contact_sheet(images: Sequence[AnnotatedImage], classes: Sequence[str]) -> np.ndarray:
    """Return a BGR grid of ``images`` with their file names and their boxes, captioned from ``classes``."""
    tiles = [_render_tile(image, classes) for image in images]
    column_count = min(_COLUMN_COUNT, len(tiles))
    tiles += [np.full_like(tiles[0], 255)] * (-len(tiles) % column_count)
    return np.vstack([np.hstack(tiles[start : start + column_count]) for start in range(0, len(tiles), column_count)])


def _render_tile(image: AnnotatedImage, classes: Sequence[str]) -> np.ndarray:
    letterbox = Letterbox.fit((image.height, image.width), (_TILE_SIZE, _TILE_SIZE))
    labels = image.labels.tolist()
    # In a dense image, captions would occlude the plants, so caption each class once.
    captioned = range(len(labels)) if len(labels) <= _MAX_CAPTIONS else np.unique(labels, return_index=True)[1].tolist()
    order = [*captioned, *sorted(set(range(len(labels))).difference(captioned))]
    pixels = draw_boxes(
        letterbox.apply(read_image(image.path, _TILE_SIZE)),
        letterbox.to_input(image.boxes_xyxy[order]),
        [get_class_color(labels[index]) for index in order],
        [classes[labels[index]] for index in captioned],
    )
    tile = cv2.copyMakeBorder(
        pixels, _MARGIN, _CAPTION_HEIGHT, _MARGIN // 2, _MARGIN // 2, cv2.BORDER_CONSTANT, value=(255,) * 3
    )
    name = image.name.rpartition('/')[2]
    caption = f'{image.split + ": " if image.split else ""}{name if len(name) <= 36 else name[:33] + "..."}'
    draw_text(tile, caption, (_MARGIN, len(tile) - 18), 12)
    return tile
