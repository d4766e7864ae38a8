import pytest

from mmagri.core.errors import DataError
from mmagri.field.spray.speed_log import read_speed_log


def parse_text(directory, text, encoding='utf-8'):
    (directory / 'speed.csv').write_bytes(text.encode(encoding))
    return read_speed_log(directory / 'speed.csv')


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
@pytest.mark.parametrize(
    'text',
    [
        'time_s;speed_m_s\r\n0,000;1,500\r\n1,250;2,000\r\n',
        'Field 7, pass 2\n\nTime (s)\tSpeed [m/s]\n00\t15e-1\n\t\n1.25\t+2\n',
        'sep=,\r"time_s","speed_m_s",\r"0","1,5",\r"1,25","2",\r',
        'speed (km/h)|fix|time_ms\n5.4|RTK|0\nspeed (km/h)|fix|time_ms\n7.2|RTK|1250',
        'Time,Speed\n[s],[km/h]\n0,5.4\n1.25,7.2',
        'time_s (s),speed_knots\n0,2.915767\n1.25,3.887689',
    ],
)
def test_dialects_and_units_give_the_same_readings(tmp_path, text, encoding):
    assert parse_text(tmp_path, text, encoding) == ([0, 1.25], pytest.approx([1.5, 2]))


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('time,speed\n0,1', 'units'),
        ('time_s,speed_m_s (km/h)\n0,1', 'units'),
        ('time_s,speed_m_s,Speed_m_s\n0,1,2', 'both speed columns'),
        ('time_s,speed_m_s,\n0,1,5', 'line 2 has more cells'),
        ('time_ms;speed_m_s\n0;1\n1,250;1', "line 3: the comma in '1,250' is ambiguous"),
        ('time_s;speed_m_s\n0,5;1\n1.250;1', 'line 2: .*ambiguous'),
        ('time_s,speed_m_s\n0,1\n\n0,2', 'line 4: time_s must increase'),
        ('time_s,speed_m_s\n0,1e999', 'line 2: speed_m_s must be a finite number'),
    ],
)
def test_ambiguous_or_invalid_log_is_rejected(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        parse_text(tmp_path, text)
