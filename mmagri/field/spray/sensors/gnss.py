"""GNSS receivers: NMEA 0183 on a serial port, and gpsd."""

import json
import math
import socket
import time
from collections.abc import Generator, Iterable
from contextlib import suppress
from datetime import datetime
from functools import cached_property

from pydantic import Field, StrictInt

from mmagri.core.errors import ConfigError
from mmagri.field.spray.links import open_serial_port
from mmagri.field.spray.nmea import GnssReport, NmeaDecoder
from mmagri.field.spray.positions import DirectionTracker, Pose
from mmagri.field.spray.sensors.base import READ_TIMEOUT_S, Reading, SensorSettings

_CONNECT_TIMEOUT_S = 2.0
_MAX_LINE_BYTES = 1 << 16
_GPSD_STATUSES_WITHOUT_FIX = 5, 7, 8  # dead reckoning, surveyed position, simulation


class _GnssSettings(SensorSettings):
    @cached_property
    def _directions(self) -> DirectionTracker:
        """Shared by all connections, so that a machine that reverses during a reconnect is not taken to advance."""
        return DirectionTracker()


class NmeaSettings(_GnssSettings):
    """The rig section ``{type: nmea, device: ...}``.

    Attributes:
        device: The serial port.
        baud_rate: Bits per second.
    """

    device: str
    baud_rate: StrictInt = Field(default=9600, gt=0, le=12_000_000)

    def iter_readings(self) -> Generator[list[Reading]]:
        decoder, directions = NmeaDecoder(), self._directions
        with open_serial_port(self.device, self.baud_rate, READ_TIMEOUT_S) as port:
            yield []
            while True:
                yield _convert_reports(decoder.decode_reports(port.read(port.in_waiting or 1)), directions)


class GpsdSettings(_GnssSettings):
    """The rig section ``{type: gpsd}``.

    Attributes:
        host: The host on which gpsd runs.
        port: Its TCP port.
        device: The receiver to use, if gpsd has several.
    """

    host: str = '127.0.0.1'
    port: StrictInt = Field(default=2947, gt=0, lt=65_536)
    device: str | None = None

    def iter_readings(self) -> Generator[list[Reading]]:
        try:
            connection = socket.create_connection((self.host, self.port), _CONNECT_TIMEOUT_S)
        except OSError as error:
            raise ConfigError(f'gpsd at {self.host}:{self.port} cannot be reached: {error}. Start it.') from error
        with connection:
            watch = {'enable': True, 'json': True} | ({'device': self.device} if self.device else {})
            connection.sendall(b'?WATCH=%s\n' % json.dumps(watch).encode())
            connection.settimeout(READ_TIMEOUT_S)
            remainder, directions = b'', self._directions
            while True:
                lines: list[bytes] = []
                with suppress(TimeoutError):
                    if not (chunk := connection.recv(_MAX_LINE_BYTES)):
                        raise ConnectionError('gpsd closed the connection')
                    *lines, remainder = (remainder[-_MAX_LINE_BYTES:] + chunk).split(b'\n')
                yield _convert_reports(filter(None, map(_parse_gpsd_line, lines)), directions)


def _parse_gpsd_line(line: bytes) -> GnssReport | None:
    """Return the report of a TPV object, or None for any other line."""
    try:
        message = json.loads(line)
        if message['class'] != 'TPV':
            return None
        if message['mode'] < 2 or message.get('status') in _GPSD_STATUSES_WITHOUT_FIX:
            return GnssReport(False)
        speed_m_s, course_deg, latitude, longitude = (
            message[key] if math.isfinite(message.get(key, math.nan)) else None
            for key in ('speed', 'track', 'lat', 'lon')
        )
        time_utc = datetime.fromisoformat(message['time']) if 'time' in message else None
    except ValueError, LookupError, TypeError:
        return None
    pose = None if latitude is None or longitude is None else Pose(latitude, longitude, course_deg, speed_m_s, time_utc)
    return GnssReport(True, speed_m_s, course_deg, pose)


def _convert_reports(reports: Iterable[GnssReport], directions: DirectionTracker) -> list[Reading]:
    readings = []
    for has_fix, speed_m_s, course_deg, pose, _ in reports:
        if speed_m_s is not None:
            speed_m_s = directions.compute_signed_speed(time.monotonic(), speed_m_s, course_deg)
        readings.append(Reading(speed_m_s if has_fix else math.nan, pose))
    return readings
