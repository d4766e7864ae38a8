import os
import time

import pytest

from mmagri.core.errors import DataError
from mmagri.field.spray.speed import ConstantSpeed, SpeedFeed, SpeedLog, open_speed_source


def test_log_is_interpolated_and_unknown_during_dropout(tmp_path):
    (tmp_path / 'speed.csv').write_bytes(b'\xef\xbb\xbfspeed_m_s, time_s\r\n1,0\r\n2,1\r\n\r\n4,10\r\n')
    log = SpeedLog(tmp_path / 'speed.csv')
    assert [log.get_speed(time_s) for time_s in (-1, 0.25, 2, 5, 10, 12)] == [1, 1.25, 2, None, 4, None]
    assert log.max_speed_m_s == 4


@pytest.mark.parametrize('rows', ['0,1\n0,2', '0,fast', '0,nan', '0', '1700000000,1', ''])
def test_invalid_log_is_rejected(tmp_path, rows):
    (tmp_path / 'speed.csv').write_text(f'time_s,speed_m_s\n{rows}')
    with pytest.raises(DataError, match=r'speed\.csv'):
        SpeedLog(tmp_path / 'speed.csv')


def test_feed_is_unknown_before_first_line_and_after_invalid_line():
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor) as lines, open(write_descriptor, 'w', buffering=1) as sensor:
        feed = SpeedFeed(lines)
        assert feed.get_speed(0) is None
        for line, expected in ('1.5', 1.5), ('no fix', None):
            print(line, file=sensor)
            assert any(feed.get_speed(0) == expected or time.sleep(0.01) for _ in range(100))


@pytest.mark.parametrize(
    ('argument', 'max_speed_m_s'),
    [(1.5, 1.5), ('1.5', 1.5), (ConstantSpeed(1.5), 1.5), (lambda time_s: time_s / 2, None)],
)
def test_each_argument_type_becomes_a_speed_source(argument, max_speed_m_s):
    source = open_speed_source(argument, is_live=True)
    assert (source.get_speed(3), source.max_speed_m_s) == (1.5, max_speed_m_s)
