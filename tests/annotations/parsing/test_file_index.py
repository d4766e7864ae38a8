import pytest

from mmagri.annotations.preparation import prepare_for_scoring
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import DataError
from tests.annotations.exports import (
    EXPECTED_OBJECTS,
    FLAT_YOLO,
    IMAGE,
    build_coco,
    build_images,
    build_voc,
    build_yolo,
    render_soil,
)
from tests.annotations.queries import list_objects, list_problems


@pytest.mark.parametrize(
    'labels',
    [
        {'labels/may/1.txt': build_yolo('a'), 'labels/june/1.txt': build_yolo('b'), 'classes.txt': 'crop\nweed'},
        {'xml/may/1.xml': build_voc('a', filename='1.jpg'), 'xml/june/1.xml': build_voc('b', filename='1.jpg')},
        {'may.json': build_coco('a', file_name='1.jpg'), 'june.json': build_coco('b', file_name='1.jpg')},
        {'all.json': build_coco('ab').replace('a.jpg', 'may/1.jpg').replace('b.jpg', 'D:\\\\june\\\\1.jpg')},
    ],
)
def test_same_named_images_get_their_own_labels(create_dataset, labels):
    dataset = read_dataset(create_dataset(build_images('images/may/1.jpg', 'images/june/1.jpg') | labels))
    assert {image.name: len(image.labels) for image in dataset.images} == {
        'images/may/1.jpg': 2,
        'images/june/1.jpg': 1,
    }


@pytest.mark.parametrize(
    ('own_directory', 'other_directory'), [('may', 'june'), ('train', 'val'), ('plot_1', 'plot_2'), ('1/2', '2/1')]
)
@pytest.mark.parametrize('with_others', [True, False])
def test_labels_of_deleted_image_do_not_match_another_directory(
    create_dataset, own_directory, other_directory, with_others
):
    files = build_images(f'{own_directory}/2.jpg', f'{other_directory}/1.jpg') | {
        f'{own_directory}/1.xml': build_voc('a'),
        f'{other_directory}/3.jpg': IMAGE,
    }
    files |= {f'{other_directory}/3.xml': build_voc('b')} | (
        {f'{own_directory}/2.xml': build_voc('b')} if with_others else {}
    )
    dataset = read_dataset(create_dataset(files))
    assert EXPECTED_OBJECTS[0] not in list_objects(dataset) and ('no_image', f'{own_directory}/1.xml') in list_problems(
        dataset
    )


def test_indexed_lookup_matches_same_named_images(create_dataset):
    files = {
        f'run{i}/frame.{kind}': content
        for i in range(12)
        for kind, content in (('jpg', IMAGE), ('xml', build_voc('ab'[i % 2])))
    }
    assert {image.name: len(image.labels) for image in read_dataset(create_dataset(files)).images} == {
        f'run{i}/frame.jpg': 2 - i % 2 for i in range(12)
    }


def test_escapes_non_utf8_file_name(create_dataset):
    (image,) = read_dataset(create_dataset({'\udce9.jpg': render_soil(0), '\udce9.xml': build_voc('a')})).images
    assert (image.name, len(image.labels)) == ('%e9.jpg', 2)


def test_rejects_ambiguous_image_reference(create_dataset):
    with pytest.raises(DataError, match=r'may be june/a\.jpg or may/a\.jpg'):
        prepare_for_scoring(create_dataset(build_images('may/a.jpg', 'june/a.jpg') | {'labels.json': build_coco('a')}))


def test_matches_names_across_case_and_unicode_composition(create_dataset):
    files = build_images('e\u0301 a.JPG', 'e\u0301 b.JPG') | {
        'labels.json': build_coco('ab', file_name='\u00e9 {}.jpg')
    }
    assert list_objects(read_dataset(create_dataset(files))) == EXPECTED_OBJECTS


def test_split_token_in_directory_name_excludes_no_images(create_dataset):
    files = build_images('field_test_2024/a.jpg', 'farm/b.jpg') | {
        'field_test_2024/a.xml': build_voc('a'),
        'farm/b.xml': build_voc('b'),
    }
    assert list_objects(read_dataset(create_dataset(files))) == EXPECTED_OBJECTS


def test_skips_work_dir(create_dataset):
    run = {'run/run.json': '{}', 'run/settings.json': '{}'} | {
        f'run/{name}': content for name, content in FLAT_YOLO.items()
    }
    assert list_objects(read_dataset(create_dataset(FLAT_YOLO | run))) == EXPECTED_OBJECTS


def test_skips_symlink_cycle(create_dataset):
    root = create_dataset(FLAT_YOLO)
    (root / 'loop').symlink_to(root)
    assert list_objects(read_dataset(root)) == EXPECTED_OBJECTS
