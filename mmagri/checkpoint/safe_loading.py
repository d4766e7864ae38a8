"""Load a ``.pth`` file without running code from it."""

import hashlib
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch

from mmagri.core.errors import ModelError

_MAX_COMPRESSION_RATIO = 20  # torch.save does not compress
_MAX_VALUE_COUNT = 5_000_000
_MAX_DEPTH = 64


class _Placeholder:
    """Replaces the log objects in OpenMMLab's own checkpoints, so that none of their code runs."""

    def __init__(self, *args: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


_SAFE_GLOBALS: list[Any] = [
    (OrderedDict, 'mmengine.config.config.ConfigDict'),
    (_Placeholder, 'mmengine.logging.history_buffer.HistoryBuffer'),
    *((_Placeholder, name) for name in ('builtins.getattr', 'numpy.ndarray', 'numpy.dtype')),
    *(
        (_Placeholder, f'numpy.{package}.multiarray.{name}')
        for package in ('core', '_core')
        for name in ('_reconstruct', 'scalar')
    ),
]


def read_archive_checksum(path: Path) -> str:
    """Return a digest of the CRC-32 values that the zip archive at ``path`` stores, which identifies its content."""
    with zipfile.ZipFile(path) as archive:
        return hashlib.sha256(b''.join(member.CRC.to_bytes(4) for member in archive.infolist())).hexdigest()


def _verify_archive(path: Path) -> None:
    """Raise ModelError if a member differs from its CRC-32, which ``torch.load`` does not check."""
    with path.open('rb') as file:
        if file.read(2) != b'PK':  # the format of PyTorch before 1.6, in which some model zoo files are
            return
        try:
            with zipfile.ZipFile(file) as archive:
                content_bytes = sum(member.file_size for member in archive.infolist())
                is_valid = content_bytes <= _MAX_COMPRESSION_RATIO * path.stat().st_size and archive.testzip() is None
        except Exception:  # zipfile raises many exception types for a corrupt directory
            is_valid = False
    if not is_valid:
        raise ModelError(f'{path} is corrupt or truncated: its checksums or sizes are wrong. Copy it again.')


def _validate_nesting(content: dict[str, Any], path: Path) -> None:
    """Raise ModelError if ``content`` cannot be traversed: a small pickle can repeat a reference or hold a cycle."""
    values, value_count = list[Any]([content]), 0
    for _ in range(_MAX_DEPTH):
        containers = [
            dict.values(value) if isinstance(value, dict) else value
            for value in values
            if isinstance(value, dict | list | tuple | set)
        ]
        if not containers:
            return
        if (value_count := value_count + sum(map(len, containers))) > _MAX_VALUE_COUNT:
            break
        values = [value for container in containers for value in container]
    raise ModelError(
        f'{path} holds over {_MAX_VALUE_COUNT} values outside tensors, or nests them over {_MAX_DEPTH} levels deep.'
    )


def load_tensor_file(path: Path) -> dict[str, Any]:
    """Return the top-level dict of the ``.pth`` file at ``path``, with its tensors on the CPU."""
    _verify_archive(path)
    try:
        with torch.serialization.safe_globals(_SAFE_GLOBALS), path.open('rb') as file:
            content = torch.load(file, map_location='cpu', weights_only=True)
    except Exception as error:  # the unpickler raises many exception types for a corrupt file
        raise ModelError(
            f'{path} is not a checkpoint that can be loaded safely: it is corrupt, is another type of file, or holds '
            'pickled code, as Ultralytics checkpoints do.'
        ) from error
    if not isinstance(content, dict):
        raise ModelError(f'{path} holds a {type(content).__name__}, but a checkpoint is a dict.')
    _validate_nesting(content, path)
    return content
