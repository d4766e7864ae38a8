"""Polygons and keypoints through the readers and writers. Every image is 200x100."""

import json

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

import mmagri
from mmagri.annotations.reader import read_dataset
from tests.annotations.exports import IMAGE, YOLO_TREE, build_coco
from tests.annotations.queries import list_objects, list_problems

TRIANGLE = [[40, 20], [80, 30], [50, 80]]
FLAT_TRIANGLE = [40, 20, 80, 30, 50, 80]
QUADRILATERAL = [[60, 20], [80, 50], [60, 80], [40, 50]]
KEYPOINTS = [[60, 30, 2], [0, 0, 0]]
EXPECTED_BOXES = [[('weed', 40, 20, 80, 80)]]
LABEL_STUDIO_REGION = dict(
    points=[[20, 20], [40, 30], [25, 80]], polygonlabels=['weed'], original_width=200, original_height=100
)
VIA_REGION = dict(
    shape_attributes=dict(name='polygon', all_points_x=[40, 80, 50], all_points_y=[20, 30, 80]),
    region_attributes={'class': 'weed'},
)
VOC_POLYGON = '<polygon><x1>40</x1><y1>20</y1><x2>80</x2><y2>30</y2><x3>50</x3><y3>80</y3></polygon>'
CVAT_POLYGON = '<polygon label="weed" points="40,20;80,30;50,80"/>'


def build_coco_files(**fields):
    return {'b.jpg': IMAGE, 'labels.json': build_coco('b', **fields)}


def build_yolo_row_files(row, config=''):
    return {'b.jpg': IMAGE, 'b.txt': row, 'data.yaml': f'names: [crop, weed]\n{config}'}


POLYGON_EXPORTS = {
    'yolo-segment': (build_yolo_row_files('1 .2 .2 .4 .3 .25 .8'), TRIANGLE),
    'yolo-segment_with_confidence': (build_yolo_row_files('1 .2 .2 .4 .3 .25 .8 .9'), TRIANGLE),
    'yolo-obb': (build_yolo_row_files('1 .3 .2 .4 .5 .3 .8 .2 .5'), QUADRILATERAL),
    'dota': (build_yolo_row_files('60 20 80 50 60 80 40 50 weed 0'), QUADRILATERAL),
    'coco': (build_coco_files(segmentation=[FLAT_TRIANGLE]), TRIANGLE),
    'coco-flat_list': (build_coco_files(segmentation=FLAT_TRIANGLE), TRIANGLE),
    'voc': ({'b.xml': f'<annotation><object><name>weed</name>{VOC_POLYGON}</object></annotation>'}, TRIANGLE),
    'cvat': ({'labels.xml': f'<annotations><image name="b.jpg">{CVAT_POLYGON}</image></annotations>'}, TRIANGLE),
    'labelme': (
        {'b.json': json.dumps({'shapes': [dict(label='weed', shape_type='polygon', points=TRIANGLE)]})},
        TRIANGLE,
    ),
    'labelstudio': (
        {'labels.json': json.dumps([dict(image='b.jpg', annotation_id=1, label=[LABEL_STUDIO_REGION])])},
        TRIANGLE,
    ),
    'via': ({'labels.json': json.dumps({'b': dict(filename='b.jpg', regions=[VIA_REGION])})}, TRIANGLE),
}
KEYPOINT_EXPORTS = {
    'yolo-visibility': build_yolo_row_files('1 .3 .5 .2 .6 .3 .3 2 0 0 0'),
    'yolo-xy_with_confidence': build_yolo_row_files('1 .3 .5 .2 .6 .3 .3 0 0 .9', 'kpt_shape: [2, 2]'),
    'coco': build_coco_files(keypoints=[60, 30, 2, 0, 0, 0]),
}


def iter_source_and_copies(root, output_directory):
    """Yield the dataset at ``root``, then its conversions to COCO and to YOLO."""
    yield read_dataset(root)
    for format_name in ('coco', 'yolo'):
        yield read_dataset(mmagri.convert(root, format_name, output_directory / format_name).data)


@pytest.mark.parametrize('name', POLYGON_EXPORTS)
def test_polygon_is_read_and_survives_conversion(create_dataset, tmp_path, capsys, name):
    files, expected = POLYGON_EXPORTS[name]
    for dataset in iter_source_and_copies(create_dataset({'b.jpg': IMAGE} | files), tmp_path):
        instances = dataset.images[0].instances
        np.testing.assert_allclose(instances.polygons[0], [expected], atol=1e-3)
        assert list_objects(dataset) == EXPECTED_BOXES and instances.keypoints is None
    assert '--to coco' not in capsys.readouterr().err


@pytest.mark.parametrize('name', KEYPOINT_EXPORTS)
def test_keypoints_are_read_and_survive_conversion(create_dataset, tmp_path, name):
    for dataset in iter_source_and_copies(create_dataset(KEYPOINT_EXPORTS[name]), tmp_path):
        instances = dataset.images[0].instances
        np.testing.assert_allclose(instances.keypoints[0], KEYPOINTS, atol=1e-3)
        assert list_objects(dataset) == EXPECTED_BOXES and instances.polygons is None
    assert 'kpt_shape:\n- 2\n- 3' in (tmp_path / 'yolo/data.yaml').read_text()


def test_box_dataset_has_no_polygons_or_keypoints(create_dataset):
    instances = read_dataset(create_dataset(YOLO_TREE)).images[0].instances
    assert instances.polygons is None and instances.keypoints is None


def test_polygons_stay_with_their_boxes_when_objects_are_dropped(create_dataset):
    rows = '0 1.2 .2 1.4 .3 1.2 .8\n0 .7 .5 .2 .2\n0 .7 .5 .2 .2\n1 .2 .2 .4 .3 .25 .8'
    instances = read_dataset(create_dataset(build_yolo_row_files(rows))).images[0].instances
    assert instances.labels.tolist() == [0, 1] and instances.polygons[0] == ()
    np.testing.assert_allclose(instances.polygons[1], [TRIANGLE])


def test_yolo_writer_clamps_polygons_and_does_not_mix_row_types(create_dataset, tmp_path):
    mmagri.convert(create_dataset(build_yolo_row_files('0 .7 .5 .2 .2\n1 -.1 .2 .4 .3 .25 .8')), 'yolo', tmp_path)
    rows = [list(map(float, line.split())) for line in (tmp_path / 'labels/train/b.txt').read_text().splitlines()]
    assert rows == [[0, 0.6, 0.4, 0.8, 0.4, 0.8, 0.6, 0.6, 0.6], [1, 0, 0.2, 0.4, 0.3, 0.25, 0.8]]


def test_split_keeps_polygons(create_dataset, tmp_path):
    files = {
        f'{index}.{suffix}': content
        for index in range(5)
        for suffix, content in (('jpg', IMAGE), ('txt', '0 .2 .2 .4 .3 .25 .8'))
    }
    dataset = read_dataset(mmagri.split(create_dataset(files), tmp_path).data)
    np.testing.assert_allclose([image.instances.polygons[0][0] for image in dataset.images], [TRIANGLE] * 5)


def test_coco_geometry_loads_in_pycocotools(create_dataset, tmp_path):
    rings = [[40, 20, 50, 20, 50, 80, 40, 80], [70, 20, 80, 20, 80, 80, 70, 80]]
    mmagri.convert(
        create_dataset(build_coco_files(segmentation=rings, keypoints=[60, 30, 2, 0, 0, 0])), 'coco', tmp_path
    )
    coco = COCO(tmp_path / 'annotations/instances.json')
    (annotation,) = coco.anns.values()
    assert coco.annToMask(annotation).sum() == 2 * 10 * 60
    assert annotation['num_keypoints'] == 1 and len(coco.cats[annotation['category_id']]['keypoints']) == 2


@pytest.mark.parametrize(
    ('format_name', 'fields', 'warning'),
    [
        ('voc', dict(segmentation=[FLAT_TRIANGLE]), 'voc cannot store polygons, so 1 objects'),
        ('voc', dict(keypoints=[60, 30, 2]), 'voc cannot store keypoints, so 1 objects'),
        ('yolo', dict(segmentation=[FLAT_TRIANGLE] * 2), 'polygons of 1 objects are dropped'),
        ('yolo', dict(segmentation=[[45, 25, 78, 30, 50, 76]]), 'polygons of 1 objects are dropped'),
        ('yolo', dict(segmentation=[FLAT_TRIANGLE], keypoints=[60, 30, 2]), 'polygons of 1 objects are dropped'),
    ],
)
def test_unsupported_geometry_is_counted_and_box_is_kept(
    create_dataset, tmp_path, capsys, format_name, fields, warning
):
    mmagri.convert(create_dataset(build_coco_files(**fields)), format_name, tmp_path)
    assert warning in capsys.readouterr().err
    assert list_objects(read_dataset(tmp_path)) == EXPECTED_BOXES


def test_yolo_writer_omits_and_counts_ignored_boxes(create_dataset, tmp_path, capsys):
    mmagri.convert(create_dataset(build_coco_files(iscrowd=1)), 'yolo', tmp_path)
    assert '1 objects' in capsys.readouterr().err and (tmp_path / 'labels/train/b.txt').read_text() == ''


@pytest.mark.parametrize(
    'fields',
    [dict(segmentation=[[1, 2, 3]]), dict(segmentation=[[None] * 6]), dict(segmentation=7), dict(keypoints='x')],
)
def test_invalid_coco_geometry_is_reported_and_box_is_kept(create_dataset, fields):
    dataset = read_dataset(create_dataset(build_coco_files(**fields)))
    assert list_objects(dataset) == EXPECTED_BOXES and list_problems(dataset) == [('bad_geometry', 'labels.json')]
    assert not dataset.problems[0].fatal


def test_keypoints_are_matched_by_name_and_keep_names_and_skeleton(create_dataset, tmp_path, capsys):
    files = {}
    for split, step in (('train', 1), ('val', -1)):
        document = json.loads(build_coco('b', keypoints=np.ravel([[60, 30, 2], [50, 70, 1]][::step]).tolist()))
        document['categories'][1] |= {'keypoints': ['tip', 'stem'][::step], 'skeleton': [[1, 2][::step]]}
        files |= {f'{split}/b.jpg': IMAGE, f'{split}/labels.json': json.dumps(document)}
    root = create_dataset(files)
    mmagri.convert(root, 'coco', tmp_path / 'coco')
    document = json.loads((tmp_path / 'coco/annotations/instances_val.json').read_text())
    assert document['annotations'][0]['keypoints'] == [60, 30, 2, 50, 70, 1]
    assert {'keypoints': ['tip', 'stem'], 'skeleton': [[1, 2]]}.items() <= document['categories'][1].items()
    mmagri.convert(root, 'yolo', tmp_path / 'yolo')
    assert 'cannot store skeletons, so 1 classes' in capsys.readouterr().err
    mmagri.convert(tmp_path / 'yolo', 'coco', tmp_path / 'back')
    assert COCO(tmp_path / 'back/annotations/instances_val.json').cats[2]['keypoints'] == ['tip', 'stem']


def test_yolo_copy_keeps_flip_indices_and_drops_outside_keypoints(create_dataset, tmp_path, capsys):
    files = build_yolo_row_files('1 .3 .5 .2 .6 .3 .3 2 1.2 .3 1', 'kpt_shape: [2, 3]\nflip_idx: [1, 0]')
    mmagri.convert(create_dataset(files), 'yolo', tmp_path)
    assert yaml.safe_load((tmp_path / 'data.yaml').read_text())['flip_idx'] == [1, 0]
    np.testing.assert_allclose(read_dataset(tmp_path).images[0].instances.keypoints[0], KEYPOINTS)
    assert '1 keypoints outside their image' in capsys.readouterr().err


def test_keypoints_file_is_joined_to_instances_file(create_dataset):
    files = {'instances_a.json': build_coco('b'), 'person_keypoints_a.json': build_coco('b', keypoints=[60, 30, 2])}
    instances = read_dataset(create_dataset(files | {'b.jpg': IMAGE})).images[0].instances
    assert instances.keypoints[0].tolist() == [[60, 30, 2]]


def test_rotated_box_becomes_polygon_and_ellipse_is_counted(create_dataset, tmp_path, capsys):
    shapes = (
        '<box label="weed" xtl="35" ytl="45" xbr="85" ybr="55" rotation="53.130102"/>'
        '<ellipse label="weed" cx="150" cy="50" rx="9" ry="9"/>'
    )
    files = {'b.jpg': IMAGE, 'labels.xml': f'<annotations><image name="b.jpg">{shapes}</image></annotations>'}
    mmagri.convert(create_dataset(files), 'coco', tmp_path)
    annotation = COCO(tmp_path / 'annotations/instances.json').anns[1]
    assert (annotation['segmentation'], annotation['area']) == ([[49, 27, 79, 67, 71, 73, 41, 33]], 500)
    assert '1 masks, ellipses' in capsys.readouterr().err
