import cv2
import numpy as np
import pytest

from mmagri.inference.predictor import Predictor
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo

CLASSES = ('crop', 'weed')


class ColorPredictor(Predictor):
    """Detects pure green regions as crop and pure red regions as weed, and records its outputs."""

    accepts_any_size = False

    def __init__(self, tile_size=None, accepts_any_size=False):
        self.accepts_any_size = accepts_any_size
        self.info = ModelInfo('color', CLASSES, (128, 128), 32, score_threshold=0.5, tile_size=tile_size)
        self.outputs = []

    def detect(self, images, score):
        for image in images:
            masks = cv2.inRange(image, (0, 200, 0), (60, 255, 60)), cv2.inRange(image, (0, 0, 200), (60, 60, 255))
            class_stats = [cv2.connectedComponentsWithStats(mask)[2][1:].astype(float) for mask in masks]
            stats, labels = np.concatenate(class_stats), np.repeat([0, 1], list(map(len, class_stats)))
            boxes_xyxy = np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]]
            self.outputs.append(Detections(boxes_xyxy, np.full(len(stats), 0.9), labels, CLASSES))
        return self.outputs[-len(images) :]


@pytest.fixture(scope='session')
def build_predictor():
    return ColorPredictor


@pytest.fixture(scope='session')
def render_image():
    def render_image(width, height, crop_boxes=(), weed_boxes=()):
        image = np.full((height, width, 3), (70, 100, 130), np.uint8)
        for boxes, color in (crop_boxes, (0, 255, 0)), (weed_boxes, (0, 0, 255)):
            for x1, y1, x2, y2 in boxes:
                image[y1:y2, x1:x2] = color
        return image

    return render_image
