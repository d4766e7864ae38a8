from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.structures.instances import Instances, to_object_array

SEEDS = st.integers(0, 2**32 - 1)


def create_instances(rng, count):
    """Return random instances with up to two polygons and two keypoints each."""
    corners = np.sort(rng.uniform(0, 100, (count, 2, 2)), axis=1)
    polygons = [tuple(rng.uniform(0, 100, (4, 2)) for _ in range(rng.integers(3))) for _ in range(count)]
    keypoints = [rng.integers(1, 3, (rng.integers(3), 3)) * (30.0, 20, 1) for _ in range(count)]
    return Instances(
        corners.reshape(-1, 4),
        np.arange(count),
        rng.random(count) < 0.5,
        to_object_array(polygons),
        to_object_array(keypoints),
    )


def flatten_instance(instances, index):
    geometry = (*instances.get_polygons(index), instances.get_keypoints(index))
    scalars = [instances.labels[index], instances.ignored[index]]
    return np.concatenate([instances.boxes_xyxy[index], scalars, *(array.ravel() for array in geometry)]).tolist()


@given(SEEDS, st.integers(0, 6))
def test_indexing_and_concatenation_keep_fields_aligned(seed, count):
    rng = np.random.default_rng(seed)
    instances, mask = create_instances(rng, count), rng.random(count) < 0.5
    joined = Instances.concatenate([instances[mask], instances[~mask]])
    assert joined.labels.tolist() == [*np.flatnonzero(mask), *np.flatnonzero(~mask)]
    for index, label in enumerate(joined.labels):
        assert flatten_instance(joined, index) == flatten_instance(instances, label)


def test_concatenation_fills_missing_geometry():
    instances = create_instances(np.random.default_rng(0), 3)
    boxes_only = replace(instances, polygons=None, keypoints=None)
    joined = Instances.concatenate([boxes_only, instances])
    assert (joined.polygons[0], joined.keypoints[0].shape) == ((), (0, 3))
    assert joined.polygons[5] is instances.polygons[2]
    assert Instances.concatenate([boxes_only, boxes_only]).polygons is None


def test_transform_moves_every_field():
    instances = Instances(
        np.array([[10.0, 20, 30, 60]]),
        np.array([1]),
        np.array([True]),
        to_object_array([(np.array([[10.0, 20], [30, 20], [10, 60]]),)]),
        to_object_array([np.array([[15.0, 25, 1], [0, 0, 0]])]),
    )
    rotated = instances.transform(np.array([[0, -1, 100], [1, 0, 0]]))
    assert rotated.boxes_xyxy.tolist() == [[40, 10, 80, 30]]
    assert rotated.polygons[0][0].tolist() == [[80, 10], [80, 30], [40, 10]]
    assert rotated.get_keypoints(0, min_count=3).tolist() == [[75, 15, 1], [0, 0, 0], [0, 0, 0]]


@given(SEEDS, st.booleans())
def test_transformed_box_is_tight_around_ellipse_or_corners(seed, enclose_corners):
    rng = np.random.default_rng(seed)
    instances, matrix = create_instances(rng, 1), rng.uniform(-2, 2, (2, 3))
    x1, y1, x2, y2 = instances.boxes_xyxy[0]
    angles = np.linspace(0, 2 * np.pi, 4001)
    fractions = (
        np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
        if enclose_corners
        else (1 + np.stack([np.cos(angles), np.sin(angles)])) / 2
    )
    xs, ys = x1 + fractions[0] * (x2 - x1), y1 + fractions[1] * (y2 - y1)
    points = matrix @ np.stack([xs, ys, np.ones_like(xs)])
    expected = [*points.min(axis=1), *points.max(axis=1)]
    assert instances.transform(matrix, enclose_corners).boxes_xyxy[0] == pytest.approx(expected, abs=1e-3)


def test_scaling_by_corners_has_no_extra_rounding_error():
    instances = create_instances(np.random.default_rng(0), 100)
    scaled = instances.transform(np.array([[641.0, 0, 0], [0, 479, 0]]), enclose_corners=True)
    np.testing.assert_array_equal(scaled.boxes_xyxy, instances.boxes_xyxy * (641, 479, 641, 479))


@pytest.mark.parametrize('enclose_corners', [False, True])
def test_transform_accepts_no_instances(enclose_corners):
    instances = create_instances(np.random.default_rng(0), 0)
    assert instances.transform(np.eye(2, 3), enclose_corners).boxes_xyxy.shape == (0, 4)


@pytest.mark.parametrize('name', ['boxes_xyxy', 'ignored', 'polygons', 'keypoints'])
def test_rejects_field_of_wrong_length(name):
    instances = create_instances(np.random.default_rng(0), 3)
    with pytest.raises(ValueError, match=rf'{name} must have shape \(3,'):
        replace(instances, **{name: getattr(instances, name)[:2]})
