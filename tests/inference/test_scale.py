from dataclasses import replace

import pytest

from mmagri.core.errors import ConfigError
from mmagri.inference.scale import select_tile_size


def select_for_image(predictor, image, tile='auto', pixel_m=None):
    height, width = image.shape[:2]
    return select_tile_size(predictor, tile, lambda x, y, w, h: image[y : y + h, x : x + w], width, height, pixel_m)


def test_ground_sample_distance_keeps_the_ground_extent_of_a_tile(build_predictor, render_image):
    predictor, image = build_predictor(400), render_image(64, 64)
    predictor.info = replace(predictor.info, ground_sample_distance=0.002)
    assert select_for_image(predictor, image, pixel_m=0.005) == 160 and not predictor.outputs
    assert select_for_image(predictor, image, '1m', pixel_m=0.005) == 200
    with pytest.raises(ConfigError, match='a tile would have 2 pixels'):
        select_for_image(predictor, image, pixel_m=0.4)


@pytest.mark.parametrize('edge', [12, 40])
def test_search_finds_the_scale_at_which_objects_have_their_training_size(build_predictor, render_image, edge):
    predictor, offsets = build_predictor(128), range(5, 560, 2 * edge)
    predictor.info = replace(predictor.info, object_size=16)
    image = render_image(600, 600, [(x, y, x + edge, y + edge) for x in offsets for y in offsets])
    assert select_for_image(predictor, image) == pytest.approx(128 * edge / 16, rel=0.1)


def test_raster_with_too_few_distinct_objects_requires_a_tile_size(build_predictor, render_image):
    with pytest.raises(ConfigError, match='Give --tile'):
        select_for_image(build_predictor(128), render_image(200, 200, [(x, 90, x + 15, 105) for x in (60, 90, 120)]))


def test_ground_sample_distance_keeps_the_scale_of_a_rectangular_input(build_predictor, render_image):
    predictor = build_predictor()
    predictor.info = replace(predictor.info, input_size=(384, 640), image_size=(720, 1280), ground_sample_distance=0.01)
    assert select_for_image(predictor, render_image(64, 64), pixel_m=0.01) == 768  # 384 px at scale 0.5
