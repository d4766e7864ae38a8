"""The TIFF reader, for dataset images and orthomosaics alike. Importing this module imports rasterio."""

import struct
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
from PIL.ExifTags import Base as Tag
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.windows import Window

from mmagri.core.errors import ConfigError, DataError
from mmagri.io.bit_depth import estimate_white_level, scale_to_uint8
from mmagri.io.orientation import Orientation
from mmagri.structures.letterbox import PAD_VALUE

_CACHE_BYTES = 128 * 2**20  # GDAL's default is 5% of the RAM
_CHUNK_SIZE = 4096
_SAMPLE_SIZE = 1024
_BGR_NAMES = 'blue', 'green', 'red'
_WARNINGS_LOCK = threading.Lock()  # warnings.catch_warnings is not thread-safe


class MaskedImage(NamedTuple):
    """Pixels of a raster.

    Attributes:
        image: (H, W, 3) uint8 BGR. Invalid pixels are ``PAD_VALUE``.
        valid_mask: (H, W) bool. False where a pixel is nodata, transparent or masked.
    """

    image: np.ndarray
    valid_mask: np.ndarray


@contextmanager
def open_raster(
    path: Path, white_level: int | None = None, bands: Sequence[int | str] = (), fixed_white_level: float | None = None
) -> Iterator[Raster]:
    """Open a TIFF or GeoTIFF file. No pixels are read.

    Args:
        path: The file.
        white_level: See :func:`mmagri.io.images.read_image`.
        bands: The bands to read as red, green and blue, or one to read as gray: numbers from 1, or descriptions.
        fixed_white_level: The sample value that maps to 255, whatever the file holds.

    Raises:
        DataError: If the file is missing or corrupt, or its tags do not identify the color bands.
    """
    if not path.is_file():
        raise DataError(f'There is no file at {path}. Check the path.')
    with (
        _translate_errors(path),
        _WARNINGS_LOCK,
        warnings.catch_warnings(action='ignore', category=rasterio.errors.NotGeoreferencedWarning),
    ):
        # Other drivers, such as VRT, can refer to arbitrary files and URLs.
        dataset = rasterio.open(path.absolute(), driver='GTiff')
    with dataset:
        with _translate_errors(path):
            raster = Raster(path, dataset, white_level, bands, fixed_white_level)
        with raster.limit_cache():
            yield raster


class Raster:
    """An open TIFF file, read as uint8 BGR. Create it with :func:`open_raster`, and use it from one thread at a time.

    Sizes and coordinates are pixels of the EXIF-oriented image. The intensity scale is fixed for the whole file, so a
    window equals the same region of the whole image.

    Attributes:
        path: The file.
        width: In pixels.
        height: In pixels.
        stored_size: (width, height) before the orientation is applied.
        transform: The ``rasterio.Affine`` from pixels, with (0, 0) at the top-left corner, to CRS coordinates.
        crs: The ``rasterio.CRS``, or None.
        is_georeferenced: Whether the file has both a geotransform and a projected or geographic CRS.
        dtype: The stored sample type, such as ``'uint16'``.
        orientation_tag: The TIFF Orientation tag as stored, or None.
        capture_time: The TIFF DateTime tag (``2024:05:31 12:00:00``), or an empty string.
    """

    def __init__(
        self,
        path: Path,
        dataset: Any,
        white_level: int | None = None,
        bands: Sequence[int | str] = (),
        fixed_white_level: float | None = None,
    ) -> None:
        self._dataset_white_level, self._fixed_white_level = white_level, fixed_white_level
        self.path, self._dataset, self.crs, self.dtype = path, dataset, dataset.crs, dataset.dtypes[0]
        self.capture_time: str = dataset.tags().get('TIFFTAG_DATETIME', '')
        self.orientation_tag = _read_orientation_tag(path)
        self._orientation = Orientation.from_tag(self.orientation_tag)
        self.stored_size: tuple[int, int] = dataset.width, dataset.height
        self.width, self.height = self._orientation.orient_size(*self.stored_size)
        self._to_stored = self._orientation.get_inverse_matrix(self.width, self.height)
        self.transform = rasterio.Affine(
            *(np.reshape(dataset.transform, (3, 3)) @ self._to_stored)[:2].ravel().tolist()
        )
        has_crs = bool(self.crs) and (self.crs.is_projected or self.crs.is_geographic)
        self.is_georeferenced: bool = has_crs and not dataset.transform.is_identity
        self._color_bands = _resolve_bands(path, dataset, bands) if bands else _select_color_bands(path, dataset)
        self._is_striped = dataset.block_shapes[0][1] >= dataset.width

    def read_window(
        self, left: float, top: float, width: float, height: float, output_size: tuple[int, int] | None = None
    ) -> MaskedImage:
        """Read a rectangle that lies inside the raster.

        Args:
            left: X of the left edge, in pixels.
            top: Y of the top edge, in pixels.
            width: In pixels.
            height: In pixels.
            output_size: (height, width) to resample to by nearest neighbor; by default the window's own size.
        """
        output_height, output_width = output_size or (round(height), round(width))
        corners = self._to_stored[:2] @ [[left, left + width], [top, top + height], [1, 1]]  # (xy, corner)
        window = Window(*corners.min(axis=1).tolist(), *np.ptp(corners, axis=1).tolist())
        shape = self._orientation.orient_size(output_width, output_height)[::-1]
        with _translate_errors(self.path):
            return self._decode_samples(*self._read_samples(window, shape))

    def read_preview(self, output_size: tuple[int, int]) -> MaskedImage:
        """Read the whole raster, reduced to ``output_size`` (height, width), in bounded memory."""
        shape = self._orientation.orient_size(*output_size)
        with _translate_errors(self.path):
            return self._decode_samples(*self._read_reduced_samples(shape))

    def limit_cache(self, window_height: int = 0) -> AbstractContextManager[object]:
        """Return a context that bounds GDAL's process-wide block cache while a large raster is read.

        Args:
            window_height: The height of the windows that will be read row by row. A striped file is decoded at its
                full width, so one row of windows must stay cached.
        """
        row_bytes = self._dataset.width * (self._dataset.count * np.dtype(self.dtype).itemsize + 1)
        if row_bytes * self._dataset.height <= _CACHE_BYTES:
            return nullcontext()
        return rasterio.Env(GDAL_CACHEMAX=max(_CACHE_BYTES, int(1.5 * window_height * row_bytes) * self._is_striped))

    @property
    def _sample_shape(self) -> tuple[int, int]:
        return min(self._dataset.height, _SAMPLE_SIZE), min(self._dataset.width, _SAMPLE_SIZE)

    @cached_property
    def _mask_bands(self) -> list[int]:
        """Indices of the alpha bands, and of an untagged last uint8 band that is binary, as stitching tools write."""
        dataset = self._dataset
        alpha_bands = [index for index, color in enumerate(dataset.colorinterp, 1) if color == ColorInterp.alpha]
        # GDAL tags any fourth uint8 band as alpha, near-infrared included. A selected band is not a mask.
        alpha_bands = [index for index in alpha_bands if index not in self._color_bands]
        is_untagged = dataset.colorinterp[-1] == ColorInterp.undefined and dataset.count not in self._color_bands
        if alpha_bands or not is_untagged or self.dtype != 'uint8':
            return alpha_bands
        values = dataset.read(dataset.count, out_shape=self._sample_shape)
        # Overviews and lossy compression blur the edge of a mask.
        return [dataset.count] if np.count_nonzero(values == 255) > 0.9 * np.count_nonzero(values) else []

    @cached_property
    def white_level(self) -> int:
        """The sample value that maps to 255."""
        bit_count = self._dataset.tags(self._color_bands[0], ns='IMAGE_STRUCTURE').get('NBITS')
        if self.dtype == 'uint8' or (bit_count and self.dtype == 'uint16'):
            return 2 ** int(bit_count or 8) - 1
        with _translate_errors(self.path):
            samples, valid_mask = self._read_reduced_samples(self._sample_shape)
        return estimate_white_level(samples[:, valid_mask], self.path, self._dataset_white_level)

    @cached_property
    def _palette_bgr(self) -> np.ndarray | None:
        """(colors, 3) uint8. GDAL also presents a bilevel image as a palette image."""
        if self._dataset.colorinterp[0] != ColorInterp.palette:
            return None
        return np.array(list(self._dataset.colormap(1).values()), np.uint8)[:, [2, 1, 0]]

    def _read_samples(self, window: Window, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the color samples, (1 or 3, *shape), and the validity mask of a window in stored pixels."""
        dataset, bands = self._dataset, self._color_bands + self._mask_bands
        samples = dataset.read(bands, window=window, out_shape=(len(bands), *shape))
        samples, alpha = np.split(samples, [len(self._color_bands)])
        valid_mask = (alpha > 0).all(axis=0)
        # GDAL's own mask applies only one of the mask file, nodata and alpha, and alpha only in band 2 or 4.
        if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
            valid_mask &= dataset.read_masks(1, window=window, out_shape=shape) > 0
        if dataset.nodata is not None:
            valid_mask &= (samples != dataset.nodata).any(axis=0)
        if samples.dtype.kind == 'f':
            valid_mask &= np.isfinite(samples).any(axis=0)
        return samples, valid_mask

    def _read_reduced_samples(self, shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Read the whole file in chunks that fit the cache. Otherwise GDAL decodes it again for each band."""
        row_count, column_count = shape
        samples, valid_mask = np.empty((len(self._color_bands), *shape), self.dtype), np.empty(shape, bool)
        step_x, step_y = self._dataset.width / column_count, self._dataset.height / row_count
        chunk_width = column_count if self._is_striped else max(1, round(_CHUNK_SIZE / step_x))
        chunk_height = max(1, int(_CHUNK_SIZE**2 / (chunk_width * step_x * step_y)))
        for top, left in product(range(0, row_count, chunk_height), range(0, column_count, chunk_width)):
            chunk = np.s_[..., top : top + chunk_height, left : left + chunk_width]
            height, width = valid_mask[chunk].shape
            window = Window(left * step_x, top * step_y, width * step_x, height * step_y)
            samples[chunk], valid_mask[chunk] = self._read_samples(window, (height, width))
        return samples, valid_mask

    def _decode_samples(self, samples: np.ndarray, valid_mask: np.ndarray) -> MaskedImage:
        if self._palette_bgr is not None:
            image = self._palette_bgr.take(samples[0], axis=0, mode='clip')
        else:
            channels = [scale_to_uint8(band, self._fixed_white_level or self.white_level) for band in samples]
            image = cv2.merge(channels * (3 // len(channels)))
            image = cv2.bitwise_not(image) if 'MINISWHITE' in self._dataset.tags(ns='IMAGE_STRUCTURE') else image
        if not valid_mask.all():
            image[~valid_mask] = PAD_VALUE
        orient_image = self._orientation.orient_image
        return MaskedImage(orient_image(image), orient_image(valid_mask.view(np.uint8)).view(bool))


def _resolve_bands(path: Path, dataset: Any, bands: Sequence[int | str]) -> list[int]:
    """Convert the user's ``bands`` to the result of :func:`_select_color_bands`."""
    index_by_name = {
        (name or '').strip().casefold(): index for index, name in enumerate(dataset.descriptions, 1) if name
    }
    index_by_name |= {str(index): index for index in dataset.indexes}
    names = [name.strip().casefold() for band in bands for name in str(band).split(',')]
    if len(names) not in (1, 3) or not set(names) <= set(index_by_name):
        choices = ', '.join(f'{index} {name or ""}'.strip() for index, name in enumerate(dataset.descriptions, 1))
        raise ConfigError(
            f'--bands takes the bands to read as red, green and blue, or one to read as gray; got {" ".join(names)}. '
            f'Those of {path} are: {choices}.'
        )
    return [index_by_name[name] for name in reversed(names)]


def _select_color_bands(path: Path, dataset: Any) -> list[int]:
    """Return the one-based indices of the blue, green and red bands, or of the single gray or palette band."""
    # Descriptions take precedence: GDAL tags the first three uint8 bands as RGB by default.
    descriptions = [(description or '').strip().casefold() for description in dataset.descriptions]
    for names in descriptions, [color.name for color in dataset.colorinterp]:
        if set(_BGR_NAMES) <= set(names):
            return [names.index(name) + 1 for name in _BGR_NAMES]
    bands = [index for index, color in enumerate(dataset.colorinterp, 1) if color != ColorInterp.alpha]
    if len(bands) not in (1, 3):
        raise DataError(
            f'{path} has {len(bands)} bands, and its tags do not identify red, green and blue. Select them with '
            '--bands RED GREEN BLUE in count and map, or with: '
            'gdal_translate -b RED -b GREEN -b BLUE -colorinterp red,green,blue INPUT OUTPUT'
        )
    if len(bands) == 1 and dataset.subdatasets:
        raise DataError(
            f'{path} has {len(dataset.subdatasets)} pages, and the first has one band. Save it as a single page with '
            'red, green and blue bands.'
        )
    return bands[::-1]


def _read_orientation_tag(path: Path) -> object:
    """Read the Orientation tag with Pillow, because GDAL neither applies nor reports it."""
    with path.open('rb') as file, suppress(OSError, SyntaxError, ValueError, LookupError, struct.error, Warning):
        header = file.read(16)
        # Pillow recognizes only the little-endian BigTIFF signature, but takes the byte order separately.
        tags = ImageFileDirectory_v2(b'II+\0' + header[4:] if b'+' in header[2:4] else header[:8], header[:2])
        file.seek(tags.next or 0)
        tags.load(file)
        return tags.get(Tag.Orientation)
    return None


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (rasterio.errors.RasterioIOError, CPLE_BaseError) as error:
        reason = str(error.__cause__ or error).rstrip('.')
        raise DataError(f'{path} cannot be read as a TIFF: {reason}. Replace or remove it.') from error
