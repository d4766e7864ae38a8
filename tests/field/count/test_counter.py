import csv
import json
from itertools import product

import numpy as np
import pyproj
import pytest
import rasterio
import shapely

import mmagri
from mmagri.core.errors import ConfigError, DataError
from mmagri.field.count.stand import format_count_result
from mmagri.io.images import write_image
from mmagri.structures.detections import Detections
from mmagri.synthetic.survey import get_plant_boxes


def read_csv(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def read_feature_bounds(path, crs):
    """Return the bounds of a GeoJSON file's features in ``crs``."""
    to_crs = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    geometries = shapely.get_parts(shapely.from_geojson(path.read_text()))
    return shapely.bounds(shapely.transform(geometries, to_crs, interleaved=False))


def make_track(drive, x1, x2, ahead_px, frame_indices=range(76), labels=(0,)):
    """Return each frame's boxes of a stationary plant."""
    tops = drive.ground_truth.distances_m / 0.002 - ahead_px
    return [
        [(x1, top, x2, top + 90, label) for label in labels if 0 < top < 550 and index in frame_indices]
        for index, top in enumerate(tops)
    ]


def test_video_counts_each_plant_once_despite_false_negatives_and_positives(drive, rig, scripted, tmp_path):
    truth, rng = drive.ground_truth, np.random.default_rng(0)
    script = []
    for index, boxes in enumerate(drive.gt_boxes):
        detected, corner = boxes[rng.random(len(boxes)) > 0.15], rng.uniform(0, 600, 2)
        script.append([*detected, *[[*corner, *corner + 40, 0]] * (index % 5 == 0)])
    result = mmagri.count(scripted(script), drive.video_path, rig=rig, crop='crop', out=tmp_path / 'out')
    assert ' '.join(result) == 'count per_class unit rows beside frames lost_frames distance score out'
    assert result.distance == pytest.approx(truth.distances_m[-1], rel=0.005)
    gt_boxes_m = get_plant_boxes(truth.field, (-0.6, -1, 0.6, 20))['crop']
    expected = gt_boxes_m.reshape(-1, 2, 2).mean(axis=1) + np.array([0, 0.8])
    actual = np.array([(row['right_m'], row['ahead_m']) for row in read_csv(tmp_path / 'out' / 'plants.csv')], float)
    errors_m = np.linalg.norm(actual[:, None] - expected, axis=2)
    assert errors_m.min(axis=1).max() < 0.1 and len(set(errors_m.argmin(axis=1))) == len(actual) == result.count
    is_passed = (expected[:, 1] > 0.4) & (expected[:, 1] < truth.distances_m[-1] + 1.1)
    assert errors_m.min(axis=0)[is_passed].max() < 0.03
    assert result.rows.rows == 2 and result.rows.spacing == pytest.approx(0.3, abs=0.015)
    spacings_m = np.concatenate(
        [np.diff(np.sort(expected[is_passed & (expected[:, 0] * sign > 0), 1])) for sign in (-1, 1)]
    )
    assert len(read_csv(tmp_path / 'out' / 'gaps.csv')) == result.rows.gaps == np.count_nonzero(spacings_m > 0.45) > 0
    assert f'2 rows contain {result.rows.plants_in_rows} plants' in format_count_result(result)


def test_marginal_and_rarely_detected_plants_are_not_counted(drive, scripted):
    whole, marginal = make_track(drive, 100, 190, 500), make_track(drive, 0, 50, 300)
    transient = make_track(drive, 400, 490, 2000, [40, 41, 42])  # during the standstill
    assert sum(map(len, transient)) == 3
    model = scripted(first + second + third for first, second, third in zip(whole, marginal, transient, strict=True))
    result = mmagri.count(model, drive.video_path)
    assert (result.count, result.beside) == (1, 1)


def test_video_counts_plant_with_one_box_per_class_once(drive, scripted):
    model = scripted(make_track(drive, 100, 190, 500, labels=(0, 1)))
    assert mmagri.count(model, drive.video_path).per_class == {'crop': 1, 'weed': 0}


def test_real_forward_facing_video_requires_a_rig(real_data, scripted):
    with pytest.raises(DataError, match=r'tilted.*--rig'):
        mmagri.count(scripted([]), real_data / 'formats' / 'video_crop_rows' / '1.mp4')


def test_gt_boxes_of_real_geotiff_are_georeferenced(real_data, painted, tmp_path):
    directory = real_data / 'formats' / 'csv_geotiff'
    records = read_csv(directory / 'OSBS_029.csv')
    boxes = np.array([[record[key] for key in ('xmin', 'ymin', 'xmax', 'ymax')] for record in records], int)
    with rasterio.open(directory / 'OSBS_029.tif') as file:
        pixels = file.read([3, 2, 1]).transpose(1, 2, 0)
    model = painted(200)

    def get_gt_boxes(tile):
        """Locate ``tile`` in the raster, and return the trees within it."""
        corners = product((0, 100, 200), repeat=2)
        x, y = next((x, y) for x, y in corners if (pixels[y:, x:][:200, :200] == tile).mean() > 0.9)
        clipped = (boxes - (x, y, x, y)).clip(0, 200)
        return Detections(clipped.astype(float), np.ones(len(boxes)), np.zeros(len(boxes), int), model.info.classes)

    model.find = get_gt_boxes
    assert mmagri.count(model, directory / 'OSBS_029.tif', tile='20m', out=tmp_path / 'out').count == 61
    expected = boxes[:, [0, 3, 2, 1]] * (0.1, -0.1, 0.1, -0.1) + (404211.9, 3285142.9) * 2
    actual = read_feature_bounds(tmp_path / 'out' / 'plants.geojson', 32617)
    assert abs(actual[:, None] - expected).max(axis=2).min(axis=0).max() < 0.001


@pytest.mark.parametrize(
    ('crs', 'transform', 'pixel_m'),
    [
        ('EPSG:32633', (0.016, 0.012, 300_000, 0.012, -0.016, 5_800_000), 0.02),  # rotated
        ('EPSG:3857', (0.04, 0, 1_000_000, 0, -0.04, 8_399_738), 0.02),  # at 60 degrees north
        ('EPSG:2263', (0.1, 0, 1_000_000, 0, -0.1, 200_000), 0.03048),  # in feet
        ('EPSG:4326', (2e-7, 0, 10, 0, -2e-7, 60), 0.01116),  # pixels twice as tall as wide on the ground
    ],
)
def test_spacing_is_in_ground_meters_in_any_crs(painted, paint, write_geotiff, tmp_path, crs, transform, pixel_m):
    boxes = [(x, y, x + 10, y + 10) for x in range(10, 290, 30) for y in (20, 120) if (x, y) != (100, 20)]
    path = write_geotiff(tmp_path / 'mosaic.tif', paint(300, 200, boxes), crs, transform)
    result = mmagri.count(painted(), path, tile=128, crop='crop', out=tmp_path / 'out')
    assert (result.count, result.rows.rows, result.rows.missing_plants) == (len(boxes), 2, 1)
    assert result.rows.spacing == pytest.approx(30 * pixel_m, rel=0.005)
    (gap,) = read_csv(tmp_path / 'out' / 'gaps.csv')
    to_crs = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform
    crs_xy = to_crs(float(gap['longitude']), float(gap['latitude']))
    pixel_xy = np.linalg.solve(np.reshape([*transform, 0, 0, 1], (3, 3)), [*crs_xy, 1])[:2]
    np.testing.assert_allclose(pixel_xy, (105, 25), atol=0.3)


def test_transparent_pixels_are_excluded(painted, paint, write_geotiff, tmp_path):
    image, alpha = paint(400, 100, [(x, 10, x + 9, 20) for x in (10, 110, 350)]), np.full((100, 400), 255, np.uint8)
    alpha[:, 100:] = 0
    result = mmagri.count(painted(), write_geotiff(tmp_path / 'mosaic.tif', image, alpha=alpha), tile=128)
    assert result.count == 1 and result.area_m2 == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize('name', ['image.png', 'image.tif'])
def test_large_image_is_counted_in_pixels(painted, paint, tmp_path, name):
    write_image(tmp_path / name, paint(300, 200, [(x, 95, x + 20, 115) for x in range(0, 280, 40)]))
    result = mmagri.count(painted(), tmp_path / name, tile=128, crop='crop', out=tmp_path / 'out')
    assert (result.count, result.unit, result.rows.spacing) == (7, 'px', 40)


def test_bare_soil_counts_zero(painted, paint, write_geotiff, tmp_path):
    path = write_geotiff(tmp_path / 'mosaic.tif', paint(200, 200))
    result = mmagri.count(painted(), path, tile=128, crop='crop', out=tmp_path / 'out')
    assert (result['count'], result['rows']) == (0, None)
    assert json.loads((tmp_path / 'out' / 'plants.geojson').read_text())['features'] == []


def test_truncated_mosaic_and_invalid_options_are_rejected(painted, paint, write_geotiff, tmp_path):
    valid_path, truncated_path = write_geotiff(tmp_path / 'valid.tif', paint(300, 300)), tmp_path / 'truncated.tif'
    truncated_path.write_bytes(valid_path.read_bytes()[:100_000])
    for path, options, message in (
        (truncated_path, {'tile': 128, 'out': tmp_path / 'out'}, 'cannot be read'),
        (valid_path, {'tile': 'large'}, '--tile'),
        (valid_path, {'tile': 128, 'rig': 'rig.yaml'}, '--rig applies only to a video'),
        (valid_path, {'tile': 128, 'out': tmp_path}, 'not empty'),
    ):
        with pytest.raises((ConfigError, DataError), match=message):
            mmagri.count(painted(), path, **options)
    assert not list(tmp_path.glob('*out'))


def test_plant_with_one_box_per_class_counts_once_and_stays_protected(scripted, paint, write_geotiff, tmp_path):
    boxes = [(10, 10, 40, 40, 1), (11, 10, 41, 39, 0), (20, 20, 30, 30, 1)]  # the last is a weed within the first
    mosaic_path = write_geotiff(tmp_path / 'mosaic.tif', paint(64, 64))
    write_image(tmp_path / 'image.png', paint(64, 64))
    for source in tmp_path / 'image.png', mosaic_path:
        result = mmagri.count(scripted([boxes]), source, tile=64, out=tmp_path / source.stem)
        assert result.per_class == {'crop': 0, 'weed': 2}
    options = dict(target='weed', protect='crop', rate_l_ha=100, out=tmp_path / 'rx')
    assert mmagri.map(tmp_path / 'mosaic' / 'plants.geojson', mosaic_path, **options).protected == 1


@pytest.mark.parametrize('fill_value', [0, 255])
def test_unmasked_fill_is_excluded_and_specks_are_not(scripted, paint, write_geotiff, tmp_path, fill_value):
    image = paint(128, 128)
    image[:, 100:] = image[50:53, 50:53] = fill_value
    model = scripted([[(23, 23, 28, 28, 0), (49, 5, 56, 10, 0)]])  # in the network input, at half the size
    result = mmagri.count(model, write_geotiff(tmp_path / 'mosaic.tif', image), tile=128)
    assert (result.count, result.area_m2) == (1, pytest.approx(2 * 2.56, abs=0.01))


def test_hole_smaller_than_a_preview_pixel_is_excluded(painted, paint, write_geotiff, tmp_path):
    alpha = np.full((8, 8000), 255, np.uint8)
    alpha[1, 1::8] = 0
    path = write_geotiff(
        tmp_path / 'mosaic.tif', paint(8000, 8), 'EPSG:32633', (0.1, 0, 300_000, 0, -0.1, 5_800_000), alpha
    )
    assert mmagri.count(painted(), path, tile=1024).area_m2 == pytest.approx(640 - 10, abs=0.2)
