import json

import cv2
import numpy as np
import pytest

import mmagri
from mmagri.annotations.formats import WRITABLE_FORMATS
from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.reader import read_dataset, read_dataset_with_details
from mmagri.annotations.snapshot import compute_fingerprint, load_snapshot, save_snapshot
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError
from mmagri.structures.classes import ClassSelection
from tests.annotations.exports import build_coco, build_images, build_voc, render_soil
from tests.annotations.queries import list_objects

LEFT, RIGHT = '0.25 0.5 0.2 0.4', '0.75 0.5 0.2 0.4'  # (30, 30, 70, 70) and (130, 30, 170, 70)


@pytest.fixture
def create_source(create_dataset):
    """Return a function that writes a YOLO dataset with one box of the first class in each image, by seed or pixels."""

    def create(classes, images, box=LEFT, **extra_files):
        files = {'classes.txt': '\n'.join(classes)} if classes else {}
        for name, image in images.items():
            files[name] = render_soil(image) if isinstance(image, int) else image
            files[name.rpartition('.')[0] + '.txt'] = f'0 {box}'
        return create_dataset(files | {f'{stem}.csv': text for stem, text in extra_files.items()})

    return create


def read_by_origin(directory):
    return {image.origin: image for image in read_dataset(directory).images}


def list_splits(directory):
    return {origin: image.split for origin, image in read_by_origin(directory).items()}


@pytest.mark.parametrize('to', WRITABLE_FORMATS)
def test_splits_colliding_names_and_unlabeled_classes_survive(create_source, tmp_path, to):
    first = create_source(['crop'], {'train/1.jpg': 1, 'val/2.jpg': 2})
    second = create_source(['Weed', 'CROP'], {'train/2.jpg': 3, 'val/1.jpg': 4, 'test/3.jpg': 5})
    result = mmagri.merge([first, second], tmp_path / 'merged', to=to)
    assert (result.per_class, result.unlabeled_classes) == ({'crop': 2, 'Weed': 3}, {'Weed': 2})
    mmagri.convert(tmp_path / 'merged', 'coco', tmp_path / 'copy')
    for data in tmp_path / 'merged', tmp_path / 'copy':
        assert {
            origin: (image.path.name, image.split, image.unlabeled_classes)
            for origin, image in read_by_origin(data).items()
        } == {
            'set/train/1.jpg': ('1.jpg', 'train', ('Weed',)),
            'set/val/2.jpg': ('2.jpg', 'val', ('Weed',)),
            'set-2/train/2.jpg': ('set-2_2.jpg', 'train', ()),
            'set-2/val/1.jpg': ('set-2_1.jpg', 'val', ()),
            'set-2/test/3.jpg': ('set-2_3.jpg', 'test', ()),
        }
    image = read_by_origin(tmp_path / 'copy/annotations/instances_val.json')['set/val/2.jpg']
    assert image.get_labeled_mask(['weed', 'crop', 'other']).tolist() == [False, True, True]


def test_unlabeled_classes_are_in_snapshot_and_fingerprint(create_source, tmp_path):
    sources = [
        create_source([name], {'train/a.jpg': seed, 'val/b.jpg': seed + 1}) for name, seed in (('x', 1), ('y', 3))
    ]
    mmagri.merge(sources, tmp_path / 'merged')
    dataset = prepare_dataset(tmp_path / 'merged', class_selection=ClassSelection.parse(['x=crop']))
    save_snapshot(dataset, tmp_path / 'labels.json')
    restored = load_snapshot(tmp_path / 'labels.json')
    assert [image.unlabeled_classes for image in restored.images] == [('y',), ('crop',)] * 2
    assert restored.class_selection == dataset.class_selection
    assert compute_fingerprint(restored) == compute_fingerprint(dataset)
    joined = read_dataset(tmp_path / 'merged', class_selection=ClassSelection.parse(['x=y']))
    assert not any(image.unlabeled_classes for image in joined.images)
    (tmp_path / 'merged/mmagri_images.json').unlink()
    unmasked = read_dataset(tmp_path / 'merged', class_selection=dataset.class_selection)
    assert compute_fingerprint(unmasked) != compute_fingerprint(dataset)


def test_resized_copy_is_written_once_with_both_labels_and_held_out(create_source, tmp_path):
    first = create_source(['crop'], {'train/a.jpg': 1, 'train/b.jpg': 2, 'val/c.jpg': 3})
    second = create_source(['weed'], {'val/z.png': cv2.resize(render_soil(1), (400, 200)), 'train/y.jpg': 4}, RIGHT)
    assert mmagri.merge([first, second], tmp_path).images == 4
    image = read_by_origin(tmp_path)['set/train/a.jpg']
    assert (image.split, image.unlabeled_classes, image.labels.tolist()) == ('val', (), [0, 1])
    assert image.boxes_xyxy.tolist() == [[30, 30, 70, 70], [130, 30, 170, 70]]


def test_first_source_has_priority_in_a_conflict(create_source, tmp_path):
    sources = [create_source(['crop'], {'a.jpg': 1}, box) for box in (RIGHT, LEFT)]
    assert [problem.kind for problem in mmagri.merge(sources, tmp_path).problems] == ['two_labels']
    assert list_objects(read_dataset(tmp_path)) == [[('crop', 130, 30, 170, 70)]]


def test_fixed_camera_images_that_differ_in_one_small_object_both_remain(create_source, tmp_path):
    background = render_soil(1, 1000, 500)
    with_insect = cv2.circle(background.copy(), (600, 300), 5, (0, 0, 0), -1)
    sources = [create_source(['insect'], {'a.jpg': image}) for image in (background, with_insect)]
    assert mmagri.merge(sources, tmp_path).images == 2


def test_near_duplicates_and_their_groups_follow_the_held_out_image(create_source, tmp_path):
    groups = 'image,plot\na.jpg,north\nb.jpg,north\nc.jpg,south\nd.jpg,east\n'
    first = create_source(
        ['crop'], {'train/a.jpg': 1, 'train/b.jpg': 2, 'train/c.jpg': 3, 'val/d.jpg': 4}, groups=groups
    )
    second = create_source(['crop'], {'test/e.jpg': render_soil(1)[::-1], 'train/f.jpg': 5})
    third = create_source(['crop'], {'g.jpg': 6, 'h.jpg': 7}, groups='image,plot\ng,East\nh,west\n')
    mmagri.merge([first, second, third], tmp_path / 'merged')
    splits = {origin[-5]: split for origin, split in list_splits(tmp_path / 'merged').items()}
    assert splits == dict(a='test', b='test', c='train', d='val', e='test', f='train', g='val', h='train')
    assert mmagri.check(tmp_path / 'merged').near_copies == []
    mmagri.split(tmp_path / 'merged', tmp_path / 'split', val=0.5, groups=tmp_path / 'merged/groups.csv')
    splits = {origin[-5]: split for origin, split in list_splits(tmp_path / 'split').items()}
    assert splits['a'] == splits['b'] and splits['d'] == splits['g']


def test_split_by_directory_uses_the_directories_of_the_sources(create_source, tmp_path):
    first = create_source(
        ['crop'],
        {f'{month}/{index}.jpg': seed + index for month, seed in (('may', 0), ('june', 3)) for index in range(3)},
    )
    second = create_source(['crop'], {f'{index}.jpg': index for index in range(6, 9)})
    assert mmagri.merge([first, second], tmp_path / 'merged').splits == {}
    mmagri.split(tmp_path / 'merged', tmp_path / 'split', val=0.3, by='folder')
    pairs = {(origin.rpartition('/')[0], split) for origin, split in list_splits(tmp_path / 'split').items()}
    assert sorted(split for _, split in pairs) == ['train', 'train', 'val']


def test_keypoints_are_matched_by_name(create_dataset, tmp_path):
    sources = []
    for key, names in ('a', ['stem', 'tip']), ('b', ['tip', 'stem']):
        document = json.loads(build_coco(key, keypoints=[45, 45, 2, 50, 50, 2]))
        document['categories'][1]['keypoints'] = names
        sources.append(create_dataset(build_images(f'{key}.jpg') | {'labels.json': json.dumps(document)}))
    mmagri.merge(sources, tmp_path)
    dataset, details = read_dataset_with_details(tmp_path)
    assert list(details.keypoint_schemas['weed'].indices) == ['stem', 'tip']
    np.testing.assert_equal([image.instances.keypoints[-1][:, 0] for image in dataset.images], [[45, 50], [50, 45]])


@pytest.mark.parametrize(
    ('classes', 'message', 'remedy'),
    [(['weeds'], "'weed', and another has 'weeds'", 'weeds=weed'), ([], 'without names', '0=weed')],
)
def test_ambiguous_classes_need_a_class_map(create_source, tmp_path, capsys, classes, message, remedy):
    sources = [create_source(['weed'], {'a.jpg': 1}), create_source(classes, {'b.jpg': 2})]
    with pytest.raises(DataError, match=message):
        mmagri.merge(sources, tmp_path)
    assert main(['merge', *map(str, sources), '--out', str(tmp_path), '--json', '--class-map', remedy]) == 0
    assert json.loads(capsys.readouterr().out)['per_class'] == {'weed': 2}


@pytest.mark.parametrize(
    ('options', 'expected'),
    [
        (dict(class_map={'crop': 'weed', 'WEED': 'crop'}), {'weed': 1, 'crop': 2}),
        (dict(class_map=['crop=plant', 'weed=Plant']), {'plant': 3}),
        (dict(classes=['Weed', 'crop']), {'weed': 2, 'crop': 1}),
        (dict(class_map={'crop': 'sesame'}, classes='sesame'), {'sesame': 1}),
    ],
)
def test_classes_are_renamed_joined_reordered_and_dropped(create_dataset, tmp_path, options, expected):
    data = create_dataset(build_images('a.jpg', 'b.jpg') | {'labels.json': build_coco('ab')})
    mmagri.convert(data, 'voc', tmp_path, **options)
    for result in mmagri.check(data, **options), mmagri.check(tmp_path):
        assert (list(result.per_class.items()), result.images) == (list(expected.items()), 2)


def test_class_map_corrects_a_misspelling(create_dataset):
    labels = {'a.xml': build_voc('a'), 'b.xml': build_voc('b').replace('weed', 'wede')}
    data = create_dataset(build_images('a.jpg', 'b.jpg') | labels)
    assert not mmagri.check(data, classes=['weed']).ok
    result = mmagri.check(data, class_map={'wede': 'weed'})
    assert result.ok and result.per_class == {'crop': 1, 'weed': 2}


@pytest.mark.parametrize(
    ('options', 'error_type', 'message'),
    [
        (dict(class_map=['crop']), ConfigError, "takes OLD=NEW, got 'crop'"),
        (dict(class_map=['crop=a', 'Crop=b']), ConfigError, 'two new names'),
        (dict(classes=[]), ConfigError, 'one or more'),
        (dict(class_map={'corp': 'a'}), DataError, "did you mean 'crop'"),
        (dict(class_map={'crop': 'a'}, classes=['crop']), DataError, 'after --class-map'),
    ],
)
def test_invalid_class_arguments_write_nothing(create_source, tmp_path, options, error_type, message):
    sources = [create_source(['crop'], {'a.jpg': seed}) for seed in (1, 2)]
    with pytest.raises(error_type, match=message):
        mmagri.merge(sources, tmp_path, **options)
    with pytest.raises(error_type, match=message):
        mmagri.convert(sources[0], 'coco', tmp_path, **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize('text', ['{"format_version": 1, "ima', '{"format_version": 1, "images": {"a.jpg": {"x": 1}}}'])
def test_corrupt_metadata_file_is_an_error(create_source, text):
    data = create_source(['crop'], {'a.jpg': 1})
    (data / 'mmagri_images.json').write_text(text)
    with pytest.raises(DataError, match=r'mmagri_images\.json'):
        read_dataset(data)
