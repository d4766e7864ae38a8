"""Rendered flights over identical plants in regular rows, and a real one."""

import json
import shutil
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import pyogrio.raw
import pyproj
import pytest
import shapely
from PIL import Image
from scipy.spatial import KDTree

import mmagri
from mmagri.core.errors import ConfigError, DataError
from mmagri.field.flight.flight import Flight
from mmagri.field.samples import MOSAIC_CORNER_M, MOSAIC_CRS, write_flight_images
from mmagri.io.images import read_image
from mmagri.synthetic.flight import FlightPlan, simulate_flight

PLAN = FlightPlan(3, 3, (480, 360), 0.02)


class RenderedFlight(NamedTuple):
    directory: Path
    crop_m: np.ndarray
    weeds_m: np.ndarray
    footprint: shapely.Geometry

    @property
    def crop_count(self):
        return shapely.contains_xy(self.footprint, self.crop_m).sum()


def render_flight(directory, plan=PLAN, seed=0, texture=12, jitter_m=0.02):
    """Render green discs on a grid of 0.75 x 0.4 m, and two red ones, on soil with noise of amplitude ``texture``."""
    rng, exposures = np.random.default_rng(seed), simulate_flight(plan, seed)
    width, height = (plan.ground_size_m / plan.pixel_m).astype(int)
    noise = cv2.GaussianBlur(rng.normal(size=(height, width)).astype(np.float32), None, 2)
    ground = ((70, 100, 130) + texture * (noise / noise.std())[..., None]).clip(0, 255).astype(np.uint8)
    crop_m = np.mgrid[0 : plan.ground_size_m[0] : 0.75, 0 : plan.ground_size_m[1] : 0.4].reshape(2, -1).T
    crop_m = (crop_m + rng.normal(0, jitter_m, crop_m.shape))[rng.random(len(crop_m)) > 0.05]
    weeds_m = np.array([(4.875, 5), (13.875, 9)])
    for positions_m, color in (crop_m, (0, 255, 0)), (weeds_m, (0, 0, 255)):
        for center in (16 * (positions_m / plan.pixel_m - 0.5)).astype(int).tolist():
            cv2.circle(ground, center, round(16 * 0.1 / plan.pixel_m), color, -1, cv2.LINE_8, 4)
    write_flight_images(directory, exposures, ground, plan.pixel_m)
    footprint = shapely.union_all(shapely.polygons([exposure.compute_outline() for exposure in exposures]))
    return RenderedFlight(directory, crop_m, weeds_m, footprint)


def to_ground(geometry):
    projected = shapely.transform(geometry, pyproj.Proj(MOSAIC_CRS), interleaved=False)
    return shapely.transform(projected, lambda xy: (xy - MOSAIC_CORNER_M) * (1, -1))


@pytest.fixture(scope='module')
def flight(tmp_path_factory):
    return render_flight(tmp_path_factory.mktemp('flight') / 'images')


@pytest.fixture(scope='module')
def counted(flight, painted):
    out = flight.directory.parent / 'count'
    return mmagri.count(painted(480), flight.directory, crop='crop', out=out), out


def test_each_plant_counts_once_within_the_stated_error(flight, counted):
    result, out = counted
    assert result.per_class == {'crop': pytest.approx(flight.crop_count, rel=0.02), 'weed': 2}
    assert (result.images, result.skipped_images) == (9, 0) and result.alignment_error_m < 0.02
    features = json.loads((out / 'plants.geojson').read_text())['features']
    weeds = [shapely.geometry.shape(item['geometry']) for item in features if item['properties']['class'] == 'weed']
    errors_m = KDTree(shapely.get_coordinates(shapely.centroid(to_ground(weeds)))).query(flight.weeds_m)[0]
    assert errors_m.max() < result.position_error_m - 3  # the rendered receiver has no constant offset
    assert result.rows.spacing == pytest.approx(0.4, rel=0.1)
    assert len(json.loads((out / 'images.geojson').read_text())['features']) == 9


def test_default_buffer_covers_the_true_positions(flight, counted, tmp_path):
    count, out = counted
    result = mmagri.map(out / 'plants.geojson', flight.directory, target='weed', rate_l_ha=100, out=tmp_path)
    assert result.targets == 2 and result.buffer_m == pytest.approx(count.position_error_m + 0.5)
    _, _, polygons, (rates,) = pyogrio.raw.read(tmp_path / 'shapefile' / 'rx.shp')
    assert shapely.contains_xy(
        to_ground(shapely.union_all(shapely.from_wkb(polygons)[rates > 0])), flight.weeds_m
    ).all()


def test_position_error_travels_with_the_plants_to_a_mosaic(counted, paint, write_geotiff, tmp_path):
    transform = 0.2, 0, MOSAIC_CORNER_M[0], 0, -0.2, MOSAIC_CORNER_M[1]
    mosaic = write_geotiff(tmp_path / 'mosaic.tif', paint(100, 80), MOSAIC_CRS, transform)
    options = dict(target='weed', protect='crop', rate_l_ha=100, buffer_m=0.1, out=tmp_path / 'out')
    with pytest.raises(ConfigError, match=r'--protect-buffer is 1 m.*--gps-error'):
        mmagri.map(counted[1] / 'plants.geojson', mosaic, protect_buffer_m=1, **options)
    assert mmagri.map(counted[1] / 'plants.geojson', mosaic, **options).protect_buffer_m == counted[0].position_error_m


def test_unusable_images_are_skipped_and_a_copy_counts_once(flight, painted, tmp_path, caplog):
    directory = shutil.copytree(flight.directory, tmp_path / 'images')
    shutil.copy(directory / '0001.jpg', directory / '0001 (copy).jpg')
    with Image.open(directory / '0005.jpg') as image:
        Image.new('RGB', image.size).save(directory / 'black.jpg', exif=image.getexif(), xmp=image.info['xmp'])
    (directory / 'truncated.jpg').write_bytes((directory / '0002.jpg').read_bytes()[:5000])
    Image.new('RGB', (32, 32)).save(directory / 'screenshot.png')
    result = mmagri.count(painted(480), directory, tile='off')
    assert (result.images, result.skipped_images) == (10, 3)
    assert result.per_class['crop'] == pytest.approx(flight.crop_count, rel=0.02)
    assert all(name in caplog.text for name in ('black.jpg', 'truncated.jpg', 'screenshot.png has no GPS'))


def test_overlapping_images_that_cannot_be_aligned_are_rejected(flight, painted, tmp_path):
    for path in flight.directory.iterdir():
        with Image.open(path) as image:
            Image.new('RGB', (64, 48)).save(tmp_path / path.name, exif=image.getexif(), xmp=image.info['xmp'])
    with pytest.raises(DataError, match='does not match the images around it'):
        mmagri.count(painted(), tmp_path)


def test_directory_without_geotags_is_rejected(painted, tmp_path):
    with pytest.raises(DataError, match='contains no image'):
        mmagri.count(painted(), tmp_path)
    Image.new('RGB', (32, 32)).save(tmp_path / 'image.jpg')
    with pytest.raises(DataError, match='has no GPS position'):
        mmagri.count(painted(), tmp_path)


def test_separate_sample_images_are_placed_by_their_tags(painted, scripted, tmp_path):
    plan = replace(PLAN, pass_count=2, images_per_pass=1, overlap=-1, gps_error_m=0.2, height_error=0)
    flight = render_flight(tmp_path / 'images', plan)
    result = mmagri.count(painted(480), flight.directory, tile='off')
    assert result.images == 2 and result.area_m2 == pytest.approx(flight.footprint.area, rel=0.05)
    assert result.per_class['crop'] == pytest.approx(flight.crop_count, rel=0.1)
    assert mmagri.count(scripted([]), flight.directory, tile='off', out=tmp_path / 'empty').count == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ('changes', 'texture'),
    [
        ({}, 0),
        ({'distortion': -0.12, 'tilt_deg': 4}, 12),
        ({'heading_error_deg': 90, 'height_error': 0.15}, 12),
        ({'overlap': 0.55, 'gps_error_m': 3}, 12),
    ],
)
def test_count_survives_poor_conditions(painted, tmp_path, changes, texture):
    flight = render_flight(tmp_path / 'images', replace(PLAN, pass_count=4, images_per_pass=5, **changes), 1, texture)
    result = mmagri.count(painted(480), flight.directory, tile='off')
    assert result.per_class['crop'] == pytest.approx(flight.crop_count, rel=0.03)


def measure_feature_distances_m(first, second):
    """Locate corners of one image in the other by template matching, which the alignment does not use."""
    first_gray, second_gray = (
        cv2.cvtColor(read_image(item.geotag.path), cv2.COLOR_BGR2GRAY) for item in (first, second)
    )
    radius, reach = 16, 64  # the search covers 3 m in each direction
    pixels = np.stack(np.meshgrid(*(np.arange(-radius, radius + 1),) * 2), axis=-1)
    distances_m = []
    for corner in cv2.goodFeaturesToTrack(first_gray, 150, 0.001, 50)[:, 0]:
        position_m = first.to_ground(corner[None] + 0.5)
        x, y = second.to_pixels(position_m)[0].astype(int)
        if not (reach <= x < second_gray.shape[1] - reach and reach <= y < second_gray.shape[0] - reach):
            continue
        rotation = cv2.getRotationMatrix2D((0, 0), np.degrees((second.pose[1] - first.pose[1]).imag), 1)[:, :2]
        source = (corner + pixels @ rotation.T).astype(np.float32)
        template = cv2.remap(first_gray, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
        window = second_gray[y - reach : y + reach, x - reach : x + reach]
        _, correlation, _, offset = cv2.minMaxLoc(cv2.matchTemplate(window, template, cv2.TM_CCOEFF_NORMED))
        if correlation > 0.7:
            match = np.array([(x, y)]) - reach + offset + radius + 0.5
            distances_m.append(abs(second.to_ground(match) - position_m)[0])
    return distances_m


@pytest.mark.slow
def test_real_images_show_a_feature_within_a_meter_of_itself(real_data):
    """The yaw tags of the second pass are wrong by 180 degrees."""
    images = Flight(real_data / 'geo' / 'drone_photos').images
    pairs = [pair for pair in combinations(images, 2) if abs(pair[0].pose[0] - pair[1].pose[0]) < 28]
    distances_m = [measure_feature_distances_m(*pair) for pair in pairs]
    assert len(images) == 12 and sum(map(len, distances_m)) > 200
    assert max(np.median(distances) for distances in distances_m if len(distances) >= 5) < 1
    assert np.median(np.concatenate(distances_m)) < 0.15
