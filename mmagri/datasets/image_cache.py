"""A disk cache of decoded images at the training scale, stored as raw BGR rows outside the dataset's directory."""

import hashlib
import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from mmagri.core.logging import logger
from mmagri.datasets.windows import Window, compute_scaled_size
from mmagri.io.cache import get_file_identity
from mmagri.io.files import get_cache_directory, write_atomically
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.letterbox import resize_image
from mmagri.version import __version__

MAX_CACHE_BYTES = 20 * 2**30


def _compute_entry_name(path: Path, scaled_size: tuple[int, int], white_level: int | None) -> str:
    """Hash the file's identity, the arguments and the version, since another release may decode differently."""
    key = __version__, *get_file_identity(path), scaled_size, white_level
    return hashlib.sha256(repr(key).encode()).hexdigest()[:32]


class ImageCache:
    """Reads windows of resized images.

    Create one per run: it memoizes each entry's path, whose lookup costs about as much as reading the entry.

    Args:
        white_level: The dataset's scale for samples of more than 8 bits.
    """

    def __init__(self, white_level: int | None = None) -> None:
        self._white_level = white_level
        self._entry_paths: dict[tuple[str, tuple[int, int]], str] = {}

    def read_window(self, path: str, scaled_size: tuple[int, int], window: Window, store: bool = True) -> np.ndarray:
        """Return a (height, width, 3) uint8 BGR window. A cache hit reads only the window's rows.

        Args:
            path: The image file.
            scaled_size: (height, width) to which the whole EXIF-oriented image is resized.
            window: The region to return, in pixels of the resized image.
            store: Whether a cache miss writes an entry.
        """
        height, width = scaled_size
        columns = slice(window.left, window.left + window.width)
        rows = np.empty((window.height, width, 3), np.uint8)
        with suppress(OSError), open(self._get_entry_path(path, scaled_size), 'rb', buffering=0) as file:
            file.seek(window.top * width * 3)
            if file.readinto(rows.data) == rows.nbytes:  # a power failure can truncate an entry
                return np.ascontiguousarray(rows[:, columns])
        image = resize_image(read_image(Path(path), max(scaled_size), self._white_level), width, height)
        if store:  # a failed write only costs another decode
            with suppress(OSError), write_atomically(Path(self._get_entry_path(path, scaled_size))) as temporary_path:
                image.tofile(temporary_path)
        return np.ascontiguousarray(image[window.top : window.top + window.height, columns])

    def evict(self, path: str, scaled_size: tuple[int, int]) -> None:
        """Delete the entry of the image ``path`` at ``scaled_size``, if there is one."""
        with suppress(OSError):
            os.remove(self._get_entry_path(path, scaled_size))

    def _get_entry_path(self, path: str, scaled_size: tuple[int, int]) -> str:
        if (key := (path, scaled_size)) not in self._entry_paths:
            name = _compute_entry_name(Path(path), scaled_size, self._white_level)
            self._entry_paths[key] = str(get_cache_directory('images') / name)
        return self._entry_paths[key]


def evict_cache_entries(
    splits: Sequence[Sequence[AnnotatedImage]],
    input_size: int,
    tile_size: int | None = None,
    white_level: int | None = None,
) -> float:
    """Evict the least recently used entries of other datasets until ``splits`` fit in the cache.

    The cache is limited to ``MAX_CACHE_BYTES``, and to half of the disk space that is available to it.

    Args:
        splits: The images of each split that the run reads through the cache.
        input_size: Edge length of the network input, in pixels.
        tile_size: Edge length of a window, in image pixels; None for whole images.
        white_level: As for :class:`ImageCache`.

    Returns:
        The fraction of each split, counted from its first image, that may be cached.
    """
    try:
        directory, entries = get_cache_directory('images'), []
    except OSError as error:
        logger.warning(
            f'The image cache is unavailable ({error}), so images are decoded in every epoch. '
            'Set MMAGRI_CACHE to a writable directory.'
        )
        return 0
    for entry in os.scandir(directory):
        with suppress(FileNotFoundError):  # a concurrent run may evict it
            entries.append((entry.stat().st_atime, entry.stat().st_size, entry.name))
    sizes = {
        image.path: compute_scaled_size((image.height, image.width), input_size, tile_size)
        for images in splits
        for image in images
    }
    # The sum at index N bounds the size of any N images.
    sizes_bytes = [3 * math.prod(sizes[image.path]) for images in splits for image in images]
    max_total_bytes = np.cumsum([0, *sorted(sizes_bytes, reverse=True)])
    used_bytes = sum(entry_bytes for _, entry_bytes, _ in entries)
    limit_bytes = min(MAX_CACHE_BYTES, (shutil.disk_usage(directory).free + used_bytes) // 2)
    cached_fraction = int(np.count_nonzero(max_total_bytes[1:] <= limit_bytes)) / len(sizes_bytes)
    retained_names = {
        _compute_entry_name(image.path, sizes[image.path], white_level)
        for images in splits
        for image in images[: int(cached_fraction * len(images))]
    }
    free_bytes = limit_bytes - max_total_bytes[len(retained_names)]
    for _, entry_bytes, name in sorted(entries, reverse=True):
        if name not in retained_names and (free_bytes := free_bytes - entry_bytes) < 0:
            with suppress(PermissionError):  # Windows cannot delete an entry that another run is reading
                (directory / name).unlink(missing_ok=True)
    return cached_fraction
