"""Two sources of one fact that disagree are rejected, and those that agree are read."""

import json

import pytest

from mmagri.annotations.reader import read_dataset
from tests.annotations.exports import (
    EXPECTED_OBJECTS,
    EXPORTS,
    FLAT_YOLO,
    IMAGE,
    YOLO_TREE,
    build_coco,
    build_images,
    build_labelme,
    build_voc,
)
from tests.annotations.queries import get_error_message, list_objects

TRIANGLE = build_coco('b', segmentation=[[40, 20, 80, 30, 50, 80]])
VOC_POLYGON = '<polygon><x1>140</x1><y1>20</y1><x2>180</x2><y2>30</y2><x3>150</x3><y3>80</y3></polygon>'


def build_two_record_files(second_bbox):
    document = json.loads(build_coco('bb'))
    document['annotations'][1]['bbox'] = second_bbox
    return {'b.jpg': IMAGE, 'c.json': json.dumps(document)}


def replace_bbox(bbox):
    return {'b.jpg': IMAGE, 'c.json': TRIANGLE.replace('[40, 20, 40, 60]', bbox)}


@pytest.mark.parametrize(
    ('files', 'cause'),
    [
        (YOLO_TREE | {'labels/val/classes.txt': 'weed\ncrop'}, "names id 0 'weed', but set.yaml names it 'crop'"),
        (YOLO_TREE | {'obj.names': 'crop\ndock'}, "obj.names: names id 1 'dock', but set.yaml names it 'weed'"),
        (FLAT_YOLO | {'obj.names': 'weed\ncrop'}, "but classes.txt names it 'crop'"),
        (FLAT_YOLO | {'classes.txt': '# plants\ncrop\nweed'}, "the line '# plants' may be a comment"),
        (FLAT_YOLO | {'classes.txt': 'Class names\ncrop\nweed'}, "the line 'Class names' may be a comment"),
        (FLAT_YOLO | {'classes.txt': '0: crop\n1: weed\n1: dock'}, "has 1 twice, as 'weed' and as 'dock'"),
        (FLAT_YOLO | {'data.yaml': 'names: {0: crop, 1: weed, 01: dock}'}, "has 1 twice, as 'weed' and as 'dock'"),
        (FLAT_YOLO | {'data.yaml': 'names: [crop, weed]\nnames: [weed, crop]'}, 'data.yaml'),
        (
            {'b.jpg': IMAGE, 'b.json': build_labelme('b').replace('"label"', '"label": "crop", "label"')},
            "'label' twice",
        ),
        ({'b.jpg': IMAGE, 'b.xml': build_voc('b', object_xml='<name>crop</name>')}, "as 'weed' and as 'crop'"),
        ({'b.jpg': IMAGE, 'b.xml': build_voc('b', object_xml=VOC_POLYGON)}, 'bndbox spans (40, 20) to (80, 80), but'),
        (replace_bbox('[40, 20, 80, 80]'), 'so bbox has two corners'),
        (replace_bbox('[60, 50, 40, 60]'), 'so bbox has center and size'),
        (replace_bbox('[120, 20, 40, 60]'), 'but its polygon spans (40, 20) to (80, 80)'),
        (build_two_record_files([42, 21, 40, 60]), 'b.jpg: has different labels in two records of c.json'),
        (
            {
                'b.jpg': IMAGE,
                'c.csv': 'file,width,height,xmin,ymin,xmax,ymax\nb.jpg,400,200,1,1,9,9\nb.jpg,200,100,2,2,9,9',
            },
            'has the size (200, 100), but (400, 200)',
        ),
    ],
)
def test_rejects_contradiction(create_dataset, files, cause):
    assert cause in get_error_message(create_dataset(files))


@pytest.mark.parametrize(
    'files',
    [
        YOLO_TREE | {'labels/val/classes.txt': 'Crop\nweed\ndock'},
        YOLO_TREE | {'classes.txt': '0\n1', 'predefined_classes.txt': 'dog\ncat'},
        YOLO_TREE | {'classes.txt': '# plants\ncrop\nweed'},
        FLAT_YOLO | {'classes.txt': '# plants\n1: weed\n0: crop'},
        build_images() | {'c.json': build_coco('ab').replace('"bbox"', '"area": 1, "area": 1, "bbox"')},
        EXPORTS['yolo-lists_without_yaml-split'] | {'test.txt': 'images/b.jpg'},
    ],
)
def test_accepts_repetition(create_dataset, files):
    dataset = read_dataset(create_dataset(files))
    assert list_objects(dataset) == EXPECTED_OBJECTS
    assert {problem.kind for problem in dataset.problems} <= {'both_sides'}


def test_records_of_different_objects_are_concatenated(create_dataset):
    dataset = read_dataset(create_dataset(build_two_record_files([120, 20, 40, 60])))
    assert list_objects(dataset) == [[('weed', 40, 20, 80, 80), ('weed', 120, 20, 160, 80)]] and not dataset.problems
