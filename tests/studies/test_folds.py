import itertools
import json

import cv2
import numpy as np
import pytest
from scipy import stats

from mmagri.core.errors import ConfigError, DataError
from mmagri.studies.fold_statistics import compute_fold_interval
from mmagri.studies.folds import build_folds, list_fold_warnings
from mmagri.studies.schema import Study, read_study
from tests.studies.builders import write_dataset

DATES = ['20240501', '20240508', '20240515', '20240522', '20240529', '20240605']
NAMES = [f'{date}_{index}.png' for date in DATES for index in range(4)]


@pytest.fixture
def data(tmp_path):
    return write_dataset(tmp_path / 'field', dict.fromkeys(NAMES, 'weed'))


def build_partitions(data, **keys):
    return build_folds(str(data), Study(rows=['sprout_quick'], **keys))


def list_dates(partition, split):
    return {image.name[:8] for image in partition.dataset.get_split(split)}


@pytest.mark.parametrize('has_groups_file', [True, False])
def test_every_image_is_evaluated_once_and_no_group_is_in_two_splits(data, has_groups_file):
    if has_groups_file:  # found without being named
        (data / 'groups.csv').write_text('image,group\n' + ''.join(f'{name},{name[:8]}\n' for name in NAMES))
    partitions = build_partitions(data, folds=3, **({} if has_groups_file else {'by': 'date'}))
    assert sorted(image.name for partition in partitions for image in partition.images) == NAMES
    for partition in partitions:
        dates = [list_dates(partition, split) for split in ('train', 'val', 'test')]
        assert list(map(len, dates)) == [3, 1, 2]
        assert not any(first & second for first, second in itertools.combinations(dates, 2))


def test_leave_one_out_excludes_near_duplicate_from_training(data):
    cv2.imwrite(data / '20240508_0.png', cv2.imread(data / '20240501_0.png'))
    partitions = build_partitions(data, folds='leave-one-out', by='date')
    assert [partition.name.replace('-', '') for partition in partitions] == DATES
    assert [list_dates(partition, 'test') for partition in partitions] == [{date} for date in DATES]
    assert set(NAMES) - {image.name for image in partitions[0].dataset.images} == {'20240508_0.png'}


def test_two_groups_leave_most_of_the_other_group_for_training(tmp_path):
    classes = {f'{field}/{index}.png': field for field in ('north', 'south') for index in range(7)}
    partitions = build_partitions(write_dataset(tmp_path / 'fields', classes), folds='leave-one-out', by='folder')
    assert [len(partitions[0].dataset.get_split(split)) for split in ('train', 'val', 'test')] == [6, 1, 7]
    assert list_fold_warnings(partitions)[:2] == [
        'Fold north has no box of south; its mAP is over the others.',
        'Fold north has boxes of north, but its training images do not.',
    ]


@pytest.mark.parametrize(
    ('keys', 'message'),
    [
        (dict(folds=7, by='date'), '24 images in 6 groups cannot be divided into 7 folds'),
        (dict(folds='leave-one-out'), 'needs a group for every image'),
        (dict(folds='leave-one-out', by='folder'), 'groups with boxes, got 1'),
    ],
)
def test_too_few_groups_raise_data_error(data, keys, message):
    with pytest.raises(DataError, match=message):
        build_partitions(data, **keys)


@pytest.mark.parametrize(
    ('keys', 'message'),
    [
        (dict(folds=1), 'integer from 2 to 100'),
        (dict(by='date'), 'no effect without folds'),
        (dict(folds=3, by='date', groups='a.csv'), 'mutually exclusive'),
        (dict(folds=3, cross_data=['other']), 'mutually exclusive'),
        (dict(rows=[dict(config='a', model='b')]), 'exactly one of config, model and predictions'),
        (dict(rows=[dict(predictions='a.json', options=dict(epochs=1))]), 'epochs would have no effect'),
    ],
)
def test_conflicting_keys_raise_config_error(tmp_path, keys, message):
    (path := tmp_path / 'study.yaml').write_text(json.dumps(dict(rows=['sprout_quick']) | keys))
    with pytest.raises(ConfigError, match=message):
        read_study(path)


def test_interval_is_corrected_student_interval():
    values = [0.50, 0.62, 0.56, 0.48]
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    margin = (high - low) / 2 * np.sqrt(1 + 4 / 3)  # the variance grows from 1/k to 1/k + 1/(k - 1)
    assert compute_fold_interval(values, 4) == pytest.approx((0.54, 0.54 - margin, 0.54 + margin))
    assert compute_fold_interval([0.5], 4) == (0.5, None, None)
