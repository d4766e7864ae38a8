"""A disk cache for results that are computed from many files."""

import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmagri.io.files import get_cache_directory, write_json
from mmagri.version import __version__

type FileIdentity = tuple[str, int, int, int]


def get_file_identity(path: Path) -> FileIdentity:
    """Return the path, size, mtime and ctime of a file, one of which changes when its content does."""
    stat = path.stat()
    return str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def get_or_compute_cached(key: object, paths: Iterable[Path], compute: Callable[[], Any]) -> Any:
    """Return ``compute()``, from the cache if ``key``, the files and the mmagri version are unchanged.

    Args:
        key: JSON-serializable; identifies the computation.
        paths: The input files. A change of size, mtime or ctime invalidates the entry.
        compute: Returns JSON-serializable data.
    """
    file_stats = list(map(get_file_identity, paths))
    name = hashlib.sha256(json.dumps([__version__, key, file_stats]).encode()).hexdigest()[:32] + '.json'
    with suppress(OSError, ValueError):
        return json.loads((get_cache_directory('checks') / name).read_bytes())
    result = compute()
    with suppress(OSError):  # a read-only cache only costs a recomputation
        write_json(get_cache_directory('checks') / name, result, indent=None)
    return result
