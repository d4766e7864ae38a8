import json

import numpy as np
import pyproj
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from mmagri.core.errors import DataError
from mmagri.field.geometry.datum import estimate_datum_error_m
from mmagri.field.geometry.geojson import read_plants
from mmagri.field.geometry.polygon_files import read_boundary

# Its southwest corner is on the equator and the central meridian of UTM zone 33, at 15 degrees east.
SQUARE = json.loads(shapely.to_geojson(shapely.box(500_000, 0, 500_010, 10)))


def build_crs_member(name):
    return {'type': 'name', 'properties': {'name': name}}


def build_document(geometry=SQUARE, crs=None, properties=None):
    feature = {'type': 'Feature', 'geometry': geometry, 'properties': properties or {'class': 'crop'}}
    return {'type': 'FeatureCollection', 'crs': crs, 'features': [feature]}


def write_document(directory, document, encoding='utf-8'):
    (directory / 'file.geojson').write_text(json.dumps(document), encoding)
    return directory / 'file.geojson'


@pytest.mark.parametrize(
    'document',
    [
        build_document(crs=build_crs_member('urn:ogc:def:crs:EPSG::32633')),
        build_document(crs=build_crs_member('http://www.opengis.net/def/crs/EPSG/0/32633')),
        build_document(crs=build_crs_member('urn:ogc:def:crs,crs:EPSG::32633,crs:EPSG::5773')),
        build_document(crs={'type': 'EPSG', 'properties': {'code': 32633}}),
        build_document(SQUARE | {'crs': build_crs_member('EPSG:32633')}),
    ],
)
def test_declared_crs_is_transformed(tmp_path, document):
    path = write_document(tmp_path, document, 'utf-8-sig')
    boundary, datum_error_m = read_boundary(path)
    assert datum_error_m == 0 and boundary.bounds[:2] == pytest.approx((15, 0), abs=1e-9)
    assert read_plants(path).geometries[0].equals(boundary)


@pytest.mark.parametrize('name', ['field grid', 'EPSG:999999', 'EPSG:5773', 'EPSG:4326'])
def test_unusable_crs_is_rejected(tmp_path, name):
    with pytest.raises(DataError, match='CRS'):
        read_boundary(write_document(tmp_path, build_document(crs=build_crs_member(name))))


@pytest.mark.parametrize(
    ('crs', 'expected_m'),
    [
        ('EPSG:32632+5773', 0),
        ('+proj=utm +zone=32 +ellps=WGS84', 0),
        ('EPSG:25832', 1),
        ('+proj=utm +zone=32 +ellps=intl', np.inf),
    ],
)
def test_datum_error_is_the_stated_accuracy(crs, expected_m):
    assert estimate_datum_error_m(pyproj.CRS(crs), 500_000, 5_500_000) == pytest.approx(expected_m, abs=0.2)


def test_overlapping_parts_of_a_plant_leave_no_hole(tmp_path):
    parts = json.loads(shapely.to_geojson(shapely.MultiPolygon([shapely.box(0, 0, 2, 1), shapely.box(1, 0, 3, 1)])))
    plants = read_plants(write_document(tmp_path, build_document(parts, properties={'CLASS': 'crop', 'Score': '0.5'})))
    assert (plants.geometries[0].area, plants.detections.names, plants.detections.scores[0]) == (3, ['crop'], 0.5)


@pytest.mark.parametrize('score', [float('nan'), -1, 'high'])
def test_score_that_would_unprotect_a_plant_is_rejected(tmp_path, score):
    document = build_document({'type': 'Point', 'coordinates': [1, 2]}, properties={'class': 'crop', 'score': score})
    with pytest.raises(DataError, match=r'feature 1 .*"score"'):
        read_plants(write_document(tmp_path, document))


def test_real_qgis_boundary_has_its_projected_area(real_data):
    path = real_data / 'geo' / 'rasters' / 'square_crop.geojson'
    area_m2 = abs(pyproj.Geod(ellps='WGS84').geometry_area_perimeter(read_boundary(path)[0])[0])
    assert area_m2 == pytest.approx(shapely.from_geojson(path.read_text()).area, rel=0.002)


@given(
    st.sampled_from(['crs', 'geometry', 'coordinates', 'properties']),
    st.recursive(st.none() | st.floats() | st.integers() | st.text(max_size=3), st.lists, max_leaves=8),
)
def test_arbitrary_member_gives_finite_plants_or_a_data_error(tmp_path_factory, key, value):
    arguments = {'geometry': {'type': 'Polygon', 'coordinates': value}} if key == 'coordinates' else {key: value}
    document = build_document(**{'crs': build_crs_member('EPSG:32633')} | arguments)
    path = write_document(tmp_path_factory.getbasetemp(), document)
    try:
        plants = read_plants(path)
    except DataError as error:
        assert str(path) in str(error)
    else:
        assert (abs(shapely.get_coordinates(plants.geometries)) <= (180, 90)).all()
