"""Counts of rendered drives over 12 plants, with the disturbances of real recordings."""

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.core.errors import DataError
from mmagri.io.video import Frame

WIDTH, HEIGHT = 256, 192
PLANT_CENTERS = [(x, y) for x in (320, 400) for y in range(500, 900, 70)]
FORWARD = [(400, y, 0) for y in range(1020, 320, -20)]  # x and y of the frame's center, and its rotation in degrees


def render_ground(contrast=12):
    texture = cv2.resize(np.random.default_rng(0).uniform(-contrast, contrast, (400, 270)), (800, 1200))
    ground = (texture[..., None] + (70, 100, 130)).astype(np.uint8)
    for x, y in PLANT_CENTERS:
        ground[y - 4 : y + 4, x - 4 : x + 4] = (0, 255, 0)
    return ground


def render_frames(path, ground=None, noise=2):
    ground, rng = render_ground() if ground is None else ground, np.random.default_rng(1)
    frames = []
    for x, y, angle_deg in path:
        matrix = cv2.getRotationMatrix2D((x, y), angle_deg, 1)
        matrix[:, 2] += WIDTH / 2 - x, HEIGHT / 2 - y
        frame = cv2.warpAffine(ground, matrix, (WIDTH, HEIGHT))
        frames.append(cv2.add(frame, rng.integers(0, noise + 1, frame.shape, np.uint8)))
    return frames


@pytest.fixture
def count_frames(painted, monkeypatch, tmp_path):
    """Count a list of images, without the cost and loss of a codec."""

    class MockVideo(list):
        frame_rate = frame_count = None

        def __str__(self):
            return 'drive.mp4'

    def count_frames(images, predictor=None, **options):
        video = MockVideo(Frame(index, index / 30, image) for index, image in enumerate(images))
        monkeypatch.setattr('mmagri.field.count.counter.VideoFileSource', lambda path: video)
        (tmp_path / 'drive.mp4').touch()
        return mmagri.count(predictor or painted(256), tmp_path / 'drive.mp4', **options)

    return count_frames


PATHS = {
    'stop': FORWARD[:15] + FORWARD[15:16] * 40 + FORWARD[16:],
    'creep': FORWARD[:15] + [(400, 740 - index / 4, 0) for index in range(80)] + FORWARD[15:],
    'reverse': FORWARD + FORWARD[::-1] + FORWARD,
    'reverse_with_offset': FORWARD
    + [(400 - x, 340, 0) for x in range(0, 90, 15)]
    + [(310, y, 0) for _, y, _ in FORWARD[::-1]]
    + [(x, 1020, 0) for x in range(310, 401, 15)]
    + FORWARD[:1],
    'duplicate_frames': [position for position in FORWARD for _ in range(2)],
    'dropped_frames': FORWARD[:12] + FORWARD[17:24] + FORWARD[27:],
    'step_equals_plant_spacing': [(400, y, 0) for y in range(1020, 339, -70)] + FORWARD[-1:],
    'step_above_half_the_frame': [(400, y, 0) for y in np.linspace(1020, 340, 7)],
    'sideways_drift': [(400 - 50 * np.sin(np.pi * (1020 - y) / 680), y, 0) for _, y, _ in FORWARD],
    'yaw': [(400, y, 12 * np.sin(2 * np.pi * (1020 - y) / 680)) for _, y, _ in FORWARD],
}


@pytest.mark.parametrize('name', PATHS)
def test_each_plant_is_counted_once(count_frames, name):
    path = PATHS[name]
    result = count_frames(render_frames(path))
    assert (result.count, result.lost_frames) == (12, 0)
    assert result.distance == pytest.approx(abs(path[-1][1] - path[0][1]), abs=7)


@pytest.mark.parametrize('name', ['stop', 'creep', 'reverse'])
def test_vehicle_timestamp_and_detected_logo_are_ignored(count_frames, name):
    frames = render_frames(PATHS[name])
    vehicle = cv2.resize(np.random.default_rng(2).integers(0, 200, (35, 85), np.uint8), (WIDTH, 105))[..., None]
    for index, frame in enumerate(frames):
        frame[-105:], frame[30:38, 220:228] = vehicle, (0, 255, 0)
        cv2.putText(frame, f'09:30:{index // 30:02} CAM1', (140, 14), 0, 0.45, (255, 255, 255))
    result = count_frames(frames)
    assert (result.count, result.distance) == (12, pytest.approx(680, abs=7))


def test_unusable_frames_are_bridged(count_frames):
    frames = render_frames(FORWARD)
    for index in 0, 14, 15, -1:
        frames[index][:] = 0
    result = count_frames(frames)
    assert (result.count, result.lost_frames, result.frames) == (12, 4, 35)


def test_plant_detected_in_alternate_frames_is_counted(count_frames, painted):
    predictor, is_detected = painted(256), iter([True, False] * len(FORWARD))
    detect_plants = predictor.find
    predictor.find = lambda image: detect_plants(image)[: None if next(is_detected) else 0]
    assert count_frames(render_frames(FORWARD), predictor).count == 12


@pytest.mark.parametrize(
    ('path', 'contrast', 'message'),
    [
        (FORWARD[:12] + FORWARD[26:], 12, r'motion estimation fails after 0\.37 s'),
        (FORWARD[::11], 12, r'motion estimation fails after 0\.00 s'),
        (FORWARD, 0, 'ground texture'),
        (
            FORWARD + [(400, 340, angle) for angle in range(0, 180, 4)] + [(x, y, 180) for x, y, _ in FORWARD[::-1]],
            12,
            'turned',
        ),
    ],
    ids=['cut', 'too_fast', 'featureless', 'u_turn'],
)
def test_video_that_cannot_be_located_is_rejected(count_frames, path, contrast, message):
    frames = render_frames(path, render_ground(contrast))
    for frame in frames:
        cv2.putText(frame, '2025-06-01 09:30:00', (4, 14), 0, 0.45, (255, 255, 255))
    with pytest.raises(DataError, match=message):
        count_frames(frames)


@pytest.mark.parametrize('step_px', [10, 16])
def test_dense_lattice_is_not_matched_to_its_neighbors(count_frames, step_px):
    ground, is_plant = render_ground(30), np.arange(1200) % 16 // 4 == 1
    ground[np.ix_(is_plant, is_plant[:800])] = (0, 255, 0)
    result = count_frames(render_frames([(400, y, 0) for y in range(400, 319, -step_px)], ground))
    assert (result.count, result.distance) == (16 * (192 + 80) // 16, pytest.approx(80, abs=1))


def test_tilted_camera_is_counted_with_its_rig_and_rejected_without(count_frames):
    corners = np.float32([(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)])
    homography = cv2.getPerspectiveTransform(corners, np.float32([(-220, -300), (220, -300), (110, 0), (-110, 0)]))
    pixels = np.float32([(0, 90), (WIDTH, 90), (WIDTH, HEIGHT), (0, HEIGHT)])  # the upper half is not used
    ground_m = cv2.perspectiveTransform(pixels[None], homography)[0] * (0.01, -0.01)
    rig = {'camera': {'image_size': [WIDTH, HEIGHT], 'ground_points': np.c_[pixels, ground_m].tolist()}}
    ground = render_ground()
    frames = [
        cv2.warpPerspective(
            ground,
            [[1, 0, 380], [0, 1, y], [0, 0, 1]] @ homography,
            (WIDTH, HEIGHT),
            flags=cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR,
        )
        for y in [1020] * 35 + list(range(1020, 459, -20))
    ]
    result = count_frames(frames, rig=rig)
    assert (result.count, result.distance) == (12, pytest.approx(5.6, rel=0.01))
    with pytest.raises(DataError, match='tilted'):
        count_frames(frames[30:])
