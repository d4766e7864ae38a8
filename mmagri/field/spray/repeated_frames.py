"""Recognize a frozen or repeated frame, also after lossy compression."""

import math
from collections import deque

import cv2
import numpy as np

from mmagri.io.video import Frame

_HISTORY_LENGTH = 8  # a stalled driver can cycle through its buffers
_THUMBNAIL_SIZE = 32, 32
_SAMPLE_EDGE_LENGTH = 256
_MAX_CELL_DIFFERENCE = 20  # intensity levels that compression can change in a thumbnail cell
_MAX_SHIFT_CELLS = 0.5


class RepeatedFrameDetector:
    """Compare each frame with the latest distinct frames, so that slow motion accumulates until it is detected."""

    def __init__(self) -> None:
        self._history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=_HISTORY_LENGTH)
        self._last_time_s = -math.inf

    def is_repeated(self, frame: Frame) -> bool:
        """Return whether ``frame`` repeats the timestamp or the content of an earlier frame; otherwise record it."""
        if not frame.time_s > self._last_time_s:
            return True
        self._last_time_s = frame.time_s
        sample = cv2.resize(frame.image, (_SAMPLE_EDGE_LENGTH, _SAMPLE_EDGE_LENGTH), interpolation=cv2.INTER_NEAREST)
        thumbnail = cv2.resize(sample, _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
        for other_sample, other_thumbnail in self._history:
            if cv2.norm(thumbnail, other_thumbnail, cv2.NORM_INF) <= _MAX_CELL_DIFFERENCE and (
                np.array_equal(sample, other_sample) or _is_stationary(thumbnail, other_thumbnail)
            ):
                return True
        self._history.append((sample, thumbnail))
        return False


def _is_stationary(thumbnail: np.ndarray, other: np.ndarray) -> bool:
    """Return whether two thumbnails differ much less than a shift by one cell, along either axis, would make them."""
    shift_difference = min(cv2.norm(thumbnail, np.roll(thumbnail, 1, axis), cv2.NORM_L1) for axis in (0, 1))
    return cv2.norm(thumbnail, other, cv2.NORM_L1) < _MAX_SHIFT_CELLS * shift_difference
