import io
import struct
import subprocess
import sys

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from mmagri.core.errors import DataError, MissingPackageError
from mmagri.io.images import estimate_dataset_white_level, is_image, read_header, read_image, write_image
from mmagri.structures.letterbox import PAD_VALUE

pytestmark = pytest.mark.filterwarnings('ignore:Corrupt EXIF')  # as the command line does
STORED_BOX = (8, 4, 24, 16)


def build_rgb_image(width=64, height=40):
    """Return a brown RGB image with a green block at STORED_BOX."""
    rgb = np.full((height, width, 3), (120, 80, 40), np.uint8)
    rgb[4:16, 8:24] = 30, 220, 30
    return rgb


def build_exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags


def assert_close(image, rgb, tolerance=3):
    assert image.dtype == np.uint8 and image.shape == rgb.shape and image.flags.c_contiguous
    assert np.abs(image[..., ::-1].astype(int) - rgb).mean() <= tolerance


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.tif', '.webp', '.avif', '.heic'])
@pytest.mark.parametrize('orientation', range(1, 9))
def test_orientation_is_applied_in_every_container(tmp_path, suffix, orientation):
    if suffix == '.heic':
        pytest.importorskip('pillow_heif').register_heif_opener()
    path, stored = tmp_path / f'a{suffix}', Image.fromarray(build_rgb_image())
    stored.save(path, exif=build_exif(orientation).tobytes(), **({} if suffix == '.tif' else {'quality': 95}))
    stored = Image.fromarray(build_rgb_image())
    stored.info['exif'] = build_exif(orientation).tobytes()
    expected = np.asarray(ImageOps.exif_transpose(stored))
    header = read_header(path)
    assert (header.height, header.width) == expected.shape[:2]
    assert_close(read_image(path), expected)


def test_png_exif_chunk_after_pixel_data_is_applied(tmp_path):
    buffer = io.BytesIO()
    Image.fromarray(build_rgb_image()).save(buffer, 'png', exif=build_exif(6))
    data = buffer.getvalue()
    start, end = data.index(b'eXIf') - 4, data.index(b'IDAT') - 4
    (tmp_path / 'a.png').write_bytes(data[:start] + data[end:-12] + data[start:end] + data[-12:])
    assert_close(read_image(tmp_path / 'a.png'), np.rot90(build_rgb_image(), -1), 0)


def test_corrupt_exif_is_ignored(tmp_path):
    Image.fromarray(build_rgb_image()).save(tmp_path / 'a.jpg', exif=b'Exif\0\0II*\0\xff\xff\xff\x7f', quality=95)
    assert_close(read_image(tmp_path / 'a.jpg'), build_rgb_image())


@pytest.mark.parametrize(
    ('min_long_side', 'height'), [(None, 1000), (2000, 1000), (501, 1000), (500, 500), (200, 250), (9, 125)]
)
def test_jpeg_reduction_respects_min_long_side(tmp_path, min_long_side, height):
    Image.fromarray(build_rgb_image(1000, 400)).save(tmp_path / 'a.jpg', exif=build_exif(6))
    assert read_image(tmp_path / 'a.jpg', min_long_side).shape == (height, height * 2 // 5, 3)


@pytest.mark.parametrize(
    ('mode', 'name'),
    [
        *(('L', 'a.jpg'), ('L', 'a.png'), ('LA', 'a.png'), ('P', 'a.png'), ('RGBA', 'a.png'), ('RGBA', 'a.webp')),
        *(('RGBA', 'a.tif'), ('CMYK', 'a.jpg'), ('CMYK', 'a.tif'), ('P', 'a.tif'), ('RGB', 'a.bmp')),
        ('RGB', 'my field [2024] é 1.JPG'),
    ],
)
def test_color_modes_decode_to_bgr(tmp_path, mode, name):
    image = Image.fromarray(build_rgb_image()).convert(mode)
    image.save(tmp_path / name, **({} if name.endswith('.tif') else {'quality': 95}))
    assert_close(read_image(tmp_path / name), np.asarray(image.convert('RGB')))


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
def test_alpha_is_not_premultiplied(tmp_path, suffix):
    Image.fromarray(np.dstack([build_rgb_image(), np.full((40, 64), 60, np.uint8)])).save(tmp_path / f'a{suffix}')
    assert_close(read_image(tmp_path / f'a{suffix}'), build_rgb_image(), 0)


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
@pytest.mark.parametrize('bits', [8, 10, 12, 14, 16])
def test_uint16_is_scaled_by_effective_bit_depth(tmp_path, suffix, bits):
    write_image(tmp_path / f'a{suffix}', (build_rgb_image()[..., ::-1] / 255 * (2**bits - 1)).round().astype(np.uint16))
    assert_close(read_image(tmp_path / f'a{suffix}'), build_rgb_image(), 0.5)


def test_dark_image_rescaled_from_8_bits_keeps_its_intensity(tmp_path):
    write_image(tmp_path / 'a.png', (build_rgb_image()[..., ::-1] // 5).astype(np.uint16) * 257)
    assert_close(read_image(tmp_path / 'a.png'), build_rgb_image() // 5, 0)


@pytest.mark.parametrize('white_level', [1, 255])
def test_float_tiff_with_undeclared_nodata_is_read(tmp_path, white_level):
    values, expected = (
        build_rgb_image()[..., 1].astype(np.float32) / 255 * white_level,
        build_rgb_image()[..., [1, 1, 1]],
    )
    values[0, :2], expected[0, 0], expected[0, 1] = (np.nan, -9999), PAD_VALUE, 0
    Image.fromarray(values).save(tmp_path / 'a.tif')
    assert_close(read_image(tmp_path / 'a.tif'), expected, 0)


@pytest.mark.parametrize('peak', [0.001, 4, 9000])
def test_float_tiff_of_unknown_scale_is_rejected(tmp_path, peak):
    Image.fromarray(np.full((8, 8), peak, np.float32)).save(tmp_path / 'a.tif')
    with pytest.raises(DataError, match='intensity scale is unknown'):
        read_image(tmp_path / 'a.tif')


def test_geotiff_tags_cause_no_warnings(tmp_path, capfd):
    Image.fromarray(build_rgb_image()).save(tmp_path / 'a.tif', tiffinfo={33550: (0.1, 0.1, 0.0)})
    assert_close(read_image(tmp_path / 'a.tif'), build_rgb_image(), 0)
    assert not capfd.readouterr().err


def test_trailing_data_and_wrong_suffix_are_ignored(tmp_path):
    (tmp_path / 'a.png').write_bytes(
        cv2.imencode('.jpg', build_rgb_image()[..., ::-1])[1].tobytes() + b'ftypmp42' * 999
    )
    assert_close(read_image(tmp_path / 'a.png'), build_rgb_image())


@pytest.mark.parametrize('suffix', ['.jpg', '.png', '.tif', '.webp', '.bmp'])
@pytest.mark.parametrize('size_fraction', [0, 0.001, 0.5, 0.95])
@pytest.mark.parametrize('min_long_side', [None, 30])
def test_truncated_file_error_names_the_file(tmp_path, suffix, size_fraction, min_long_side):
    data = cv2.imencode(suffix, np.random.default_rng(0).integers(0, 255, (128, 128, 3), np.uint8))[1].tobytes()
    (tmp_path / f'cut{suffix}').write_bytes(data[: int(len(data) * size_fraction)])
    with pytest.raises(DataError, match=f'cut{suffix} cannot be read'):
        read_image(tmp_path / f'cut{suffix}', min_long_side)


def test_jpeg_with_zero_filled_tail_is_rejected(tmp_path):
    data = cv2.imencode('.jpg', np.random.default_rng(0).integers(0, 255, (128, 128, 3), np.uint8))[1].tobytes()
    (tmp_path / 'a.jpg').write_bytes(data[: len(data) // 2].ljust(len(data), b'\0'))
    with pytest.raises(DataError, match='truncated'):
        read_image(tmp_path / 'a.jpg')


def test_pixel_limit_allows_200_megapixels_and_is_checked_before_decoding(tmp_path):
    data = cv2.imencode('.jpg', build_rgb_image())[1].tobytes()
    offset = data.index(b'\xff\xc0') + 5
    (tmp_path / 'a.jpg').write_bytes(data[:offset] + struct.pack('>HH', 12240, 16320) + data[offset + 4 :])
    assert read_header(tmp_path / 'a.jpg').width == 16320
    (tmp_path / 'a.jpg').write_bytes(data[:offset] + struct.pack('>HH', 60000, 60000) + data[offset + 4 :])
    with pytest.raises(DataError, match='limit is 300 megapixels'):
        read_image(tmp_path / 'a.jpg')


def test_heic_without_pillow_heif_names_the_package(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, 'pillow_heif', None)
    (tmp_path / 'a.HEIC').write_bytes(b'\0\0\0\x18ftypheic' + bytes(64))
    with pytest.raises(MissingPackageError, match='pip install pillow-heif'):
        read_image(tmp_path / 'a.HEIC')


def test_system_files_are_not_images(tmp_path):
    names = ['a.JPG', '._a.jpg', 'Thumbs.db', '__MACOSX/a.jpg']
    assert [is_image(tmp_path / name) for name in names] == [True, False, False, False]


@pytest.mark.parametrize(('scale', 'divisor'), [(4095 / 255, 1), (256, 5)], ids=['12 bits', 'dark, left-shifted'])
def test_undeclared_nodata_does_not_change_uint16_scale(tmp_path, scale, divisor):
    expected = build_rgb_image() // divisor
    values = (expected * float(scale)).astype(np.uint16)
    values[0], expected[0] = 65535, 255
    write_image(tmp_path / 'a.tif', values[..., ::-1])
    assert_close(read_image(tmp_path / 'a.tif'), expected, 0)


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
@pytest.mark.parametrize(('scale', 'divisor', 'outlier'), [(4095 / 255, 1, 20_000), (257, 5, 1001)])
def test_single_pixel_does_not_change_uint16_scale(tmp_path, suffix, scale, divisor, outlier):
    expected = build_rgb_image() // divisor
    values = (expected * float(scale)).round().astype(np.uint16)
    values[0, 0] = outlier
    write_image(tmp_path / f'a{suffix}', values[..., ::-1])
    np.testing.assert_array_equal(read_image(tmp_path / f'a{suffix}')[1:, :, ::-1], expected[1:])


def test_tiff_without_rasterio_names_the_package(tmp_path, monkeypatch):
    write_image(tmp_path / 'a.tif', build_rgb_image())
    monkeypatch.setitem(sys.modules, 'rasterio', None)
    with pytest.raises(MissingPackageError, match=r'a\.tif needs rasterio.*pip install rasterio'):
        read_image(tmp_path / 'a.tif')


def encode_noise_jpeg(*parameters):
    pixels = np.random.default_rng(0).integers(0, 255, (96, 128, 3), np.uint8)
    return cv2.imencode('.jpg', pixels, parameters)[1].tobytes()


JPEG_PARAMETERS = [(), (cv2.IMWRITE_JPEG_PROGRESSIVE, 1), (cv2.IMWRITE_JPEG_RST_INTERVAL, 2)]


@pytest.mark.parametrize('parameters', JPEG_PARAMETERS)
@pytest.mark.parametrize('tail', [b'', bytes(500)], ids=['no tail', 'zero tail'])
def test_jpeg_without_end_marker_equals_the_complete_file(tmp_path, parameters, tail):
    data = encode_noise_jpeg(*parameters)
    (tmp_path / 'a.jpg').write_bytes(data[:-2] + tail)
    np.testing.assert_array_equal(read_image(tmp_path / 'a.jpg'), cv2.imdecode(np.frombuffer(data, np.uint8), 1))


@pytest.mark.parametrize('parameters', JPEG_PARAMETERS)
def test_truncated_jpeg_scan_is_rejected(tmp_path, parameters):
    data = encode_noise_jpeg(*parameters)
    tails = [b''] if cv2.IMWRITE_JPEG_PROGRESSIVE in parameters[:1] else [b'', b'\xff\xd9']
    for tail in tails:
        for fraction in 0.3, 0.6, 0.9:
            (tmp_path / 'a.jpg').write_bytes(data[: int(fraction * len(data))] + tail)
            with pytest.raises(DataError, match='truncated'):
                read_image(tmp_path / 'a.jpg')


@pytest.mark.parametrize('suffix', ['.png', '.tif'])
def test_dataset_white_level_applies_to_dark_images_and_yields_to_deeper_ones(tmp_path, suffix):
    rgb = build_rgb_image()
    samples = {'bright': rgb * (4095 / 255), 'dark': rgb // 8 * (4095 / 255), 'black': 0 * rgb, 'deep': rgb * 257.0}
    paths = [tmp_path / f'{name}{suffix}' for name in samples]
    for path, values in zip(paths, samples.values(), strict=True):
        write_image(path, values[..., ::-1].round().astype(np.uint16))
    write_image(tmp_path / f'8bit{suffix}', rgb[..., ::-1])
    assert estimate_dataset_white_level([tmp_path / f'8bit{suffix}', tmp_path / 'absent.png']) is None
    assert estimate_dataset_white_level(paths[:3]) == 4095
    for path, expected in zip([*paths, tmp_path / f'8bit{suffix}'], [rgb, rgb // 8, 0 * rgb, rgb, rgb], strict=True):
        assert_close(read_image(path, white_level=4095), expected, 0)


@pytest.mark.parametrize(
    ('value', 'white_level', 'expected'), [(0.02, 1, 5), (819, 4095, 51), (0.2, 4095, 51), (51, 1, 51)]
)
def test_float_tiff_uses_the_dataset_white_level_if_its_range_is_unknown(tmp_path, value, white_level, expected):
    Image.fromarray(np.full((8, 8), value, np.float32)).save(tmp_path / 'a.tif')
    assert (read_image(tmp_path / 'a.tif', white_level=white_level) == expected).all()


def test_import_changes_no_process_wide_setting():
    code = (
        'import os, warnings, cv2, mmagri, rasterio\n'
        'from PIL import Image\n'
        'get_state = lambda: (dict(os.environ), warnings.filters[:], cv2.utils.logging.getLogLevel(), '
        'Image.MAX_IMAGE_PIXELS)\n'
        'before = get_state()\n'
        'import mmagri.inference.stream, mmagri.io.rasters\n'
        'print(get_state() == before)'
    )
    assert subprocess.run([sys.executable, '-c', code], capture_output=True, text=True).stdout == 'True\n'
