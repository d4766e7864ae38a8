"""The image reader and writer. Images are (H, W, 3) uint8 BGR arrays with the EXIF orientation applied."""

import io
import struct
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np
from PIL import AvifImagePlugin, BmpImagePlugin, Image, TiffImagePlugin, WebPImagePlugin
from PIL.ExifTags import Base as Tag

from mmagri.core.errors import DataError, MmagriError
from mmagri.core.packages import import_optional
from mmagri.io.bit_depth import estimate_white_level, scale_to_uint8
from mmagri.io.files import write_atomically
from mmagri.io.jpeg import decode_jpeg, read_jpeg_segments
from mmagri.io.orientation import Orientation

if TYPE_CHECKING:
    from mmagri.io.rasters import Raster

IMAGE_SUFFIXES = frozenset(
    {'.avif', '.bmp', '.heic', '.heif', '.jfif', '.jpeg', '.jpg', '.mpo', '.png', '.tif', '.tiff', '.webp'}
)
MAX_PIXELS = 300_000_000

_MAX_EXIF_BYTES = 2**24
_WHITE_LEVEL_SAMPLE_COUNT = 64
_DECODER_ERRORS = (
    Image.DecompressionBombError,
    OSError,
    SyntaxError,
    ValueError,
    EOFError,
    LookupError,
    ArithmeticError,
    TypeError,
    RuntimeError,
    struct.error,
    cv2.error,
)


@dataclass(frozen=True)
class ImageHeader:
    """The metadata of an image file.

    Attributes:
        width: Of the EXIF-oriented image, in pixels.
        height: Of the EXIF-oriented image, in pixels.
        orientation: The EXIF orientation, 1 to 8.
        container: ``jpeg``, ``png``, ``tiff``, ``webp``, ``bmp``, ``avif`` or ``heif``, detected from the content.
        capture_time: The capture time in EXIF format (``2024:05:31 12:00:00``), or an empty string.
    """

    width: int
    height: int
    orientation: int
    container: str
    capture_time: str

    @property
    def stored_size(self) -> tuple[int, int]:
        """(width, height) before the EXIF orientation is applied."""
        return Orientation.from_tag(self.orientation).orient_size(self.width, self.height)


def is_image(path: Path) -> bool:
    """Return whether ``path`` has an image suffix and is neither hidden nor a macOS resource fork."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith('.') and '__MACOSX' not in path.parts


def read_header(path: Path) -> ImageHeader:
    """Read an image's metadata without decoding its pixels.

    Raises:
        DataError: If the file is not an image, or has more than ``MAX_PIXELS`` pixels.
    """
    try:
        with path.open('rb') as file:
            container, (width, height), (orientation_tag, capture_time) = _parse_header(file, path)
    except _DECODER_ERRORS as error:
        raise _build_read_error(path, getattr(error, 'strerror', None) or 'its header is corrupt') from error
    if not 0 < width * height <= MAX_PIXELS:
        raise DataError(
            f'{path} is {width}x{height} pixels, and the limit is {MAX_PIXELS // 10**6} megapixels. Cut it into tiles.'
        )
    orientation = orientation_tag if isinstance(orientation_tag, int) and 1 <= orientation_tag <= 8 else 1
    width, height = Orientation.from_tag(orientation).orient_size(width, height)
    return ImageHeader(width, height, orientation, container, capture_time)


def read_image(path: Path, min_long_side: int | None = None, white_level: int | None = None) -> np.ndarray:
    """Read an image as (H, W, 3) uint8 BGR.

    Grayscale is replicated to three channels, and samples of more than 8 bits are scaled. A TIFF is read by
    :class:`mmagri.io.rasters.Raster`, which fills masked pixels with gray. In other formats alpha is ignored.

    Args:
        path: The file.
        min_long_side: If set, the decoder may return a reduced image whose longer edge is at least this, in pixels.
        white_level: The dataset's scale for samples of more than 8 bits, from :func:`estimate_dataset_white_level`. If
            None, it is estimated from this image.

    Raises:
        DataError: If the file is corrupt or too large, or its intensity scale is unknown.
    """
    header = read_header(path)
    try:
        image = _decode_image(path, header, min_long_side, white_level)
    except _DECODER_ERRORS as error:
        raise _build_read_error(path, 'it is truncated or corrupt') from error
    if image is None:
        raise _build_read_error(path, 'it is truncated or corrupt')
    image = convert_samples_to_bgr(image, path, white_level)
    if header.container != 'tiff':  # Raster has applied it
        image = Orientation.from_tag(header.orientation).orient_image(image)
    return np.ascontiguousarray(image)


def convert_samples_to_bgr(samples: np.ndarray, source: object, white_level: int | None = None) -> np.ndarray:
    """Convert gray, BGR or BGRA samples of any bit depth to (H, W, 3) uint8 BGR. Alpha is dropped.

    Args:
        samples: (H, W) or (H, W, C), with C from 1 to 4.
        source: Names the image in an error message.
        white_level: See :func:`read_image`.
    """
    image = _drop_alpha(samples)
    if image.dtype != np.uint8:
        image = scale_to_uint8(image, estimate_white_level(image, source, white_level))
    return cv2.cvtColor(image, cv2.COLOR_GRAY2BGR) if image.ndim == 2 else image


def estimate_dataset_white_level(paths: Sequence[Path]) -> int | None:
    """Return the highest white level in an evenly spaced sample of ``paths``, or None if all of it has 8 bits.

    Only files of more than 8 bits are decoded. Unreadable files are skipped.
    """
    step = max(1, -(-len(paths) // _WHITE_LEVEL_SAMPLE_COUNT))
    return max(filter(None, map(_estimate_file_white_level, paths[::step])), default=None)


def write_image(path: Path, image: np.ndarray) -> None:
    """Write a BGR image atomically, in the format that the suffix of ``path`` names."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())


def _drop_alpha(samples: np.ndarray) -> np.ndarray:
    if samples.ndim == 2 or samples.shape[2] == 3:
        return samples
    return samples[..., :3] if samples.shape[2] > 3 else samples[..., 0]


def _estimate_file_white_level(path: Path) -> int | None:
    with suppress(MmagriError, *_DECODER_ERRORS):
        with path.open('rb') as file:
            signature = file.read(25)
        if signature[:4] in TiffImagePlugin.PREFIXES:
            with _open_tiff(path) as raster:
                return None if raster.dtype == 'uint8' else raster.white_level
        is_deep_png = signature.startswith(b'\x89PNG') and signature.endswith(b'\x10')  # the bit depth in IHDR
        if is_deep_png and (samples := _decode_image(path, read_header(path))) is not None:
            return estimate_white_level(_drop_alpha(samples), path)
    return None


def _build_read_error(path: Path, reason: str) -> DataError:
    return DataError(f'{path} cannot be read as an image: {reason}. Replace or remove it.')


def _open_tiff(path: Path, white_level: int | None = None) -> AbstractContextManager[Raster]:
    import_optional('rasterio', f'Reading the TIFF file {path}')  # absent from the edge install
    from mmagri.io.rasters import open_raster

    return open_raster(path, white_level)


def _parse_header(file: BinaryIO, path: Path) -> tuple[str, tuple[int, int], tuple[object, str]]:
    """Return the container, the stored (width, height), and the orientation tag with the capture time."""
    signature = file.read(32)
    file.seek(0)
    if signature.startswith(b'\xff\xd8'):
        segments = read_jpeg_segments(file)
        return 'jpeg', segments.size, _parse_exif(segments.exif)
    if signature.startswith(b'\x89PNG'):
        return 'png', struct.unpack('>II', signature[16:24]), _parse_exif(_read_png_exif(file))
    if signature[:4] in TiffImagePlugin.PREFIXES:
        with _open_tiff(path) as raster:
            return 'tiff', raster.stored_size, (raster.orientation_tag, raster.capture_time)
    if signature[8:12] == b'WEBP':
        webp = WebPImagePlugin.WebPImageFile(file)
        return 'webp', webp.size, _parse_exif(webp.info.get('exif'))
    if signature.startswith(b'BM'):
        return 'bmp', BmpImagePlugin.BmpImageFile(file).size, (1, '')
    if signature[4:11] == b'ftypavi':
        avif = AvifImagePlugin.AvifImageFile(file)
        return 'avif', avif.size, _parse_exif(avif.info.get('exif'))
    if signature[4:8] == b'ftyp':  # libheif applies the orientation itself
        heif = import_optional('pillow_heif', f'Reading {path}', 'pillow-heif').open_heif(file)
        return 'heif', heif.size, (1, _parse_exif(heif.info.get('exif'))[1])
    reason = 'it is not a JPEG, PNG, TIFF, WebP, BMP, AVIF or HEIC file' if signature else 'it is empty'
    raise _build_read_error(path, reason)


def _read_png_exif(file: BinaryIO) -> bytes | None:
    """Return the eXIf chunk. It may follow the pixel data, where Pillow finds it only by decoding the image."""
    file.seek(8)
    while len(chunk_header := file.read(8)) == 8:
        length, chunk_type = struct.unpack('>I4s', chunk_header)
        if chunk_type == b'eXIf':
            return file.read(min(length, _MAX_EXIF_BYTES))
        if chunk_type == b'IEND':
            break
        file.seek(length + 4, io.SEEK_CUR)
    return None


def _parse_exif(exif: bytes | None) -> tuple[object, str]:
    tags, orientation_tag, capture_time = Image.Exif(), None, ''
    with suppress(*_DECODER_ERRORS, Warning):  # image viewers also ignore corrupt EXIF data
        tags.load(exif or b'')
        orientation_tag = tags.get(Tag.Orientation)
        capture_time = str(tags.get_ifd(Tag.ExifOffset).get(Tag.DateTimeOriginal, ''))
    return orientation_tag, capture_time


def _decode_image(
    path: Path, header: ImageHeader, min_long_side: int | None = None, white_level: int | None = None
) -> np.ndarray | None:
    if header.container == 'tiff':
        with _open_tiff(path, white_level) as raster:
            return raster.read_window(0, 0, raster.width, raster.height).image
    if header.container == 'heif':
        return np.asarray(import_optional('pillow_heif', f'Reading {path}').open_heif(path, bgr_mode=True))
    if header.container == 'avif':
        with AvifImagePlugin.AvifImageFile(path) as avif:
            return np.asarray(avif.convert('RGB'))[..., ::-1]
    if header.container == 'jpeg':
        max_reduction = max(1, max(header.width, header.height) / min_long_side) if min_long_side else 1
        return decode_jpeg(path.read_bytes(), max_reduction)
    return cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), cv2.IMREAD_UNCHANGED)
