import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pytest
import rasterio
import yaml

from mmagri.field.samples import RIG_TEXT, write_drive
from mmagri.inference.predictor import Predictor
from mmagri.io.video import Frame
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo
from mmagri.synthetic.field import Field
from mmagri.synthetic.survey import Drive

CLASSES = ('crop', 'weed')


class ScriptedPredictor(Predictor):
    """Ignores its input and returns the script's next list of (x1, y1, x2, y2, label), or raises its next exception."""

    info = ModelInfo('scripted', CLASSES, (64, 64), 32, score_threshold=0.5)

    def __init__(self, script):
        self.script = iter(script)

    def detect(self, images, score):
        return self.predict_batch(images)

    def predict_batch(self, images, score=None):
        if isinstance(boxes := next(self.script, []), BaseException):
            raise boxes
        rows = np.array(boxes, float).reshape(-1, 5)
        return [Detections(rows[:, :4], np.full(len(rows), 0.9), rows[:, 4].astype(int), CLASSES)]


class ColorPredictor(Predictor):
    """Detects pure green regions as crop and pure red regions as weed."""

    def __init__(self, input_size=128):
        self.info = ModelInfo('painted', CLASSES, (input_size, input_size), 32, score_threshold=0.5)

    def detect(self, images, score):
        return [self.find(image) for image in images]

    def find(self, image):
        masks = cv2.inRange(image, (0, 200, 0), (60, 255, 60)), cv2.inRange(image, (0, 0, 200), (60, 60, 255))
        components = [cv2.connectedComponentsWithStats(mask)[2][1:].astype(float) for mask in masks]
        stats, labels = np.concatenate(components), np.repeat([0, 1], list(map(len, components)))
        return Detections(np.c_[stats[:, :2], stats[:, :2] + stats[:, 2:4]], np.full(len(stats), 0.9), labels, CLASSES)


def build_noise_image(seed):
    return np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)


class MockCamera:
    """A live frame source of noise frames, which calls ``after_frame`` between frames."""

    is_live, frame_rate, frame_count = True, None, None

    def __init__(self, after_frame=lambda: None, max_frames=3000):
        self.after_frame, self.max_frames = after_frame, max_frames

    def __iter__(self):
        start_s = time.monotonic()
        for index in range(self.max_frames):
            time.sleep(0.01)
            yield Frame(index, time.monotonic() - start_s, build_noise_image(index))
            self.after_frame()


class RecordedDrive(NamedTuple):
    video_path: Path
    speed_log_path: Path
    ground_truth: Drive
    gt_boxes: list[np.ndarray]  # per frame, as a script for ScriptedPredictor


@pytest.fixture
def scripted():
    return ScriptedPredictor


@pytest.fixture(scope='session')
def painted():
    return ColorPredictor


@pytest.fixture(scope='session')
def paint():
    def draw_plants(width, height, crop=(), weed=()):
        image = np.full((height, width, 3), (70, 100, 130), np.uint8)
        for boxes, color in (crop, (0, 255, 0)), (weed, (0, 0, 255)):
            for x1, y1, x2, y2 in boxes:
                image[y1:y2, x1:x2] = color
        return image

    return draw_plants


@pytest.fixture(scope='session')
def write_geotiff():
    def write_file(path, image, crs='EPSG:32633', transform=(0.02, 0, 300_000, 0, -0.02, 5_800_000), alpha=None):
        bands = [*image.transpose(2, 0, 1)[::-1], *([] if alpha is None else [alpha])]
        height, width = image.shape[:2]
        with rasterio.open(
            path, 'w', 'GTiff', width, height, len(bands), crs, rasterio.Affine(*transform), image.dtype
        ) as file:
            file.write(np.array(bands))
        return path

    return write_file


@pytest.fixture
def rig():
    return yaml.safe_load(RIG_TEXT)


@pytest.fixture(scope='session')
def drive(tmp_path_factory):
    """A drive that accelerates, stops and restarts."""
    directory, times_s = tmp_path_factory.mktemp('drive'), np.arange(76) / 15
    speeds_m_s = np.interp(times_s, [0, 1.2, 1.8, 2.8, 3.2, 4.2], [0.8, 2.4, 2.4, 0, 0, 2.0])
    ground_truth = Drive(Field.from_seed(7, 0), times_s, speeds_m_s)
    write_drive(directory, ground_truth)
    frame_boxes = [ground_truth.render_frame(index).boxes_xyxy for index in range(len(times_s))]
    gt_boxes = [np.c_[boxes, np.zeros(len(boxes))] for boxes in frame_boxes]
    return RecordedDrive(directory / 'drive.mp4', directory / 'speed.csv', ground_truth, gt_boxes)
