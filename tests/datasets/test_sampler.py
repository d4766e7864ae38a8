from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.datasets.sampler import EpochSampler, WindowSampler
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.instances import Instances


class BoxDataset:
    """Images of 1000x800 px, each with a list of (center x, center y, edge length, class)."""

    tile_size = 100

    def __init__(self, objects_by_image):
        self.images, self.evicted_indices, self.excluded_indices = [], [], []
        for objects in objects_by_image:
            rows = np.array(objects, np.float32).reshape(-1, 4)
            boxes = np.hstack([rows[:, :2] - rows[:, 2:3] / 2, rows[:, :2] + rows[:, 2:3] / 2])
            instances = Instances(boxes, rows[:, 3].astype(int), np.zeros(len(rows), bool))
            self.images.append(AnnotatedImage(Path('a.png'), 'a.png', 1000, 800, instances))

    def __len__(self):
        return len(self.images)

    def evict_images(self, indices):
        self.evicted_indices.extend(indices)


def list_targets(sampler):
    return np.concatenate([key.targets for key in sampler])


@given(st.integers(1, 50), st.integers(1, 16), st.integers(1, 3))
def test_epoch_contains_every_image_in_full_batches(image_count, batch_size, repeats):
    indices = [key.image_index for key in EpochSampler(BoxDataset([[]] * image_count), batch_size, 0, repeats)]
    assert np.bincount(indices, minlength=image_count).min() >= repeats
    assert len(indices) % batch_size == 0 and len(indices) < image_count * repeats + batch_size


def test_order_depends_on_the_seed_and_the_epoch():
    def get_order(seed, epoch):
        sampler = EpochSampler(BoxDataset([[]] * 20), 4, seed)
        sampler.set_epoch(epoch)
        return tuple(key.image_index for key in sampler)

    assert len({get_order(0, 0), get_order(0, 0), get_order(0, 1), get_order(1, 0)}) == 3


def test_balance_repeats_images_of_a_rare_class():
    dataset = BoxDataset([[(50, 50, 10, 1)], *[[(50, 50, 10, 0)]] * 16, []])
    counts = np.bincount([key.image_index for key in EpochSampler(dataset, 1, 0, repeats=7, balance=0.5)])
    assert counts.tolist() == [24, *[6] * 17]  # weights of sqrt(16) and 1


@pytest.mark.parametrize(('balance', 'expected_fraction'), [(0, 1 / 17), (0.5, 1 / 5), (1, 1 / 2)])
def test_balance_sets_the_share_of_a_rare_class(balance, expected_fraction):
    dataset = BoxDataset([[(900, 50, 10, 1), *((50 * index, 400, 10, 0) for index in range(1, 17))]])
    targets = list_targets(WindowSampler(dataset, 4, 0, repeats=1000, balance=balance))
    assert np.mean(targets[:, 2] == 50) == pytest.approx(expected_fraction, abs=0.005)


def test_windows_are_divided_between_objects_background_and_hard_negatives():
    sampler = WindowSampler(BoxDataset([[(50, 60, 10, 0)], []]), 4, 0, 500, grid=2, background=0.3, hard_negatives=0.1)
    is_object = (list_targets(sampler) == (0, 50, 60)).all(axis=1)
    assert is_object.mean() == pytest.approx(0.6, abs=0.03)  # background replaces the missing hard negatives

    sampler.false_positives = np.array([[1, 700, 20, 0.9], [1, 10, 30, 0.3]])
    targets = list_targets(sampler)
    assert [np.mean(targets[:, 1] == x) for x in (50, 700, 10)] == pytest.approx([0.6, 0.075, 0.025], abs=0.02)
    background = targets[~np.isin(targets[:, 1], (50, 700, 10))]
    assert background.mean(axis=0) == pytest.approx([0.5, 500, 400], rel=0.1)


def test_large_object_gets_a_coarser_grid():
    keys = list(WindowSampler(BoxDataset([[(50, 50, 10, 0), (500, 500, 70, 0)]]), 4, 0, repeats=40, grid=3))
    assert {(len(key.targets), *set(key.targets[:, 1])) for key in keys} == {(9, 50), (1, 500)}


def test_sample_shows_only_images_with_the_same_labeled_classes():
    dataset = BoxDataset([[(50, 50, 10, 0)]] * 4)
    dataset.images[2:] = [replace(image, unlabeled_classes=('weed',)) for image in dataset.images[2:]]
    keys = list(WindowSampler(dataset, 4, 0, repeats=10, grid=2, background=0.3))
    assert {frozenset(key.targets[:, 0] // 2) for key in keys} == {frozenset({0}), frozenset({1})}


def test_dataset_without_boxes_yields_background():
    assert list_targets(WindowSampler(BoxDataset([[], []]), 4, 0, grid=2)).shape == (16, 3)


def test_pool_covers_every_image_and_bounds_the_cache():
    dataset = BoxDataset([[(50, 50, 10, 0)]] * 20)
    sampler, cached, seen = WindowSampler(dataset, 4, 0, repeats=2, grid=2, cached_count=5), set(), set()
    for epoch in range(10):
        sampler.set_epoch(epoch)
        indices = set(list_targets(sampler)[:, 0].astype(int))
        cached, seen = (cached - set(dataset.evicted_indices)) | indices, seen | indices
        dataset.evicted_indices.clear()
        assert len(cached) == 5
    assert len(seen) == 20


def test_processes_share_the_samples_of_one_process():
    dataset = BoxDataset([[(50, 50, 10, 0), (500, 500, 70, 1)]] * 3)
    samplers = [WindowSampler(dataset, 4, 0, repeats=4, grid=2, background=0.3) for _ in range(3)]
    for rank in 0, 1:
        samplers[rank].rank, samplers[rank].world_size = rank, 2
    first, second, whole = ([key.targets.tolist() for key in sampler] for sampler in samplers)
    assert (first, second) == (whole[0::2], whole[1::2])


@pytest.mark.parametrize('sampler_type', [EpochSampler, WindowSampler])
@pytest.mark.parametrize(('pseudo_labeled_count', 'expected_fraction'), [(100, 1 / 3), (5, 2 / 3)])
def test_labeled_images_keep_a_third_of_the_samples(sampler_type, pseudo_labeled_count, expected_fraction):
    dataset = BoxDataset([[(500, 400, 20, 0)]] * 10)
    sampler = sampler_type(dataset, batch_size=10, seed=0, repeats=60)
    dataset.images += BoxDataset([[(500, 400, 20, 0)]] * pseudo_labeled_count).images
    sampler.index_images()
    indices = np.array([key.image_index for key in sampler])
    assert len(indices) == 600 and (indices < 10).mean() == pytest.approx(expected_fraction, abs=0.02)


def test_labeled_images_stay_in_a_pool_that_cannot_hold_the_pseudo_labeled_ones():
    dataset = BoxDataset([[(50, 50, 10, 0)]] * 2)
    sampler, seen = WindowSampler(dataset, 4, 0, repeats=40, grid=2, cached_count=6), set()
    dataset.images += BoxDataset([[(50, 50, 10, 0)]] * 28).images
    sampler.index_images()
    for epoch in range(7):
        sampler.set_epoch(epoch)
        indices = set(list_targets(sampler)[:, 0].astype(int))
        assert len(indices) == 6 and {0, 1} <= indices
        seen |= indices
    assert len(seen) == 30


@pytest.mark.parametrize('sampler_type', [EpochSampler, WindowSampler])
@pytest.mark.parametrize('balance', [0, 0.5])
def test_excluded_images_are_not_drawn(sampler_type, balance):
    dataset = BoxDataset([[(50, 50, 10, 0)]] * 6)
    sampler, dataset.excluded_indices = sampler_type(dataset, 4, 0, repeats=2, balance=balance), [0, 3, 5]
    sampler.index_images()
    assert len(sampler) == 12 and {key.image_index for key in sampler} == {1, 2, 4}


def test_shuffled_pool_starts_with_the_images_of_a_rare_class():
    dataset = BoxDataset([[(50, 50, 10, 0)]] * 990 + [[(50, 50, 10, 1)]] * 10)
    indices = EpochSampler(dataset, 4, 0, balance=0.75).shuffle_pool()
    assert sorted(indices) == list(range(1000)) and np.count_nonzero(indices[:100] >= 990) >= 8


def test_shuffled_pool_starts_with_the_images_that_have_boxes():
    indices = EpochSampler(BoxDataset([[]] * 950 + [[(50, 50, 10, 0)]] * 50), 4, 0).shuffle_pool()
    assert np.count_nonzero(indices[:100] >= 950) >= 48
