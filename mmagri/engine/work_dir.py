"""Choose and lock a run's work dir, so that no run overwrites another."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from mmagri.core.errors import MmagriError, TrainingError
from mmagri.io.run_files import HISTORY_FILE, LAST_FILE, RUN_FILE

_LOCK_FILE = '.lock'
_TEMPORARY_PREFIX = '.partial-'  # of the files that write_atomically has not renamed yet
_DEFAULT_PARENT = Path('work_dirs')


def _has_content(path: Path) -> bool:
    ignored_prefixes = (_LOCK_FILE, _TEMPORARY_PREFIX)
    return path.exists() and (
        path.is_file() or any(not child.name.startswith(ignored_prefixes) for child in path.iterdir())
    )


def _validate_work_dir(work_dir: Path, resume: bool) -> None:
    if resume and not (work_dir / RUN_FILE).is_file():
        raise TrainingError(f'There is no run to resume in {work_dir}. Check --work-dir, or remove --resume.')
    if resume and (work_dir / HISTORY_FILE).is_file() and not (work_dir / LAST_FILE).is_file():
        raise TrainingError(
            f'The run in {work_dir} has finished epochs, but {LAST_FILE} is missing. Restore it, or start a run in '
            'another --work-dir.'
        )
    if not resume and _has_content(work_dir):
        raise TrainingError(f'{work_dir} is not empty. Add --resume to continue its run, or pass another --work-dir.')


def choose_work_dir(work_dir: str | os.PathLike[str] | None, name: str, resume: bool) -> Path:
    """Return a run's absolute work dir, without creating it.

    Args:
        work_dir: The ``--work-dir`` argument. None selects the next of ``work_dirs/NAME``, ``work_dirs/NAME-2``, ...;
            or the latest of them, to resume.
        name: The config's name.
        resume: Whether the directory must hold a run. Otherwise it must be empty or absent.
    """
    if work_dir is None:
        pattern = re.compile(rf'{re.escape(name)}(?:-(\d+))?')
        matches = (pattern.fullmatch(path.name) for path in _DEFAULT_PARENT.glob('*') if _has_content(path))
        number = max((int(match[1] or 1) for match in matches if match), default=0) + (not resume)
        work_dir = _DEFAULT_PARENT / (f'{name}-{number}' if number > 1 else name)
    work_dir = Path(work_dir).resolve()
    _validate_work_dir(work_dir, resume)
    return work_dir


def lock_directory(directory: Path, error: MmagriError) -> AbstractContextManager[object]:
    """Create ``directory`` and lock it until the ``with`` block ends, or raise ``error`` if it is already locked."""
    directory.mkdir(parents=True, exist_ok=True)
    try:
        return FileLock(directory / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise error from None


@contextmanager
def lock_work_dir(work_dir: Path, resume: bool) -> Iterator[None]:
    """Lock the result of :func:`choose_work_dir`, and delete the temporary files that a killed run left in it."""
    error = TrainingError(f'Another run is training in {work_dir}. Stop it, or pass another --work-dir.')
    with lock_directory(work_dir, error):
        _validate_work_dir(work_dir, resume)  # another run may have used it since it was chosen
        for temporary_path in work_dir.glob(f'{_TEMPORARY_PREFIX}*'):
            temporary_path.unlink()
        yield
