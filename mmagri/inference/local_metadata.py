"""The metadata that stays on the machine that wrote a model: paths and file names, which a shared file must not hold.

It is stored in the run's work dir, and in a per-user index with one file for each model checksum.
"""

import json
import os
from contextlib import suppress
from dataclasses import field, replace
from functools import cache
from pathlib import Path
from typing import Self

import platformdirs
from pydantic.dataclasses import dataclass

from mmagri.io.files import get_resource_directory, write_json
from mmagri.structures.model_info import METADATA_CONFIG, ModelInfo
from mmagri.synthetic import is_generated

_ANONYMOUS_NAME = 'model'


@dataclass(frozen=True, config=METADATA_CONFIG)
class LocalMetadata:
    """The values that are removed from a model when it is written. Field names are the stored keys.

    Attributes:
        name: ``ModelInfo.name``.
        source: ``DataSource.source``.
        held_out: ``DataSource.held_out``.
        paths: The paths in a checkpoint's model config and training state, by dotted key.
    """

    name: str
    source: str | None = None
    held_out: dict[str, list[str]] | None = None
    paths: dict[str, str] = field(default_factory=dict)

    @classmethod
    def from_info(cls, info: ModelInfo) -> Self:
        """Collect the values that :func:`anonymize_info` removes from ``info``."""
        return cls(info.name, info.data.source, info.data.held_out) if info.data else cls(info.name)

    def restore_info(self, info: ModelInfo) -> ModelInfo:
        """Invert :func:`anonymize_info`."""
        data = info.data and replace(info.data, source=self.source, held_out=self.held_out)
        return replace(info, name=self.name, data=data)

    def save(self, path: Path) -> None:
        """Write the JSON file ``path`` atomically."""
        write_json(path, vars(self))

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Read ``path``, or return None if it is missing or corrupt: a model runs without its local metadata."""
        with suppress(OSError, ValueError, TypeError):
            return cls(**json.loads(path.read_bytes()))
        return None

    def add_to_index(self, checksum: str) -> None:
        """Store the entry of the model with ``checksum``."""
        with suppress(OSError):  # without an entry, `mmagri test` asks for --data
            self.save(get_index_path(checksum))


def get_index_path(checksum: str) -> Path:
    """Return the index entry's path for ``checksum``: in ``MMAGRI_CACHE``, or else in the user's state directory."""
    return Path(os.environ.get('MMAGRI_CACHE') or platformdirs.user_state_dir('mmagri'), 'models', f'{checksum}.json')


@cache
def _list_shipped_names() -> frozenset[str]:
    return frozenset(path.stem for path in get_resource_directory('configs').rglob('*.py'))


def anonymize_info(info: ModelInfo) -> ModelInfo:
    """Return ``info`` without paths or file names. The name of a shipped config or of a generated dataset is kept."""
    data = info.data
    if data:
        data = replace(data, source=data.source if is_generated(data.source or '') else None, held_out=None)
    return replace(info, name=info.name if info.name in _list_shipped_names() else _ANONYMOUS_NAME, data=data)
