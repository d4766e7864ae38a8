import shutil

import pytest

from mmagri.annotations.preparation import prepare_dataset
from mmagri.core.errors import DataError
from mmagri.studies.cross_datasets import plan_cross_datasets
from mmagri.studies.partitions import Partition
from mmagri.studies.schema import CrossData
from tests.studies.builders import write_dataset


@pytest.fixture
def plan_with(tmp_path):
    """Return a function that plans ``north`` against ``south``, whose first image is a training image of ``north``."""
    north = write_dataset(tmp_path / 'north', {f'{index}.png': ['crop', 'weed'][index % 2] for index in range(10)})
    south_classes = {'0.png': 'Weed', '1.png': 'Weed', '2.png': 'maize'}
    south = write_dataset(tmp_path / 'south', south_classes, seed=1)
    partition = Partition.from_dataset(prepare_dataset(north))
    shutil.copy(partition.dataset.get_split('train')[0].path, south / '0.png')
    return lambda *unlabeled, **keys: plan_cross_datasets(
        partition, [CrossData(data=str(south), **keys)], True, [], unlabeled
    )


def test_column_has_shared_classes_and_no_leaked_image(plan_with):
    plan = plan_with()
    assert [
        (column.name, column.classes, column.omitted_classes, column.excluded_images) for column in plan.columns
    ] == [
        ('north', ['crop', 'weed'], [], 0),
        ('south', ['Weed'], ['maize'], 1),
    ]
    assert {image.name: len(image.labels) for image in plan.evaluation_sets[1].images} == {'1.png': 1, '2.png': 0}


def test_class_map_matches_other_names(plan_with):
    assert sorted(plan_with(class_map={'maize': 'crop'}).columns[1].classes) == ['Weed', 'crop']
    with pytest.raises(DataError, match='Rename the classes with class_map'):
        plan_with(classes=['maize'])


def test_column_excludes_the_unlabeled_images_of_a_row(plan_with, tmp_path):
    (directory := tmp_path / 'unlabeled').mkdir()
    shutil.copy(tmp_path / 'south' / '2.png', directory / 'copy.png')
    (directory / 'corrupt.png').write_bytes((directory / 'copy.png').read_bytes()[:100])
    plan = plan_with(str(directory))
    assert [column.excluded_images for column in plan.columns] == [0, 2]
    assert [image.name for image in plan.evaluation_sets[1].images] == ['1.png']
