import numpy as np
import pytest

from mmagri.annotations.duplicates import scanner
from mmagri.annotations.preparation import prepare_dataset, prepare_for_scoring
from mmagri.annotations.validation.checks import count_boxes_per_class
from mmagri.core.errors import DataError
from tests.annotations.exports import (
    EXPORTS,
    IMAGE,
    build_yolo_files,
    render_soil,
)
from tests.annotations.queries import get_assignment, list_problems

ROW = '0 .5 .5 .2 .2'


def build_video_files(frame_count):
    """Return a dataset of video frames, each of which overlaps the next few."""
    ground = np.hstack([render_soil(seed, 128, 128) for seed in range(frame_count // 5 + 2)])
    files = {f'{i:03}.png': ground[:, 24 * i : 24 * i + 128] for i in range(frame_count)}
    return files | {f'{i:03}.txt': ROW for i in range(frame_count)}


def test_created_split_is_seeded_balanced_leak_free_and_logged(create_dataset, capsys):
    files = build_yolo_files(20)
    files |= {
        name.replace('/', '/flip'): content if isinstance(content, str) else content[::-1]
        for name, content in files.items()
    }
    root = create_dataset(files)
    dataset = prepare_dataset(root)
    assert dataset.split_made and not dataset.leaked_images and 'has no split' in capsys.readouterr().err
    assert count_boxes_per_class(dataset.get_split('val'), dataset.classes).tolist() == [6, 2]
    assert len({name.replace('flip', '') for name in get_assignment(dataset)['val']}) == 4
    assert (
        get_assignment(prepare_dataset(create_dataset(files)))
        == get_assignment(dataset)
        != get_assignment(prepare_dataset(root, seed=1))
    )


@pytest.mark.parametrize('source_split', ['train', 'val'])
def test_creates_val_and_keeps_test_split(create_dataset, capsys, source_split):
    dataset = prepare_dataset(
        create_dataset(build_yolo_files(10, source_split) | build_yolo_files(2, 'test', start=10))
    )
    assert [len(names) for names in get_assignment(dataset).values()] == [8, 2, 2]
    assert get_assignment(dataset)['test'] == ['test/10.jpg', 'test/11.jpg']
    assert f'has only {source_split} and test' in capsys.readouterr().err


@pytest.mark.parametrize('only_split', ['train', 'val', 'test'])
def test_single_split_is_divided_for_training_but_not_for_scoring(create_dataset, only_split):
    root = create_dataset(build_yolo_files(10, only_split))
    assert [len(names) for names in get_assignment(prepare_dataset(root)).values()] == [8, 2]
    assert prepare_for_scoring(root).splits == (only_split,)


def test_identical_train_and_val_are_replaced_by_new_split(create_dataset):
    dataset = prepare_dataset(
        create_dataset(build_yolo_files(10) | {'data.yaml': 'train: images\nval: images\nnames: [crop, weed]'})
    )
    assert len(dataset.get_split('val')) == 2 and list_problems(dataset) == [('both_sides', '.')]


def test_excludes_unlabeled_test_split(create_dataset):
    files = EXPORTS['yolo-roboflow-split'] | {'test/images/c.jpg': IMAGE}
    dataset = prepare_dataset(create_dataset(files))
    assert dataset.splits == ('train', 'val') and list_problems(dataset) == [('no_boxes', 'test')]


def test_split_requires_two_images_with_boxes(create_dataset):
    background = {f'images/empty{i}.jpg': IMAGE for i in range(8)}
    dataset = prepare_dataset(create_dataset(build_yolo_files(2) | background))
    assert [count_boxes_per_class(dataset.get_split(split), dataset.classes).sum() for split in dataset.splits] == [
        1,
        1,
    ]
    with pytest.raises(DataError, match='only one image has boxes'):
        prepare_dataset(create_dataset(build_yolo_files(1) | background))


def test_video_split_has_gap_and_is_reproducible(create_dataset):
    root = create_dataset(build_video_files(60))
    dataset = prepare_dataset(root)
    train, val = (np.array([int(name[:3]) for name in names]) for names in get_assignment(dataset).values())
    assert len(val) == 12 and len(train) >= 38 and np.abs(train[:, None] - val).min() > 2
    assert sum(problem.kind == 'unlisted' for problem in dataset.problems) == 60 - len(train) - len(val)
    assert get_assignment(prepare_dataset(root, held_out={'val': get_assignment(dataset)['val']})) == get_assignment(
        dataset
    )


def test_identical_images_are_split_with_leak_warning(create_dataset, capsys):
    root = create_dataset(
        {f'{i}.{suffix}': content for i in range(15) for suffix, content in (('jpg', render_soil(0)), ('txt', ROW))}
    )
    dataset = prepare_dataset(root)
    assert len(dataset.leaked_images) == 3 and 'too similar' in capsys.readouterr().err
    assert get_assignment(
        prepare_for_scoring(root, held_out={'val': get_assignment(dataset)['val']})
    ) == get_assignment(dataset)


def test_existing_split_keeps_and_counts_leaks(create_dataset):
    files = build_yolo_files(4, 'train') | build_yolo_files(2, 'val', start=3) | build_yolo_files(1, 'test', start=4)
    dataset = prepare_dataset(create_dataset(files))
    assert dataset.leaked_images == ('val/3.jpg',) and not dataset.split_made
    assert [file for kind, file in list_problems(dataset) if kind == 'near_copy'] == ['val/3.jpg', 'test/4.jpg']


def test_rejects_held_out_split_with_missing_images(create_dataset):
    with pytest.raises(DataError, match='no longer has 1 of the images'):
        prepare_for_scoring(create_dataset(build_yolo_files(3)), held_out={'val': ['images/7.jpg']})


def test_cached_and_synthetic_datasets_decode_no_images(create_dataset, monkeypatch):
    root = create_dataset(build_yolo_files(10))
    first = prepare_dataset(root)
    monkeypatch.setattr(scanner, 'read_image', None)
    assert get_assignment(prepare_dataset(root)) == get_assignment(first)
    assert prepare_dataset('generated:train=2,val=1,test=0').generated
