import pytest

from mmagri.annotations.parsing import documents, records
from mmagri.annotations.preparation import prepare_dataset
from tests.annotations.exports import (
    VAL_LABEL_FILE,
    YOLO_TREE,
    build_images,
    build_voc,
)
from tests.annotations.queries import get_error_message, list_objects


def test_reads_3000_boxes_in_one_image(create_dataset):
    rows = ''.join(f'0 {(i % 60 + 0.5) / 60} {(i // 60 + 0.5) / 50} .01 .01\n' for i in range(3000))
    assert len(list_objects(prepare_dataset(create_dataset(YOLO_TREE | {VAL_LABEL_FILE: rows})))[0]) == 3000


@pytest.mark.parametrize(
    ('file', 'text', 'cause'),
    [
        ('a.xml', '<!DOCTYPE a [<!ENTITY e "weed">]>' + build_voc('a').replace('weed', '&e;'), 'declares XML entities'),
        ('a.json', '[' * 100_000, 'nested'),
        ('data.yaml', 'names: ' + '[' * 700, 'nested'),
        ('a.csv', 'file,xmin,ymin,xmax,ymax,label\na.jpg,1,1,9,9,chénopode'.encode('cp1252'), 'line 2 is not UTF-8'),
    ],
    ids=['entities', 'deep JSON', 'deep YAML', 'not Unicode'],
)
def test_rejects_entities_deep_nesting_and_non_unicode_text(create_dataset, file, text, cause):
    assert cause in get_error_message(create_dataset(build_images() | {file: text}))


def test_enforces_file_size_and_box_count_limits(create_dataset, monkeypatch):
    root = create_dataset(build_images() | {'a.xml': build_voc('a')})
    monkeypatch.setattr(records, 'MAX_BOXES', 1)
    assert 'more than 1 boxes' in get_error_message(root)
    with (root / 'a.xml').open('ab') as file:
        file.truncate(documents.MAX_FILE_BYTES + 1)  # sparse
    assert 'the limit is 1024 MB' in get_error_message(root)
