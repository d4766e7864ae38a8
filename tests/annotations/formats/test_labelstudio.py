"""The conventions of Label Studio's exports. Every image is 200x100."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mmagri.annotations.parsing.masks import enclose_brush_mask
from mmagri.annotations.reader import read_dataset
from tests.annotations.exports import EXPECTED_OBJECTS, EXPORTS, IMAGE, build_coco, build_images, format_csv
from tests.annotations.queries import get_error_message, list_objects, list_problems
from tests.annotations.test_orientation import encode_oriented_jpeg

SIZE = dict(original_width=200, original_height=100)
BOX = dict(x=20, y=20, width=20, height=60)
WEED = dict(id='r', value=BOX | {'rectanglelabels': ['weed']}, **SIZE)
CROP = dict(id='r', value=BOX | {'rectanglelabels': ['crop']}, **SIZE)
INFO = {'info': {'contributor': 'Label Studio'}}


def encode_brush(mask):
    """Encode a mask as RGBA in ``rle-pack``, with 8-bit values and 16-bit run lengths."""
    values = np.repeat(mask.ravel().astype(int) * 255, 4).tolist()
    bits = f'{len(values):032b}{7:05b}' + '1111' * 4
    for value, run in itertools.groupby(values):
        bits += f'100{len(list(run)) - 1:016b}{value:08b}'
    return [int(bits[start : start + 8].ljust(8, '0'), 2) for start in range(0, len(bits), 8)]


def build_task_files(*annotations, **fields):
    return {'b.jpg': IMAGE, 'c.json': json.dumps([dict(data={'image': 'b.jpg'}, annotations=annotations, **fields)])}


def build_coco_export(keys, **fields):
    return json.loads(build_coco(keys, **fields)) | INFO


@given(arrays(bool, st.tuples(st.integers(1, 6), st.integers(1, 6))).filter(np.any))
def test_brush_box_encloses_the_painted_pixels(mask):
    rows, columns = np.nonzero(mask)
    expected = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
    assert enclose_brush_mask(encode_brush(mask), *mask.shape[::-1]).box_xyxy == expected


@pytest.mark.parametrize(
    'results',
    [
        [
            SIZE
            | dict(value=dict(rle=encode_brush(np.pad(np.ones((60, 40)), ((20, 20), (40, 120)))), brushlabels=['weed']))
        ],
        [
            SIZE
            | dict(
                value=dict(
                    vertices=[dict(x=20, y=20), dict(x=40, y=30), dict(x=25, y=80)], closed=True, vectorlabels=['weed']
                )
            )
        ],
        [SIZE | dict(value=dict(x=30, y=50, radiusX=15, radiusY=20, rotation=90, ellipselabels=['weed']))],
        [SIZE | dict(id='r', value=BOX), SIZE | dict(id='r', value=BOX | {'choices': ['weed']})],
        [dict(value=WEED['value'])],
        [WEED, dict(type='relation', from_id='r', to_id='r'), dict(value={'choices': ['wet']})],
    ],
    ids=['brush', 'vector', 'ellipse', 'choice', 'no_size', 'other_results'],
)
def test_region_becomes_its_bounding_box(create_dataset, results):
    dataset = read_dataset(create_dataset(build_task_files(dict(result=results))))
    assert list_objects(dataset) == EXPECTED_OBJECTS[1:] and not dataset.problems


def test_bezier_segment_extends_the_box(create_dataset):
    vertices = [
        dict(x=20, y=80, isBezier=True, controlPoint2=dict(x=20, y=0)),
        dict(x=40, y=80, isBezier=True, controlPoint1=dict(x=40, y=0)),
    ]
    results = [SIZE | dict(value=dict(vertices=vertices, closed=True, vectorlabels=['weed']))]
    assert list_objects(read_dataset(create_dataset(build_task_files(dict(result=results))))) == EXPECTED_OBJECTS[1:]


def test_keypoint_belongs_to_its_parent_region(create_dataset):
    keypoint = SIZE | dict(id='k', parentID='r', value=dict(x=30, y=30, width=0.3, keypointlabels=['stem']))
    dataset = read_dataset(create_dataset(build_task_files(dict(result=[keypoint, WEED]))))
    assert dataset.classes == ('weed',) and dataset.images[0].instances.keypoints[0].tolist() == [[60, 30, 2]]


@pytest.mark.parametrize(
    'annotations',
    [
        [dict(result=[WEED]), dict(result=[WEED])],
        [dict(result=[WEED], ground_truth=True), dict(result=[CROP])],
        [dict(result=[WEED]), dict(result=[CROP], was_cancelled=True), dict(result=[], last_action='rejected')],
    ],
)
def test_reads_the_one_valid_annotation(create_dataset, annotations):
    dataset = read_dataset(create_dataset(build_task_files(*annotations, predictions=[dict(result=[CROP])])))
    assert list_objects(dataset) == EXPECTED_OBJECTS[1:] and not dataset.problems


@pytest.mark.parametrize('second_result', [[CROP], []])
def test_rejects_annotators_who_disagree(create_dataset, second_result):
    files = build_task_files(dict(result=[WEED]), dict(result=second_result))
    assert 'b.jpg: has different labels in two records of c.json' in get_error_message(create_dataset(files))


@pytest.mark.parametrize('annotation_id', [None, 2])
@pytest.mark.parametrize('suffix', ['json', 'csv'])
def test_task_is_background_only_if_it_was_submitted(create_dataset, suffix, annotation_id):
    header, regions = ['annotation_id', 'annotator', 'image', 'label'], [WEED['value'] | SIZE]
    if suffix == 'csv':
        text = format_csv([header, [1, 1, 'b.jpg', json.dumps(regions * 1500)], [annotation_id, '', 'a.jpg', '']])
    else:
        text = json.dumps(
            [dict(annotation_id=1, image='b.jpg', label=regions), dict(annotation_id=annotation_id, image='a.jpg')]
        )
    dataset = read_dataset(create_dataset(build_images() | {f'c.{suffix}': text}))
    assert list_objects(dataset) == EXPECTED_OBJECTS[1:] + [[]] * bool(annotation_id)
    assert (('unlisted', 'a.jpg') in list_problems(dataset)) == (annotation_id is None)


def test_empty_coco_and_yolo_tasks_are_not_background(create_dataset):
    document = build_coco_export('b')
    document['images'].append(dict(id=7, file_name='a.jpg'))
    yolo_files = EXPORTS['yolo-labelstudio'] | {'labels/0a1b2c3d-a.txt': ''}
    yolo_files['notes.json'] = json.dumps(json.loads(yolo_files['notes.json']) | INFO)
    for files in (build_images() | {'result.json': json.dumps(document)}, yolo_files):
        dataset = read_dataset(create_dataset(files))
        assert list_objects(dataset) == EXPECTED_OBJECTS[1:]
        assert [kind for kind, _ in list_problems(dataset)] == ['unlisted']


def test_yolo_ids_come_from_notes(create_dataset):
    notes = json.dumps({'categories': [{'id': 1, 'name': 'weed'}, {'id': 0, 'name': 'crop'}]})
    files = EXPORTS['yolo-labelstudio'] | {'classes.txt': 'weed\ncrop\n', 'notes.json': notes}
    assert list_objects(read_dataset(create_dataset(files))) == EXPECTED_OBJECTS


@pytest.mark.parametrize(
    ('fields', 'expected'),
    [({}, (40, 20, 80, 80)), (dict(segmentation=[[40, 20, 80, 30, 50, 80]]), (20, 40, 40, 160))],
)
def test_coco_export_of_rotated_image_is_in_the_oriented_frame(create_dataset, fields, expected):
    """The polygon spans 20% to 40% of the width and 20% to 80% of the height of the 100x200 oriented image."""
    files = {'b.jpg': encode_oriented_jpeg(6), 'result.json': json.dumps(build_coco_export('b', **fields))}
    assert list_objects(read_dataset(create_dataset(files))) == [[('weed', *expected)]]
