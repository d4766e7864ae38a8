import pytest

from mmagri.annotations.preparation import prepare_dataset
from tests.annotations.exports import (
    IMAGE,
    VAL_LABEL_FILE,
    YOLO_TREE,
    build_images,
    build_yolo_files,
)
from tests.annotations.queries import get_error_message


def test_rejects_dataset_or_val_split_without_boxes(create_dataset):
    assert 'none of its 2 images has a box' in get_error_message(
        create_dataset(build_images() | {'a.txt': '', 'b.txt': ''})
    )
    assert 'none of the 1 images of val has a box' in get_error_message(
        create_dataset(YOLO_TREE | {VAL_LABEL_FILE: ''})
    )
    assert 'none of the 1 images of val has a box' in get_error_message(
        create_dataset(build_yolo_files(2, 'train') | {'val/b.jpg': IMAGE})
    )


@pytest.mark.parametrize('byte_count', [0, 900])
def test_reports_empty_or_truncated_image(create_dataset, byte_count):
    root = create_dataset(YOLO_TREE)
    prepare_dataset(root)  # the cached result for the valid file must be invalidated
    path = root / 'images/train/a.jpg'
    path.write_bytes(path.read_bytes()[:byte_count])
    assert 'images/train/a.jpg: cannot be read as an image' in get_error_message(root)
