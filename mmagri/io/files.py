"""Cache and resource directories, atomic writes, and output directories that never overwrite."""

import getpass
import json
import os
import re
import secrets
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import platformdirs

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger

OUTPUT_MARKER = '.mmagri-output'
"""Marks an output directory inside a dataset. Directory traversals skip a subdirectory that has this file."""

_STAGING_PREFIX = '.partial-'
_INCOMPLETE_MARKER = '.incomplete'
_REPLACE_RETRY_DELAYS_S = 0.01, 0.1, 0.5, 1, 2, 4
_IMAGE_ENTRY = re.compile(r'.*\.(jpe?g|png|tiff?|webp|bmp|hei[cf]|avif)|(jpeg)?images?|img|train|val(id)?', re.I)
_LABEL_ENTRY = re.compile(r'.*\.(txt|xml|json|ya?ml|csv|names)|labels?|ann(otations?)?|train|val(id)?', re.I)


def get_cache_directory(name: str) -> Path:
    """Create and return the subdirectory ``name`` of ``MMAGRI_CACHE``, or else of the user's cache directory.

    If that is not writable, a private directory under the system's temporary directory replaces it.
    """
    directory = Path(os.environ.get('MMAGRI_CACHE') or platformdirs.user_cache_dir('mmagri')).expanduser() / name
    with suppress(OSError):
        directory.mkdir(parents=True, exist_ok=True)
        if os.access(directory, os.W_OK):
            return directory
    user_id = os.getuid() if hasattr(os, 'getuid') else None
    root = Path(tempfile.gettempdir(), f'mmagri-cache-{getpass.getuser() if user_id is None else user_id}')
    root.mkdir(0o700, exist_ok=True)
    if user_id not in (None, root.lstat().st_uid):
        raise PermissionError(f'{directory} is not writable, and another user owns {root}. Set MMAGRI_CACHE.')
    (root / name).mkdir(exist_ok=True)
    return root / name


def get_resource_directory(name: str) -> Path:
    """Return the ``configs`` or ``projects`` directory, from an installed package or a source checkout."""
    package = Path(__file__).parents[1]
    return package / '.mim' / name if (package / '.mim').is_dir() else package.parent / name


@contextmanager
def name_write_errors(path: Path) -> Iterator[None]:
    """Add ``path`` to an ``OSError`` that names no file, as the one for a full disk does."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


def _replace_file(source: Path, destination: Path) -> None:
    """Rename ``source``. Windows refuses while a reader or a virus scanner has either file open, so retry there."""
    for delay_s in _REPLACE_RETRY_DELAYS_S if sys.platform == 'win32' else ():
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(delay_s)
    source.replace(destination)


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path with the suffix of ``path``, which replaces ``path`` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    staging_path = path.with_name(f'{_STAGING_PREFIX}{secrets.token_hex(6)}{path.suffix}')
    try:
        with name_write_errors(path):
            yield staging_path
        _replace_file(staging_path, path)
    finally:
        staging_path.unlink(missing_ok=True)


def write_json(path: Path, value: Any, indent: int | None = 1) -> None:
    """Write a JSON file atomically."""
    with write_atomically(path) as staging_path:
        staging_path.write_text(json.dumps(value, indent=indent) + '\n', encoding='utf-8')


def find_unused_path(path: Path) -> Path:
    """Return the first of ``path``, ``path-2``, ``path-3``, ... that is absent or a directory without results."""
    candidate, number = path, 1
    while candidate.is_file() or (candidate.is_dir() and _list_results(candidate)):
        number += 1
        candidate = path.with_name(f'{path.name}-{number}')
    return candidate


def validate_output_directory(
    out: str | os.PathLike[str], *sources: str | os.PathLike[str], allow_incomplete: bool = False
) -> Path:
    """Return ``out`` as an absolute path.

    Args:
        out: The output directory.
        *sources: The input files and directories.
        allow_incomplete: Accept a directory that an interrupted :func:`open_output_directory` block left, unless it
            contains one of ``sources``, which a retry would move.

    Raises:
        ConfigError: If ``out`` is not new or empty, or is inside an input directory.
    """
    directory = Path(out).expanduser().resolve()
    for source in (Path(name).expanduser().resolve() for name in sources):
        if source.is_dir() and directory.is_relative_to(source):
            raise ConfigError(f'{out} lies inside the input directory {source}. Name a directory outside it.')
        allow_incomplete &= not source.is_relative_to(directory)
    if allow_incomplete and (directory / _INCOMPLETE_MARKER).exists():
        return directory
    if (unused_path := find_unused_path(directory)) != directory:
        raise ConfigError(
            f'{out} is not empty, and nothing is overwritten. Name a new directory, such as --out {unused_path}'
        )
    return directory


def mark_if_inside_dataset(directory: Path, staging_path: Path | None = None) -> None:
    """Create the ``OUTPUT_MARKER`` if an ancestor of ``directory`` has both images and labels.

    Args:
        directory: An output directory.
        staging_path: Its current location, if it has not been moved to ``directory`` yet.
    """
    directory = directory.resolve()
    shared_directories = Path(tempfile.gettempdir()).resolve(), Path(os.path.expanduser('~')).resolve()
    for parent in takewhile(lambda path: path not in shared_directories, directory.parents):
        with suppress(PermissionError):
            names = [name for name in os.listdir(parent) if parent != directory.parent or name != directory.name]
            if any(map(_IMAGE_ENTRY.fullmatch, names)) and any(map(_LABEL_ENTRY.fullmatch, names)):
                ((staging_path or directory) / OUTPUT_MARKER).touch()
                logger.info(f'{directory} is not part of the dataset {parent}, unless you delete its {OUTPUT_MARKER}.')
                return


def is_output_directory(directory: str | os.PathLike[str]) -> bool:
    """Return whether ``directory`` has the ``OUTPUT_MARKER``."""
    return os.path.exists(os.path.join(directory, OUTPUT_MARKER))


@contextmanager
def stage_output_directory(out: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a staging directory, whose files move to the new or empty directory ``out`` if the block succeeds."""
    directory = validate_output_directory(out)
    exists = directory.exists()  # then it cannot be replaced: it may be a mount point or a working directory
    staging_path = (directory if exists else directory.parent) / f'{_STAGING_PREFIX}{directory.name}'
    with _lock_output(staging_path.parent, directory), name_write_errors(directory):
        shutil.rmtree(staging_path, ignore_errors=True)  # left by a killed process
        try:
            staging_path.mkdir()
            mark_if_inside_dataset(directory, staging_path)
            yield staging_path
            if directory.exists():
                validate_output_directory(out)  # another process may have written there meanwhile
                for path in list(staging_path.iterdir()):
                    path.replace(directory / path.name)
                (directory / _INCOMPLETE_MARKER).unlink(missing_ok=True)  # left by a run that wrote no result
            else:
                staging_path.rename(directory)
        finally:
            shutil.rmtree(staging_path, ignore_errors=True)


@contextmanager
def open_output_directory(out: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield the new or empty directory ``out``, for results that are worth keeping even if the block fails.

    The directory is marked as incomplete until the block succeeds. A retry moves incomplete results to a sibling
    directory, so that it is not blocked and overwrites nothing.
    """
    directory = validate_output_directory(out, allow_incomplete=True)
    with _lock_output(directory, directory), name_write_errors(directory):
        if paths := _list_results(validate_output_directory(out, allow_incomplete=True)):
            backup_directory = find_unused_path(directory.with_name(f'{directory.name}-incomplete'))
            backup_directory.mkdir(exist_ok=True)
            mark_if_inside_dataset(backup_directory)
            for path in paths:
                shutil.move(path, backup_directory)
            logger.info(f'Moved the incomplete results in {out} to {backup_directory}')
        (directory / _INCOMPLETE_MARKER).touch()
        mark_if_inside_dataset(directory)
        yield directory
        (directory / _INCOMPLETE_MARKER).unlink()


def _list_results(directory: Path) -> list[Path]:
    """Return the entries of ``directory``, except markers and the staging files of a killed process."""
    ignored_prefixes = _STAGING_PREFIX, _INCOMPLETE_MARKER, OUTPUT_MARKER
    return [path for path in directory.iterdir() if not path.name.startswith(ignored_prefixes)]


@contextmanager
def _lock_output(lock_directory: Path, output_directory: Path) -> Iterator[None]:
    """Hold a lock for ``output_directory``. The operating system releases it if the process is killed."""
    from filelock import FileLock, Timeout

    lock_directory.mkdir(parents=True, exist_ok=True)
    lock_path = lock_directory / f'{_STAGING_PREFIX}{output_directory.name}.lock'
    try:
        lock = FileLock(lock_path, thread_local=False).acquire(blocking=False)
    except Timeout:
        raise ConfigError(f'Another command is writing to {output_directory}. Name another directory.') from None
    try:
        with lock:
            yield
    finally:
        with suppress(OSError):
            lock_path.unlink()
