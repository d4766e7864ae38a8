"""Time ``mmagri check`` on a dataset and on ten times as many distinct images, with an empty cache and a full one.

Each distinct image is a grid of sixteen crops from the dataset. They look alike and share features, which is the
hard case for the near-duplicate search, yet none is a duplicate of another::

    python tools/benchmarks/check_speed.py data/cropweed/random.yaml
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from mmagri.annotations.reader import read_dataset
from mmagri.io.images import read_image, write_image
from mmagri.io.tables import format_table

IMAGE_SIZE_PX, CROP_SIZE_PX = 512, 128


def write_crop_grids(data: str, directory: Path) -> None:
    """Write ten times as many images as ``data`` has, a fifth of them for validation."""
    images = read_dataset(data).images
    sources = [
        cv2.resize(read_image(image.path), (IMAGE_SIZE_PX, IMAGE_SIZE_PX))
        for image in images[:: max(1, len(images) // 400)]
    ]
    rng = np.random.default_rng(0)

    def sample_crop() -> np.ndarray:
        top, left = rng.integers(0, IMAGE_SIZE_PX - CROP_SIZE_PX, 2)
        return sources[rng.integers(len(sources))][top : top + CROP_SIZE_PX, left : left + CROP_SIZE_PX]

    for index in range(10 * len(images)):
        path = directory / ('train' if index % 5 else 'val') / f'{index}.jpg'
        write_image(path, cv2.vconcat([cv2.hconcat([sample_crop() for _ in range(4)]) for _ in range(4)]))
        path.with_suffix('.txt').write_text('0 0.5 0.5 0.2 0.2\n')


def time_check(data: str, cache: Path) -> list[object]:
    """Return the image count, leak count, wall-clock seconds and CPU seconds of one run."""
    command = [sys.executable, '-m', 'mmagri', 'check', data, '--json']
    start, before = time.perf_counter(), os.times()
    process = subprocess.run(command, env=os.environ | {'MMAGRI_CACHE': str(cache)}, stdout=subprocess.PIPE, check=True)
    seconds, after = time.perf_counter() - start, os.times()
    cpu_seconds = after.children_user + after.children_system - before.children_user - before.children_system
    result = json.loads(process.stdout)
    return [result['images'], result['leaked_images'], f'{seconds:.1f}', f'{cpu_seconds:.1f}']


def main() -> None:
    """Print the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data')
    data = parser.parse_args().data
    with tempfile.TemporaryDirectory() as scratch:
        write_crop_grids(data, large_dataset := Path(scratch, 'crop_grids'))
        rows = [
            [state, *time_check(path, Path(scratch, 'cache'))]
            for path in (data, str(large_dataset))
            for state in ('empty', 'full')
        ]
    print(format_table(['cache', 'images', 'leaked', 'seconds', 'CPU seconds'], rows))


if __name__ == '__main__':
    main()
