import numpy as np
import pytest

from mmagri.field.geometry.mosaic import NotGeoreferencedError, open_mosaic
from mmagri.io.images import read_image, write_image


@pytest.mark.parametrize(('dtype', 'scale'), [(np.uint8, 1), (np.uint16, 257)])
def test_tiles_equal_the_pixels_of_read_image(write_geotiff, painted, tmp_path, dtype, scale):
    path = write_geotiff(tmp_path / 'mosaic.tif', np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype) * scale)
    model, tiles = painted(64), []
    detect_plants, model.find = model.find, lambda tile: tiles.append(tile.copy()) or detect_plants(tile)
    with open_mosaic(path) as mosaic:
        mosaic.detect_plants(model, 64)
    assert np.array_equal(tiles, [read_image(path)])


def test_non_square_pixels_are_resampled_and_coordinates_round_trip(write_geotiff, paint, tmp_path):
    path = write_geotiff(tmp_path / 'mosaic.tif', paint(30, 20), 'EPSG:4326', (2e-7, 0, 10, 0, -2e-7, 60))
    pixels_xy = np.random.default_rng(0).uniform(0, 30, (20, 2))
    with open_mosaic(path) as mosaic:
        assert (mosaic.width, mosaic.height) == (30, 40)
        np.testing.assert_allclose(mosaic.to_lonlat(np.array([30, 40])), (10 + 6e-6, 60 - 4e-6), rtol=0, atol=1e-12)
        positions_m = mosaic.to_meters(mosaic.to_lonlat(pixels_xy))
        np.testing.assert_allclose(mosaic.to_pixels(mosaic.from_meters(positions_m)), pixels_xy, atol=1e-4)


def test_tiff_without_georeferencing_is_rejected(paint, tmp_path):
    write_image(tmp_path / 'image.tif', paint(8, 8))
    with pytest.raises(NotGeoreferencedError), open_mosaic(tmp_path / 'image.tif'):
        pass
