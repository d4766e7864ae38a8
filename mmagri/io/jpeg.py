"""Parse JPEG headers, and decode a JPEG only if its scan data is complete."""

import io
import struct
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np

_FLAG_BY_REDUCTION = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
    8: cv2.IMREAD_REDUCED_COLOR_8,
}
_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_EMPTY_MARKERS = {0x00, 0x01, *range(0xD0, 0xDA), 0xFF}
_END_MARKER = b'\xff\xd9'
_PADDING_LENGTH = 32  # libjpeg reads up to 8 bytes ahead


class JpegSegments(NamedTuple):
    """The content of a JPEG file's header segments.

    Attributes:
        size: The stored (width, height).
        exif: The EXIF data, or empty.
        has_single_scan: Whether the image is sequential, Huffman-coded and interleaved, as cameras write it.
    """

    size: tuple[int, int]
    exif: bytes
    has_single_scan: bool


def read_jpeg_segments(file: BinaryIO) -> JpegSegments:
    """Parse the segments before the first scan, and leave ``file`` in that scan's header.

    Pillow's JPEG parser enforces a process-wide limit of 179 megapixels, which some phones exceed.
    """
    frame_marker, frame_header, exif, previous_byte = 0, b'', bytearray(), 0
    while (previous_byte, byte := ord(file.read(1))) != (0xFF, 0xDA):
        if previous_byte == 0xFF and byte not in _EMPTY_MARKERS:
            segment = file.read(max(0, int.from_bytes(file.read(2)) - 2))
            if byte in _FRAME_MARKERS:
                frame_marker, frame_header = byte, segment
            exif += segment[6:] if byte == 0xE1 and segment.startswith(b'Exif\0\0') else b''
        previous_byte = byte
    height, width, component_count = struct.unpack_from('>HHB', frame_header, 1)
    has_single_scan = frame_marker in (0xC0, 0xC1) and file.read(3)[2:] == bytes([component_count])
    return JpegSegments((width, height), bytes(exif), has_single_scan)


def decode_jpeg(content: bytes, max_reduction: float = 1) -> np.ndarray | None:
    """Return the stored pixels as (H, W, 3) uint8 BGR, or None if scan data is missing.

    The end marker does not indicate completeness. Some cameras omit it, and where it ends a truncated scan, libjpeg
    fills the rest of the image with gray.

    Args:
        content: The file's bytes.
        max_reduction: The largest factor by which the decoder may reduce the image.
    """
    reduction = max(factor for factor in _FLAG_BY_REDUCTION if factor <= max_reduction)
    flags = _FLAG_BY_REDUCTION[reduction] | cv2.IMREAD_IGNORE_ORIENTATION
    has_single_scan = read_jpeg_segments(stream := io.BytesIO(content)).has_single_scan
    end_offset = content.find(_END_MARKER, stream.tell())
    # An interrupted copy leaves a zero-filled tail, which is valid scan data.
    scan_data = content.rstrip(b'\0') if end_offset < 0 else memoryview(content)[:end_offset]

    def decode_with_tail(tail: bytes) -> np.ndarray | None:
        return cv2.imdecode(np.frombuffer(b''.join([scan_data, tail]), np.uint8), flags)

    if has_single_scan:  # without an end marker, the decoder fails when it runs out of data
        return decode_with_tail(bytes(_PADDING_LENGTH))
    if end_offset >= 0:
        return cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    # A decoder of several scans requires the marker. The last scan is complete if the padding has no effect.
    first, second = (decode_with_tail(byte * _PADDING_LENGTH + _END_MARKER) for byte in (b'\0', b'\x6d'))
    return first if first is not None and second is not None and np.array_equal(first, second) else None
