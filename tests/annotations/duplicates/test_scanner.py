import cv2
import numpy as np
import pytest

import mmagri
from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.annotations.duplicates.sources import group_by_source
from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.split.assignment import compute_split
from tests.annotations.exports import render_soil

SIZE = 512
HASH = 'c0ffee00' * 4


def render_scene(background, seed):
    """Return an image from a fixed camera with objects unique to ``seed``, and their (N, 4) xyxy boxes."""
    rng, image = np.random.default_rng(seed), (render_soil(0, SIZE, SIZE)[..., :1] * (0.5, 0.7, 0.9)).astype(np.uint8)
    centers, radius = rng.integers(110, SIZE - 110, (6, 2)), 12
    if background == 'trap':
        image[60:-60, 60:-60], radius = (20, 230, 250), 4
        image[60:-60:64, 60:-60] = image[60:-60, 60:-60:64] = 60
    elif background == 'tray':  # the plants of every image are at the same positions
        centers, radius = np.array([(x, y) for x in (130, 250, 370) for y in (180, 330)]), 28
        for x, y in centers.tolist():
            cv2.rectangle(image, (x - 50, y - 50), (x + 50, y + 50), (20, 20, 20), 5)
    for center in centers.tolist():
        for angle in rng.uniform(0, 360, 3):
            tip = np.add(center, radius / 2 * np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))]))
            cv2.ellipse(image, tip.astype(int).tolist(), (radius // 2, radius // 4), angle, 0, 360, (40, 170, 50), -1)
    image = (image + rng.normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
    return image, np.hstack([centers - radius, centers + radius]).astype(float)


def build_files(scenes, label=0):
    files = {'classes.txt': 'crop\nweed\n'}
    for name, (image, boxes_xyxy) in scenes.items():
        corners = boxes_xyxy.reshape(-1, 2, 2) / image.shape[1::-1]
        rows = np.hstack([corners.mean(axis=1), corners[:, 1] - corners[:, 0]])
        files[f'images/{name}.jpg'] = np.ascontiguousarray(image)
        files[f'labels/{name}.txt'] = ''.join(f'{label} {" ".join(map(str, row))}\n' for row in rows)
    return files


def warp_scene(scene, matrix, size=SIZE):
    image, boxes_xyxy = scene
    matrix = np.array(matrix, float)
    corners = boxes_xyxy[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2) @ matrix[:, :2].T + matrix[:, 2]
    return cv2.warpAffine(image, matrix, (size, size)), np.hstack([corners.min(axis=1), corners.max(axis=1)])


def flip_scene(scene):
    return warp_scene(scene, [[-1, 0, SIZE - 1], [0, 1, 0]])


@pytest.mark.parametrize('background', ['soil', 'trap', 'tray'])
def test_only_same_objects_leak_under_a_fixed_camera(create_dataset, background):
    train = [render_scene(background, seed) for seed in range(8)]
    copies = [
        (cv2.imdecode(cv2.imencode('.jpg', train[0][0], [cv2.IMWRITE_JPEG_QUALITY, 40])[1], 1), train[0][1]),
        warp_scene(train[1], [[0.6, 0, 0], [0, 0.6, 0]], 307),
        flip_scene(train[2]),
        warp_scene(train[3], cv2.getRotationMatrix2D((256, 256), 20, 1)),
        warp_scene(train[4], [[1, 0, -50], [0, 1, -30]], 440),
        (train[5][0][..., [1, 2, 0]], train[5][1]),
        (train[6][0], train[6][1][:1] + 60),  # with wrong labels
    ]
    val = copies + [render_scene(background, seed) for seed in range(20, 23)]
    scenes = {
        f'{split}/{index}': scene
        for split, items in dict(train=train, val=val).items()
        for index, scene in enumerate(items)
    }
    result = mmagri.check(create_dataset(build_files(scenes)))
    assert result.near_copies == [
        [f'images/val/{index}.jpg', f'images/train/{index}.jpg'] for index in range(len(copies))
    ]
    assert [problem['file'] for problem in result.problems if problem['kind'] == 'two_labels'] == ['images/train/6.jpg']


def test_different_insects_on_sticky_traps_are_not_duplicates(real_data):
    stems = '1059', '1060', '1179', '1229'
    images = [image for image in read_dataset(real_data / 'sticky_traps').images if image.path.stem in stems]
    assert len(images) == 4 and ImageScanner(images).find_near_duplicates([image.name for image in images]) == []


@pytest.mark.parametrize(
    ('box_count', 'label', 'has_conflict'), [(6, 0, False), (6, 1, True), (5, 0, True), (0, 0, True)]
)
def test_flipped_copy_with_other_labels_is_reported(create_dataset, box_count, label, has_conflict):
    scene = render_scene('soil', 0)
    image, boxes_xyxy = flip_scene(scene)
    files = build_files({'a': scene}) | build_files({'b': (image, boxes_xyxy[:box_count] + 1)}, label)
    problems = [problem for problem in mmagri.check(create_dataset(files)).problems if problem['kind'] == 'two_labels']
    assert [(problem['file'], 'images/b.jpg' in problem['message']) for problem in problems] == [
        ('images/a.jpg', True)
    ] * has_conflict


def test_cached_conflict_disappears_when_labels_are_corrected(create_dataset):
    scene = render_scene('soil', 0)
    root = create_dataset(build_files({'a': scene}) | build_files({'b': scene}, 1))
    names = ['images/a.jpg', 'images/b.jpg']
    assert ImageScanner(read_dataset(root).images).find_label_conflicts(names) == [tuple(names)]
    (root / 'labels/b.txt').write_text((root / 'labels/a.txt').read_text())
    assert ImageScanner(read_dataset(root).images).find_label_conflicts(names) == []


@pytest.mark.parametrize(
    'stem',
    [
        f'Plot_1_JPG.rf.{HASH}',
        f'plot_1_png.rf.{HASH}_jpg.rf.{HASH}',
        f'plot_1_jpg-rf-{HASH}_jpg.rf.{HASH}',
        'images_original_plot_1.jpg_0b1c2d3e-0000-4000-8000-0123456789ab',
        'plot_1_aug_3',
        'plot_1_hflip_rot90',
        'aug_0_plot_1',
        'plot_1 - Copy',
    ],
)
def test_augmentation_is_grouped_with_its_source(stem):
    names = ['train/plot_1.jpg', f'val/{stem}.jpg']
    assert group_by_source([*names, 'train/plot_11.jpg']) == dict.fromkeys(names, 'plot_1')


def test_similar_names_are_not_augmentations():
    uploads = [f'image_jpg.rf.{index:032x}.jpg' for index in range(101)]
    assert group_by_source(['a/1.jpg', 'b/1.jpg', 'field_aug_12.jpg', 'field_aug_19.jpg', *uploads]) == {}


def test_dissimilar_augmentations_leak_and_stay_in_one_created_split(create_dataset):
    def build_dataset(directories):
        names = [f'{directories[index % 2]}/plot{index // 2}_jpg.rf.{index:032x}' for index in range(20)]
        boxes_xyxy = np.array([[10.0, 10, 40, 40]])
        return create_dataset(
            build_files({name: (render_soil(seed, 64, 64), boxes_xyxy) for seed, name in enumerate(names)})
        )

    assert mmagri.check(build_dataset(['train', 'val'])).leaked_images == 10
    dataset = prepare_dataset(build_dataset(['train', 'train']))
    unscanned_names = compute_split(dataset.images, {'train': 0.8, 'val': 0.2}, 1, None)['val']
    for names in ([image.name for image in dataset.get_split('val')], unscanned_names):
        assert len(names) == 4 and len({name.partition('.rf.')[0] for name in names}) == 2


def render_plain_trap(layout_seed, insect_seed, shift=(0, 0)):
    """Return an image of a featureless trap on a static rig, and the (8, 4) xyxy boxes of its insects."""
    image, rng = np.full((SIZE, 2 * SIZE, 3), (20, 230, 250), np.uint8), np.random.default_rng(insect_seed)
    image[:60] = image[-60:] = 30
    centers = np.random.default_rng(layout_seed).integers(100, (2 * SIZE - 100, SIZE - 100), (8, 2)) + shift
    for center in centers:
        cv2.polylines(image, [center + rng.integers(-5, 6, (4, 2))], False, (20, 170, 190), 1, cv2.LINE_AA)
    image = (image + np.random.default_rng(sum(shift)).normal(0, 2, image.shape)).clip(0, 255).astype(np.uint8)
    return image, np.hstack([centers - 7, centers + 7]) + np.random.default_rng(sum(shift)).uniform(-1, 1, (8, 4))


def test_second_photo_of_a_featureless_trap_is_found_by_its_boxes_and_confirmed_by_pixels(create_dataset):
    scenes = {f'train/{seed}': render_plain_trap(seed, seed) for seed in range(3)}
    image, boxes_xyxy = render_plain_trap(1, 1, (35, 12))
    scenes |= {'val/same': (image, boxes_xyxy[1:]), 'val/other_insects': render_plain_trap(2, 9, (20, 5))}
    result = mmagri.check(create_dataset(build_files(scenes)))
    assert result.near_copies == [['images/val/same.jpg', 'images/train/1.jpg']]
