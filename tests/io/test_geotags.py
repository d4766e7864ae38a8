"""Tags in the layouts that each maker's firmware writes."""

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from mmagri.core.errors import DataError
from mmagri.io.geotags import read_geotag

POSITION = {1: 'S', 2: (33.0, 30.0, 36.0), 3: 'W', 4: (70.0, 15.0, 0.0)}


@pytest.fixture
def read_tags(tmp_path):
    def read_tags(xmp='', gps=POSITION, tags=None, size=(60, 40)):
        exif = Image.Exif()
        exif.get_ifd(IFD.GPSInfo).update(gps)
        exif.get_ifd(IFD.Exif).update(tags or {})
        Image.new('RGB', size).save(tmp_path / 'image.jpg', exif=exif, xmp=f'<rdf:Description {xmp}'.encode())
        return read_geotag(tmp_path / 'image.jpg')

    return read_tags


def test_real_dji_image(real_data):
    geotag = read_geotag(real_data / 'geo' / 'drone_photos' / 'DJI_0018.JPG')
    expected = -(91 + 59 / 60 + 40.4156 / 3600), 46 + 50 / 60 + 33.3855 / 3600
    assert (geotag.longitude, geotag.latitude) == pytest.approx(expected, abs=1e-9)
    assert (geotag.height_m, geotag.yaw_deg, geotag.pitch_deg, geotag.focal_ratio) == (39.8, 45, -89.9, 20 / 36)


@pytest.mark.parametrize(
    ('xmp', 'expected'),
    [
        (
            "drone:RelativeAltitude='+20.5' drone:GimbalYawDegree='-12' drone:GimbalPitchDegree='-89'/>",
            (20.5, -12, -89),
        ),
        (
            'drone-dji:GimbalYawDegree="+0.00" drone-dji:GimbalPitchDegree="+0.00" drone-dji:FlightYawDegree="+70.1" '
            'drone-dji:RelativeAltitude="-3.00"/>',
            (None, 70.1, None),
        ),
        (
            '><drone-parrot:CameraPitchDegree>-88.5</drone-parrot:CameraPitchDegree>\n<drone-parrot:CameraYawDegree>'
            '176</drone-parrot:CameraYawDegree><Camera:AboveGroundAltitude>2050/100</Camera:AboveGroundAltitude>',
            (20.5, 176, -88.5),
        ),
        (
            '><drone-skydio:VehicleOrientationNED drone-skydio:Pitch="3" drone-skydio:Yaw="9"/>'
            '<drone-skydio:CameraOrientationNED drone-skydio:Roll="0" drone-skydio:Pitch="-87" drone-skydio:Yaw="127"/>'
            '<drone-skydio:CameraOrientationFLU drone-skydio:Pitch="87" drone-skydio:Yaw="1"/>',
            (None, 127, -87),
        ),
        (
            '><drone-skydio:CameraOrientationNED rdf:parseType="Resource">\n '
            '<drone-skydio:Pitch>-87</drone-skydio:Pitch>'
            '<drone-skydio:Yaw>127</drone-skydio:Yaw></drone-skydio:CameraOrientationNED>',
            (None, 127, -87),
        ),
        ('Camera:Yaw="33" Camera:Pitch="2"/>', (None, 33, None)),
        ('drone-dji:RelativeAltitude="nan" drone-dji:GimbalPitchDegree="1/0"/>', (None, None, None)),
    ],
)
def test_height_and_attitude(read_tags, xmp, expected):
    geotag = read_tags(xmp)
    assert (geotag.height_m, geotag.yaw_deg, geotag.pitch_deg) == expected
    assert (geotag.longitude, geotag.latitude) == pytest.approx((-70.25, -33.51))


@pytest.mark.parametrize(
    ('xmp', 'tags', 'size', 'expected'),
    [
        ('', {Tag.FocalLengthIn35mmFilm: 24}, (40, 30), 24 / 34.61),
        (
            '',
            {
                Tag.FocalLength: 8.8,
                Tag.FocalPlaneXResolution: 4000.0,
                Tag.FocalPlaneResolutionUnit: 3,
                Tag.ExifImageWidth: 5280,
            },
            (60, 40),
            8.8 / 13.2,
        ),
        ('drone-dji:CalibratedFocalLength="3666" drone-dji:CalibratedOpticalCenterX="2736"', {}, (60, 40), 3666 / 5472),
    ],
)
def test_focal_length_survives_resizing(read_tags, xmp, tags, size, expected):
    assert read_tags(xmp, tags=tags, size=size).focal_ratio == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(('flag', 'expected_m'), [(50, 0.02), (34, None)])
def test_rtk_accuracy_is_used_only_with_a_fixed_solution(read_tags, flag, expected_m):
    xmp = f'drone-dji:RtkFlag="{flag}" drone-dji:RtkStdLon="0.01" drone-dji:RtkStdLat="0.02"'
    assert read_tags(xmp).position_std_m == expected_m


def test_position_falls_back_to_xmp(read_tags):
    geotag = read_tags('drone-dji:GpsLatitude="+48.5" drone-dji:GpsLongtitude="-3.25"', gps={})
    assert (geotag.longitude, geotag.latitude) == (-3.25, 48.5)


@pytest.mark.parametrize(
    'gps', [{}, POSITION | {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}, {GPS.GPSLatitude: (1.0, 0.0, 0.0)}]
)
def test_missing_fix_is_rejected(read_tags, gps):
    with pytest.raises(DataError, match='no GPS position'):
        read_tags(gps=gps)
