import json
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.core.errors import DataError
from mmagri.evaluation.predictions import predict_images, read_predictions, select_file_threshold, write_predictions
from mmagri.io.images import write_image
from mmagri.structures.dataset import Dataset
from tests.evaluation.builders import CLASSES, GreenPredictor, build_image, sample_detections, sample_images

BOX = [10, 10, 60, 60]
IMAGES = [build_image([BOX], name=name) for name in ('north/1.jpg', 'south/1.jpg', 'south/é 2.jpg')]


def build_record(file='north/1.jpg', **overrides):
    detection = {'class': 'crop', 'score': 0.5, 'box_xyxy': BOX} | overrides
    return dict(file=file, width=400, height=300, detections=[detection])


@pytest.fixture
def read_records(tmp_path):
    def read_records(records, images=IMAGES, encoding='utf-8'):
        (tmp_path / 'p.json').write_text(json.dumps(records), encoding=encoding)
        return read_predictions(tmp_path / 'p.json', images, CLASSES)

    return read_records


@given(seed=st.integers(0, 10**6))
def test_round_trip_is_independent_of_record_and_class_order(tmp_path_factory, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / 'round_trip.json'
    images = sample_images(rng, 3)
    predictions = [sample_detections(rng, image) for image in images]
    write_predictions(path, images[::-1], predictions[::-1])
    for actual, expected in zip(read_predictions(path, images, CLASSES[::-1]), predictions, strict=True):
        assert actual.names == expected.names
        np.testing.assert_allclose(actual.scores, expected.scores, atol=1e-6)
        np.testing.assert_allclose(actual.boxes_xyxy, expected.boxes_xyxy, atol=0.006)


@pytest.mark.parametrize(
    'file',
    ['/field/south/é 2.jpg', '../field/south/é 2.jpg', './south/é 2.jpg', 'e\u0301 2.jpg', 'D:\\old\\south\\é 2.jpg'],
)
def test_file_may_be_absolute_relative_or_relocated(read_records, file, capsys):
    assert list(map(len, read_records([build_record(file)]))) == [0, 0, 1]
    assert 'no record for 2 images' in capsys.readouterr().err


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_reads_encodings_of_windows_shells(read_records, encoding):
    assert len(read_records([build_record()], encoding=encoding)[0]) == 1


def test_reads_file_name_that_is_not_utf_8(read_records):
    assert len(read_records([build_record('\udcb5.jpg')], [build_image([BOX], name='\udcb5.jpg')])[0]) == 1


def test_image_size_is_optional_and_extra_keys_are_ignored(read_records):
    record = dict(file='north/1.jpg', model='other', detections=build_record(track_id=3)['detections'])
    assert read_records([record])[0].boxes_xyxy.tolist() == [BOX]


def test_skips_record_with_same_name_in_another_split(read_records, capsys):
    records = [build_record('/moved/train/1.jpg', score=0.1), build_record('/moved/val/1.jpg', score=0.7)]
    (detections,) = read_records(records, [build_image([BOX], name='1.jpg', root='/field/val')])
    assert detections.scores.tolist() == [0.7]
    assert 'skipping 1 records outside the split' in capsys.readouterr().err


@pytest.mark.parametrize(
    ('key', 'value'),
    [
        ('class', 0),
        *(('score', score) for score in (55, -0.1, float('nan'), '0.5', True)),
        *(('box_xyxy', box) for box in ([1, 2, 3], [1, 2, 3, 4, 5], None, [100, 100, 30, 30])),
    ],
)
def test_invalid_detection_error_names_record_index_and_value(read_records, key, value):
    record = build_record()
    record['detections'] += build_record(**{key: value})['detections']
    with pytest.raises(DataError, match=rf"(?s)'north/1.jpg'.*detections.1.{key} .*got {re.escape(repr(value))}\."):
        read_records([record])


@pytest.mark.parametrize(
    ('records', 'message'),
    [
        ([build_record('1.jpg')], 'matches both north/1.jpg and south/1.jpg'),
        ([build_record('west/1.jpg')], "outside the split, such as 'west/1.jpg'"),
        ([build_record()] * 2, 'two records for north/1.jpg'),
        ([build_record() | dict(width=300, height=400)], 'is 300 x 400, but the EXIF-oriented image is 400 x 300'),
        ([build_record(**{'class': 'wed'})], "did you mean 'weed'"),
        ([build_record(box_xyxy=[0, 0, 1e99, 9])], r'box_xyxy.2 .*got 1e\+99'),
        ([build_record(box_xyxy=[0.1, 0.1, 0.5, 0.5])], 'is 0.5, so the boxes appear to be normalized'),
        ([build_record(box_xyxy=[400, 10, 450, 60])], 'detections.0.box_xyxy lies outside the 400 x 300 image'),
        ([build_record(box_xyxy=[10, -60, 60, -10])], 'lies outside'),
        ([build_record(box_xyxy=[60, 60, 360, 900])], 'lies outside'),
        ([dict(file='north/1.jpg')], 'detections is missing'),
        ([dict(bbox=BOX)], '0.file is missing'),
        (dict(annotations=[]), 'expected a JSON list'),
    ],
)
def test_rejects_invalid_file(read_records, records, message):
    with pytest.raises(DataError, match=message):
        read_records(records)


def test_rejects_truncated_json(tmp_path):
    (tmp_path / 'p.json').write_text('[{"file": ')
    with pytest.raises(DataError, match='not JSON'):
        read_predictions(tmp_path / 'p.json', IMAGES, CLASSES)


def test_boxes_from_reduced_decode_are_in_full_resolution_pixels(tmp_path):
    pixels = np.zeros((576, 768, 3), np.uint8)
    pixels[160:400, 320:640, 1] = 255
    write_image(tmp_path / 'a.jpg', pixels)
    predictions = predict_images(GreenPredictor(), [build_image([], size=(768, 576), root=tmp_path)] * 9)
    np.testing.assert_allclose([item.boxes_xyxy[0] for item in predictions], [[320, 160, 640, 400]] * 9, atol=1)


def test_box_that_crosses_border_is_accepted(read_records):
    assert len(read_records([build_record(box_xyxy=[-20, 280, 40, 330])])[0]) == 1


@pytest.mark.parametrize(
    ('split', 'files', 'expected'),
    [
        ('test', ['test/1.jpg', 'val/1.jpg'], (0.4, 'val')),
        ('all', ['test/1.jpg', 'val/1.jpg'], (0.4, 'val')),
        ('test', ['test/1.jpg'], (0.25, 'default')),
        ('test', ['1.jpg'], (0.25, 'default')),
        ('val', ['val/1.jpg'], (None, 'evaluated')),
    ],
)
def test_threshold_of_file_is_never_selected_on_test_images(tmp_path, split, files, expected):
    images = tuple(replace(build_image([BOX], name=f'{name}/1.jpg'), split=name) for name in ('val', 'test'))
    records = [build_record(file, score=0.8 if file.startswith('val') else 0.1) for file in files]
    (tmp_path / 'p.json').write_text(json.dumps(records))
    assert select_file_threshold(tmp_path / 'p.json', Dataset('/field', 'yolo', CLASSES, images), split) == expected
