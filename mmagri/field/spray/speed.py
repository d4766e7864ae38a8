"""Sources of the vehicle's ground speed."""

import math
import os
import sys
import threading
import time
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol, runtime_checkable

from mmagri.core.errors import ConfigError, DataError
from mmagri.field.spray.nmea import is_nmea_log, read_nmea_log
from mmagri.field.spray.positions import READING_TIMEOUT_S, PositionTrack
from mmagri.field.spray.speed_log import read_speed_log


@runtime_checkable
class SpeedSource(Protocol):
    """The ground speed as a function of time. A subclass needs to implement only :meth:`get_speed`.

    Attributes:
        max_speed_m_s: The maximum speed of the run, against which the rig's timing is validated. If it is None, the
            rig's ``speed_m_s`` is used.
    """

    max_speed_m_s: float | None = None

    def get_speed(self, time_s: float) -> float | None:
        """Return the speed in m/s at ``time_s`` seconds after the first frame, or None if it is unknown.

        It is polled about every 10 ms and must not block. A negative speed means reversing.
        """
        raise NotImplementedError


type SpeedArgument = float | str | os.PathLike[str] | Callable[[float], float | None] | SpeedSource


class ConstantSpeed(SpeedSource):
    """A constant speed.

    Args:
        speed_m_s: The speed, above 0.
    """

    def __init__(self, speed_m_s: float) -> None:
        if not speed_m_s > 0:
            raise ConfigError(f'--speed must be above 0 m/s, got {speed_m_s}.')
        self.max_speed_m_s = speed_m_s

    def get_speed(self, time_s: float) -> float | None:
        return self.max_speed_m_s


class CallbackSpeed(SpeedSource):
    """The speed that a function returns.

    Args:
        function: Behaves as :meth:`SpeedSource.get_speed`.
    """

    def __init__(self, function: Callable[[float], float | None]) -> None:
        self._function = function

    def get_speed(self, time_s: float) -> float | None:
        return self._function(time_s)


class SpeedLog(SpeedSource):
    """A recorded speed, interpolated linearly between readings.

    Args:
        path: An NMEA 0183 log, or a CSV file with the columns ``time_s`` and ``speed_m_s`` or other units.

    Attributes:
        positions: The positions of an NMEA log by the seconds since the first frame, or None.
    """

    def __init__(self, path: Path) -> None:
        self.positions: PositionTrack | None = None
        if is_nmea_log(path):
            self._times_s, self._speeds_m_s, self.positions = read_nmea_log(path)
        else:
            self._times_s, self._speeds_m_s = read_speed_log(path)
            if not self._times_s or self._times_s[0] > READING_TIMEOUT_S:
                raise DataError(
                    f'{path} has no reading with time_s <= {READING_TIMEOUT_S}. Measure time_s from the first frame.'
                )
        self.max_speed_m_s = max(filter(math.isfinite, self._speeds_m_s), default=0)

    def get_speed(self, time_s: float) -> float | None:
        times_s, speeds_m_s = self._times_s, self._speeds_m_s  # NaN while the fix is lost
        index = max(0, bisect_right(times_s, time_s) - 1)
        age_s, speed_m_s = time_s - times_s[index], speeds_m_s[index]
        if abs(age_s) > READING_TIMEOUT_S or math.isnan(speed_m_s):
            return None
        interval_s = times_s[index + 1] - times_s[index] if index + 1 < len(times_s) else math.inf
        if interval_s > READING_TIMEOUT_S or math.isnan(speeds_m_s[index + 1]):
            return speed_m_s
        return speed_m_s + (speeds_m_s[index + 1] - speed_m_s) * max(0, age_s) / interval_s


class SpeedFeed(SpeedSource):
    """The latest speed from a stream, which a background thread reads.

    Args:
        lines: One speed in m/s per line. Any other line, or the end of the stream, makes the speed unknown.
    """

    def __init__(self, lines: Iterable[str | bytes]) -> None:
        self._latest_reading: tuple[float | None, float] = None, 0.0
        threading.Thread(target=self._read_lines, args=(lines,), name='speed', daemon=True).start()

    def _read_lines(self, lines: Iterable[str | bytes]) -> None:
        for line in lines:
            try:
                self._latest_reading = float(line), time.monotonic()
            except ValueError:
                self._latest_reading = None, 0.0
        self._latest_reading = None, 0.0

    def get_speed(self, time_s: float) -> float | None:
        speed_m_s, received_s = self._latest_reading
        return speed_m_s if time.monotonic() - received_s <= READING_TIMEOUT_S else None


def open_speed_source(speed: SpeedArgument, is_live: bool) -> SpeedSource:
    """Convert the ``speed`` argument of :func:`mmagri.spray` to a speed source.

    Args:
        speed: A number (also as text), the path of a log, ``'-'`` for standard input, a function or a source.
        is_live: Whether the frames arrive in real time.
    """
    if isinstance(speed, SpeedSource):
        return speed
    if callable(speed):
        return CallbackSpeed(speed)
    if not isinstance(speed, str | os.PathLike):
        return ConstantSpeed(speed)
    if speed == '-':
        if not is_live:
            raise ConfigError('--speed - requires a live source. For a video, give a number or a log.')
        # Unbuffered, because a thread blocked in sys.stdin holds a lock that the interpreter needs at exit.
        return SpeedFeed(open(sys.stdin.fileno(), 'rb', buffering=0, closefd=False))
    with suppress(TypeError, ValueError):
        return ConstantSpeed(float(speed))  # type: ignore[arg-type]
    if is_live:
        raise ConfigError(
            f'--speed {speed} is a log, which requires a video. For a live source, add speed_source to the rig.'
        )
    return SpeedLog(Path(os.path.expanduser(speed)))
