import cv2
import numpy as np
import pytest

from mmagri.field.spray.repeated_frames import RepeatedFrameDetector
from mmagri.io.frame_sources import VideoFileSource
from mmagri.io.video import Frame, VideoWriter

SOIL = cv2.resize(np.random.default_rng(0).integers(60, 140, (150, 80, 3), np.uint8), (320, 600))


def find_repeated(images):
    detector = RepeatedFrameDetector()
    return [index for index, image in enumerate(images) if detector.is_repeated(Frame(index, index / 30, image))]


@pytest.mark.parametrize(
    ('offsets_px', 'expected'), [([0, 4, 8, 12], []), ([0, 9, 9, 9, 30], [2, 3]), ([0, 9, 18, 0, 9, 18], [3, 4, 5])]
)
def test_frozen_and_cycling_frames_are_repeated(offsets_px, expected):
    assert find_repeated(SOIL[offset : offset + 240] for offset in offsets_px) == expected


def test_frozen_frames_are_repeated_after_lossy_compression(tmp_path):
    with VideoWriter(tmp_path / 'frozen.mp4', 30) as writer:
        for offset in [0, 15, 30] + [45] * 30:
            writer.write(SOIL[offset : offset + 240])
    assert find_repeated(frame.image for frame in VideoFileSource(tmp_path / 'frozen.mp4')) == list(range(4, 33))


def test_featureless_frames_are_repeated_only_if_identical():
    images = np.random.default_rng(0).integers(100, 103, (3, 240, 320, 3), np.uint8)
    assert find_repeated(images[[0, 1, 2, 2]]) == [3]


def test_repeated_timestamp_is_a_repeated_frame():
    detector = RepeatedFrameDetector()
    assert [detector.is_repeated(Frame(0, 1.0, image)) for image in (SOIL[:240], SOIL[240:480])] == [False, True]
