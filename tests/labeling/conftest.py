"""A field of colored squares, and a predictor that finds them by color, so that no test needs a trained network."""

import cv2
import numpy as np
import pytest

from mmagri.inference.predictor import Predictor
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo
from tests.annotations.exports import render_soil

CLASSES = 'crop', 'weed <&>'
SIZE = 192


def render_field(seed, objects=()):
    """Draw each of ``objects``: label, x1, y1, x2, y2 and optionally the score that it is detected with."""
    image = (render_soil(seed, SIZE, SIZE) * 0.4 + 70).astype(np.uint8)
    for label, x1, y1, x2, y2, *score in objects:
        image[y1:y2, x1:x2] = 0
        image[y1:y2, x1:x2, 1 + label] = round(255 * (score or [0.9])[0])
    return image


class ColorPredictor(Predictor):
    """Detects pure green as label 0 and pure red as label 1, with the brightness as the score."""

    def __init__(self, data=None):
        self.info = ModelInfo('color', CLASSES, (SIZE, SIZE), 32, score_threshold=0.5, data=data)

    def detect(self, images, score):
        return [self._detect_image(image).filter_by_score(score) for image in images]

    def _detect_image(self, image):
        rows = []
        for label in range(len(CLASSES)):
            mask = (image[..., 0] < 20) & (image[..., 1 + label] > 40)
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(mask.astype(np.uint8))[2][1:]:
                score = image[y + height // 2, x + width // 2, 1 + label] / 255
                rows.append((x, y, x + width, y + height, score, label))
        table = np.array(sorted(rows, key=lambda row: -row[4]), np.float32).reshape(-1, 6)
        return Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64), CLASSES)


@pytest.fixture
def predictor():
    return ColorPredictor()
