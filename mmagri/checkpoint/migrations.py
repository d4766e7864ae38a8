"""Upgrade the content of a checkpoint that an earlier release wrote."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from mmagri.core.errors import ModelError

type Migration = Callable[[dict[str, Any]], dict[str, Any]]


def _migrate_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """Version 2 adds image descriptors to ``info.data`` and omits its path and names: version 1 is a subset."""
    return content


# Entry i converts a whole checkpoint from format version i + 1 to i + 2. It runs before validation and the allow-list,
# so its argument is untrusted. Appending an entry increments the version that new checkpoints are written with.
MIGRATIONS: list[Migration] = [_migrate_version_1]


def get_format_version() -> int:
    """Return the format version of new checkpoints."""
    return len(MIGRATIONS) + 1


def migrate_checkpoint(content: dict[str, Any], version: int, path: Path) -> dict[str, Any]:
    """Convert a checkpoint to the current format version.

    Args:
        content: The file's top-level dict.
        version: Its format version, at least 1.
        path: The file, for the error message.
    """
    if version > get_format_version():
        raise ModelError(
            f'{path} has format version {version}, and this release reads up to version {get_format_version()}. '
            'Upgrade mmagri.'
        )
    for migration in MIGRATIONS[version - 1 :]:
        content = migration(content)
    return content
