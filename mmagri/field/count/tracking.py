"""Track plants through a drive-over video, so that each is counted once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mmagri.field.count.overlays import Anchor, OverlayDetector
from mmagri.field.count.stand import compute_box_centers
from mmagri.field.geometry.association import find_candidates, solve_assignment
from mmagri.field.geometry.camera import GroundView
from mmagri.field.geometry.registration import Pose
from mmagri.field.thresholds import select_confident
from mmagri.structures.boxes import box_area
from mmagri.structures.detections import Detections

_BORDER_TOLERANCE = 0.01  # fraction of the frame's longer edge
_MARGIN_FRACTION = 0.1  # of the frame's width or height
_MAX_TRACK_AGE = 30  # frames
_MIN_IOU = 0.2
_MIN_CONFIRMATION_COUNT = 3  # frames that suffice to confirm or reject a detection
_MIN_DETECTION_RATE = 0.25  # over the frames that show a plant


@dataclass(frozen=True, eq=False)
class _Observation:
    frame_index: int
    anchor: Anchor
    ground_box: np.ndarray
    score: float
    label: int
    is_truncated: bool
    is_marginal: bool  # truncated, with its center in the frame's margin


type _Track = list[_Observation]


class PlantTracker:
    """Associate boxes by IoU in ground coordinates, where plants are stationary at any camera speed.

    Args:
        view: Maps pixels to the ground.
        frame_size: (width, height) in pixels.
        thresholds: The score for starting a track and for counting it, by class name.

    Attributes:
        min_scores: The thresholds at which to run the model. Detections below ``thresholds`` only continue tracks.
    """

    def __init__(self, view: GroundView, frame_size: tuple[int, int], thresholds: Mapping[str, float]) -> None:
        self.min_scores = {name: threshold / 2 for name, threshold in thresholds.items()}
        self._view, self._frame_size, self._thresholds = view, frame_size, thresholds
        self._tracks: list[_Track] = []
        self._active_ids: list[int] = []
        self._inverse_poses: list[Pose] = []
        self._overlay_detector = OverlayDetector(view, frame_size)

    @property
    def frame_count(self) -> int:
        """The number of frames added."""
        return len(self._inverse_poses)

    def add_frame(self, pose: Pose, detections: Detections) -> np.ndarray:
        """Add the N ``detections`` of the frame at ``pose``, and return their (N,) track ids, -1 for untracked."""
        width, height = self._frame_size
        ground_boxes, is_in_view = self._view.project_boxes(detections.boxes_xyxy)
        is_at_border = abs(detections.boxes_xyxy - (0, 0, width, height)) < _BORDER_TOLERANCE * max(width, height)
        is_truncated = is_at_border.any(axis=1) | (ground_boxes[:, 3] >= self._view.far_m)
        relative_centers = compute_box_centers(detections.boxes_xyxy) / self._frame_size
        is_marginal = is_truncated & (abs(relative_centers - 0.5) > 0.5 - _MARGIN_FRACTION).any(axis=1)
        ground_centers = compute_box_centers(ground_boxes)
        ground_boxes += np.tile(pose.transform_points(ground_centers) - ground_centers, 2)
        track_ids = np.full(len(detections), -1)
        is_confident = select_confident(detections, self._thresholds)
        track_ids[is_in_view] = self._assign_tracks(ground_boxes[is_in_view], is_confident[is_in_view])
        motion = self._inverse_poses[-1].compose(pose) if self._inverse_poses else pose
        anchors = self._overlay_detector.add_frame(motion, detections.boxes_xyxy)
        columns = ground_boxes, detections.scores, detections.labels, is_truncated, is_marginal
        for index in np.flatnonzero(track_ids >= 0):
            self._tracks[track_ids[index]].append(
                _Observation(self.frame_count, anchors[index], *(column[index] for column in columns))
            )
        self._inverse_poses.append(pose.invert())
        return track_ids

    def _assign_tracks(self, boxes: np.ndarray, is_confident: np.ndarray) -> np.ndarray:
        """Match high-score boxes, then low-score boxes, as ByteTrack does. Unmatched high-score boxes start tracks."""
        self._active_ids = [
            track_id
            for track_id in self._active_ids
            if self.frame_count - (track := self._tracks[track_id])[-1].frame_index
            <= (_MAX_TRACK_AGE if len(track) > 1 else 1)
        ]
        last_boxes = np.reshape([self._tracks[track_id][-1].ground_box for track_id in self._active_ids], (-1, 4))
        rows, columns, iou = _find_overlaps(boxes, last_boxes)
        track_ids, is_taken = np.full(len(boxes), -1), np.zeros(len(last_boxes), bool)
        for is_in_round in is_confident, ~is_confident:
            is_candidate = is_in_round[rows] & ~is_taken[columns]
            box_indices, matches = solve_assignment(rows[is_candidate], columns[is_candidate], iou[is_candidate])
            track_ids[box_indices], is_taken[matches] = np.array(self._active_ids, int)[matches], True
        for box_index in np.flatnonzero(is_confident & (track_ids < 0)):
            track_ids[box_index] = len(self._tracks)
            self._active_ids.append(len(self._tracks))
            self._tracks.append([])
        return track_ids

    def collect_plants(self, classes: tuple[str, ...]) -> tuple[Detections, int]:
        """Convert the tracks whose median score and detection rate are high enough to plants of ``classes``.

        Returns:
            The plants in order of appearance, with ground boxes, and the number of marginal plants left out.
        """
        plants, marginal_count = [], 0
        poses = np.reshape([(*pose.position, pose.heading_rad) for pose in self._inverse_poses], (-1, 3))
        is_moving = np.r_[True, np.diff(poses, axis=0).any(axis=1)]
        for track in sorted(self._merge_tracks(), key=lambda track: min(item.frame_index for item in track)):
            # A long stop must not outweigh the rest: it may show the plant in shadow or under the vehicle.
            evidence = [observation for observation in track if is_moving[observation.frame_index]]
            is_evident = len(evidence) >= _MIN_CONFIRMATION_COUNT
            evidence = evidence if is_evident else track
            box, score, label = _summarize_track(evidence)
            if score < self._thresholds[classes[label]]:
                continue
            view_indices = self._find_frames_in_view(box, [item.frame_index for item in evidence], poses)
            view_count = np.count_nonzero(is_moving[view_indices]) if is_evident else len(view_indices)
            if len(evidence) < _MIN_DETECTION_RATE * view_count:
                continue
            if len(track) == 1 and view_count >= _MIN_CONFIRMATION_COUNT:
                continue
            frame_indices = [observation.frame_index for observation in track]
            first_index, last_index = min(frame_indices), max(frame_indices)
            # The first and last frames truncate plants that a longer drive would have shown whole.
            is_interior = first_index > 0 and last_index < self.frame_count - 1
            if is_interior and all(observation.is_marginal for observation in track):
                marginal_count += 1
            else:
                plants.append((box, score, label))
        if not plants:
            return Detections.empty(classes), marginal_count
        boxes, scores, labels = map(np.array, zip(*plants, strict=True))
        return Detections(boxes, scores, labels, classes), marginal_count

    def _find_frames_in_view(self, box: np.ndarray, frame_indices: list[int], poses: np.ndarray) -> np.ndarray:
        """Return the frames, within ``_MAX_TRACK_AGE`` of one of ``frame_indices``, that show the center of ``box``."""
        nearby_indices = np.unique(np.add.outer(frame_indices, np.arange(-_MAX_TRACK_AGE, _MAX_TRACK_AGE)))
        nearby_indices = nearby_indices[(nearby_indices >= 0) & (nearby_indices < self.frame_count)]
        rotated = complex(*(box[:2] + box[2:]) / 2) * np.exp(1j * poses[nearby_indices, 2])
        centers = np.c_[rotated.real, rotated.imag] + poses[nearby_indices, :2]
        pixels = self._view.to_pixels(centers)
        is_in_frame = ((pixels > 0) & (pixels < self._frame_size)).all(axis=1)
        return nearby_indices[is_in_frame & (centers[:, 1] < self._view.far_m)]

    def _merge_tracks(self) -> Iterator[_Track]:
        """Merge tracks at one position and different times: a plant was lost, or was passed again in reverse."""
        tracks = [[item for item in track if not item.anchor.is_overlay] for track in self._tracks]
        tracks = sorted(filter(None, tracks), key=len, reverse=True)  # the longest track has the most reliable box
        if not tracks:
            return
        boxes = np.array([_summarize_track(track)[0] for track in tracks])
        centers, radii = compute_box_centers(boxes), (boxes[:, 2:] - boxes[:, :2]).max(axis=1) / 2
        merged_indices = set()
        for index, neighbors in enumerate(KDTree(centers).query_ball_point(centers, radii, return_sorted=True)):
            if index in merged_indices:
                continue
            merged, frame_indices = list(tracks[index]), {item.frame_index for item in tracks[index]}
            for neighbor in neighbors:
                if neighbor <= index or neighbor in merged_indices:
                    continue
                neighbor_frame_indices = {item.frame_index for item in tracks[neighbor]}
                if len(frame_indices & neighbor_frame_indices) <= len(neighbor_frame_indices) // 4:
                    merged += tracks[neighbor]
                    frame_indices |= neighbor_frame_indices
                    merged_indices.add(neighbor)
            yield merged


def _find_overlaps(boxes: np.ndarray, other_boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the two indices and the IoU of each pair of boxes whose IoU is at least ``_MIN_IOU``."""
    # The center of such a box is farthest away if it is 1 / _MIN_IOU times as long, and shares one end.
    radii = (boxes[:, 2:] - boxes[:, :2]).max(axis=1) * (1 / _MIN_IOU - 1) / 2
    rows, columns = find_candidates(compute_box_centers(boxes), radii, compute_box_centers(other_boxes))
    first, second = boxes[rows], other_boxes[columns]
    intersections = box_area(np.c_[np.maximum(first, second)[:, :2], np.minimum(first, second)[:, 2:]])
    iou = intersections / np.maximum(box_area(first) + box_area(second) - intersections, 1e-12)
    return rows[iou >= _MIN_IOU], columns[iou >= _MIN_IOU], iou[iou >= _MIN_IOU]


def _summarize_track(track: _Track) -> tuple[np.ndarray, float, int]:
    """Return the median box, median score and majority label, from the untruncated observations if there are any."""
    observations = [observation for observation in track if not observation.is_truncated] or track
    scores = [observation.score for observation in observations]
    votes = np.bincount([observation.label for observation in observations], scores)
    box = np.median([observation.ground_box for observation in observations], axis=0)
    return box, float(np.median(scores)), int(votes.argmax())
