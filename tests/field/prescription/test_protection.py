"""Ground and plants that a map must not spray. Mosaics have pixels of 0.1 m in UTM zone 33."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pyogrio.raw
import pyproj
import pytest
import rasterio
import shapely

import mmagri
from mmagri.core.errors import ConfigError, DataError

TRANSFORM = (0.1, 0, 300_000, 0, -0.1, 5_800_000)
TO_UTM = pyproj.Transformer.from_crs(4326, 32633, always_xy=True)


def to_pixels(geometry):
    utm = shapely.transform(geometry, TO_UTM.transform, interleaved=False)
    return shapely.transform(utm, lambda xy: (xy - (300_000, 5_800_000)) / (0.1, -0.1))


def write_features(path, features, **members):
    """Write (class, geometry in pixels) pairs in the mosaic's CRS."""
    records = []
    for name, geometry in features:
        utm = shapely.transform(geometry, lambda xy: xy * (0.1, -0.1) + (300_000, 5_800_000))
        records.append({'type': 'Feature', 'properties': {'class': name}, 'geometry': utm.__geo_interface__})
    crs = {'type': 'name', 'properties': {'name': 'EPSG:32633'}}
    path.write_text(json.dumps({'type': 'FeatureCollection', 'crs': crs, 'features': records, **members}))
    return path


def read_zones(directory):
    """Return, in pixels, the shapefile's sprayed and zero-rate areas, and the centers of the sprayed ISOXML cells."""
    _, _, polygons, (rates,) = pyogrio.raw.read(directory / 'shapefile' / 'rx.shp')
    polygons = to_pixels(shapely.from_wkb(polygons))
    grid = ElementTree.parse(directory / 'TASKDATA' / 'TASKDATA.XML').find('.//GRD').attrib
    cells = np.fromfile(directory / 'TASKDATA' / 'GRD00001.bin', '<i4').reshape(int(grid['F']), -1)
    south, west, height, width = (float(grid[key]) for key in 'ABCD')
    centers = shapely.multipoints((np.argwhere(cells)[:, ::-1] + 0.5) * (width, height) + (west, south))
    return shapely.union_all(polygons[rates > 0]), shapely.union_all(polygons[rates == 0]), to_pixels(centers)


@pytest.fixture
def build_map(tmp_path, paint, write_geotiff):
    def build_map(source, mosaic=None, out='rx', **options):
        mosaic = mosaic or write_geotiff(tmp_path / 'mosaic.tif', paint(128, 128), transform=TRANSFORM)
        source = write_features(tmp_path / 'plants.geojson', source) if isinstance(source, list) else source
        return mmagri.map(source, mosaic, target='weed', rate_l_ha=100, out=tmp_path / out, **options)

    return build_map


@pytest.mark.parametrize('has_boundary', [False, True])
@pytest.mark.parametrize('kind', ['alpha', 'mask', 'nodata', 'black'])
def test_pond_has_an_explicit_zero_rate_and_no_area(build_map, paint, write_geotiff, tmp_path, kind, has_boundary):
    image, alpha = paint(1100, 60), np.full((60, 1100), 255, np.uint8)
    pond, alpha[20:40, 1010:1040] = shapely.box(1010, 20, 1040, 40), 0  # spans two chunks
    image[alpha == 0] = {'nodata': 7, 'black': 0}.get(kind, 90)
    mosaic = write_geotiff(tmp_path / 'pond.tif', image, transform=TRANSFORM, alpha=alpha if kind == 'alpha' else None)
    with rasterio.open(mosaic, 'r+') as file:
        file.nodata = 7 if kind == 'nodata' else None
        if kind == 'mask':
            file.write_mask(alpha)
    boundary = write_features(tmp_path / 'field.geojson', [('field', shapely.box(0, 0, 1100, 60))])
    plants = [('weed', shapely.box(1006, 28, 1008, 30)), ('weed', shapely.box(1020, 28, 1022, 30))]
    result = build_map(plants, mosaic, boundary=boundary if has_boundary else None)
    sprayed, unsprayed, centers = read_zones(tmp_path / 'rx')
    assert (result.targets, result.field_m2) == (1, pytest.approx(660 - 6, abs=0.3))
    assert sprayed.area == pytest.approx(9 * 12, abs=0.5) and unsprayed.buffer(0.01).contains(pond)
    assert centers.distance(pond) >= 1.2


def test_hole_in_the_boundary_has_an_explicit_zero_rate(build_map, tmp_path):
    hole = shapely.box(40, 40, 60, 60)
    boundary = write_features(tmp_path / 'field.geojson', [('field', shapely.box(5, 5, 100, 100).difference(hole))])
    build_map([('weed', shapely.box(37, 50, 39, 52))], boundary=boundary)
    assert read_zones(tmp_path / 'rx')[1].buffer(0.01).contains(hole)


@pytest.mark.parametrize(('cell_m', 'expected_cell_m', 'is_strip_sprayed'), [(None, 0.1, True), (0.25, 0.25, False)])
def test_both_formats_spray_the_same_ground(build_map, tmp_path, cell_m, expected_cell_m, is_strip_sprayed):
    rows = [('crop', shapely.box(x, 10, x + 2, 80)) for x in (20, 26.4)]  # their buffers leave a strip of 0.24 m
    weeds = [('weed', shapely.box(24, y, 24.4, y + 1)) for y in range(20, 70, 8)] + [('weed', shapely.Point(90, 90))]
    result = build_map(rows + weeds, protect='crop', protect_buffer_m=0.1, cell_m=cell_m)
    sprayed, _, centers = read_zones(tmp_path / 'rx')
    assert (result.isoxml.cell_m, sprayed.contains(shapely.Point(24.2, 44))) == (expected_cell_m, is_strip_sprayed)
    cell_px = 10 * expected_cell_m
    assert centers.buffer(2.2 * cell_px).contains(sprayed) and sprayed.buffer(0.72 * cell_px).contains(centers)
    assert result.shapefile.sprayed_m2 == pytest.approx(sprayed.area / 100, abs=0.01)
    assert result.isoxml.sprayed_m2 == pytest.approx(len(centers.geoms) * expected_cell_m**2, abs=0.01)


@pytest.mark.parametrize(
    ('name', 'members'), [('sugar_beet', {}), ('Sugar beets', {}), ('beta', {'classes': ['sugar beet', 'weed']})]
)
def test_variant_of_a_protected_class_is_rejected_by_name(build_map, tmp_path, name, members):
    plants = [(class_name, shapely.Point(50, 50)) for class_name in ('weed', 'sugar beet', name)]
    path = write_features(tmp_path / 'edited.geojson', plants, **members)
    with pytest.raises(DataError, match=repr(name)):
        build_map(path, protect='sugar beet')
    assert build_map(path, protect=['sugar beet', name]).protected == 2


def test_datum_error_must_not_exceed_either_buffer(build_map, painted, paint, write_geotiff, tmp_path):
    mosaic = write_geotiff(tmp_path / 'etrs.tif', paint(64, 64, weed=[(9, 9, 12, 12)]), 'EPSG:25833', TRANSFORM)
    for options, flag in (
        ({}, '--buffer'),
        ({'buffer_m': 2, 'protect': 'crop', 'protect_buffer_m': 0.2}, '--protect-buffer'),
    ):
        with pytest.raises(DataError, match=f'datum shift .* 1 m, and {flag} is'):
            build_map(painted(), mosaic, tile=128, **options)
    for index, options in enumerate([{'buffer_m': 1.5}, {'datum_error_m': 0.05}]):
        assert build_map(painted(), mosaic, f'rx{index}', tile=128, **options).targets == 1


@pytest.fixture
def scored_predictor(painted):
    """Has a threshold of 0.5, and gives each class the score in ``class_scores``."""

    class ScoredPredictor(painted):
        def detect(self, images, score):
            outputs = [self.find(image) for image in images]
            outputs = [replace(output, scores=np.array(self.class_scores)[output.labels]) for output in outputs]
            return [output[output.scores >= score] for output in outputs]

    return ScoredPredictor()


def test_score_option_never_unprotects_a_plant(build_map, scored_predictor, paint, write_geotiff, tmp_path):
    mosaic = write_geotiff(tmp_path / 'a.tif', paint(64, 64, [(9, 9, 12, 12)], [(40, 9, 43, 12)]), transform=TRANSFORM)
    scored_predictor.class_scores = 0.4, 0.3
    result = build_map(scored_predictor, mosaic, tile=128, protect='crop', score=0.2)
    assert (result.targets, result.protected) == (1, 1)
    scored_predictor.class_scores = 0.6, 0.7
    assert mmagri.count(scored_predictor, mosaic, tile=128, score=0.8, out=tmp_path / 'stand').count == 0
    result = build_map(tmp_path / 'stand' / 'plants.geojson', mosaic, 'rx2', protect='crop')
    assert (result.targets, result.protected) == (0, 1)


def test_fixed_detection_limit_loses_no_protected_plant(build_map, painted, paint, write_geotiff, tmp_path):
    boxes = [(x, y, x + 3, y + 3) for x in range(2, 120, 12) for y in range(2, 120, 12)]
    mosaic = write_geotiff(tmp_path / 'dense.tif', paint(128, 128, boxes[::2], boxes[1::2]), transform=TRANSFORM)
    predictor = painted()
    predictor.info, detect_plants = replace(predictor.info, max_detections=30), predictor.find
    predictor.find = lambda image: detect_plants(image)[::-1][:30]
    result = build_map(predictor, mosaic, tile=128, protect='crop')
    assert (result.targets, result.protected) == (50, 50)


def test_runs_fill_whole_sections_at_the_heading(build_map, tmp_path):
    options = dict(buffer_m=0.1, section_width_m=1, min_run_m=3, heading_deg=30)
    result = build_map([('weed', shapely.Point(64, 64))], **options)
    corners = shapely.get_coordinates(read_zones(tmp_path / 'rx')[0].oriented_envelope)
    short, long = sorted(np.diff(corners[:3], axis=0), key=np.linalg.norm)
    assert np.linalg.norm(long) == pytest.approx(30, abs=0.1) and round(np.linalg.norm(short), 1) in (10, 20)
    # Grid north is 2.3 degrees west of true north here.
    assert np.degrees(np.arctan2(long[0], -long[1])) % 180 == pytest.approx(32.3, abs=0.1)
    assert result.machine.added_m2 == pytest.approx(result.shapefile.sprayed_m2 - 0.04, abs=0.02)


@pytest.mark.parametrize(
    'machine',
    [
        dict(section_width_m=0.5, min_run_m=1),
        dict(section_width_m=3, min_run_m=2, heading_deg=117),
        dict(max_polygons=25),
        dict(section_width_m=0.25, heading_deg=45, max_polygons=30),
    ],
)
def test_fitting_loses_no_target_and_sprays_no_excluded_ground(build_map, tmp_path, machine):
    points = shapely.points(np.random.default_rng(0).uniform(0, 128, (46, 2)))
    plants = [('crop' if index < 6 else 'weed', point) for index, point in enumerate(points)]
    field = shapely.box(4, 4, 120, 124).difference(shapely.box(50, 50, 70, 70))
    boundary = write_features(tmp_path / 'field.geojson', [('field', field)])
    options = dict(protect='crop', buffer_m=0.2, protect_buffer_m=0.4, boundary=boundary)
    assert build_map(plants, out='unfitted', **options).shapefile.polygons > 30
    result = build_map(plants, **options, **machine)
    (needed, _, needed_cells), (sprayed, _, cells) = (read_zones(tmp_path / name) for name in ('unfitted', 'rx'))
    assert needed.difference(sprayed).area < 0.01 and cells.contains(needed_cells)
    assert sprayed.difference(field).area < 0.01 and shapely.distance(points[:6], sprayed).min() > 3.99
    assert shapely.distance(points[:6], cells).min() > 4 and field.contains(cells)
    assert result.shapefile.polygons <= machine.get('max_polygons', 200) and result.machine.added_m2 > 0


def test_unattainable_polygon_limit_is_rejected(build_map):
    with pytest.raises(ConfigError, match='needs 3 polygons'):
        build_map([('weed', shapely.Point(64, 64))], max_polygons=2)
