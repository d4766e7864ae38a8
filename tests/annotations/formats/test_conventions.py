"""The conventions of LabelMe, VIA, Supervisely, KITTI and DOTA. Every image is 200x100."""

import base64
import io
import json
import zlib

import numpy as np
import pytest
from PIL import Image

from mmagri.annotations.reader import read_dataset
from tests.annotations.exports import EXPECTED_OBJECTS, EXPORTS, IMAGE
from tests.annotations.queries import get_error_message, list_objects, list_problems

KITTI_SUFFIX = '0 0 -1 40 20 80 80' + ' -1' * 7
DOTA_CORNERS = '60 20 80 50 60 80 40 50'


def encode_bitmap():
    """Return a Supervisely bitmap of 40x60 opaque pixels inside a transparent border of 2 pixels."""
    image, buffer = Image.fromarray(np.pad(np.ones((60, 40), np.uint8), 2)), io.BytesIO()
    image.putpalette([0, 0, 0, 255, 255, 255])
    image.save(buffer, 'png', transparency=0)
    return base64.b64encode(zlib.compress(buffer.getvalue())).decode()


def build_via3_files(shape, value='1'):
    project = {
        'attribute': {'1': {'aname': 'plant', 'options': {'0': 'crop', '1': 'weed'}}},
        'file': {'1': {'fname': 'a.jpg'}},
        'view': {'1': {'fid_list': ['1']}},
        'metadata': {'m': dict(vid='1', z=[], xy=shape, av={'1': value})},
    }
    return {'a.jpg': IMAGE, 'project.json': json.dumps(project)}


def test_labelme_group_is_one_object_with_its_polygons_and_keypoints(create_dataset):
    shapes = [
        dict(label='weed', group_id=0, points=[[40, 20], [50, 20], [45, 80]]),
        dict(label='stem', group_id=0, shape_type='point', points=[[60, 30]]),
        dict(label='weed', group_id=0, points=[[70, 20], [80, 20], [75, 60]]),
        dict(label='_background_', group_id=0, points=[[0, 0], [9, 0], [9, 9]]),
    ]
    dataset = read_dataset(create_dataset({'a.jpg': IMAGE, 'a.json': json.dumps({'shapes': shapes})}))
    instances = dataset.images[0].instances
    assert list_objects(dataset) == EXPECTED_OBJECTS[1:] and dataset.classes == ('weed',)
    assert len(instances.polygons[0]) == 2 and instances.keypoints[0].tolist() == [[60, 30, 2]]


def test_via_circle_through_three_points(create_dataset):
    dataset = read_dataset(create_dataset(build_via3_files([9, 90, 50, 78, 74, 60, 20])))
    assert list_objects(dataset) == [[('weed', 30, 20, 90, 80)]]


def test_via_rejects_two_checked_classes(create_dataset):
    assert "got ['crop', 'weed']" in get_error_message(create_dataset(build_via3_files([2, 1, 1, 9, 9], '0,1')))


@pytest.mark.parametrize(
    'objects',
    [
        [dict(geometryType='bitmap', bitmap=dict(origin=[38, 18], data=encode_bitmap()))],
        [dict(geometryType='polygon', points=dict(exterior=[[40, 20], [80, 30], [50, 80]], interior=[]))],
        [dict(geometryType='oriented_bbox', points=[[30, 30], [89, 69]], angle=np.pi / 2)],
        [
            dict(
                geometryType='graph',
                nodes=dict(a=dict(loc=[40, 20]), b=dict(loc=[80, 80]), c=dict(loc=[1, 1], disabled=True)),
            )
        ],
        [dict(instance='x', points=dict(exterior=box)) for box in ([[40, 20], [50, 30]], [[70, 70], [79, 79]])],
    ],
    ids=['bitmap', 'polygon', 'oriented_bbox', 'graph', 'binding'],
)
def test_supervisely_object_becomes_its_bounding_box(create_dataset, objects):
    document = dict(size=dict(width=200, height=100), objects=[item | {'classTitle': 'weed'} for item in objects])
    files = {'ds/img/a.jpg': IMAGE, 'ds/ann/a.jpg.json': json.dumps(document)}
    assert list_objects(read_dataset(create_dataset(files))) == EXPECTED_OBJECTS[1:]


def test_kitti_dont_care_region_is_ignored_for_every_class(create_dataset):
    rows = f'sugar beet {KITTI_SUFFIX} 1.0\nweed {KITTI_SUFFIX}\nDontCare -1 -1 -10 1 2 9 8{" -1" * 7}\n'
    dataset = read_dataset(create_dataset({'image_2/a.png': IMAGE, 'label_2/a.txt': rows}))
    (image,) = dataset.images
    assert dataset.classes == ('sugar beet', 'weed') and image.labels.tolist() == [0, 1, 0, 1]
    assert image.boxes_xyxy[image.ignored].tolist() == [[1, 2, 9, 8]] * 2


def test_kitti_other_camera_and_testing_images_are_excluded(create_dataset):
    extra_images = {
        f'{directory}/{key}.png': IMAGE for directory in ('training/image_3', 'testing/image_2') for key in 'ab'
    }
    files = EXPORTS['kitti-benchmark-split'] | extra_images | {'ImageSets/test.txt': 'a\nb\n'}
    dataset = read_dataset(create_dataset(files))
    assert list_objects(dataset) == EXPECTED_OBJECTS and [image.split for image in dataset.images] == ['train', 'val']
    assert sorted(list_problems(dataset)) == [('unlisted', name) for name in sorted(extra_images)]


@pytest.mark.parametrize(('suffix', 'ignored'), [('', False), (' 0', False), (' 1', True), (' 2', True)])
@pytest.mark.parametrize('format_name', [None, 'yolo'])
def test_dota_difficult_flag_and_header_only_file(create_dataset, suffix, ignored, format_name):
    header = 'imagesource:GF\ngsd:null\n'
    files = {'images/a.png': IMAGE, 'images/b.png': IMAGE, 'labelTxt/b.txt': header}
    files['labelTxt/a.txt'] = f'{header}{DOTA_CORNERS} weed{suffix}\n'
    dataset = read_dataset(create_dataset(files), format_name)
    assert list_objects(dataset) == [*EXPECTED_OBJECTS[1:], []] and dataset.images[0].ignored.tolist() == [ignored]


@pytest.mark.parametrize(
    ('directory', 'row', 'cause'),
    [
        ('label_2', 'weed 0 0 0 40 20 80', 'has 7 values'),
        ('labelTxt', f'{DOTA_CORNERS} weed 0.9', 'the difficult flag'),
    ],
)
def test_invalid_row_error_names_file_and_line(create_dataset, directory, row, cause):
    files = {'images/a.png': IMAGE, f'{directory}/a.txt': f'\n{row}'}
    assert f'{directory}/a.txt: line 2: {cause}' in get_error_message(create_dataset(files))
