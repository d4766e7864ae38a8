import json

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from isoxml.converter.np_grid import to_numpy_array
from isoxml.models.ddi_entities import DDEntity
from isoxml.util.isoxml_io import isoxml_from_path

import mmagri
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError
from mmagri.field.prescription.builder import format_map_result

# On 20 x 12 m at 2 cm a pixel: an isolated weed in the northwest, one in the east, and one next to a crop plant.
WEEDS = [(100, 100, 110, 110), (900, 300, 910, 310), (500, 450, 510, 460)]
CROP = [(530, 450, 540, 460)]
OPTIONS = dict(target='weed', protect='crop', rate_l_ha=139.5, buffer_m=0.5, protect_buffer_m=0.2, cell_m=0.1)
TO_LONLAT = pyproj.Transformer.from_crs(32633, 4326, always_xy=True)
# Expected rate by pixel.
EXPECTED_RATES = {
    (105, 105): 139.5,
    (905, 305): 139.5,
    (505, 455): 139.5,
    (535, 455): 0,
    (523, 455): 0,
    (133, 77): 139.5,
}
EXPECTED_RATES |= {(145, 105): 0, (105, 495): 0, (895, 105): 0, (20, 580): 0}


def to_lonlat(x, y):
    return TO_LONLAT.transform(300_000 + 0.02 * x, 5_800_000 - 0.02 * y)


def compute_area_m2(polygon):
    return abs(pyproj.Geod(ellps='WGS84').geometry_area_perimeter(shapely.orient_polygons(polygon))[0])


def read_shapefile(directory):
    meta, _, polygons, (rates,) = pyogrio.raw.read(directory / 'shapefile' / 'rx.shp')
    assert (meta['crs'], meta['geometry_type'], list(meta['fields'])) == ('EPSG:4326', 'Polygon', ['RATE'])
    return shapely.from_wkb(polygons), rates


@pytest.fixture(scope='module')
def built_map(painted, paint, write_geotiff, tmp_path_factory):
    directory = tmp_path_factory.mktemp('map')
    mosaic = write_geotiff(directory / '<b>&north.tif', paint(1000, 600, CROP, WEEDS))
    return mosaic, directory / 'out', mmagri.map(painted(256), mosaic, tile=256, out=directory / 'out', **OPTIONS)


def test_shapefile_partitions_the_field_without_holes(built_map):
    _, out, result = built_map
    polygons, rates = read_shapefile(out)
    for pixel, rate in EXPECTED_RATES.items():
        assert rates[shapely.contains_xy(polygons, *to_lonlat(*pixel))].tolist() == [rate]
    assert shapely.is_valid(polygons).all() and not shapely.get_num_interior_rings(polygons).any()
    areas = np.array([compute_area_m2(polygon) for polygon in polygons])
    assert [areas.sum(), compute_area_m2(shapely.union_all(polygons)), result['field_m2']] == pytest.approx(
        [240] * 3, rel=1e-3
    )
    assert areas[rates > 0].sum() == pytest.approx(3 * 1.2**2 - 0.3 * 0.6, rel=2e-3)
    assert (result['targets'], result['protected'], result['shapefile']['polygons']) == (3, 1, len(polygons))
    assert result['shapefile']['litres'] == pytest.approx(4.14 / 10_000 * 139.5, abs=1e-3)
    assert f'{len(polygons)} polygons, L/ha in the column RATE; 1.7% sprayed' in format_map_result(result)


def test_isoxml_package_reads_the_rates_at_their_positions(built_map):
    data, files = isoxml_from_path(built_map[1] / 'TASKDATA')
    (task,), (unit, _), (product,) = data.tasks, data.value_presentations, data.products
    (grid,) = task.grids
    stored = np.frombuffer(files[grid.filename], '<i4')
    assert set(stored) == {0, 1_395_000} and stored.nbytes == grid.filelength  # L/ha x 10,000
    assert (stored.max() * float(unit.scale), unit.unit_designator) == (139.5, 'l/ha')
    zones = {zone.code: zone.process_data_variables[0] for zone in task.treatment_zones}
    assert {(zone.product_id_ref, zone.value_presentation_id_ref) for zone in zones.values()} == {(product.id, unit.id)}
    ddi = DDEntity.from_id(int.from_bytes(zones[grid.treatment_zone_code].process_data_ddi))
    assert ddi.name == 'Setpoint Volume Per Area Application Rate as [mm³/m²]'
    rates = to_numpy_array(files[grid.filename], grid, [ddi])[..., 0] / 100
    for pixel, rate in EXPECTED_RATES.items():
        longitude, latitude = to_lonlat(*pixel)
        row = (latitude - float(grid.minimum_north_position)) // float(grid.cell_north_size)
        column = (longitude - float(grid.minimum_east_position)) // float(grid.cell_east_size)
        assert rates[int(row), int(column)] == pytest.approx(rate)
    for case in 'default', 'position_lost', 'out_of_field':
        assert zones[getattr(task, f'{case}_treatment_zone_code')].process_data_value == 0
    assert (data.partfields[0].designator, data.partfields[0].area) == ('<b>&north', 240)


def test_cli_maps_saved_plants_within_boundary(built_map, tmp_path, capsys):
    mosaic, out, _ = built_map
    west = shapely.Polygon([to_lonlat(*pixel) for pixel in [(0, 0), (110, 0), (110, 600), (0, 600)]])
    (tmp_path / 'field.geojson').write_text(shapely.to_geojson(west))
    arguments = [out / 'plants.geojson', mosaic, '--boundary', tmp_path / 'field.geojson', '--out', tmp_path / 'out']
    assert main(['map', *map(str, arguments), '--target', 'weed', '--rate', '100', '--json']) == 0
    result = json.loads(capsys.readouterr().out)
    assert result['targets'] == 1 and result['shapefile']['sprayed_m2'] == pytest.approx(0.7 * 1.2, abs=0.01)
    assert west.buffer(1e-9).contains(shapely.union_all(read_shapefile(tmp_path / 'out')[0]))


def test_protect_buffer_defaults_to_buffer(built_map, tmp_path):
    mosaic, out, _ = built_map
    result = mmagri.map(out / 'plants.geojson', mosaic, out=tmp_path, **OPTIONS | {'protect_buffer_m': None})
    assert result.shapefile.sprayed_m2 == pytest.approx(3 * 1.2**2 - 0.6 * 1.2, abs=0.01)


def test_field_without_targets_gets_one_zero_rate_polygon(painted, paint, write_geotiff, tmp_path):
    mmagri.map(
        painted(), write_geotiff(tmp_path / 'mosaic.tif', paint(100, 100)), tile=128, out=tmp_path / 'out', **OPTIONS
    )
    assert read_shapefile(tmp_path / 'out')[1].tolist() == [0]
    assert not np.fromfile(tmp_path / 'out' / 'TASKDATA' / 'GRD00001.bin', '<i4').any()


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'rate_l_ha': -1, 'cell_m': 0}, r'--rate .*got -1.\n  --cell'),
        ({'buffer_m': float('nan')}, '--buffer'),
        ({'protect': 'maize'}, 'maize'),
    ],
)
def test_invalid_settings_are_rejected(built_map, tmp_path, options, message):
    with pytest.raises((ConfigError, DataError), match=message):
        mmagri.map(built_map[1] / 'plants.geojson', built_map[0], out=tmp_path, **OPTIONS | options)


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        (shapely.to_geojson(shapely.box(300_000, 5_799_990, 300_010, 5_800_000)), 'longitude and latitude'),
        (shapely.to_geojson(shapely.box(0, 0, 0.001, 0.001)), 'does not overlap'),
        (shapely.to_geojson(shapely.box(12, 52, 13, 53)), '--cell'),
        (shapely.to_geojson(shapely.Point(12, 52)), 'no polygon'),
        ('[]', 'not GeoJSON'),
    ],
)
def test_invalid_boundary_is_rejected(built_map, tmp_path, text, message):
    (tmp_path / 'field.geojson').write_text(text)
    with pytest.raises((ConfigError, DataError), match=message):
        mmagri.map(
            built_map[1] / 'plants.geojson',
            built_map[0],
            out=tmp_path / 'out',
            boundary=tmp_path / 'field.geojson',
            **OPTIONS,
        )
