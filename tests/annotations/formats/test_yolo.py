import pytest

from mmagri.annotations.preparation import prepare_for_scoring
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import DataError
from tests.annotations.exports import (
    EXPECTED_OBJECTS,
    EXPORTS,
    IMAGE,
    VAL_LABEL_FILE,
    YOLO_TREE,
    build_images,
    build_yolo,
)
from tests.annotations.queries import get_error_message, list_objects, list_problems


def test_cottonweed_ids_map_to_published_names(create_dataset):
    dataset = read_dataset(create_dataset({'weedImages/a.jpg': IMAGE, 'annotation_YOLO_txt/a.txt': '2 .5 .5 .2 .2'}))
    assert list_objects(dataset) == [[('Purslane', 80, 40, 120, 60)]]


def test_rejects_two_dataset_configs(create_dataset):
    files = EXPORTS['yolo-ultralytics-split'] | {'other.yaml': 'train: images/val\nval: images/train\nnames: [a, b]'}
    with pytest.raises(DataError, match=r'other\.yaml, set\.yaml'):
        read_dataset(create_dataset(files))


def test_rejects_mistyped_split_path(create_dataset):
    files = EXPORTS['yolo-ultralytics-split'] | {'set.yaml': 'train: images/train\nval: images/vall\nnames: [a, b]'}
    with pytest.raises(DataError, match="val is 'images/vall', which does not exist"):
        prepare_for_scoring(create_dataset(files))


def test_follows_existing_external_path_and_warns(create_dataset):
    files = EXPORTS['yolo-ultralytics-split']
    other_root = create_dataset(files)
    dataset = read_dataset(
        create_dataset(files | {'set.yaml': files['set.yaml'].replace('path: .', f'path: {other_root}')})
    )
    assert all(image.path.is_relative_to(other_root) for image in dataset.images)
    assert set(list_problems(dataset)) == {('elsewhere', 'set.yaml')}


def test_yaml_class_names_remain_strings(create_dataset):
    assert read_dataset(create_dataset(YOLO_TREE | {'set.yaml': 'names: [no, 007]'})).classes == ('no', '007')


def test_classes_default_to_ids_without_class_list(create_dataset):
    dataset = read_dataset(create_dataset(build_images() | {'a.txt': '10 .5 .5 .1 .1', 'b.txt': '2 .5 .5 .1 .1'}))
    assert dataset.classes == ('2', '10') and list_problems(dataset) == [('no_names', '.')]


@pytest.mark.parametrize(
    'text',
    [
        *(
            '\ufeff1 0.3 0.5 0.2 0.6\r\n',
            '\n\n1\t0.3\t0.5  0.2\t0.6 \n\n',
            '1.0 .3 .5 2e-1 .6',
            '1 0.3 0.5 0.2 0.6 0.87',
        ),
        *('1 .2 .5 .3 .2 .4 .8', '1 .3 .2 .4 .5 .3 .8 .2 .5', '1 .3 .2 .4 .5 .3 .8 .2 .5 0.9'),
        'class x_center y_center width height\n1 0.3 0.5 0.2 0.6',
        '1 0.3 0.5 0.2 0.6\r\n'.encode('utf-16'),
    ],
)
@pytest.mark.parametrize('has_split_paths', [True, False])
def test_accepts_row_variants(create_dataset, text, has_split_paths):
    files = {name: content for name, content in YOLO_TREE.items() if name != VAL_LABEL_FILE} | {
        'labels/val/b.TXT': text
    }
    dataset = read_dataset(create_dataset(files if has_split_paths else files | {'set.yaml': 'names: [crop, weed]'}))
    assert list_objects(dataset) == EXPECTED_OBJECTS and not dataset.problems


def test_kpt_shape_distinguishes_keypoints_from_polygon(create_dataset):
    files = YOLO_TREE | {
        'set.yaml': YOLO_TREE['set.yaml'] + 'kpt_shape: [2, 2]',
        VAL_LABEL_FILE: '1 .3 .5 .2 .6 .3 .3 .3 .7',
    }
    assert list_objects(read_dataset(create_dataset(files))) == EXPECTED_OBJECTS
    assert list_objects(read_dataset(create_dataset(files) / 'labels/val')) == EXPECTED_OBJECTS[1:]


@pytest.mark.parametrize('points', [' .3 .4 2', ' .3 .4 1.000000 0 0 0'])
def test_detects_keypoints_by_visibility_flags(create_dataset, points):
    files = build_images() | {f'{key}.txt': build_yolo(key).replace('\n', f'{points}\n') for key in 'ab'}
    assert list_objects(read_dataset(create_dataset(files | {'classes.txt': 'crop\nweed'}))) == EXPECTED_OBJECTS


def test_polygon_on_image_border_is_not_keypoints(create_dataset):
    dataset = read_dataset(create_dataset(YOLO_TREE | {VAL_LABEL_FILE: '1 .2 .2 .4 .2 .4 .8 0 .8 .1 1'}))
    assert list_objects(dataset)[1] == [('weed', 0, 20, 80, 100)]


@pytest.mark.parametrize(
    ('row', 'cause'),
    [
        ('2 .5 .5 .1 .1', 'class id 2 has no name'),
        ('-1 .5 .5 .1 .1', 'the class id must be a non-negative integer, got -1'),
        ('1 60 50 40 60', 'the coordinates are in pixels'),
        ('1 0,3 0,5 0,2 0,6', 'the numbers have decimal commas'),
        ('1,0.3,0.5,0.2,0.6', 'the values are separated by commas'),
        ('1 .3 .5 .2', 'has 4 values'),
        ('1 nan .5 .2 .6', "expected a number, got 'nan'"),
    ],
)
@pytest.mark.parametrize('config_text', [YOLO_TREE['set.yaml'], 'names: [crop, weed]'])
def test_invalid_row_error_names_file_line_and_cause(create_dataset, row, cause, config_text):
    assert f'{VAL_LABEL_FILE}: line 2: {cause}' in get_error_message(
        create_dataset(YOLO_TREE | {VAL_LABEL_FILE: f'\n{row}', 'set.yaml': config_text})
    )


def test_rejects_corner_coordinates(create_dataset):
    rows = ''.join(f'0 .1{i} .2 .7 .9\n' for i in range(10))
    assert 'two corners' in get_error_message(
        create_dataset(YOLO_TREE | {VAL_LABEL_FILE: rows, 'labels/train/a.txt': rows})
    )


def test_rejects_header_that_names_corners(create_dataset):
    files = YOLO_TREE | {VAL_LABEL_FILE: 'class xmin ymin xmax ymax\n1 .2 .2 .4 .8'}
    assert "line 1: expected a number, got 'xmin'" in get_error_message(create_dataset(files))


def test_dataset_config_selects_labels_converted_from_dota(create_dataset):
    dataset = read_dataset(create_dataset(YOLO_TREE | {'labels/val_original/b.txt': '1 1 9 1 9 9 1 9 weed 0'}))
    assert dataset.format == 'yolo' and list_objects(dataset) == EXPECTED_OBJECTS and not dataset.problems


@pytest.mark.parametrize('has_keypoints', [True, False])
def test_distinguishes_unflagged_keypoints_from_rotated_boxes(create_dataset, has_keypoints):
    boxes = [(x, 50, x + 20, 70) for x in range(20, 180, 20)]
    rows = [
        [(x1 + 10, 60), (20, 20), (x1 + 5, 55), (x2, y2)]
        if has_keypoints
        else [(x1, 60), (x1 + 10, y1), (x2, 60), (x1 + 10, y2)]
        for x1, y1, x2, y2 in boxes
    ]
    text = ''.join(f'0 {" ".join(f"{x / 200} {y / 100}" for x, y in row)}\n' for row in rows)
    dataset = read_dataset(create_dataset({'a.jpg': IMAGE, 'a.txt': text}))
    assert list_objects(dataset) == [[('0', *box) for box in boxes]]
    assert (dataset.images[0].instances.keypoints is not None) == has_keypoints
