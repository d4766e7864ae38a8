import pytest

from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.reader import read_dataset
from tests.annotations.exports import (
    EXPECTED_OBJECTS,
    IMAGE,
    build_coco,
    build_images,
    build_voc,
)
from tests.annotations.queries import get_error_message, list_objects, list_problems

SPLIT_IMAGES = build_images('train/a.jpg', 'val/b.jpg')


@pytest.mark.parametrize('val_ids', [{'weed': 7, 'crop': 3}, {'weed': 0, 'crop': 1}, {'weed': '1'}, {'WEED ': 9}])
def test_matches_classes_by_name_regardless_of_id(create_dataset, val_ids):
    val = build_coco('b', {name.strip().lower(): i for name, i in val_ids.items()}).replace('weed', next(iter(val_ids)))
    dataset = prepare_dataset(create_dataset(SPLIT_IMAGES | {'train.json': build_coco('a'), 'val.json': val}))
    assert dataset.classes == ('crop', 'weed') and list_objects(dataset) == EXPECTED_OBJECTS


@pytest.mark.parametrize(('first', 'second'), [('sugar beet', 'Sugar  Beet'), ('ch\u00e9nopode', 'Che\u0301nopode')])
def test_merges_case_and_unicode_variants(create_dataset, first, second):
    files = build_images() | {
        'a.xml': build_voc('a').replace('weed', first),
        'b.xml': build_voc('b').replace('weed', second),
    }
    assert len(read_dataset(create_dataset(files)).classes) == 2


def test_merges_categories_with_same_name(create_dataset):
    assert read_dataset(
        create_dataset(build_images() | {'all.json': build_coco('ab').replace('crop', 'weed')})
    ).classes == ('weed',)


def test_misspelled_class_error_suggests_closest_name(create_dataset):
    message = get_error_message(
        create_dataset(
            SPLIT_IMAGES | {'train.json': build_coco('a'), 'val.json': build_coco('b').replace('weed', 'wede')}
        )
    )
    assert "val.json: has the class 'wede' (did you mean 'weed'?)" in message and "['crop', 'weed', 'wede']" in message


def test_class_list_allows_similar_names(create_dataset):
    files = {
        f'{i}.{suffix}': content for i in range(2) for suffix, content in (('jpg', IMAGE), ('xml', build_voc('b')))
    }
    files |= {'x.jpg': IMAGE, 'x.xml': build_voc('b').replace('weed', 'weeds')}
    assert "x.xml: has the class 'weeds'" in get_error_message(create_dataset(files))
    assert not read_dataset(create_dataset(files | {'classes.txt': 'weed\nweeds\n'})).problems


@pytest.mark.parametrize(
    ('first', 'second'), [('weed1', 'weed2'), ('weed_a', 'weed_b'), ('corn', 'acorn'), ('cat', 'car')]
)
def test_intentional_variants_are_not_misspellings(create_dataset, first, second):
    files = {'train/a.xml': build_voc('b').replace('weed', first), 'val/b.xml': build_voc('b').replace('weed', second)}
    assert list_problems(prepare_dataset(create_dataset(SPLIT_IMAGES | files))) == [('untrained_class', 'train')]
