from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mmagri.annotations import descriptors
from mmagri.annotations.descriptors import (
    assign_copies,
    compute_descriptor,
    decode_descriptors,
    describe_images,
    encode_descriptors,
    find_copies,
    merge_descriptors,
)
from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.io.images import read_image
from mmagri.structures.model_info import IMAGE_DESCRIPTOR_BYTES


def render_soil(seed, plant_xy=(200, 120)):
    texture = np.random.default_rng(seed).normal(0, 12, (60, 80, 1))
    image = (cv2.resize(texture, (640, 480))[..., None] + (70, 90, 110)).clip(0, 255).astype(np.uint8)
    return cv2.circle(image, plant_xy, 30, (40, 150, 60), cv2.FILLED)


def render_trap(seed):
    """The same card under the same camera, with five insects of 9 px."""
    image = render_soil(0) // 2
    image[60:420, 40:600] = (0, 220, 240)
    for x, y in np.random.default_rng(seed).integers((60, 80), (580, 400), (5, 2)).tolist():
        cv2.circle(image, (x, y), 4, (0, 120, 130), cv2.FILLED)
    return image


def reencode_image(image, size, quality):
    resized = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return cv2.imdecode(cv2.imencode('.jpg', resized, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], cv2.IMREAD_COLOR)


def describe_arrays(images):
    return np.concatenate([compute_descriptor(np.ascontiguousarray(image)) for image in images])


@pytest.mark.parametrize('render', [render_soil, render_trap, lambda seed: render_soil(0, (100 + 90 * seed, 200))])
@pytest.mark.parametrize(('size', 'quality'), [((640, 480), 40), ((320, 240), 75), ((416, 416), 75)])
def test_reencoded_copies_match_and_other_images_do_not(render, size, quality):
    images = [render(seed) for seed in range(6)]
    queries = describe_arrays(reencode_image(image, size, quality) for image in images)
    assert find_copies(queries, describe_arrays(images[::2])).tolist() == [True, False] * 3


@pytest.mark.parametrize('render', [render_soil, render_trap])
def test_copies_match_in_every_orientation(render):
    queries = describe_arrays(np.rot90(image, turns) for image in (render(0), render(0)[::-1]) for turns in range(4))
    assert find_copies(queries, describe_arrays([render(0)])).all()
    assert not find_copies(queries, describe_arrays([render(1)])).any()


def test_assignment_prefers_exact_copy_and_uses_each_image_once():
    original, copy = render_soil(0), reencode_image(render_soil(0), (320, 240), 50)
    gallery = describe_arrays([copy, render_soil(1), original, original])
    assert assign_copies(describe_arrays([original]), gallery) == [2]
    assert assign_copies(describe_arrays([original] * 4 + [render_soil(2)]), gallery) == [0, 2, 3]


def test_merged_descriptors_round_trip_without_repeats():
    descriptors = describe_arrays(map(render_soil, range(3)))
    merged = decode_descriptors(encode_descriptors(merge_descriptors(descriptors[:2], descriptors[1:])))
    assert merged.nbytes == 3 * IMAGE_DESCRIPTOR_BYTES
    assert find_copies(descriptors, merged).all() and not find_copies(descriptors, decode_descriptors('')).any()


def test_descriptor_matches_stored_value():
    """Models store descriptors, so a change to their computation must not pass unnoticed."""
    stored = 'CLArZ/Ga6TvJAVVbvGQfXQxlBs1/5iTYcEFsL2V3sCZ6fkFMAD8AGj5hOTxfdztr'
    stored += 'ADhJLzg7Hjh/fzh4Yzh2OjZfBTYKCEcAAAABAAAABAAAAAQAAAAAAAAAAAAA'
    assert find_copies(describe_arrays([render_soil(0)]), decode_descriptors(stored)).all()


def test_similar_sticky_traps_do_not_match(real_data):
    names = 1059, 1060, 1179, 1229, 1163, 1164, 1220, 1221
    images = [read_image(next((real_data / 'sticky_traps/images').rglob(f'{name}.webp'))) for name in names]
    queries = describe_arrays(reencode_image(image, (640, 427), 60) for image in images)
    assert find_copies(queries, describe_arrays(images[::2])).tolist() == [True, False] * 4


def test_checked_large_image_is_described_without_another_decode(tmp_path, monkeypatch):
    image = SimpleNamespace(path=tmp_path / 'a.jpg', name='a.jpg', width=2400, height=1800)
    for seed in range(2):  # the second file replaces the first
        cv2.imwrite(str(image.path), cv2.resize(render_soil(seed), (image.width, image.height)))
        assert not ImageScanner([image]).find_corrupt_images()
        with monkeypatch.context() as patch:
            patch.setattr(descriptors, 'read_image', None)
            assert describe_images([image]) == compute_descriptor(read_image(image.path, 512))
