"""Path normalization, directory traversal, and the naming conventions of labeling tools."""

import os
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from mmagri.annotations.parsing.predictions import is_in_overlay_directory, is_prediction_directory
from mmagri.core.errors import DataError
from mmagri.io.files import is_output_directory
from mmagri.io.images import is_image

MAX_FILES = 2_000_000
SPLIT_BY_TOKEN = {
    **dict.fromkeys(('train', 'training', 'trainval', 'trainset'), 'train'),
    **dict.fromkeys(('val', 'valid', 'validation', 'validate', 'valset', 'eval'), 'val'),
    **dict.fromkeys(('test', 'testing', 'testset'), 'test'),
}
_EXCLUDED_NAMES = '__MACOSX', '@eaDir', 'lost+found', 'work_dirs'
_TOKEN = re.compile(r'[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+')
_DERIVED_IMAGE_DIRECTORY = re.compile(
    r'masks?|segmentation(class|object)\w*|\w*visuali[sz]ations?|thumbnails', re.IGNORECASE
)


def normalize_file_name(name: str) -> str:
    """Normalize the case and Unicode composition of ``name``, which Windows and macOS file systems ignore."""
    return unicodedata.normalize('NFC', name).casefold()


def split_path(reference: str) -> tuple[str, ...]:
    """Return the components of ``reference``, a POSIX or Windows path."""
    return tuple(component for component in re.split(r'[\\/]', reference.strip()) if component not in ('', '.'))


@lru_cache(maxsize=4096)
def tokenize_name(name: str) -> tuple[str, ...]:
    """Split ``name`` into lowercase words and numbers: ``myVal_2017`` gives ``('my', 'val', '2017')``."""
    return tuple(token.lower() for token in _TOKEN.findall(name))


def infer_split(*names: str) -> str | None:
    """Return the split of the last of ``names`` that mentions exactly one, such as ``val`` for ``val2017``."""
    for name in reversed(names):
        splits = {SPLIT_BY_TOKEN[token] for token in tokenize_name(name) if token in SPLIT_BY_TOKEN}
        if len(splits) == 1:
            return splits.pop()
    return None


def list_files(root: Path) -> list[Path]:
    """Return the sorted files below ``root``, except operating system metadata, editor files and mmagri's results."""
    files: list[Path] = []
    pending: list[tuple[Path, frozenset[str]]] = [(root, frozenset())]
    while pending:
        directory, ancestors = pending.pop()
        if (real_path := os.path.realpath(directory)) in ancestors:  # a symbolic link cycle
            continue
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.name.startswith(('._', '~$')) or entry.name in _EXCLUDED_NAMES:
                    continue
                if not entry.is_dir():
                    if entry.is_file() or entry.is_symlink():
                        files.append(directory / entry.name)
                elif not entry.name.startswith(('.', '$')) and not _is_result_directory(entry.path):
                    pending.append((directory / entry.name, ancestors | {real_path}))
        if len(files) > MAX_FILES:
            raise DataError(f'{root} contains more than {MAX_FILES:,} files. Pass the directory of the dataset itself.')
    return sorted(files, key=str)


def _is_result_directory(directory: str) -> bool:
    is_work_dir = all(os.path.isfile(f'{directory}/{name}') for name in ('run.json', 'settings.json'))
    return is_work_dir or is_output_directory(directory) or is_prediction_directory(directory)


def filter_images(files: Iterable[Path], root: Path) -> list[Path]:
    """Return the images among ``files``, except those in mask, preview and overlay directories below ``root``."""
    images = [path for path in files if is_image(path)]
    excluded_directories = {
        directory
        for directory in {path.parent for path in images}
        if any(map(_DERIVED_IMAGE_DIRECTORY.fullmatch, directory.parts[len(root.parts) :]))
        or is_in_overlay_directory(directory)
    }
    return [path for path in images if path.parent not in excluded_directories] or images
