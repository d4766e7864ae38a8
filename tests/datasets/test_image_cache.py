from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mmagri.datasets import image_cache
from mmagri.datasets.image_cache import ImageCache, evict_cache_entries
from mmagri.datasets.windows import Window


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    """Use an empty cache with a capacity of three 10x10 images."""
    monkeypatch.setenv('MMAGRI_CACHE', str(tmp_path))
    monkeypatch.setattr(image_cache, 'MAX_CACHE_BYTES', 1000)
    return tmp_path / 'images'


def write_image(path, value=0, size=40):
    cv2.imwrite(str(path), np.full((size, size, 3), value, np.uint8))
    return SimpleNamespace(path=path, height=size, width=size)


def read_whole_image(image):
    return ImageCache().read_window(str(image.path), (10, 10), Window(0, 0, 10, 10))


def test_cache_hit_returns_the_window_without_decoding(tmp_path, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(9, 12, 3), dtype=np.uint8)
    cv2.imwrite(path := str(tmp_path / 'a.bmp'), pixels)
    assert np.array_equal(ImageCache().read_window(path, (9, 12), Window(2, 3, 4, 5)), pixels[2:6, 3:8])
    monkeypatch.setattr(image_cache, 'read_image', None)
    assert np.array_equal(ImageCache().read_window(path, (9, 12), Window(5, 1, 4, 2)), pixels[5:, 1:3])


def test_modified_image_is_decoded_again_and_stale_entries_are_evicted(tmp_path, cache_directory):
    for value, size in enumerate((40, 50, 60, 70)):
        assert read_whole_image(write_image(tmp_path / 'a.bmp', value, size)).max() == value
    images = [write_image(tmp_path / f'{index}.bmp') for index in range(2)]
    assert evict_cache_entries([images], 10) == 1 and len(list(cache_directory.iterdir())) == 1


def test_cached_fraction_accounts_for_the_tile_size(tmp_path):
    images = [write_image(tmp_path / f'{index}.bmp') for index in range(6)]
    assert evict_cache_entries([images[:4], images[4:]], 10) == 0.5
    assert evict_cache_entries([images], 5) == 1
    assert evict_cache_entries([images], 5, tile_size=20) == 0.5


def test_truncated_entry_is_rewritten(tmp_path, cache_directory):
    image = write_image(tmp_path / 'a.bmp', 7)
    read_whole_image(image)
    (entry,) = cache_directory.iterdir()
    entry.write_bytes(bytes(299))
    assert (read_whole_image(image) == 7).all() and entry.read_bytes() == bytes([7] * 300)


def test_entries_of_the_current_dataset_are_not_evicted(tmp_path, cache_directory):
    images = [write_image(tmp_path / f'{index}.bmp') for index in range(3)]
    for image in images:
        read_whole_image(image)
    assert evict_cache_entries([images], 10) == 1 and len(list(cache_directory.iterdir())) == 3


def test_one_large_image_does_not_exclude_small_ones_that_fit(tmp_path):
    large = write_image(tmp_path / 'large.bmp')
    images = [large, *(write_image(tmp_path / f'{index}.bmp', size=16) for index in range(8))]
    assert evict_cache_entries([images], 10, tile_size=large.width) == 1
