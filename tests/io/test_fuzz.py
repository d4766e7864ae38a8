"""Mutated image and video files either decode or raise an ``MmagriError``."""

import itertools
import os
import random
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from mmagri.core.errors import MmagriError
from mmagri.io.frame_sources import VideoFileSource
from mmagri.io.images import read_header, read_image
from mmagri.io.video import VideoWriter
from mmagri.io.video_containers import is_truncated

CASE_COUNT = int(os.environ.get('MMAGRI_FUZZ_CASES', 20))
PIXELS = np.random.default_rng(0).integers(0, 255, (24, 32, 3), np.uint8)


def write_mutations(path):
    """Overwrite ``path`` with one seeded mutation of its content for each iteration."""
    original, rng = path.read_bytes(), random.Random(path.name)
    for _ in range(CASE_COUNT):
        content = bytearray(original)
        for _ in range(rng.randint(1, 4)):
            offset, length = rng.randrange(rng.choice([32, 256, len(original)])), rng.choice([1, 1, 2, 4, 8])
            replacements = [rng.randbytes(length), b'\xff' * length, bytes(length), b'', bytes(3) + b'\1']
            content[offset : offset + length] = rng.choice(replacements)
        path.write_bytes(content[: rng.randrange(len(content))] if rng.random() < 0.2 else content)
        yield


@pytest.mark.filterwarnings('ignore::UserWarning')
@pytest.mark.parametrize('name', ['a.jpg', 'progressive.jpg', 'a.png', 'a.tif', 'a.webp', 'a.bmp', 'a.avif'])
def test_mutated_image_has_the_size_of_its_header_or_is_rejected(tmp_path, name):
    path, exif = tmp_path / name, Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(path, exif=exif.tobytes(), progressive='progressive' in name)
    for _ in write_mutations(path):
        with suppress(MmagriError):
            header = read_header(path)
            if header.width * header.height < 10**6:
                assert read_image(path).shape == (header.height, header.width, 3)


@pytest.mark.parametrize('name', ['a.mp4', 'a.avi', 'a.mkv'])
def test_mutated_video_has_increasing_times_or_is_rejected(tmp_path, name):
    path = tmp_path / name
    with VideoWriter(path, 10) as writer:
        for _ in range(3):
            writer.write(PIXELS)
    for _ in write_mutations(path):
        with suppress(MmagriError):
            is_truncated(path)
            times_s = [frame.time_s for frame in VideoFileSource(path)]
            assert all(earlier < later for earlier, later in itertools.pairwise(times_s))
