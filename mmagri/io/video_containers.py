"""Detect a truncated video file from its container structure.

The frame count cannot tell: a trimmed video, or one with a longer audio track, also yields fewer frames than OpenCV
declares. The file size is therefore compared with the sizes of the container's top-level elements.

Each parser takes the first 16 bytes of an element and returns its size in bytes, or 0 if the size is unknown.
"""

from collections.abc import Callable
from pathlib import Path

_MATROSKA_TOP_LEVEL_IDS = b'\x1a\x45\xdf\xa3', b'\x18\x53\x80\x67'  # EBML header, segment


def _parse_mp4_box_size(header: bytes) -> int:
    if not header[4:8].isalnum():  # vendor data after the last box
        return 0
    size = int.from_bytes(header[:4])
    return int.from_bytes(header[8:16]) if size == 1 else size


def _parse_avi_chunk_size(header: bytes) -> int:
    size = int.from_bytes(header[4:8], 'little')
    return 8 + size if header.startswith(b'RIFF') and size != 2**32 - 1 else 0


def _parse_matroska_element_size(header: bytes) -> int:
    if header[:4] not in _MATROSKA_TOP_LEVEL_IDS or len(header) < 5:
        return 0
    field_length = 9 - header[4].bit_length()
    unknown_size = 2 ** (7 * field_length) - 1
    size = int.from_bytes(header[4 : 4 + field_length]) & unknown_size
    return 0 if size == unknown_size else 4 + field_length + size


def is_truncated(path: Path, require_sizes: bool = False) -> bool:
    """Return whether a top-level element of an MP4, QuickTime, AVI or Matroska file extends past the end of file.

    Args:
        path: The video file. Other containers are never reported.
        require_sizes: Also report an element of unknown size. A live stream has these, a finalized file does not.
    """
    with path.open('rb') as file:
        header = file.read(16)
        parse_size: Callable[[bytes], int] = _parse_matroska_element_size
        if header[4:8] == b'ftyp':
            parse_size = _parse_mp4_box_size
        elif header.startswith(b'RIFF'):
            parse_size = _parse_avi_chunk_size
        offset, file_size = 0, path.stat().st_size
        require_sizes &= header.startswith(b'RIFF') or parse_size(header) > 0
        while size := parse_size(header):
            offset += size
            if offset >= file_size:
                break
            file.seek(offset)
            header = file.read(16)
    return offset > file_size or (require_sizes and offset < file_size)
