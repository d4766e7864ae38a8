import math

import numpy as np
import pyproj
import pytest

from mmagri.core.errors import DataError
from mmagri.field.spray.nmea import NmeaDecoder
from mmagri.field.spray.positions import DirectionTracker, Pose, PositionTrack
from mmagri.field.spray.speed import SpeedLog
from tools.benchmarks.simulated_devices import format_rmc, format_sentence


@pytest.fixture
def read_log(tmp_path):
    def read_content(content):
        (tmp_path / 'drive.nmea').write_bytes(content)
        return SpeedLog(tmp_path / 'drive.nmea')

    return read_content


def format_gga_and_vtg(second, quality, speed_km_h):
    gga = f'GPGGA,1200{second:02}.00,4807.038,S,01131.000,W,{quality},08,0.9,545.4,M,46.9,M,,'
    return format_sentence(gga) + format_sentence(f'GPVTG,90.0,T,,M,,N,{speed_km_h},K')


def test_real_log_of_a_parked_receiver(real_data):
    log = SpeedLog(real_data / 'geo/nmea/ublox.log')
    assert log.get_speed(0) == pytest.approx(0.046 * 1852 / 3600) and log.get_speed(2) is None


def test_speed_is_interpolated_across_midnight_and_unknown_without_a_fix(read_log):
    rows = (86_399, 1, 'A'), (86_400, 2, 'A'), (86_401, 2, 'V'), (86_402, 3, 'A')
    log = read_log(b''.join(format_rmc(time_s, speed, status=status) for time_s, speed, status in rows))
    actual = [log.get_speed(time_s) for time_s in (0, 0.5, 1.5, 2, 2.9, 3, 5)]
    assert actual == pytest.approx([1, 1.5, 2, None, None, 3, None], abs=1e-4)


def test_vtg_takes_its_time_and_validity_from_gga(read_log):
    log = read_log(format_gga_and_vtg(0, 4, 3.6) + format_gga_and_vtg(1, 1, 7.2) + format_gga_and_vtg(2, 0, 7.2))
    assert [log.get_speed(time_s) for time_s in (0.5, 2)] == [pytest.approx(1.5), None]


@pytest.mark.parametrize(
    'convert',
    [
        lambda data: data.replace(b'\r\n', b'\n'),
        lambda data: data.decode().encode('utf-16'),
        lambda data: data.replace(b'$', b'NMEA,$').replace(b'\r\n', b',1780000000000\r\n'),
        lambda data: data.replace(b'\r\n', b'\r\n\xb5b\x01\x07\xff$\x00'),
        lambda data: b'4,N,01300.0,E*11\r\n' + data + format_rmc(2, 9).replace(b',N,', b',S,') + b'$GNRMC,0000',
    ],
    ids=['line_feeds', 'utf16', 'logger_columns', 'binary_protocol', 'corrupt_and_truncated'],
)
def test_log_is_read_as_loggers_save_it(read_log, convert):
    log = read_log(convert(format_rmc(0, 1) + format_rmc(1, 2)))
    assert (log.get_speed(0.5), log.max_speed_m_s) == pytest.approx((1.5, 2), abs=1e-4)


@pytest.mark.parametrize(
    ('content', 'message'),
    [(format_rmc(5, 1) + format_rmc(3, 1), 'goes back by 2 s'), (format_sentence('GPVTG,1,T,,M,1,N,,K'), 'needs RMC')],
)
def test_ambiguous_log_is_rejected(read_log, content, message):
    with pytest.raises(DataError, match=message):
        read_log(content)


@pytest.mark.parametrize('fields', ['1.0,,010626,,,E', '1.0,,010626,,,N', ',,010626,,,A', 'nan,,010626', 'x,,010626'])
def test_estimated_or_malformed_speed_is_not_reported(fields):
    sentence = format_sentence(f'GPRMC,120000,A,4807.038,N,01131.000,E,{fields}')
    assert all(report.speed_m_s is None for report in NmeaDecoder().decode_reports(sentence))


def test_stream_is_decoded_byte_by_byte():
    decoder, data = NmeaDecoder(), format_sentence('GPRMC,123519,A,4807.038,S,01131.000,W,022.4,084.4,230394,003.1,W')
    (report,) = (report for byte in data for report in decoder.decode_reports(bytes([byte])))
    assert report.pose[:4] == pytest.approx((-48.1173, -11.516667, 84.4, 11.5236), abs=1e-4)
    assert report.pose.time_utc.isoformat() == '1994-03-23T12:35:19+00:00'


def list_signs(readings):
    tracker = DirectionTracker()
    return [math.copysign(1, tracker.compute_signed_speed(time_s, *reading)) for time_s, reading in enumerate(readings)]


def test_reversing_is_negative_but_a_headland_turn_and_noise_at_rest_are_not():
    forward, reverse, turn = [(1, 350)] * 3, [(0.8, 175)] * 3, [(1, course) for course in (350, 50, 110, 170)]
    assert list_signs(forward + reverse + forward) == [1] * 3 + [-1] * 3 + [1] * 3
    assert set(list_signs([*forward, (0.05, 170), (0.1, 200), *turn])) == {1}


def test_wrong_initial_direction_is_corrected_after_20_m():
    assert list_signs([(2, 180)] * 2 + [(2, 0)] * 12) == [1] * 2 + [-1] * 10 + [1] * 2


@pytest.mark.parametrize('latitude', [-70, 0, 52])
def test_translation_matches_the_geodesic(latitude):
    pose = Pose(latitude, 13, course_deg=30).translate(right_m=3, ahead_m=4)
    azimuth_deg, _, distance_m = pyproj.Geod(ellps='WGS84').inv(13, latitude, pose.longitude, pose.latitude)
    assert (azimuth_deg, distance_m) == pytest.approx((30 + np.degrees(np.arctan2(3, 4)), 5), abs=1e-3)


def test_track_derives_a_missing_course_and_has_no_pose_far_from_a_fix():
    track, origin = PositionTrack(), Pose(52, 13, course_deg=90)
    for time_s in range(3):
        track.add_fix(time_s, origin.translate(0, time_s)._replace(course_deg=None))
    assert track.get_pose(2.5, 1).compute_offset(origin) == pytest.approx((0, 2.5), abs=1e-3)
    assert track.get_pose(4, 1) is None
