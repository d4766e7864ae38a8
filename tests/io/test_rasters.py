import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps
from rasterio.enums import ColorInterp

from mmagri.core.errors import DataError
from mmagri.io import rasters
from mmagri.io.images import read_header, read_image
from mmagri.io.rasters import open_raster
from mmagri.structures.letterbox import PAD_VALUE

RGB = np.random.default_rng(0).integers(1, 255, (40, 64, 3), np.uint8)
BGR = RGB[..., ::-1]
LEFT_HALF = np.tile(np.arange(64) < 32, (40, 1))
MASK_BAND = LEFT_HALF.astype(np.uint8) * 255
RGB_COLORS = 'red', 'green', 'blue'
TRANSFORM = rasterio.Affine(0.1, 0, 500_000, 0, -0.1, 4_000_000)


def write_geotiff(path, samples, colors=None, descriptions=None, mask=None, **profile):
    height, width, count = samples.shape
    profile = {'photometric': 'minisblack'} | profile
    with rasterio.open(path, 'w', 'GTiff', width, height, count, 32615, TRANSFORM, samples.dtype, **profile) as dataset:
        if colors:
            dataset.colorinterp = [ColorInterp[name] for name in colors]
        if descriptions:
            dataset.descriptions = descriptions
        dataset.write(samples.transpose(2, 0, 1))
        if mask is not None:
            dataset.write_mask(mask)
    return path


def read_raster(path):
    with open_raster(path) as raster:
        return raster.read_window(0, 0, raster.width, raster.height)


@pytest.mark.parametrize(('dtype', 'white_level'), [('uint8', 255), ('uint16', 4095), ('float32', 1)])
@pytest.mark.parametrize(
    'profile',
    [
        *({}, {'photometric': 'rgb'}, {'bigtiff': 'yes'}, {'bigtiff': 'yes', 'endianness': 'big'}),
        *({'interleave': 'band'}, {'tiled': True, 'compress': 'lzw'}, {'compress': 'zstd'}, {'compress': 'lerc'}),
    ],
    ids=str,
)
def test_storage_layout_does_not_change_pixels(tmp_path, capfd, dtype, white_level, profile):
    path = write_geotiff(tmp_path / 'a.tif', (RGB * float(white_level) / 255).astype(dtype), **profile)
    np.testing.assert_array_equal(read_image(path.rename(tmp_path / 'plot [é] #1!?.tif')), BGR)
    assert not capfd.readouterr().err


@pytest.mark.parametrize(
    ('samples', 'tags'),
    [
        (BGR, {'colors': RGB_COLORS[::-1]}),
        (BGR, {'descriptions': ('Blue', 'Green', 'Red'), 'photometric': 'rgb'}),
        (np.dstack([BGR, RGB[..., :2]]), {'descriptions': ('Blue', 'Green', 'Red', 'Red edge', 'NIR')}),
        (np.dstack([RGB, RGB[..., 0] * LEFT_HALF]), {'colors': (*RGB_COLORS, 'undefined')}),
        (np.dstack([RGB[..., 1], RGB]), {'colors': ('undefined', *RGB_COLORS)}),
    ],
)
def test_color_bands_are_selected_by_tags(tmp_path, samples, tags):
    np.testing.assert_array_equal(read_image(write_geotiff(tmp_path / 'a.tif', samples, **tags)), BGR)


@pytest.mark.parametrize('band_count', [2, 4, 5])
def test_ambiguous_bands_are_rejected_from_the_header(tmp_path, band_count):
    with pytest.raises(DataError, match=f'has {band_count} bands'):
        read_header(write_geotiff(tmp_path / 'a.tif', np.dstack([RGB, RGB])[..., :band_count]))


def test_one_band_per_page_is_rejected(tmp_path):
    pages = [Image.fromarray(RGB[..., index]) for index in range(3)]
    pages[0].save(tmp_path / 'a.tif', save_all=True, append_images=pages[1:])
    with pytest.raises(DataError, match='has 3 pages'):
        read_image(tmp_path / 'a.tif')


@pytest.mark.parametrize(
    ('samples', 'tags'),
    [
        (np.dstack([RGB, MASK_BAND]), {'colors': (*RGB_COLORS, 'alpha')}),
        (np.dstack([RGB, MASK_BAND]), {'colors': (*RGB_COLORS, 'alpha'), 'nodata': 0}),
        (np.dstack([RGB, MASK_BAND]), {'colors': (*RGB_COLORS, 'undefined')}),
        (np.dstack([RGB, RGB[..., 0], MASK_BAND]), {'colors': (*RGB_COLORS, 'undefined', 'alpha')}),
        (RGB, {'mask': MASK_BAND}),
        (RGB * LEFT_HALF[..., None], {'nodata': 0}),
        (np.where(LEFT_HALF[..., None], RGB, 60_000.0).astype(np.uint16), {'nodata': 60_000}),
        (np.where(LEFT_HALF[..., None], RGB / 255, np.nan), {'nodata': np.nan}),
    ],
)
def test_invalid_pixels_are_masked_and_padded(tmp_path, samples, tags):
    image, valid_mask = read_raster(write_geotiff(tmp_path / 'a.tif', samples, **tags))
    np.testing.assert_array_equal(valid_mask, LEFT_HALF)
    np.testing.assert_array_equal(image, np.where(LEFT_HALF[..., None], BGR, PAD_VALUE))
    np.testing.assert_array_equal(read_image(tmp_path / 'a.tif'), image)


@pytest.mark.parametrize(
    ('samples', 'profile', 'expected'),
    [
        (np.uint8([0, 1]), {'nbits': 1}, [0, 255]),
        (np.uint8([5, 15]), {'nbits': 4}, [85, 255]),
        (np.uint16([16, 161]), {'nbits': 12}, [1, 10]),
        (np.uint8([0, 200]), {'photometric': 'miniswhite'}, [255, 55]),
    ],
)
def test_declared_bit_depth_and_polarity_set_the_scale(tmp_path, samples, profile, expected):
    image = read_image(write_geotiff(tmp_path / 'a.tif', samples.reshape(1, 2, 1), **profile))
    assert image[0].T.tolist() == [expected] * 3


def test_dark_window_uses_the_scale_of_the_whole_raster(tmp_path):
    samples = (RGB * np.where(LEFT_HALF[..., None], 0.9, 16.05)).astype(np.uint16)
    with open_raster(write_geotiff(tmp_path / 'a.tif', samples)) as raster:
        np.testing.assert_array_equal(raster.read_window(0, 0, 32, 40).image, read_image(raster.path)[:, :32])


@pytest.mark.parametrize('orientation', range(1, 9))
def test_windows_preview_and_transform_follow_the_orientation(tmp_path, orientation):
    stored = Image.fromarray(RGB)
    stored.getexif()[0x0112] = orientation
    expected = np.asarray(ImageOps.exif_transpose(stored))[..., ::-1]
    Image.fromarray(RGB).save(tmp_path / 'a.tif', tiffinfo={0x0112: orientation})
    rng = np.random.default_rng(orientation)
    with open_raster(tmp_path / 'a.tif') as raster:
        np.testing.assert_array_equal(raster.read_preview((raster.height, raster.width)).image, expected)
        for left, top, width, height in rng.integers(1, 20, (10, 4)).tolist():
            image, valid_mask = raster.read_window(left, top, width, height)
            np.testing.assert_array_equal(image, expected[top : top + height, left : left + width])
            assert valid_mask.shape == (height, width)
            # Without a geotransform, CRS coordinates are stored pixels.
            x, y, _ = (np.reshape(raster.transform, (3, 3)) @ (left + 0.5, top + 0.5, 1)).astype(int)
            assert BGR[y, x].tolist() == image[0, 0].tolist()
        assert not raster.is_georeferenced


@pytest.mark.parametrize('profile', [{}, {'tiled': True, 'blockxsize': 16, 'blockysize': 16}], ids=['striped', 'tiled'])
def test_chunked_preview_equals_a_single_reduced_read(tmp_path, monkeypatch, profile):
    monkeypatch.setattr(rasters, '_CHUNK_SIZE', 14)
    with open_raster(write_geotiff(tmp_path / 'a.tif', RGB, mask=MASK_BAND, **profile)) as raster:
        np.testing.assert_equal(raster.read_preview((13, 21)), raster.read_window(0, 0, 64, 40, (13, 21)))
        assert (raster.is_georeferenced, raster.transform, raster.crs.to_epsg()) == (True, TRANSFORM, 32615)


def test_other_gdal_formats_are_rejected(tmp_path):
    (tmp_path / 'a.tif').write_text(
        '<VRTDataset rasterXSize="8" rasterYSize="8"><VRTRasterBand dataType="Byte" band="1"/></VRTDataset>'
    )
    with pytest.raises(DataError, match='cannot be read as a TIFF'):
        read_raster(tmp_path / 'a.tif')


def test_real_rasters_agree_across_bit_depths(real_data):
    directory = real_data / 'geo' / 'rasters'
    if not directory.is_dir():
        pytest.skip(f'{directory} is missing')
    image, valid_mask = read_raster(directory / 'rgb.tif')
    assert valid_mask.sum() * 0.022026 * 0.021961 == pytest.approx(14.7, abs=0.05)  # m2
    np.testing.assert_array_equal(read_image(directory / 'rgb_uint16.tif'), image)
    assert read_raster(directory / '615.tif').valid_mask.mean() == pytest.approx(valid_mask.mean(), abs=0.01)
