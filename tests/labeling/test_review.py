from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

import mmagri
from mmagri.annotations.writer import write_dataset
from mmagri.core.errors import DataError
from mmagri.io.images import write_image
from mmagri.labeling.candidates import Candidates, find_intersections, get_pixel_size
from mmagri.labeling.label_errors import rank_label_errors
from mmagri.structures.boxes import box_intersection, box_iou
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances
from mmagri.structures.model_info import ModelInfo
from tests.labeling.conftest import CLASSES, SIZE, render_field

OBJECTS = [(0, 10, 20, 40, 60), (1, 100, 30, 140, 60), (0, 60, 120, 100, 150)]


def build_image(path, rows, size=SIZE, **fields):
    table = np.array(rows, np.float32).reshape(-1, 5)
    instances = Instances(table[:, 1:], table[:, 0].astype(np.int64), np.zeros(len(table), bool))
    return AnnotatedImage(path, path.name, size, size, instances, **fields)


@pytest.fixture
def data(tmp_path):
    """Every image shows ``OBJECTS``, and is named after what its labels do."""
    rows_by_name = {f'correct{index}': OBJECTS for index in range(6)} | {
        'missing': OBJECTS[1:],
        'wrong_class': [(1, *OBJECTS[0][1:]), *OBJECTS[1:]],
        'loose': [(0, 4, 12, 46, 68), *OBJECTS[1:]],
        'spurious': [*OBJECTS, (1, 140, 140, 180, 180)],
        'unlabeled_class': OBJECTS[::2],
    }
    images = []
    for seed, (name, rows) in enumerate(rows_by_name.items()):
        write_image(path := tmp_path / f'{name}.png', render_field(seed, OBJECTS))
        images.append(build_image(path, rows, unlabeled_classes=CLASSES[1:] * (name == 'unlabeled_class')))
    write_dataset(Dataset('', '', CLASSES, tuple(images)), 'coco', tmp_path / 'data')
    return tmp_path / 'data'


def test_each_kind_of_error_ranks_above_every_correct_box(predictor, data, tmp_path):
    result = mmagri.check(data, model=predictor, out=tmp_path / 'report')
    top, others = result.suspected_errors[:4], result.suspected_errors[4:]
    assert {error.kind: (Path(error.file).stem, error.box_xyxy) for error in top} == {
        'missing': ('missing', [10, 20, 40, 60]),
        'wrong_class': ('wrong_class', [10, 20, 40, 60]),
        'loose': ('loose', [4, 12, 46, 68]),
        'spurious': ('spurious', [140, 140, 180, 180]),
    }
    assert [error.suggested_box_xyxy for error in top if error.kind == 'loose'] == [[10, 20, 40, 60]]
    assert [error.suggested_class for error in top if error.kind == 'wrong_class'] == ['crop']
    assert max(error.score for error in others) < 0.02 and len(others) == result.boxes - 3
    page = (tmp_path / 'report/report.html').read_text('utf-8')
    assert 'data:image/jpeg' in page and 'weed &lt;&amp;&gt;' in page and CLASSES[1] not in page
    assert 'suspected_errors' not in mmagri.check(data)


def test_classes_that_the_model_lacks_are_not_checked(predictor, data):
    errors = mmagri.check(data, model=predictor, class_map={CLASSES[1]: 'grass'}).suspected_errors
    assert {error.class_ for error in errors} == {'crop'}
    assert {error.kind for error in errors[:2]} == {'missing', 'loose'}
    with pytest.raises(DataError, match='--class-map'):
        mmagri.check(data, model=predictor, class_map=dict.fromkeys(CLASSES, 'plant'))


def test_model_without_detections_still_gives_a_ranking(predictor, data, monkeypatch):
    monkeypatch.setattr(predictor, 'detect', lambda images, _: [mmagri.Detections.empty(CLASSES)] * len(images))
    result = mmagri.check(data, model=predictor)
    assert len(result.suspected_errors) == result.boxes and result.suspected_errors[0].score < 0.1


def rank_one_image(labels_xyxy, detections_xyxy, ignored_count=0):
    image = build_image(Path('a.png'), np.insert(labels_xyxy, 0, 0, axis=1), 3000)
    image = replace(image, instances=replace(image.instances, ignored=np.arange(len(labels_xyxy)) < ignored_count))
    count = len(detections_xyxy)
    return rank_label_errors(
        [image], ['a'], [Candidates(detections_xyxy, np.full((count, 1), 0.8), np.zeros(count))], [1]
    )


def test_pixel_noise_of_tiny_boxes_ranks_below_a_loose_box_of_higher_iou():
    rng = np.random.default_rng(0)
    corners = np.array(list(product(range(100, 2100, 100), repeat=2)), float)
    sizes = np.where(np.arange(len(corners)) % 2, 4, 60)[:, None]
    objects = np.hstack([corners, corners + sizes])
    labels = objects + rng.normal(0, 0.8, objects.shape).clip(-1.7, 1.7)
    labels[0] = objects[0] + (-9, -9, 9, 9)  # IoU 0.59
    assert (np.diag(box_iou(labels, objects)) < 0.59).sum() > 50
    first = rank_one_image(labels, objects)[0]
    assert (first.kind, first.box_xyxy) == ('loose', labels[0].tolist())


def test_one_object_supports_one_box_and_a_crowd_hides_missing_boxes():
    objects = np.array([[100 * index, 0, 100 * index + 50, 50] for index in range(1, 21)], float) + 10
    crowd, duplicate = [100, 0, 400, 100], objects[-1] + (3, 2, 4, -3)
    errors = rank_one_image(np.vstack([crowd, objects[3:], duplicate]), objects, ignored_count=1)
    assert (errors[0].kind, errors[0].box_xyxy) == ('spurious', duplicate.tolist())
    assert len(errors) == 18


def test_sparse_intersections_equal_the_dense_matrix():
    corners = np.random.default_rng(0).uniform(0, 500, (2, 700, 2))
    first, second = np.concatenate([corners, corners + 30], axis=2)
    rows, columns, areas = find_intersections(first, second)
    matrix = np.zeros((700, 700))
    matrix[rows, columns] = areas
    np.testing.assert_array_equal(matrix, box_intersection(first, second))


def test_pixel_size_of_a_portrait_image_is_the_same_for_a_landscape_export():
    info = ModelInfo('export', CLASSES, (160, 256), 32, tile_input_size=256)
    assert get_pixel_size(info, replace(build_image(Path('a.png'), []), width=720, height=1280)) == 5
