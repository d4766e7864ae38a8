import csv

import cv2
import numpy as np
import pytest

from mmagri.annotations.duplicates.features import extract_features
from mmagri.annotations.duplicates.matching import match_near_duplicates
from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.split.assignment import compute_split
from tests.annotations.exports import (
    render_soil,
)

IMAGES = [render_soil(seed, 256, 256) for seed in range(12)]


def rotate_image(image, angle_deg, zoom=1.0):
    return cv2.warpAffine(image, cv2.getRotationMatrix2D((128, 128), angle_deg, zoom), (256, 256))


AUGMENTATIONS = {
    'flipped': lambda image: image[:, ::-1],
    'rotated 90': np.rot90,
    'rotated 25': lambda image: rotate_image(image, 25),
    'zoomed': lambda image: rotate_image(image, 0, 1.35),
    'shifted': lambda image: image[40:, :-30],
    'stretched': lambda image: cv2.resize(image, (400, 150)),
    'recolored': lambda image: (255 * (image[..., [1, 2, 0]] / 255) ** 1.6).astype(np.uint8),
    'compressed': lambda image: cv2.imdecode(cv2.imencode('.jpg', image, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], 1),
    'combined': lambda image: rotate_image(image[::-1, :, ::-1] // 2, 70, 1.2),
}


@pytest.mark.parametrize('augmentation', AUGMENTATIONS)
def test_augmented_image_matches_its_original(augmentation):
    copies = [extract_features(np.ascontiguousarray(AUGMENTATIONS[augmentation](image))) for image in IMAGES]
    assert match_near_duplicates(copies, [extract_features(image) for image in IMAGES]) == [
        (i, i) for i in range(len(IMAGES))
    ]


def test_shared_rig_vignette_and_plant_are_not_duplicates():
    falloff = np.hypot(*np.mgrid[-1:1:256j, -1:1:256j])[..., None]
    features = []
    for image in IMAGES:
        image = (image * (1 - 0.5 * falloff)).astype(np.uint8)
        image[:, :70] = render_soil(99, 70, 256)
        features.append(extract_features(cv2.circle(image, (150, 128), 40, (40, 200, 40), cv2.FILLED)))
    assert match_near_duplicates(features) == []


def test_featureless_images_match_only_if_identical():
    blank = np.full((256, 256, 3), 200, np.uint8)
    simple = [cv2.circle(blank.copy(), (60 + 9 * i, 100), 20, (0, 90, 0), cv2.FILLED) for i in range(6)]
    assert match_near_duplicates([extract_features(image) for image in (*simple, blank, blank, simple[0])]) == [(0, 8)]


def test_cropweed_leaks_are_detected_and_new_split_avoids_them(real_data):
    leaky, clean = (read_dataset(real_data / 'cropweed' / f'{name}.yaml') for name in ('random', 'scenes'))
    with (real_data / 'cropweed' / 'groups.csv').open() as file:
        scene = {'images/' + row['file'].rpartition('/')[2]: row['scene'] for row in csv.DictReader(file)}
    scanner = ImageScanner(leaky.images)
    leaks, false_positives = (
        scanner.find_near_duplicates(
            *([image.name for image in dataset.get_split(split)] for split in ('val', 'train'))
        )
        for dataset in (leaky, clean)
    )
    assert sum(scene[query] == scene[match] for query, match in leaks) >= 250 and len(false_positives) <= 5
    assignment = compute_split(leaky.images, {'train': 0.8, 'val': 0.2}, 0, scanner)
    assert len(assignment['train']) + len(assignment['val']) == 1300 and abs(len(assignment['val']) - 260) <= 5
    assert len({scene[name] for name in assignment['train']} & {scene[name] for name in assignment['val']}) <= 12
