import csv
from collections import Counter

import numpy as np
import pytest

from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import DataError
from mmagri.io.images import write_image
from tools.dataset_converters import cropweed


@pytest.fixture
def download(tmp_path, monkeypatch):
    """Three images in the layout of the public archive, and a splits file for them."""
    directory = tmp_path / 'my cropweed'
    for index in range(3):
        write_image(path := directory / f'agri_data/data/agri_0_{index}.jpeg', np.zeros((32, 32, 3), np.uint8))
        path.with_suffix('.txt').write_text(f'{index % 2} 0.5 0.5 0.5 0.5\n')
    (directory / 'classes.txt').write_text('crop\nweed\n')
    rows = ['file,scenes,random', 'agri_0_0.jpeg,train,val', 'agri_0_1.jpeg,train,train', 'agri_0_2.jpeg,val,train']
    (tmp_path / 'splits.csv').write_text('\n'.join(rows))
    monkeypatch.setattr(cropweed, 'SPLITS_FILE', tmp_path / 'splits.csv')
    return directory


def test_shipped_splits_assign_every_image_once():
    rows = list(csv.DictReader(cropweed.SPLITS_FILE.read_text().splitlines()))
    assert len({row['file'] for row in rows}) == 1300
    for protocol in cropweed.PROTOCOLS:
        assert Counter(row[protocol] for row in rows) == dict(train=1040, val=260)


def test_written_splits_read_with_their_labels(download, tmp_path):
    cropweed.write_splits(download, tmp_path / 'splits')
    for protocol, expected_name in dict(scenes='agri_0_2.jpeg', random='agri_0_0.jpeg').items():
        dataset = read_dataset(tmp_path / 'splits' / f'{protocol}.yaml')
        assert (dataset.classes, len(dataset.get_split('train'))) == (('crop', 'weed'), 2)
        assert [(image.path.name, image.labels.tolist()) for image in dataset.get_split('val')] == [
            (expected_name, [0])
        ]


def test_incomplete_download_is_rejected_before_writing(download, tmp_path):
    (download / 'agri_data/data/agri_0_1.jpeg').unlink()
    with pytest.raises(DataError, match=r'lacks 1 of .* such as agri_0_1\.jpeg'):
        cropweed.write_splits(download, tmp_path / 'splits')
    assert not (tmp_path / 'splits').exists()
