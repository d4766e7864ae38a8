"""Six aligned images of the same 10 x 10 m, at 1 cm per pixel."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import shapely

from mmagri.field.flight.cameras import WARP_GRID_SIZE, AlignedImage, Sensor, to_xy
from mmagri.field.flight.sightings import merge_sightings, project_detections
from mmagri.io.geotags import Geotag
from mmagri.structures.detections import Detections

GEOTAG = Geotag(Path('image.jpg'), (1000, 1000), 1, '', 0, 0, None, 10, 1, 0, -90, 0, True)
POSE = np.array([0, np.log(10), 0, 0], complex)
IMAGE = AlignedImage(GEOTAG, Sensor.from_geotag(GEOTAG), POSE, np.zeros(WARP_GRID_SIZE**2), 0, 0.01)
PLANT = (100, 100, 120, 120)


def merge_views(*views):
    """Merge lists of (x1, y1, x2, y2, label), one for each of the first images. Every score is 0.5."""
    outlines, sightings = shapely.STRtree(shapely.polygons([to_xy(IMAGE.compute_outline())] * 6)), []
    for view in [*views, *[[]] * (6 - len(views))]:
        rows = np.reshape(view, (-1, 5)).astype(int)
        detections = Detections(rows[:, :4], np.full(len(rows), 0.5), rows[:, 4], tuple('abcd'))
        sightings.append(project_detections(IMAGE, detections, outlines))
    return merge_sightings([IMAGE] * 6, sightings, outlines)


def test_plant_needs_a_third_of_its_views_but_stays_listed():
    plants = merge_views([(*PLANT, 0), (500, 500, 520, 520, 0)], [(103, 98, 123, 118, 0)])
    assert (plants.scores.tolist(), plants.is_countable.tolist()) == ([0.5, 0], [True, False])
    np.testing.assert_allclose(plants.polygons_m[0].bounds, (-3.985, 3.81, -3.785, 4.01), atol=1e-6)


def test_touching_plants_of_one_image_stay_apart():
    assert merge_views(*[[(*PLANT, 0), (110, 100, 130, 120, 0)]] * 6).is_countable.tolist() == [True, True]


def test_plant_counts_once_when_every_view_names_another_class():
    plants = merge_views(*([(*PLANT, label)] for label in range(4)))
    assert plants.labels.tolist() == [0, 1, 2, 3] and plants.scores[plants.is_countable].tolist() == [0.5]


def test_patch_that_each_view_divides_differently_keeps_its_score():
    plants = merge_views([(100, 100, 900, 300, 0)], [(x, 100, x + 200, 300, 0) for x in range(100, 900, 200)])
    assert plants.scores[1:].tolist() == [0.5] * 4 and not plants.is_countable.any()


@pytest.mark.parametrize(('whole_view', 'expected_labels'), [([], [0]), ([(485, 100, 515, 120)], [1])])
def test_truncated_plant_is_kept_only_if_the_image_with_the_whole_view_misses_it(whole_view, expected_labels):
    images = [IMAGE, replace(IMAGE, pose=np.array([5, np.log(10), 0, 0], complex))]
    outlines = shapely.STRtree(shapely.polygons([to_xy(image.compute_outline()) for image in images]))
    sightings = []
    for label, (image, view) in enumerate(zip(images, [[(985, 100, 1000, 120)], whole_view], strict=True)):
        detections = Detections(
            np.reshape(view, (-1, 4)), np.full(len(view), 0.5), np.full(len(view), label), ('a', 'b')
        )
        sightings.append(project_detections(image, detections, outlines))
    plants = merge_sightings(images, sightings, outlines)
    assert (plants.labels.tolist(), plants.scores.tolist()) == (expected_labels, [0.5])
    assert plants.is_countable.tolist() == [bool(whole_view)]
    assert plants.polygons_m[0].contains(shapely.Point(4.9, 3.9))
