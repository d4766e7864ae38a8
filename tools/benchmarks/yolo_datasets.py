"""Derived datasets in the YOLO layout: copies for the peer, pre-cut tiles, and large synthetic JPEGs."""

import itertools
import math
import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml
from harness import CORES, Benchmark, Record

from mmagri.annotations.reader import read_dataset
from mmagri.annotations.snapshot import compute_fingerprint
from mmagri.core.errors import DataError
from mmagri.io.images import read_image, write_image
from mmagri.structures.boxes import box_area
from mmagri.structures.dataset import AnnotatedImage, Dataset

SPLITS = 'train', 'val'
_MIN_VISIBLE_FRACTION = 0.3
_BACKGROUND_TILE_RATIO = 0.1  # the upper end of the range that Ultralytics recommends
_SOURCE_PX, _CROP_PX, _SOURCE_COUNT = 512, 456, 400
_JPEG_QUALITY = 90
_MAX_JPEG_BYTES_PER_PIXEL = 0.5


def _write_labels(image_path: Path, boxes_xyxy: np.ndarray, labels: np.ndarray, size: tuple[int, int]) -> None:
    corners = boxes_xyxy.reshape(-1, 2, 2) / size
    rows = zip(labels, corners.mean(axis=1), corners[:, 1] - corners[:, 0], strict=True)
    path = image_path.parents[2] / 'labels' / image_path.parent.name / f'{image_path.stem}.txt'
    path.write_text(''.join(f'{label} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n' for label, (x, y), (w, h) in rows))


def _create_layout(directory: Path, classes: Sequence[str]) -> None:
    for kind, split in itertools.product(('images', 'labels'), SPLITS):
        (directory / kind / split).mkdir(parents=True)
    content = dict(path=str(directory), train='images/train', val='images/val', names=list(classes))
    (directory / 'data.yaml').write_text(yaml.safe_dump(content))


def write_copy(dataset: Dataset, directory: Path) -> Record:
    """Copy ``dataset``. An image's file stem is its index in its split."""
    _create_layout(directory, dataset.classes)
    for split in SPLITS:
        for index, image in enumerate(dataset.get_split(split)):
            path = directory / 'images' / split / f'{index}{image.path.suffix}'
            shutil.copyfile(image.path, path)
            _write_labels(path, image.boxes_xyxy, image.labels, (image.width, image.height))
    return {split: len(dataset.get_split(split)) for split in SPLITS}


def _list_tile_origins(image: AnnotatedImage, tile_size: int) -> list[tuple[int, ...]]:
    """Return the (x, y) of the fewest evenly spaced tiles that cover ``image``."""
    axes = (
        np.linspace(0, max(0, length - tile_size), math.ceil(length / tile_size)).round().astype(int).tolist()
        for length in (image.width, image.height)
    )
    return list(itertools.product(*axes))


def _clip_boxes(image: AnnotatedImage, origin: tuple[int, ...], tile_size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return all boxes in the tile's pixels, and the fraction of each that is inside the tile."""
    boxes_xyxy = (image.boxes_xyxy - np.tile(origin, 2)).clip(0, tile_size)
    return boxes_xyxy, box_area(boxes_xyxy) / box_area(image.boxes_xyxy)


def write_tiles(dataset: Dataset, tile_size: int, directory: Path) -> Record:
    """Cut ``dataset`` into tiles. Keep those with an object, and a seeded sample of those without any part of one."""
    _create_layout(directory, dataset.classes)
    rng, tile_counts = np.random.default_rng(0), {}
    for split in SPLITS:
        images = dataset.get_split(split)
        visibility = {
            (index, origin): _clip_boxes(image, origin, tile_size)[1].max(initial=0)
            for index, image in enumerate(images)
            for origin in _list_tile_origins(image, tile_size)
        }
        tiles = [tile for tile, fraction in visibility.items() if fraction >= _MIN_VISIBLE_FRACTION]
        empty_tiles = [tile for tile, fraction in visibility.items() if not fraction]
        tiles += [
            empty_tiles[i] for i in rng.permutation(len(empty_tiles))[: round(_BACKGROUND_TILE_RATIO * len(tiles))]
        ]
        for index, image_tiles in itertools.groupby(sorted(tiles), lambda tile: tile[0]):
            image, pixels = images[index], read_image(images[index].path)
            for _, (x, y) in image_tiles:
                path = directory / 'images' / split / f'{index}_{x}_{y}.png'
                write_image(path, tile := pixels[y : y + tile_size, x : x + tile_size])
                boxes_xyxy, fractions = _clip_boxes(image, (x, y), tile_size)
                is_visible = fractions >= _MIN_VISIBLE_FRACTION
                _write_labels(path, boxes_xyxy[is_visible], image.labels[is_visible], (tile.shape[1], tile.shape[0]))
        tile_counts[split] = len(tiles)
    return tile_counts


def copy_dataset(bench: Benchmark, dataset_name: str | None = None, tile_size: int | None = None) -> Path:
    """Return the YAML of a cached copy of a dataset, whole or in tiles, since the peer writes beside its input."""
    dataset = read_dataset(bench.get_data_path(dataset_name))
    directory, _ = bench.run_cached(
        'data',
        (compute_fingerprint(dataset), tile_size),
        lambda directory: write_tiles(dataset, tile_size, directory) if tile_size else write_copy(dataset, directory),
    )
    return directory / 'data.yaml'


def write_large_images(
    source: Dataset, directory: Path, image_count: int, size: tuple[int, int], box_count: int, box_size_px: float
) -> Record:
    """Write distinct JPEGs, each a grid of random crops from ``source``, so that they decode as slowly as real ones.

    Args:
        source: The dataset that provides the texture.
        directory: The new dataset's directory. Every tenth image is in ``val``.
        image_count: The number of images.
        size: Their width and height in pixels.
        box_count: The number of random boxes in each. They do not mark real objects.
        box_size_px: The boxes' mean edge length.
    """
    required_bytes = _MAX_JPEG_BYTES_PER_PIXEL * image_count * math.prod(size)
    if (free_bytes := shutil.disk_usage(directory).free) < required_bytes:
        raise DataError(f'{directory} has {free_bytes / 1e9:.1f} GB free, but needs {required_bytes / 1e9:.1f} GB.')
    _create_layout(directory, ['plant'])
    sampled_images = source.images[:: max(1, len(source.images) // _SOURCE_COUNT)]
    textures = [cv2.resize(read_image(image.path), (_SOURCE_PX, _SOURCE_PX)) for image in sampled_images]
    width, height = size

    def write_one_image(index: int) -> int:
        rng, pixels = np.random.default_rng(index), np.empty((height, width, 3), np.uint8)
        for top, left in itertools.product(range(0, height, _CROP_PX), range(0, width, _CROP_PX)):
            cell, (y, x) = (
                pixels[top : top + _CROP_PX, left : left + _CROP_PX],
                rng.integers(_SOURCE_PX - _CROP_PX, size=2),
            )
            cell[:] = textures[rng.integers(len(textures))][y : y + cell.shape[0], x : x + cell.shape[1]]
        path = directory / 'images' / ('train' if index % 10 else 'val') / f'{index}.jpg'
        path.write_bytes(cv2.imencode('.jpg', pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1].tobytes())
        box_sizes = box_size_px * rng.uniform(0.6, 1.4, (box_count, 2))
        corners = rng.uniform(0, size - box_sizes)
        _write_labels(path, np.hstack([corners, corners + box_sizes]), np.zeros(box_count, int), size)
        return path.stat().st_size

    with ThreadPoolExecutor(CORES) as executor:
        return dict(dataset_bytes=sum(executor.map(write_one_image, range(image_count))))


def prepare_large_images(bench: Benchmark, *arguments: Any) -> tuple[Path, Record]:
    """Return the YAML and the size of cached large images. ``arguments`` are ``write_large_images``' last four."""
    directory, result = bench.run_cached(
        'large_images',
        arguments,
        lambda path: write_large_images(read_dataset(bench.get_data_path()), path, *arguments),
    )
    return directory / 'data.yaml', result
