from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.annotations.training_plan import choose_tile_size
from mmagri.config.expansion import expand_config
from mmagri.config.loader import load_config
from mmagri.config.planning import describe_plan, plan_settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances


def create_dataset(image_count, image_edge, box_edges, labels=None):
    """Every image has the same square boxes."""
    boxes = np.float32([(0, 0, edge, edge) for edge in box_edges]).reshape(-1, 4)
    instances = Instances(boxes, np.array(labels or [0] * len(boxes), int), np.zeros(len(boxes), bool))
    image = AnnotatedImage(Path('a.png'), 'a.png', image_edge, image_edge, instances, 'train')
    return Dataset('data', 'yolo', ('crop', 'weed'), (image,) * image_count)


def plan_config(dataset, name='sprout_quick', recorded=None, **overrides):
    return plan_settings(load_config(name, overrides), dataset, recorded)


@pytest.mark.parametrize(
    ('image_edge', 'box_edges', 'expected_tile_size'),
    [
        (512, [100], None),
        (4000, [200], None),  # 12.8 px in the whole image
        (4000, [64], 1024),
        (4000, [16], 256),
        (4000, [11], 256),  # is not enlarged
        (4000, [5], 128),
        (4000, [1], 128),
        (4000, [16, 768], 512),  # the geometric mean of scales 1 and 1/4
        (200, [9.3], None),  # a tile would exceed the image
        (4000, [], None),
    ],
)
def test_tile_size_follows_the_object_sizes(image_edge, box_edges, expected_tile_size):
    assert choose_tile_size(create_dataset(100, image_edge, box_edges).images, 256) == expected_tile_size


def test_rare_class_of_small_objects_sets_the_scale():
    assert choose_tile_size(create_dataset(60, 2000, [16, *[128] * 30], [1, *[0] * 30]).images, 256) == 256


def test_few_stray_boxes_do_not_set_the_scale():
    images = create_dataset(100, 2000, [128]).images + create_dataset(3, 2000, [4], [1]).images
    assert choose_tile_size(images, 256) is None


@given(st.integers(300, 8000), st.floats(10, 300))
def test_objects_of_one_size_are_learnable_and_fit_the_input(image_edge, box_edge):
    tile_size = choose_tile_size(create_dataset(1, image_edge, [box_edge]).images, 256)
    assert 8 <= box_edge * 256 / (tile_size or image_edge) <= 256


@pytest.mark.parametrize(
    ('image_count', 'min_steps', 'max_steps'), [(1, 850, 900), (50, 1450, 1650), (1000, 5900, 6100)]
)
def test_step_count_follows_the_box_count(image_count, min_steps, max_steps):
    dataset = create_dataset(image_count, 512, [100, 100])
    settings = plan_config(dataset)
    assert min_steps <= describe_plan(settings, dataset)['steps'] <= max_steps and 60 <= settings.epochs < 120


def test_large_dataset_keeps_the_minimum_number_of_epochs():
    assert plan_config(create_dataset(5000, 512, [100])).epochs == 60


def test_each_planned_value_can_be_overridden():
    dataset = create_dataset(50, 2000, [16] * 20)
    assert plan_config(dataset).tile_size == 256
    assert plan_config(dataset, tile_size=300).tile_size == 300
    assert plan_config(dataset, **{'sampling.grid': 1}).sampling.grid == 1
    whole_images = plan_config(dataset, tile_size='off', epochs=7)
    assert (whole_images.tile_size, whole_images.epochs, whole_images.sampling) == (None, 7, None)


def test_value_can_depend_on_tiling_unless_it_is_overridden():
    def get_weight(**overrides):
        settings = plan_config(create_dataset(50, 2000, [16] * 20), **overrides)
        return settings.model['bbox_head']['loss_cls']['loss_weight']

    assert (get_weight(), get_weight(tile_size=512, epochs=3), get_weight(tile_size='off')) == (2, 2, 0.5)
    assert get_weight(**{'model.bbox_head.loss_cls.loss_weight': 0.5}) == 0.5


def test_paper_recipe_is_tiled_only_on_request():
    dataset = create_dataset(50, 4000, [16] * 20)
    assert plan_config(dataset, 'esppd_s_300e').to_dict() == load_config('esppd_s_300e').to_dict()
    settings = plan_config(dataset, 'esppd_s_300e', tile_size='auto')
    assert (settings.tile_size, settings.epochs, settings.sampling.repeats) == (640, 300, 5)


@pytest.mark.parametrize('image_edge', [100, 2000])
def test_planning_is_idempotent_and_a_resume_keeps_the_recorded_values(image_edge):
    dataset, other_dataset = create_dataset(50, image_edge, [16] * 20), create_dataset(7, 900, [30])
    values = plan_config(dataset).to_dict()
    assert plan_settings(plan_config(dataset), dataset).to_dict() == values
    assert plan_config(other_dataset, recorded=values).to_dict() == values


def test_window_setting_on_whole_images_is_rejected():
    settings = plan_config(create_dataset(5, 512, [100]), **{'sampling.background': 0.5})
    with pytest.raises(ConfigError, match=r'sampling\.background would have no effect'):
        expand_config(settings, DatasetStatistics(('crop',)))


@pytest.mark.parametrize(('duration', 'expected_seconds'), [('90s', 90), ('6m', 360), ('6 min', 360), ('1.5h', 5400)])
def test_time_budget_takes_a_unit(duration, expected_seconds):
    assert load_config('sprout_quick', dict(time_budget=duration)).time_budget == expected_seconds


@pytest.mark.parametrize('duration', ['6', 'm', '-1m', '0s', '6 days'])
def test_invalid_time_budget_is_rejected(duration):
    with pytest.raises(ConfigError, match='time_budget'):
        load_config('sprout_quick', dict(time_budget=duration))


def test_replanning_a_large_tiled_dataset_does_not_lengthen_the_run():
    dataset = create_dataset(1000, 2000, [16] * 20)
    settings = plan_config(dataset)
    assert plan_settings(settings, dataset).to_dict() == settings.to_dict()


def test_small_objects_in_a_minority_of_large_images_select_tiles():
    images = create_dataset(60, 512, [100]).images + create_dataset(40, 4000, [64]).images
    assert choose_tile_size(images, 256) == 1024
