import itertools
import json
from types import SimpleNamespace
from unittest.mock import MagicMock

from mmagri.field.spray.sensors import gnss


def test_reversing_is_recognized_after_a_reconnect(monkeypatch):
    def read_speeds(settings, course_deg):
        """Connect, and return the speeds of ten reports that arrive 0.5 s apart."""
        line = json.dumps({'class': 'TPV', 'mode': 3, 'speed': 2.0, 'track': course_deg}).encode() + b'\n'
        connection = MagicMock(recv=lambda size: line)
        monkeypatch.setattr(gnss, 'socket', SimpleNamespace(create_connection=lambda *args: connection))
        return [readings[0].speed_m_s for readings in itertools.islice(settings.iter_readings(), 10)]

    monkeypatch.setattr(gnss, 'time', SimpleNamespace(monotonic=itertools.count(0, 0.5).__next__))
    settings = gnss.GpsdSettings(type='gpsd')
    assert read_speeds(settings, 90) == [2] * 10
    assert read_speeds(settings, 270) == [-2] * 10
