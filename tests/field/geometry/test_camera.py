import numpy as np
import pytest

from mmagri.core.errors import ConfigError
from mmagri.field.geometry.camera import CalibratedCamera, DownwardCamera


@pytest.mark.parametrize(
    ('forward', 'top_left'), [('up', (-1, 3.5)), ('down', (1, 2.5)), ('left', (0.5, 4)), ('right', (-0.5, 2))]
)
def test_downward_view_is_twice_the_camera_height_at_90_degrees(forward, top_left):
    view = DownwardCamera(height_m=1, fov_deg=90, offset_m=3, forward=forward).compute_view(200, 100)
    np.testing.assert_allclose(view.to_ground(np.array([[0, 0], [100, 50]])), [top_left, (0, 3)], atol=1e-9)
    assert view.far_m == pytest.approx(max(top_left[1], 6 - top_left[1]))


def project_pinhole(right_m, ahead_m):
    """A 640 x 480 camera at a height of 1 m, pitched 20 degrees below the horizon."""
    sin, cos = np.sin(np.radians(20)), np.cos(np.radians(20))
    depth = ahead_m * cos + sin
    return 320 + 500 * right_m / depth, 240 + 500 * (cos - ahead_m * sin) / depth


GROUND_POINTS = [(*project_pinhole(*point), *point) for point in [(-0.5, 1.2), (0.5, 1.2), (1, 3), (-1, 3)]]


def compute_view(ground_points, width, height):
    return CalibratedCamera(image_size=(640, 480), ground_points=ground_points).compute_view(width, height)


def test_ground_points_give_tilted_view_at_any_resolution_without_the_sky():
    view = compute_view(GROUND_POINTS, 1280, 960)
    np.testing.assert_allclose(view.to_ground(2 * np.array(project_pinhole(0.3, 2))), (0.3, 2), atol=1e-4)
    sky, far, near = [600, 0, 700, 60], [600, 200, 700, 260], [600, 600, 700, 700]
    boxes_m, is_in_view = view.project_boxes(np.array([sky, far, near, [600, 0, 700, 700]]))
    assert is_in_view.tolist() == [False, False, True, True]
    assert boxes_m[3, 1::2].tolist() == [boxes_m[2, 1], 3]


@pytest.mark.parametrize(
    'ground_points',
    [
        [(x, y, -right_m, ahead_m) for x, y, right_m, ahead_m in GROUND_POINTS],
        [(*GROUND_POINTS[index][:2], *GROUND_POINTS[other][2:]) for index, other in enumerate([1, 0, 2, 3])],
        [(index,) * 4 for index in range(4)],
    ],
    ids=['mirrored', 'swapped', 'collinear'],
)
def test_inconsistent_ground_points_are_rejected(ground_points):
    with pytest.raises(ConfigError, match='fit no view'):
        compute_view(ground_points, 640, 480)


def test_frames_with_another_aspect_ratio_are_rejected():
    with pytest.raises(ConfigError, match='640 x 360'):
        compute_view(GROUND_POINTS, 640, 360)


DISTORTED_CAMERA = {
    'image_size': [800, 600],
    'ground_points': [
        [400, 300, 0, 1],
        [400, 50, 0, 1.5],
        [650, 300, 0.5, 1],
        [250, 500, -0.3, 0.6],
        [250, 100, -0.3, 1.4],
    ],
    'distortion': {'center_px': [400, 300], 'coefficients': [-0.2]},
}


@pytest.mark.parametrize('scale', [1, 0.5])
def test_distortion_applies_in_both_directions_at_any_frame_size(scale):
    view = CalibratedCamera(**DISTORTED_CAMERA).compute_view(round(800 * scale), round(600 * scale))
    # 250 px are 0.5 m at r = 0.5, where the divisor is 0.95. At the corner it is 0.8.
    assert view.to_ground(np.array([800, 0]) * scale) == pytest.approx([0.95, 1.7125], abs=1e-5)
    pixels_xy = np.random.default_rng(0).uniform(-200, 1000, (50, 2)) * scale
    assert view.to_pixels(view.to_ground(pixels_xy)) == pytest.approx(pixels_xy, abs=0.05)


def test_distortion_that_folds_the_image_is_rejected():
    camera = CalibratedCamera(**DISTORTED_CAMERA | {'distortion': {'center_px': [400, 300], 'coefficients': [2]}})
    with pytest.raises(ConfigError, match='map two pixels to one point'):
        camera.compute_view(800, 600)
