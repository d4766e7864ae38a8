from dataclasses import replace
from itertools import product

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.core.errors import ConfigError
from mmagri.inference.predictor import Predictor
from mmagri.inference.vegetation import add_vegetation_class, compute_vegetation_mask, relabel_as_vegetation
from mmagri.structures.boxes import box_iou
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.detections import Detections
from mmagri.structures.instances import Instances
from mmagri.structures.model_info import ModelInfo

LEAF_BGR, STRAW_BGR, STONE_BGR = (70, 135, 85), (150, 195, 220), (150, 150, 150)
SOILS_BGR = {'brown': (75, 100, 125), 'red': (70, 95, 150), 'gray': (105, 105, 105)}
GAINS_BGR = {
    'neutral': (1, 1, 1),
    'dark': (0.3, 0.3, 0.3),
    'bright': (1.5, 1.5, 1.5),
    'warm': (0.85, 1, 1.15),
    'cold': (1.15, 1, 0.85),
    'green': (1, 1.1, 1),
    'magenta': (1, 0.85, 1),
}
AMBIGUOUS_SCENES = {('red', 'cold'), ('red', 'green')}  # documented: straw then has the color of a leaf on brown soil
PLANT_BOXES = np.array([(40, 30, 52, 42), (200, 150, 260, 210), (250, 40, 280, 60)])


def render_field(boxes=(), soil='brown', gain='neutral', size=(320, 240)):
    """Render soil with straw, stones, a skylit shadow over its right part, and sensor noise."""
    rng = np.random.default_rng(0)
    image = np.full((*size[::-1], 3), SOILS_BGR[soil], np.uint8)
    for x, y, dx, dy in (rng.random((25, 4)) * (*size, 60, 60)).astype(int).tolist():
        cv2.line(image, (x, y), (x + dx - 30, y + dy - 30), STRAW_BGR, 3)
        cv2.circle(image, (y, x), 5, STONE_BGR, -1)
    for left, top, right, bottom in boxes:
        image[top:bottom, left:right] = LEAF_BGR
    lit = image * cv2.resize(rng.uniform(0.7, 1.1, (30, 40)), size)[..., None] * GAINS_BGR[gain]
    lit[:, 230:] *= (0.5, 0.46, 0.44)
    return (lit + rng.normal(0, 2, lit.shape)).clip(0, 255).astype(np.uint8)


class FixedCropPredictor(Predictor):
    """Reports one box as crop, a weed that is not green, and an unlikely crop over the whole image."""

    def __init__(self, crop_box):
        self.info = ModelInfo('fixed', ('weed', 'crop'), (240, 320), 16, score_threshold=0.5)
        self.boxes_xyxy = np.array([crop_box, (5, 200, 25, 220), (0, 0, 320, 240)], np.float32)

    def detect(self, images, score):
        detections = Detections(self.boxes_xyxy, np.array([0.9, 0.8, 0.1]), np.array([1, 0, 1]), self.info.classes)
        return [detections.filter_by_score(score)] * len(images)


@pytest.mark.parametrize(('soil', 'gain'), sorted(set(product(SOILS_BGR, GAINS_BGR)) - AMBIGUOUS_SCENES))
def test_finds_each_plant_and_nothing_on_bare_soil(soil, gain):
    model = mmagri.load_model('vegetation')
    assert len(model(render_field((), soil, gain))) == 0
    detections = model(render_field(PLANT_BOXES, soil, gain))
    assert detections.names == ['vegetation'] * 3
    assert box_iou(PLANT_BOXES, detections.boxes_xyxy).max(axis=1).min() > 0.6


def test_green_lens_shading_is_not_vegetation():
    radius_squared = np.add.outer(np.linspace(-1, 1, 240) ** 2, np.linspace(-1, 1, 320) ** 2) / 2
    image = render_field(PLANT_BOXES[:1], 'gray') * (1 - radius_squared[..., None] * (0.12, 0, 0.12))
    assert mmagri.load_model('vegetation')(image.astype(np.uint8)).boxes_xyxy == pytest.approx(PLANT_BOXES[:1], abs=2)


def test_closed_canopy_is_all_vegetation():
    assert compute_vegetation_mask(render_field([(0, 0, 320, 240)])).mean() > 0.99


@pytest.mark.parametrize('shape', [(1, 1), (3, 900_000), (1, 900_000), (48, 64)])
@pytest.mark.parametrize('level', [0, 114, 255])
def test_blank_images_of_any_shape_have_no_detections(shape, level):
    assert len(mmagri.load_model('vegetation')(np.full((*shape, 3), level, np.uint8))) == 0


@pytest.mark.parametrize('tile', ['auto', 300])
def test_large_image_boxes_are_in_its_pixels(tile):
    boxes = np.array([(100, 100, 110, 110), (280, 200, 330, 320), (1200, 680, 1240, 710)])
    detections = mmagri.load_model('vegetation', tile=tile)(render_field(boxes, size=(1281, 721)))
    assert np.array(sorted(detections.boxes_xyxy.tolist())) == pytest.approx(boxes, abs=5)


def test_hybrid_keeps_a_weed_that_wraps_around_the_crop_and_leaves_the_crop_out():
    crop_box, weed_boxes = (100, 80, 160, 140), [(160, 110, 190, 170), (130, 140, 160, 170)]
    hybrid = add_vegetation_class(FixedCropPredictor(crop_box), 'Vegetation', 'crop')
    image = render_field([crop_box, *weed_boxes])
    assert len(mmagri.load_model('vegetation')(image)) == 1
    for detections in hybrid(image), hybrid(image, 0.05), hybrid.detect([image], 0.25)[0]:
        assert detections.classes == ('crop', 'vegetation')
        assert crop_box in map(tuple, detections[detections.labels == 0].boxes_xyxy)
        is_sprayed = np.zeros(image.shape[:2], bool)
        for left, top, right, bottom in detections[detections.labels == 1].boxes_xyxy.astype(int):
            is_sprayed[top:bottom, left:right] = True
        assert not is_sprayed[80:140, 100:160].any()
        assert all(is_sprayed[top:bottom, left:right].mean() > 0.85 for left, top, right, bottom in weed_boxes)


def test_hybrid_reports_the_target_classes_of_the_model():
    hybrid = add_vegetation_class(FixedCropPredictor(PLANT_BOXES[1]), ['vegetation', 'weed'], ['crop'])
    assert sorted(hybrid(render_field(PLANT_BOXES)).names) == ['crop', 'vegetation', 'vegetation', 'weed']


def test_hybrid_requires_a_protected_class_and_the_vegetation_target():
    model = FixedCropPredictor(PLANT_BOXES[0])
    assert add_vegetation_class(model, 'weed', 'crop') is model
    with pytest.raises(ConfigError, match='includes the crop, unless --protect'):
        add_vegetation_class(model, 'vegetation', ())


def test_ground_truth_classes_that_the_model_lacks_become_vegetation(tmp_path):
    image = AnnotatedImage(
        tmp_path, 'a', 320, 240, Instances(PLANT_BOXES.astype(np.float32), np.array([2, 1, 0]), np.zeros(3, bool))
    )
    dataset = Dataset('data', 'yolo', ('dock', 'Crop', 'weed'), (image,))
    model = FixedCropPredictor(PLANT_BOXES[0])

    def get_names(info):
        relabeled = relabel_as_vegetation(dataset, info)
        return [relabeled.classes[label] for label in relabeled.images[0].labels]

    assert get_names(mmagri.load_model('vegetation').info) == ['vegetation'] * 3
    assert get_names(add_vegetation_class(model, 'vegetation', 'crop').info) == ['vegetation', 'Crop', 'vegetation']
    assert get_names(replace(model.info, classes=('crop', 'vegetation'))) == ['weed', 'Crop', 'dock']
