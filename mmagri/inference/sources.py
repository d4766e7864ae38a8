"""Resolve the ``sources`` argument to image files and frame sources."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL.Image import Image

from mmagri.core.errors import ConfigError, DataError
from mmagri.io.files import is_output_directory
from mmagri.io.frame_sources import FrameSource, FrameSourceLike, VideoFileSource, open_frame_source
from mmagri.io.images import is_image
from mmagri.io.video import is_video

StillImage = Path | np.ndarray | Image
type SourceLike = FrameSourceLike | np.ndarray | Image
type SourceContent = StillImage | FrameSource


@dataclass(frozen=True, eq=False)
class Source:
    """One input of a prediction run.

    Attributes:
        content: An image, as a path or in memory, or a frame source.
        stem: A unique relative path without a suffix, under which the source's results are saved.
    """

    content: SourceContent
    stem: str

    @property
    def is_live(self) -> bool:
        """Whether it is a live frame source."""
        return not isinstance(self.content, StillImage) and self.content.is_live

    def __str__(self) -> str:
        return self.stem if isinstance(self.content, np.ndarray | Image) else _get_display_name(self.content)


def normalize_sources(sources: SourceLike | Iterable[SourceLike]) -> list[SourceContent]:
    """Convert one or several sources to a list of paths, image arrays, PIL images and frame sources."""
    is_image_array = isinstance(sources, np.ndarray) and sources.ndim in (2, 3)
    is_single = is_image_array or isinstance(sources, str | bytes | FrameSource) or not isinstance(sources, Iterable)
    normalized: list[SourceContent] = []
    for source in [sources] if is_single else sources:  # type: ignore[union-attr]
        source = int(source) if isinstance(source, np.integer) else source
        if isinstance(source, np.ndarray | Image):
            normalized.append(source)
        elif isinstance(source, str | os.PathLike | int | FrameSource) and not isinstance(source, bool):
            opened = open_frame_source(source)  # a path may be an image or a directory, which find_sources decides
            normalized.append(opened.path if opened is not source and isinstance(opened, VideoFileSource) else opened)
        else:
            raise ConfigError(
                'sources must be paths, arrays, PIL images, camera indices or frame sources, got '
                f'{type(source).__name__}. A frame source needs is_live, frame_rate, frame_count and __iter__.'
            )
    return normalized


def find_sources(inputs: Iterable[SourceContent]) -> tuple[list[Source], list[str]]:
    """Expand directories recursively, remove duplicates, and assign output stems.

    Args:
        inputs: The result of :func:`normalize_sources`.

    Returns:
        The sources, and a message for each path that yields none.

    Raises:
        DataError: If there is no source at all.
    """
    entries: dict[Path | int | str, tuple[SourceContent, str]] = {}
    failures: list[str] = []
    for index, item in enumerate(inputs):
        if isinstance(item, np.ndarray | Image):
            entries[f'image{index}'] = item, f'image{index}'
        elif not isinstance(item, Path):  # keyed by identity, because a frame source need not be hashable
            entries[id(item)] = item, re.sub(r'\W', '', _get_display_name(item))
        elif item.is_file():
            entries.setdefault(item, (item, item.stem))
        elif not item.is_dir():
            failures.append(f'There is no file or directory at {item}. Check the path.')
        elif paths := list(_iter_media_files(item, set(), failures)):
            entries |= {path: (path, path.relative_to(item).with_suffix('').as_posix()) for path in paths}
        else:
            failures.append(f'{item} contains no image or video. Name a directory that does.')
    if not entries:
        raise DataError('\n'.join(failures) or 'Name at least one image, directory, video or camera.')
    contents, stems = zip(*entries.values(), strict=True)
    return [
        Source(VideoFileSource(content) if isinstance(content, Path) and is_video(content) else content, stem)
        for content, stem in zip(contents, _deduplicate_stems(stems), strict=True)
    ], failures


def _get_display_name(content: Path | FrameSource) -> str:
    return type(content).__name__ if type(content).__str__ is object.__str__ else str(content)


def _iter_media_files(directory: Path, visited: set[Path], failures: list[str]) -> Iterator[Path]:
    if directory.resolve() in visited:  # a symlink cycle
        return
    visited.add(directory.resolve())
    try:
        paths = sorted(directory.iterdir())
    except OSError as error:
        failures.append(f'{directory} cannot be read: {error.strerror}.')
        return
    for path in paths:
        if path.is_dir():
            if not path.name.startswith('.') and not is_output_directory(path):
                yield from _iter_media_files(path, visited, failures)
        elif is_image(path) or is_video(path):
            yield path


def _deduplicate_stems(stems: Sequence[str]) -> Iterator[str]:
    """Append ``-2``, ``-3``, ... to repeated stems. The comparison ignores case, as many file systems do."""
    original_keys = {stem.casefold() for stem in stems}
    last_number_by_key: dict[str, int] = {}
    for stem in stems:
        key = stem.casefold()
        number = last_number_by_key.get(key, 0) + 1
        while number > 1 and f'{key}-{number}' in original_keys:
            number += 1
        last_number_by_key[key] = number
        yield stem if number == 1 else f'{stem}-{number}'
