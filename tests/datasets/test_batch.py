from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mmagri.datasets.batch import collate_batch
from mmagri.structures.instances import Instances


def create_sample(box_count, width=7):
    rng = np.random.default_rng(box_count)
    instances = Instances(rng.random((box_count, 4), np.float32), rng.integers(5, size=box_count), np.zeros(box_count))
    return dict(img=rng.integers(256, size=(5, width, 3), dtype=np.uint8)[::-1, ::-1], instances=instances)


@given(st.lists(st.integers(0, 4), min_size=1, max_size=5))
def test_collation_and_conversion_preserve_every_sample(box_counts):
    samples = [create_sample(box_count) for box_count in box_counts]
    batch = collate_batch(samples)
    assert batch.valid.shape == (len(samples), max(box_counts)) and not batch.boxes[~batch.valid].any()
    for sample, image, data_sample in zip(samples, batch.images, batch.to_data_samples(), strict=True):
        assert np.array_equal(image, sample['img'].transpose(2, 0, 1)) and data_sample.img_shape == (5, 7)
        assert np.array_equal(data_sample.gt_instances.bboxes, sample['instances'].boxes_xyxy)
        assert np.array_equal(data_sample.gt_instances.labels, sample['instances'].labels)


def test_clearing_valid_removes_a_box_at_any_index():
    batch = collate_batch([create_sample(1), create_sample(3)])
    batch.valid[1, 1] = False
    (data_sample,) = batch[1:].to_data_samples()
    assert torch.equal(data_sample.gt_instances.bboxes, batch.boxes[1, [0, 2]])


def test_inconsistent_shapes_are_rejected():
    with pytest.raises(ValueError, match=r'\(5, 7, 3\), \(5, 8, 3\)'):
        collate_batch([create_sample(1), create_sample(1, width=8)])
    with pytest.raises(ValueError, match=r'labels \(1, 2\)'):
        replace(collate_batch([create_sample(1)]), labels=torch.zeros(1, 2))
