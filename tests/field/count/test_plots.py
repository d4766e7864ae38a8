"""Counts by plot and by band. Painted mosaics have pixels of 2 cm in UTM zone 33."""

import json
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import shapely

import mmagri
from mmagri.core.errors import ConfigError, DataError
from mmagri.io.images import write_image

CROP = [(10, 10, 20, 20), (40, 10, 50, 20), (56, 60, 66, 70), (100, 60, 110, 70)]


def write_polygons(path, **box_by_name):
    features = []
    for name, box in box_by_name.items():
        polygon = shapely.transform(shapely.box(*box), lambda xy: xy * (0.02, -0.02) + (300_000, 5_800_000))
        features.append({'type': 'Feature', 'properties': {'plot': name}, 'geometry': polygon.__geo_interface__})
    path.write_text(json.dumps({'type': 'FeatureCollection', 'crs': 'EPSG:32633', 'features': features}))
    return path


@pytest.fixture
def mosaic(tmp_path, paint, write_geotiff):
    return write_geotiff(tmp_path / 'mosaic.tif', paint(120, 100, CROP, [(20, 60, 30, 70)]))


def test_plant_counts_in_the_plot_of_its_center(mosaic, painted, tmp_path):
    boxes = {'=west': (0, 0, 60, 100), 'east': (60, 0, 180, 100), 'far': (200, 0, 250, 100)}
    plots = write_polygons(tmp_path / 'plots.geojson', **boxes)
    result = mmagri.count(painted(), mosaic, tile=128, plots=plots, out=tmp_path / 'out')
    assert [list(plot.per_class.values()) for plot in result.plots] == [[2, 1], [2, 0], [0, 0]]
    assert (tmp_path / 'out' / 'plots.csv').read_text().splitlines() == [
        'plot,area_m2,imaged_fraction,count,plants_per_m2,count_crop,count_weed',
        "'=west,2.4,1.0,3,1.25,2,1",
        'east,4.799,0.5,2,0.833,2,0',
        'far,2.0,0.0,,,,',
    ]


def test_boundary_limits_count_and_area(mosaic, painted, tmp_path):
    boundary = write_polygons(tmp_path / 'field.geojson', field=(0, 0, 60, 50))
    result = mmagri.count(painted(), mosaic, tile=128, boundary=boundary)
    assert (result.count, result.area_m2) == (2, 1.2)


def test_plots_of_another_field_are_rejected(mosaic, painted, tmp_path):
    with pytest.raises(DataError, match='No plot'):
        mmagri.count(painted(), mosaic, plots=write_polygons(tmp_path / 'plots.geojson', a=(500, 0, 600, 50)))


def test_each_class_has_its_own_threshold(mosaic, painted, tmp_path):
    model = painted()  # every score is 0.9
    model.info = replace(model.info, score_threshold=0.95, class_thresholds={'crop': 0.95, 'weed': 0.3})
    assert mmagri.count(model, mosaic, tile=128).per_class == {'crop': 0, 'weed': 1}
    assert mmagri.count(model, mosaic, tile='off', score=0.5).count == 5
    assert mmagri.map(model, mosaic, tile=128, target='weed', rate_l_ha=100, out=tmp_path / 'rx').targets == 1


def test_unverified_scale_is_rejected_only_if_it_would_shrink_the_image(painted, paint, tmp_path):
    for width in 128, 2100:
        write_image(tmp_path / f'{width}.png', paint(width, 64))
    assert mmagri.count(painted(), tmp_path / '128.png').count == 0
    with pytest.raises(ConfigError, match='--tile'):
        mmagri.count(painted(), tmp_path / '2100.png')


def test_bands_and_white_level_select_the_pixels(mosaic, painted, write_geotiff, tmp_path):
    with rasterio.open(mosaic) as file:
        red, green, blue = file.read() / np.float32(2550)
    path = write_geotiff(tmp_path / 'bands.tif', np.dstack([red, green, red, green, blue]))
    with rasterio.open(path, 'r+') as file:
        file.descriptions = 'b475', 'b560', 'b668', 'b717', 'NIR'
    for bands in [3, 2, 1], ['nir', 'B560', 'b475']:
        result = mmagri.count(painted(), path, tile=128, bands=bands, white_level=0.1)
        assert result.per_class == {'crop': 4, 'weed': 1}
    with pytest.raises(ConfigError, match='1 b475, 2 b560'):
        mmagri.count(painted(), path, tile=128, bands=[6, 2, 1])


@pytest.mark.parametrize(
    ('name', 'expected'), [('square_crop.geojson', ['1']), ('square_crop_with_plot_ids.geojson', ['888', '889'])]
)
def test_real_plots_lie_within_the_real_mosaics(real_data, name, expected):
    directory = real_data / 'geo' / 'rasters'
    for raster, bands in ('rgb.tif', ()), ('615.tif', (1, 2, 3)):
        result = mmagri.count('vegetation', directory / raster, plots=directory / name, bands=bands)
        assert [(plot.plot, plot.imaged_fraction) for plot in result.plots] == [(plot, 1) for plot in expected]
        assert result.area_m2 == pytest.approx(14.7, abs=0.3 if bands else 0.05)
