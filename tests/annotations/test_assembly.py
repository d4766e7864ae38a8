import json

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
    build_coco,
    build_images,
    build_labelme,
    build_yolo,
)
from tests.annotations.queries import get_error_message, list_objects, list_problems


def test_rejects_conflicting_label_files(create_dataset):
    with pytest.raises(DataError, match=r'different labels in new\.json and old\.json'):
        prepare_for_scoring(
            create_dataset(
                build_images() | {'old.json': build_coco('ab'), 'new.json': build_coco('ab').replace('weed', 'dock')}
            )
        )


def test_rejects_normalized_coordinates_in_pixel_format(create_dataset):
    document = json.loads(build_coco('ab'))
    for annotation in document['annotations']:
        annotation['bbox'] = [value / 200 for value in annotation['bbox']]
    assert 'the coordinates are fractions' in get_error_message(
        create_dataset(build_images() | {'all.json': json.dumps(document)})
    )


def test_clips_boxes_and_reports_dropped_boxes(create_dataset):
    rows = ['1 1 .5 .2 .2', '1 1.5 .5 .2 .2', '1 .5 .5 0 .2', '1 1 .5 .2 .2']
    dataset = read_dataset(create_dataset(YOLO_TREE | {VAL_LABEL_FILE: '\n'.join(rows)}))
    assert list_objects(dataset)[1] == [('weed', 180, 40, 200, 60)]
    assert sorted(list_problems(dataset)) == [
        ('duplicate_box', VAL_LABEL_FILE),
        ('no_area', VAL_LABEL_FILE),
        ('outside', VAL_LABEL_FILE),
    ]


@pytest.mark.parametrize('config_text', [YOLO_TREE['set.yaml'], 'names: [crop, weed]'])
def test_reports_missing_labels_and_missing_images(create_dataset, config_text, capsys):
    files = YOLO_TREE | {'images/val/c.jpg': IMAGE, 'labels/val/d.txt': build_yolo('a'), 'set.yaml': config_text}
    dataset = prepare_for_scoring(create_dataset(files))
    assert list_objects(dataset) == [*EXPECTED_OBJECTS, []] and len(dataset.get_split('val')) == 2
    assert sorted(list_problems(dataset)) == [('no_image', 'labels/val/d.txt'), ('no_label', 'images/val/c.jpg')]
    assert 'used as background (1):\n  images/val/c.jpg' in capsys.readouterr().err


def test_skips_and_reports_shape_without_class(create_dataset):
    dataset = read_dataset(
        create_dataset(
            build_images() | {'a.json': build_labelme('a').replace('"crop"', 'null'), 'b.json': build_labelme('b')}
        )
    )
    assert list_objects(dataset) == [EXPECTED_OBJECTS[0][1:], EXPECTED_OBJECTS[1]] and list_problems(dataset) == [
        ('no_class', 'a.json')
    ]


@pytest.mark.parametrize('name', ['yolo-darknet-split', 'yolo-lists_without_yaml-split', 'voc-devkit-split'])
def test_excludes_and_reports_unlisted_image(create_dataset, name):
    files = EXPORTS[name]
    extra = {file.replace('/a.', '/c.'): content for file, content in files.items() if '/a.' in file}
    dataset = read_dataset(create_dataset(files | extra))
    assert list_objects(dataset) == EXPECTED_OBJECTS and [problem.kind for problem in dataset.problems] == ['unlisted']


def test_image_in_train_and_val_is_held_out(create_dataset):
    dataset = read_dataset(
        create_dataset(YOLO_TREE | {'set.yaml': 'train: images\nval: images/val\nnames: [crop, weed]'})
    )
    assert [image.split for image in dataset.images] == ['train', 'val']
    assert list_problems(dataset) == [('both_sides', 'images/val/b.jpg')]
