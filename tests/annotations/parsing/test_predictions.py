import numpy as np
import pytest

from mmagri.annotations.reader import read_dataset
from tests.annotations.exports import EXPECTED_OBJECTS, FLAT_YOLO, IMAGE
from tests.annotations.queries import get_error_message, list_objects

OVERLAY = {'pictures/b.jpg': np.zeros((100, 200, 3), np.uint8)}
LABELS = {'labels/b.txt': '1 0.300000 0.500000 0.200000 0.600000\n', 'classes.txt': 'crop\nweed\n'}
TABLE = {'predictions.csv': 'file,frame,time_s,class,score,x1,y1,x2,y2\nsource/b.png,,,weed,0.9,40,20,80,80\n'}


@pytest.mark.parametrize(
    ('files', 'subpath'),
    [(LABELS | TABLE, '.'), (LABELS | TABLE, 'labels'), (LABELS, '.'), (TABLE, '.'), (TABLE, 'predictions.csv')],
)
def test_rejects_images_with_drawn_boxes(create_dataset, files, subpath):
    assert 'is output of `mmagri predict`' in get_error_message(create_dataset(OVERLAY | files) / subpath)


@pytest.mark.parametrize('files', [LABELS, LABELS | TABLE])
def test_predicted_labels_match_the_original_images(create_dataset, files):
    dataset = read_dataset(create_dataset(OVERLAY | files | {'images/b.png': IMAGE}))
    assert [image.name for image in dataset.images] == ['images/b.png'] and list_objects(dataset) == EXPECTED_OBJECTS[
        1:
    ]


def test_predictions_inside_a_dataset_are_skipped(create_dataset):
    files = {f'out/{name}': content for name, content in (OVERLAY | LABELS | TABLE).items()}
    dataset = read_dataset(create_dataset(FLAT_YOLO | files))
    assert list_objects(dataset) == EXPECTED_OBJECTS and not dataset.problems


def test_directory_named_pictures_is_otherwise_read(create_dataset):
    files = OVERLAY | LABELS | {'labels/b.txt': '1 0.3 0.5 0.2 0.6'}
    assert list_objects(read_dataset(create_dataset(files))) == EXPECTED_OBJECTS[1:]
