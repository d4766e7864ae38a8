"""Locate each frame of a video on the ground, or raise an error where that is impossible."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np

from mmagri.core.errors import DataError
from mmagri.field.geometry.camera import GroundView
from mmagri.field.geometry.registration import FrameRegistrar, Pose, Texture

_MAX_LOST_FRAME_COUNT = 30  # consecutive
_MAX_HEADING_RAD = math.radians(90)
_MAX_STRETCH_PER_VIEW = 0.35  # relative change of the ground's size between the edges of the view
_KEYFRAME_SPACING = 0.25  # of the view's shorter edge
_REVISIT_DISTANCE = 2  # view diagonals of travel, after which the drift since a keyframe must be corrected
_MIN_REVISIT_OVERLAP = 0.15
_MAX_REVISIT_FAILURE_COUNT = 3  # consecutive; the vehicle may hide a small overlap


@dataclass(frozen=True, eq=False)
class _Keyframe:
    pose: Pose
    path_length: float
    jpeg: np.ndarray


class MotionEstimator:
    """Accumulate the camera's motion, and correct its drift wherever it returns to ground that it has shown.

    Args:
        view: Maps pixels to the ground.
        frame_size: (width, height) in pixels.
        name: The video, for error messages.

    Attributes:
        pose: Maps the ground coordinates of the latest located frame to those of the first.
        lost_frame_count: Number of frames that could not be located.
    """

    def __init__(self, view: GroundView, frame_size: tuple[int, int], name: str) -> None:
        self.pose, self.lost_frame_count = Pose(np.zeros(2)), 0
        self._name, self._registrar = name, FrameRegistrar(view, frame_size)
        pixels = np.stack(np.meshgrid(*(np.linspace(0, size, 17) for size in frame_size)), axis=-1).reshape(-1, 2)
        ground = view.to_ground(pixels)
        ground = ground[ground[:, 1] <= view.far_m + 1e-6]
        self._view_center, self._view_size = (ground.min(axis=0) + ground.max(axis=0)) / 2, np.ptp(ground, axis=0)
        self._view_diagonal = float(np.hypot(*self._view_size))
        self._reference: Texture | None = None
        self._consecutive_lost_count, self._located_time_s = 0, 0.0
        self._velocity = np.zeros(3)  # right, ahead and heading, per second
        self._path_length, self._keyframe_path_length = 0.0, -math.inf
        self._stretch_moment, self._revisit_failure_count = np.zeros(2), 0
        self._keyframes_by_cell: defaultdict[tuple[int, int], list[_Keyframe]] = defaultdict(list)

    def locate_frame(self, image: np.ndarray, time_s: float) -> Pose | None:
        """Return the pose of the next frame, or None if it is unusable and later frames may bridge it.

        Args:
            image: (H, W, 3) BGR uint8.
            time_s: The frame's timestamp, which accounts for dropped frames.

        Raises:
            DataError: If the camera's position is lost, or the camera turns back or is tilted.
        """
        texture, elapsed_s = Texture.from_frame(image), time_s - self._located_time_s
        if self._reference is None:
            if not len(texture.corners):  # a camera's first frames may be blank
                self._skip_frame()
                return None
            self._reference, self._located_time_s, self._consecutive_lost_count = texture, time_s, 0
            self._add_keyframe(texture)
            return self.pose
        step = self._velocity * elapsed_s
        registration = self._registrar.register_frames(self._reference, texture, Pose(step[:2], step[2]))
        if registration is None:
            self._skip_frame()
            return None
        self._located_time_s, self._consecutive_lost_count = time_s, 0
        if (motion := registration.motion) is None:
            # The reference is kept, so that creeping accumulates to a measurable shift and noise does not.
            self._velocity = np.zeros(3)
            return self.pose
        self._velocity = np.r_[motion.position, motion.heading_rad] / max(elapsed_s, 1e-6)
        self._reference, self.pose = texture, self.pose.compose(motion)
        travel = motion.transform_points(self._view_center) - self._view_center
        self._path_length += float(np.hypot(*travel))
        self._stretch_moment += registration.stretch * travel / max(np.hypot(*travel), 1e-12)
        if self._path_length - self._keyframe_path_length >= _KEYFRAME_SPACING * self._view_size.min():
            self._validate_geometry()
            self._correct_drift(texture)
            self._add_keyframe(texture)
        return self.pose

    def build_tracking_error(self) -> DataError:
        """Return the error for frames that follow the latest located frame and cannot be located."""
        return DataError(
            f'{self._name}: camera motion estimation fails after {self._located_time_s:.2f} s, so plants would be '
            'missed or counted twice. The frames there overlap too little (a high speed, dropped frames or a cut), '
            'are blurred, or show too little ground texture. Cut the video there, or record it at a lower speed. A '
            'tilted camera requires --rig with camera.ground_points.'
        )

    def _skip_frame(self) -> None:
        self.lost_frame_count += 1
        self._consecutive_lost_count += 1
        if self._consecutive_lost_count > _MAX_LOST_FRAME_COUNT:
            raise self.build_tracking_error()

    def _validate_geometry(self) -> None:
        if abs(self.pose.heading_rad) > _MAX_HEADING_RAD:
            raise DataError(
                f'{self._name}: the camera has turned by more than {math.degrees(_MAX_HEADING_RAD):.0f}° at '
                f'{self._located_time_s:.2f} s, so it may return over plants that are already counted. Cut the video '
                'at each turn, and count each pass separately.'
            )
        view_count = max(1, self._path_length / self._view_size[abs(self._stretch_moment).argmax()])
        if np.hypot(*self._stretch_moment) / view_count > _MAX_STRETCH_PER_VIEW:
            raise DataError(
                f'{self._name}: the ground changes its scale as it crosses the frame, so the camera is tilted and its '
                'motion cannot be measured. Give --rig with camera.ground_points for this view.'
            )

    def _get_cell(self, pose: Pose) -> tuple[int, int]:
        column, row = (pose.transform_points(self._view_center) // self._view_diagonal).astype(int).tolist()
        return column, row

    def _add_keyframe(self, texture: Texture) -> None:
        self._keyframe_path_length = self._path_length
        jpeg = cv2.imencode('.jpg', texture.image, [cv2.IMWRITE_JPEG_QUALITY, 50])[1]
        self._keyframes_by_cell[self._get_cell(self.pose)].append(_Keyframe(self.pose, self._path_length, jpeg))

    def _correct_drift(self, texture: Texture) -> None:
        """Register the frame to the keyframe of an earlier visit that it overlaps most, if there is one."""
        column, row = self._get_cell(self.pose)
        overlaps = [
            (self._compute_overlap(keyframe), keyframe)
            for cell in product((column - 1, column, column + 1), (row - 1, row, row + 1))
            for keyframe in self._keyframes_by_cell.get(cell, ())
            if self._path_length - keyframe.path_length > _REVISIT_DISTANCE * self._view_diagonal
        ]
        overlap, keyframe = max(overlaps, key=lambda item: item[0], default=(0, None))
        if keyframe is None or overlap < _MIN_REVISIT_OVERLAP:
            return
        reference = Texture(cv2.imdecode(keyframe.jpeg, cv2.IMREAD_GRAYSCALE))  # type: ignore[arg-type]
        registration = self._registrar.register_frames(reference, texture, keyframe.pose.invert().compose(self.pose))
        self._revisit_failure_count = 0 if registration else self._revisit_failure_count + 1
        if self._revisit_failure_count > _MAX_REVISIT_FAILURE_COUNT:
            raise DataError(
                f'{self._name}: at {self._located_time_s:.2f} s the camera returns to ground that is already counted, '
                'and motion estimation cannot match the two passes. Cut the video, and count each pass separately.'
            )
        if registration:
            self.pose = keyframe.pose.compose(registration.motion) if registration.motion else keyframe.pose

    def _compute_overlap(self, keyframe: _Keyframe) -> float:
        offset = keyframe.pose.invert().compose(self.pose).transform_points(self._view_center) - self._view_center
        return float((1 - abs(offset) / self._view_size).clip(0).prod())
