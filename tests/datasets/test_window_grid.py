import cv2
import numpy as np
import pytest

from mmagri.datasets.transforms.window_grid import LoadWindowGrid
from mmagri.structures.instances import Instances, to_object_array
from mmagri.structures.letterbox import PAD_VALUE

TRIANGLE = np.array([[300.0, 200], [380, 200], [300, 240]])


class ShapeDataset:
    """One image of 601x403 px with a white shape: a circle with a box, or a triangle with a polygon."""

    def __init__(self, directory, center=None):
        self.path, image = directory / 'shape.png', np.zeros((403, 601, 3), np.uint8)
        if center is None:
            cv2.fillPoly(image, [(TRIANGLE * 2 - 1).astype(np.int32)], (255,) * 3, shift=1)
            box, polygons = [300, 200, 380, 240], to_object_array([(TRIANGLE,)])
        else:
            y, x = np.mgrid[:403, :601] + 0.5
            image[np.hypot(x - center[0], y - center[1]) <= 12] = 255
            box, polygons = [*np.subtract(center, 12), *np.add(center, 12)], None
        cv2.imwrite(str(self.path), image)
        self.instances = Instances(np.float32([box]), np.array([0]), np.array([False]), polygons)

    def create_sample(self, index, rng, epoch):
        sample = dict(img_id=index, img_path=str(self.path), ori_shape=(403, 601), instances=self.instances)
        return sample | dict(rng=rng, epoch=epoch, dataset=self, targets=None)


def load_sample(transform, dataset, targets, seed):
    return transform(dataset.create_sample(0, np.random.default_rng(seed), 0) | dict(targets=np.array(targets)))


def measure_boxes(image):
    statistics = cv2.connectedComponentsWithStats((image[..., 0] > 127).astype(np.uint8))[2][1:]
    return np.hstack([statistics[:, :2], statistics[:, :2] + statistics[:, 2:4]])


@pytest.mark.parametrize('center', [(300, 200), (12, 12), (589, 391)])
@pytest.mark.parametrize(('tile_size', 'grid'), [(256, 1), (256, 2), (377, 3), (180, 2)])
def test_every_cell_shows_its_target_inside_an_exact_box_without_padding(tmp_path, center, tile_size, grid):
    dataset, transform = ShapeDataset(tmp_path, center), LoadWindowGrid(256, tile_size, scale=0.05)
    for seed in range(5):
        sample = load_sample(transform, dataset, [(0, *center)] * grid**2, seed)
        boxes = sample['instances'].boxes_xyxy
        assert sample['img'].shape == (256, 256, 3) and len(boxes) == grid**2
        assert np.mean(sample['img'] == PAD_VALUE) < 0.002
        for box in boxes:
            left, top, right, bottom = box.round().astype(int)
            measured_box = measure_boxes(sample['img'][top:bottom, left:right])[0] + (left, top) * 2
            np.testing.assert_allclose(box, measured_box, atol=1.3)
        mask = sample['img'][..., 0] > 127
        for left, top, right, bottom in np.maximum(np.add(boxes, (-1, -1, 1, 1)), 0).round().astype(int):
            mask[top:bottom, left:right] = False
        assert not mask.any()


@pytest.mark.parametrize('seed', range(12))
def test_box_of_a_rotated_and_truncated_polygon_is_tight(tmp_path, seed):
    transform = LoadWindowGrid(64, 64, scale=0.3, rotate=180)
    sample = load_sample(transform, ShapeDataset(tmp_path), [(0, 325, 212)], seed)
    measured_boxes = measure_boxes(sample['img'])
    expected_box = [*measured_boxes[:, :2].min(axis=0), *measured_boxes[:, 2:].max(axis=0)]
    np.testing.assert_allclose(sample['instances'].boxes_xyxy, [expected_box], atol=2.5)


def test_image_smaller_than_the_window_is_padded(tmp_path):
    sample = load_sample(LoadWindowGrid(128, 1024), ShapeDataset(tmp_path, (300, 200)), [(0, 300, 200)], 0)
    assert np.mean(sample['img'] == PAD_VALUE) == pytest.approx(1 - 601 * 403 / 1024**2, abs=0.02)
    np.testing.assert_allclose(sample['instances'].boxes_xyxy, [[62.4, 62.3, 65.4, 65.3]], atol=0.2)
