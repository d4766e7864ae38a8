import numpy as np

from mmagri.field.count.tracking import PlantTracker
from mmagri.field.geometry.camera import DownwardCamera
from mmagri.field.geometry.registration import Pose
from mmagri.structures.detections import Detections

PLANT, SHIFTED, OTHER = (10, 10, 30, 30), (14, 10, 34, 30), (40, 40, 60, 60)


def assign_tracks(*frames):
    """Return the track ids of each frame's (box, score) pairs, for a stationary camera and a threshold of 0.5."""
    tracker = PlantTracker(
        DownwardCamera(height_m=1, fov_deg=60, offset_m=0).compute_view(64, 64), (64, 64), {'crop': 0.5}
    )
    track_ids = []
    for frame in frames:
        rows = np.array([(*box, score) for box, score in frame]).reshape(-1, 5)
        detections = Detections(rows[:, :4], rows[:, 4], np.zeros(len(rows), int), ('crop',))
        track_ids.append(tracker.add_frame(Pose(np.zeros(2)), detections).tolist())
    return track_ids


def test_low_score_box_continues_a_track_but_starts_none():
    assert assign_tracks([(PLANT, 0.9), (OTHER, 0.3)], [(OTHER, 0.3), (SHIFTED, 0.3)]) == [[0, -1], [-1, 0]]


def test_high_score_box_takes_precedence_over_higher_iou():
    assert assign_tracks([(PLANT, 0.9)], [(PLANT, 0.3), (SHIFTED, 0.9)]) == [[0], [-1, 0]]


def test_track_survives_missed_frames_only_after_two_observations():
    frame = [(PLANT, 0.9)]
    assert assign_tracks(frame, [], frame, frame, [], [], frame) == [[0], [], [1], [1], [], [], [1]]
