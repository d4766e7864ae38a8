import numpy as np

from mmagri.io.drawing import get_class_color
from mmagri.io.images import write_image
from mmagri.reports.image_grid import read_thumbnails, select_example_indices
from tests.evaluation.builders import build_detections, build_image


def test_boxes_are_scaled_to_thumbnail(tmp_path):
    write_image(tmp_path / 'a.jpg', np.zeros((1200, 1600, 3), np.uint8))
    (thumbnail,) = read_thumbnails([build_image([], size=(1600, 1200), root=tmp_path)])
    mask = (thumbnail.draw_detections(build_detections([[400, 400, 1200, 800]])) == get_class_color(0)).all(axis=2)
    assert np.flatnonzero(mask[150]).tolist() == [99, 100, 101, 298, 299, 300]


def test_examples_are_evenly_spaced_images_with_boxes():
    images = [build_image([]), build_image([0, 0, 9, 9])] * 6
    assert select_example_indices(images, 3) == [3, 7, 11]
    assert select_example_indices(images, 9) == [1, 3, 5, 7, 9, 11]
    assert select_example_indices(images, 0) == []
