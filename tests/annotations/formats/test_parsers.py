import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.annotations.parsing.shapes import Shape
from mmagri.annotations.preparation import prepare_for_scoring
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import DataError
from tests.annotations.exports import (
    EXPECTED_OBJECTS,
    IMAGE,
    build_coco,
    build_images,
    build_via,
    build_voc,
)
from tests.annotations.queries import get_error_message, list_objects

COCO_POLYGON = build_coco('b', file_name='a.jpg', segmentation=[[40, 20, 50, 30], [80, 80]]).replace(
    '[40, 20, 40, 60]', '[]'
)

ROTATED_REGION = dict(x=40, y=20, width=30, height=40, rotation=90, original_width=200, original_height=100)


def wrap_in_voc(shape):
    return 'a.xml', f'<annotation><object><name>weed</name>{shape}</object></annotation>'


def wrap_in_cvat(shape):
    return 'c.xml', f'<annotations><image name="a.jpg"><{shape} label="weed"/></image></annotations>'


def test_via_rejects_ambiguous_class_attribute(create_dataset):
    files = build_images() | {'via.json': json.dumps(build_via(lambda name: {'plant': name, 'stage': '2'}))}
    with pytest.raises(DataError, match="rename the class attribute to 'class'"):
        prepare_for_scoring(create_dataset(files))


def test_coco_accepts_string_ids_and_concatenated_documents(create_dataset):
    text = build_coco('a').replace('"image_id": 0', '"image_id": "0"') + '\n' + build_coco('b')
    assert list_objects(read_dataset(create_dataset(build_images() | {'.all.json': text}))) == EXPECTED_OBJECTS


@pytest.mark.parametrize(
    'labels', [{'a.json': build_coco('a', iscrowd=1)}, {'a.xml': build_voc('a', object_xml='<difficult>1</difficult>')}]
)
def test_crowd_and_difficult_boxes_are_ignored(create_dataset, labels):
    assert read_dataset(create_dataset({'a.jpg': IMAGE} | labels)).images[0].ignored.tolist() == [True, True]


@pytest.mark.parametrize(
    ('old', 'new', 'cause'),
    [
        ('"category_id": 2', '"category_id": 9', 'annotation 2: category id 9 is not among'),
        ('"id": 1, "file', '"id": 0, "file', "image 2: 'a.jpg' and 'b.jpg' have the same id"),
        ('"image_id": 1, ', '', "annotation 3: the field 'image_id' is missing"),
        ('[20, 10, 40, 40]', '[20, 10]', 'annotation 1: bbox must be four numbers'),
    ],
)
def test_invalid_coco_record_error_names_its_index(create_dataset, old, new, cause):
    assert f'all.json: {cause}' in get_error_message(
        create_dataset(build_images() | {'all.json': build_coco('ab').replace(old, new)})
    )


@pytest.mark.parametrize(
    ('file', 'text'),
    [
        wrap_in_voc('<robndbox><cx>60</cx><cy>50</cy><w>60</w><h>40</h><angle>1.5708</angle></robndbox>'),
        wrap_in_voc('<polygon><x1>40</x1><y1>20</y1><x2>80</x2><y2>80</y2></polygon>'),
        wrap_in_cvat('box xtl="30" ytl="30" xbr="90" ybr="70" rotation="90"'),
        wrap_in_cvat('ellipse cx="60" cy="50" rx="30" ry="20" rotation="90"'),
        wrap_in_cvat('polygon points="40,20;80,30;50,80"'),
        wrap_in_cvat('mask left="40" top="20" width="40" height="60"'),
        ('c.json', COCO_POLYGON),
        ('a.json', json.dumps({'shapes': [dict(label='weed', shape_type='mask', points=[[40, 20], [79, 79]])]})),
        (
            'c.json',
            json.dumps([dict(image='a.jpg', annotation_id=1, label=[ROTATED_REGION | {'rectanglelabels': ['weed']}])]),
        ),
        ('c.csv', 'image,class,x_center,y_center,width,height\na.jpg,weed,0.3,0.5,0.2,0.6\n'),
    ],
)
def test_other_shapes_become_bounding_boxes(create_dataset, file, text):
    assert list_objects(read_dataset(create_dataset({'a.jpg': IMAGE, file: text}))) == EXPECTED_OBJECTS[1:]


@given(st.floats(1, 99), st.floats(1, 99), st.floats(-360, 360), st.booleans())
def test_rotated_shape_has_tight_bounding_box(width, height, degrees, ellipse):
    unit_outline = (
        np.exp(1j * np.linspace(0, 2 * np.pi, 4001)) if ellipse else np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    )
    outline = (unit_outline.real * width + 1j * unit_outline.imag * height) / 2 * np.exp(1j * np.radians(degrees)) + (
        7 + 9j
    )
    expected = outline.real.min(), outline.imag.min(), outline.real.max(), outline.imag.max()
    assert Shape.from_center(7, 9, width, height, degrees, ellipse).box_xyxy == pytest.approx(expected, abs=1e-3)


def test_csv_rejects_unknown_class_column(create_dataset):
    assert "of ['art']" in get_error_message(
        create_dataset(build_images() | {'c.csv': 'file,xmin,ymin,xmax,ymax,Art\na.jpg,1,1,9,9,Mais\n'})
    )


@pytest.mark.parametrize(
    'row', ['a.jpg,4e1,20,80,80,weed,', 'a.jpg;40,0;20,0;80,0;80,0;weed', 'a.jpg|40|20|80|80|weed']
)
def test_csv_without_header_accepts_spreadsheet_variants(create_dataset, row):
    assert list_objects(read_dataset(create_dataset({'a.jpg': IMAGE, 'c.csv': row}))) == EXPECTED_OBJECTS[1:]
