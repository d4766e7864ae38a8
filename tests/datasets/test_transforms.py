import colorsys

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mmagri.datasets.transforms.color import RandomBrightness, RandomHSV, RandomNoise
from mmagri.datasets.transforms.geometry import RandomAffine, RandomCutout, RandomFlips, RandomZoomCrop
from mmagri.datasets.transforms.loading import LetterboxImage, LoadWindow
from mmagri.datasets.transforms.mixing import MixUp, Mosaic
from mmagri.io.images import read_image
from mmagri.structures.instances import Instances

seeds = st.integers(0, 2**31)


def create_instances(boxes_xyxy, labels):
    return Instances(np.array(boxes_xyxy, np.float32).reshape(-1, 4), np.array(labels), np.zeros(len(labels), bool))


class EllipseDataset:
    """Image k has one ellipse, which is 255 in channel k alone, and one box of class k around it."""

    def __init__(self, image_size=None):
        self.image_size = image_size

    def draw_mixing_index(self, index, rng):
        return int(rng.integers(3))

    def create_sample(self, index, rng, epoch=0):
        height, width = self.image_size or rng.permutation([160, rng.integers(110, 161)])
        radii = rng.integers(12, 28, 2)
        center = rng.integers(radii, (width, height) - radii)
        y, x = np.mgrid[:height, :width] + 0.5
        image = np.zeros((height, width, 3), np.uint8)
        image[((x - center[0]) / radii[0]) ** 2 + ((y - center[1]) / radii[1]) ** 2 <= 1, index] = 255
        instances = create_instances([*center - radii, *center + radii], [index])
        return dict(img=image, img_id=index, instances=instances, rng=rng, epoch=epoch, dataset=self)


def measure_box(image, channel, threshold=127):
    rows, columns = np.nonzero(image[..., channel].astype(int) - image.min(axis=2) > threshold)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) if len(rows) else None


@pytest.mark.parametrize(
    'transform',
    [
        RandomAffine(160, scale=0.5, shift=0.3),
        RandomAffine(160, scale=0.3, shift=0.1, rotate=180),
        RandomAffine(192, centred=False),
        RandomZoomCrop(0.5),
        RandomFlips(0.5, 0.5, 0.5),
        RandomHSV((0.015, 0.2, 0.2)),
        RandomBrightness(0.3),
        RandomNoise(0.03),
    ],
    ids=lambda transform: type(transform).__name__,
)
@given(seed=seeds)
def test_box_matches_the_transformed_pixels(transform, seed):
    sample = EllipseDataset().create_sample(1, np.random.default_rng(seed))
    original_pixels = sample['img'].copy()
    result = transform(sample)
    boxes, expected = result['instances'].boxes_xyxy, measure_box(result['img'], 1, 100)
    height, width = result['img'].shape[:2]
    assert np.array_equal(sample['img'], original_pixels)
    assert (result['img'].dtype, boxes.dtype) == (np.uint8, np.float32)
    if expected is not None and min(expected[:2]) > 1 and expected[2] < width - 1 and expected[3] < height - 1:
        np.testing.assert_allclose(boxes, [expected], atol=1.5)
    for box in boxes:  # a truncated ellipse lies inside its box, and the box inside the image
        assert (box >= 0).all() and (box[2:] <= (width, height)).all()
        assert expected is None or ((expected[:2] >= box[:2] - 1.5).all() and (expected[2:] <= box[2:] + 1.5).all())


@given(seeds)
def test_mosaic_boxes_contain_an_ellipse_of_their_class(seed):
    mosaic = Mosaic(1.0, 1, [])(EllipseDataset().create_sample(0, np.random.default_rng(seed)))
    instances, covered = mosaic['instances'], np.zeros((320, 320, 3), bool)
    assert mosaic['img'].shape == (320, 320, 3) and len(instances) <= 4
    for (x1, y1, x2, y2), label in zip(instances.boxes_xyxy.astype(int), instances.labels, strict=True):
        covered[y1:y2, x1:x2, label] = True
        if min(x1, y1) > 0 and max(x2, y2) < 320:
            assert (mosaic['img'][y1:y2, x1:x2, label] == 255).mean() == pytest.approx(np.pi / 4, abs=0.02)
    assert not ((mosaic['img'] == 255) & ~covered)[21:-21, 21:-21].any()  # boxes are dropped only at the border


@given(seeds)
def test_mixup_keeps_both_instances_until_its_last_epoch(seed):
    sample = EllipseDataset((96, 96)).create_sample(0, np.random.default_rng(seed))
    result = MixUp(1.0, 1, [])(sample)
    instances = result['instances']
    assert len(instances) == 2 and np.array_equal(instances.boxes_xyxy[:1], sample['instances'].boxes_xyxy)
    for (x1, y1, x2, y2), label in zip(instances.boxes_xyxy.astype(int), instances.labels, strict=True):
        assert result['img'][(y1 + y2) // 2, (x1 + x2) // 2, label] > 60
    assert MixUp(1.0, 0, [])(sample) is sample


def test_cutout_drops_occluded_boxes():
    corners = np.mgrid[0:200:4, 0:200:4].reshape(2, -1).T
    instances = create_instances(np.hstack([corners, corners + 4]), range(len(corners)))
    sample = dict(img=np.zeros((200, 200, 3), np.uint8), instances=instances, rng=np.random.default_rng(0))
    result = RandomCutout(1.0)(sample)
    occluded = np.array([(result['img'][y : y + 4, x : x + 4] > 0).mean() > 2 / 3 for x, y in corners])
    assert occluded.any() and np.array_equal(result['instances'].labels, np.flatnonzero(~occluded))


@pytest.mark.parametrize('orientation', range(1, 9))
def test_loaded_box_matches_the_exif_oriented_pixels(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    pixels = EllipseDataset((120, 160)).create_sample(1, np.random.default_rng(0))['img']
    Image.fromarray(cv2.resize(pixels, None, fx=4, fy=4)).save(tmp_path / 'a.jpg', exif=exif, quality=98)
    image = read_image(tmp_path / 'a.jpg')
    sample = dict(img_path=tmp_path / 'a.jpg', ori_shape=image.shape[:2])
    sample['instances'] = create_instances(measure_box(image, 1), [1])
    decoded, cached = LoadWindow(128)(sample), LoadWindow(128)(sample)
    assert max(decoded['img'].shape) == 128 and np.array_equal(decoded['img'], cached['img'])
    np.testing.assert_allclose(decoded['instances'].boxes_xyxy[0], measure_box(decoded['img'], 1), atol=1.5)


def test_letterbox_with_tile_size_keeps_the_tile_scale():
    result = LetterboxImage(64, tile_size=128)(dict(img=np.zeros((300, 400, 3), np.uint8), ori_shape=(300, 400)))
    assert (result['img'].shape, result['scale_factor']) == ((192, 256, 3), (0.5, 0.5))
    assert result['pad_param'].tolist() == [0, 42, 0, 56]


def test_flips_generate_all_eight_symmetries():
    sample = dict(img=np.arange(12, dtype=np.uint8).reshape(2, 2, 3), instances=create_instances([], []))
    transform, rng = RandomFlips(0.5, 0.5, 0.5), np.random.default_rng(0)
    assert len({transform(sample | dict(rng=rng))['img'].tobytes() for _ in range(100)}) == 8


@given(seed=seeds)
def test_hsv_jitter_matches_colorsys_and_does_not_modify_its_input(seed):
    max_changes, image = np.array([0.5, 0.7, 0.4]), np.full((2, 2, 3), (40, 180, 90), np.uint8)
    hue_shift, saturation_gain, value_gain = np.random.default_rng(seed).uniform(-max_changes, max_changes)
    hue, saturation, value = colorsys.rgb_to_hsv(90, 180, 40)
    saturation, value = min(1, saturation * (1 + saturation_gain)), value * (1 + value_gain)
    expected = colorsys.hsv_to_rgb((hue + hue_shift) % 1, saturation, value)
    actual = RandomHSV(max_changes)(dict(img=image, rng=np.random.default_rng(seed)))['img']
    assert actual[0, 0, ::-1] == pytest.approx(expected, abs=9)  # OpenCV's hue has a resolution of 2 degrees
    assert (image == (40, 180, 90)).all()
