"""Builders of ground truth and detections, and a stub predictor."""

from pathlib import Path

import numpy as np

from mmagri.inference.predictor import Predictor
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.instances import Instances
from mmagri.structures.model_info import ModelInfo

CLASSES = ('crop', 'weed')


def build_image(boxes, labels=None, ignored=None, name='a.jpg', size=(400, 300), root='/field'):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    labels = np.array([0] * len(boxes) if labels is None else labels, np.int64)
    ignored = np.array([False] * len(boxes) if ignored is None else ignored, bool)
    return AnnotatedImage(Path(root, name), name, *size, Instances(boxes, labels, ignored), 'val')


def build_detections(boxes, scores=None, labels=None, classes=CLASSES):
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    scores = np.array([0.9] * len(boxes) if scores is None else scores, np.float32)
    return Detections(boxes, scores, np.array([0] * len(boxes) if labels is None else labels, np.int64), classes)


def copy_ground_truth(image):
    return build_detections(image.boxes_xyxy, labels=image.labels)


def sample_boxes(rng, count):
    corners = rng.uniform(0, (320, 220), (count, 2))
    return np.hstack([corners, corners + rng.uniform(15, 80, (count, 2))])


def sample_images(rng, count, ignored_probability=0.1, root='/field'):
    box_counts = [8, *rng.integers(0, 9, count - 1)]
    return [
        build_image(sample_boxes(rng, n), np.arange(n) % 2, rng.random(n) < ignored_probability, f'{i}.jpg', root=root)
        for i, n in enumerate(box_counts)
    ]


def sample_detections(rng, image, false_positive_count=5):
    """Return jittered ground truth with false negatives, duplicates, wrong classes, tied scores and random boxes."""
    indices = np.repeat(np.arange(len(image.labels)), rng.choice(3, len(image.labels), p=(0.1, 0.7, 0.2)))
    boxes = image.boxes_xyxy[indices] + rng.normal(0, 3, (len(indices), 4)).clip(-7, 7)
    labels = np.append(
        image.labels[indices] ^ (rng.random(len(indices)) < 0.1), rng.integers(0, 2, false_positive_count)
    )
    scores = np.append(rng.uniform(0.2, 1, len(indices)), rng.uniform(0.01, 0.6, false_positive_count)).round(2)
    return build_detections(np.vstack([boxes, sample_boxes(rng, false_positive_count)]), scores, labels)


class GreenPredictor(Predictor):
    """Returns one ``crop`` box around all bright green pixels, cut to ``width_fraction`` of its width."""

    def __init__(self, width_fraction=1.0, classes=('weed', 'crop'), **info):
        self.info, self.width_fraction = ModelInfo('green', classes, (96, 96), 32, **info), width_fraction

    def detect(self, images, score):
        return [self.enclose_points(np.argwhere(image[..., 1] - image[..., 2].astype(int) > 120)) for image in images]

    def enclose_points(self, points_yx):
        if not len(points_yx):
            return Detections.empty(self.info.classes)
        (top, left), (bottom, right) = points_yx.min(axis=0), points_yx.max(axis=0) + 1
        box = [left, top, left + self.width_fraction * (right - left), bottom]
        return build_detections([box], labels=[1], classes=self.info.classes)
