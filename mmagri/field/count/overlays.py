"""Recognize detections that are fixed to the camera, such as those on a logo or on the vehicle."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mmagri.field.count.stand import compute_box_centers
from mmagri.field.geometry.camera import GroundView
from mmagri.field.geometry.registration import Pose

_POSITION_TOLERANCE = 0.15  # of a box's longer edge
_MIN_GROUND_TRAVEL = 2  # likewise
_MAX_FRAME_GAP = 3
_MIN_FRAME_COUNT = 4


@dataclass(eq=False)
class Anchor:
    """A pixel position at which consecutive frames have a detection.

    Attributes:
        center: (2,), in pixels.
        size: The longer edge of the first box.
        ground_shift: (2,), the motion of the ground under the detection, where no moving detection explains it.
        first_index: The first frame with a detection.
        last_index: The last one.
        frame_count: The number of frames with a detection.
    """

    center: np.ndarray
    size: float
    ground_shift: np.ndarray
    first_index: int
    last_index: int
    frame_count: int = 0

    @property
    def is_overlay(self) -> bool:
        """Whether the detection persisted while the ground moved under it."""
        min_frame_count = max(_MIN_FRAME_COUNT, (self.last_index - self.first_index) / 2)
        return self.frame_count >= min_frame_count and np.hypot(*self.ground_shift) > _MIN_GROUND_TRAVEL * self.size


class OverlayDetector:
    """Associate detections in pixel coordinates, where an overlay is stationary.

    Args:
        view: Maps pixels to the ground.
        frame_size: (width, height) in pixels.
    """

    def __init__(self, view: GroundView, frame_size: tuple[int, int]) -> None:
        self._view, self._frame_size, self._frame_index = view, np.array(frame_size), -1
        self._anchors: list[Anchor] = []
        self._previous_centers = np.zeros((0, 2))

    def add_frame(self, motion: Pose, boxes_xyxy: np.ndarray) -> list[Anchor]:
        """Return the anchor of each of the (N, 4) boxes. ``motion`` maps this frame's ground to the previous one's."""
        self._frame_index += 1
        centers, sizes = compute_box_centers(boxes_xyxy), (boxes_xyxy[:, 2:] - boxes_xyxy[:, :2]).max(axis=1)
        shifts = np.nan_to_num(centers - self._view.to_pixels(motion.transform_points(self._view.to_ground(centers))))
        # Evenly spaced plants can occupy the same pixels in each frame. Each then has a predecessor or a successor.
        errors = np.minimum(
            KDTree(self._previous_centers).query(centers - shifts)[0], KDTree(centers).query(centers + shifts)[0]
        )
        shifts[(errors < np.hypot(*shifts.T) / 4) | (abs(shifts) > self._frame_size / 2).any(axis=1)] = 0
        self._anchors = [anchor for anchor in self._anchors if self._frame_index - anchor.last_index <= _MAX_FRAME_GAP]
        distances, indices = KDTree(np.reshape([anchor.center for anchor in self._anchors], (-1, 2))).query(centers)
        anchors = []
        for center, size, shift, distance, index in zip(centers, sizes, shifts, distances, indices, strict=True):
            if distance > _POSITION_TOLERANCE * size:
                index = len(self._anchors)
                self._anchors.append(Anchor(center, size, -shift, self._frame_index, self._frame_index))
            anchors.append(anchor := self._anchors[index])
            anchor.ground_shift += shift
            anchor.last_index, anchor.frame_count = self._frame_index, anchor.frame_count + 1
        self._previous_centers = centers
        return anchors
