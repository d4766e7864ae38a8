import json

import numpy as np
import pytest

from mmagri.core.errors import DataError
from mmagri.evaluation.predictions import read_predictions
from mmagri.structures.dataset import Dataset
from tests.evaluation.builders import CLASSES, build_image

IMAGES = [build_image([[80, 45, 120, 105]], [1], name=name) for name in ('007.jpg', 'b.v2.jpg')]
ROW = '1 0.25 0.25 0.1 0.2 0.8'


def assert_one_weed(predictions, index):
    assert [detections.names for detections in predictions] == [['weed'] * (index == 0), ['weed'] * (index == 1)]
    np.testing.assert_allclose(predictions[index].boxes_xyxy, [[80, 45, 120, 105]])
    assert predictions[index].scores.tolist() == [0.8]


@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
def test_yolo_text_files_are_read_and_a_missing_file_has_no_detections(tmp_path, encoding):
    (tmp_path / 'labels').mkdir()
    (tmp_path / 'labels/b.v2.txt').write_text(f'{ROW}\r\n\r\n', encoding)
    assert_one_weed(read_predictions(tmp_path, IMAGES, CLASSES), 1)
    (tmp_path / 'classes.txt').write_text('weed\ncrop\n', encoding)
    assert read_predictions(tmp_path, IMAGES, CLASSES)[1].names == ['crop']


@pytest.mark.parametrize(
    ('name', 'row', 'message'),
    [
        ('007', '1 0.25 0.25 0.1 0.2', 'save_conf'),
        ('007', '2 0.25 0.25 0.1 0.2 0.8', 'expected 0 to 1'),
        ('007', '1 100 75 40 60 0.8', 'from 0 to 1'),
        ('other', ROW, 'no prediction for any'),
    ],
)
def test_invalid_yolo_text_file_is_rejected(tmp_path, name, row, message):
    (tmp_path / f'{name}.txt').write_text(row)
    with pytest.raises(DataError, match=message):
        read_predictions(tmp_path, IMAGES, CLASSES)


def write_results(directory, image_id, category_id):
    results = [dict(image_id=image_id, category_id=category_id, bbox=[80, 45, 40, 60], score=0.8)]
    (directory / 'results.json').write_text(json.dumps(results))
    return directory / 'results.json'


@pytest.mark.parametrize(('image_id', 'index'), [(7, 0), ('b.v2', 1)])
def test_coco_results_name_images_by_stem(tmp_path, image_id, index):
    assert_one_weed(read_predictions(write_results(tmp_path, image_id, 2), IMAGES, CLASSES), index)


def test_coco_results_with_ambiguous_class_numbering_are_rejected(tmp_path):
    with pytest.raises(DataError, match='from 0 or from 1'):
        read_predictions(write_results(tmp_path, 7, 1), IMAGES, CLASSES)


def test_coco_results_use_the_ids_of_the_evaluated_annotations(tmp_path):
    (data := tmp_path / 'data').mkdir()
    for split, names in ('train', ['c.jpg', 'd.jpg']), ('val', ['007.jpg', 'b.v2.jpg']):
        images = [dict(id=index, file_name=name) for index, name in enumerate(names, 6)]
        (data / f'{split}.json').write_text(json.dumps(dict(images=images, categories=[dict(id=9, name='weed')])))
    dataset = Dataset(str(data), 'coco', CLASSES, tuple(IMAGES))
    assert_one_weed(read_predictions(write_results(tmp_path, 7, 9), IMAGES, CLASSES, dataset), 1)
