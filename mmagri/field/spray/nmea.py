"""Speed and position from NMEA 0183 sentences, and logs of them."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.core.packages import import_optional
from mmagri.field.spray.positions import DirectionTracker, Pose, PositionTrack

_KNOT_M_S = 1852 / 3600
_DAY_S = 86_400
_MAX_LOG_BYTES = 256 << 20
_SNIFF_BYTES = 1 << 16
_MAX_SENTENCE_LENGTH = 200
_ANY_SENTENCE = re.compile(rb'\$[A-Z]{5},')
_MOTION_SENTENCE = re.compile(rb'\$[A-OQ-Z][A-Z](?:RMC|VTG|GGA),[\w.,+-]{0,160}\*[0-9A-Fa-f]{2}')
# The other modes and qualities are no fix, dead reckoning, manual input and simulation.
_VALID_MODES = '', 'A', 'D', 'F', 'P', 'R'
_VALID_QUALITIES = 1, 2, 3, 4, 5, 9


class GnssReport(NamedTuple):
    """One message of a GNSS receiver. A value that it lacks is None.

    Attributes:
        has_fix: Whether the receiver has a fix. Without one, the report has no speed and no pose.
        speed_m_s: The unsigned ground speed.
        course_deg: The direction of travel, clockwise from true north.
        pose: The position.
        time_of_day_s: Seconds since midnight UTC.
    """

    has_fix: bool
    speed_m_s: float | None = None
    course_deg: float | None = None
    pose: Pose | None = None
    time_of_day_s: float | None = None


class NmeaDecoder:
    """Decode the RMC, VTG and GGA sentences of any talker in a byte stream, which may contain other data.

    RMC is preferred. VTG and GGA give the speed and the position only if no RMC has arrived.

    Attributes:
        invalid_count: Number of sentences that were skipped because of a wrong checksum or value.
    """

    def __init__(self) -> None:
        self._pynmeagps = import_optional('pynmeagps', 'Reading NMEA 0183')
        self._remainder, self._has_fix, self._has_rmc = b'', True, False
        self.invalid_count = 0

    def decode_reports(self, chunk: bytes) -> Iterator[GnssReport]:
        """Yield a report for each sentence that ``chunk`` completes."""
        data, end = self._remainder + chunk, 0
        for match in _MOTION_SENTENCE.finditer(data):
            end = match.end()
            try:
                report = self._convert_message(self._pynmeagps.NMEAReader.parse(match[0] + b'\r\n'))
            except Exception:  # pynmeagps has no common base class, and leaves a malformed field as text
                self.invalid_count += 1
                continue
            if report:
                yield report
        self._remainder = data[max(end, len(data) - _MAX_SENTENCE_LENGTH) :]

    def _convert_message(self, message: Any) -> GnssReport | None:
        clock = getattr(message, 'time', None)
        time_of_day_s = None
        if isinstance(clock, time):
            time_of_day_s = 3600 * clock.hour + 60 * clock.minute + clock.second + clock.microsecond / 1e6
        is_mode_valid = getattr(message, 'posMode', '') in _VALID_MODES
        if message.msgID == 'RMC':
            self._has_rmc, self._has_fix = True, message.status == 'A' and is_mode_valid
        elif message.msgID == 'GGA':
            self._has_fix = message.quality in _VALID_QUALITIES
        if not (self._has_fix and is_mode_valid):
            return GnssReport(False, time_of_day_s=time_of_day_s)
        if message.msgID != 'RMC' and self._has_rmc:
            return None
        if message.msgID == 'VTG':
            speed_m_s = _parse_number(message.sogk, 1 / 3.6)
            speed_m_s = _parse_number(message.sogn, _KNOT_M_S) if speed_m_s is None else speed_m_s
            return GnssReport(True, speed_m_s, _parse_number(message.cogt))
        speed_m_s = course_deg = time_utc = pose = None
        if message.msgID == 'RMC':
            speed_m_s, course_deg = _parse_number(message.spd, _KNOT_M_S), _parse_number(message.cog)
            if isinstance(message.date, date) and isinstance(clock, time):
                time_utc = datetime.combine(message.date, clock, UTC)
        if '' not in (message.lat, message.lon) and abs(message.lat) < 90 and abs(message.lon) <= 180:
            pose = Pose(message.lat, message.lon, course_deg, speed_m_s, time_utc)
        return GnssReport(True, speed_m_s, course_deg, pose, time_of_day_s)


def _parse_number(field: Any, factor: float = 1.0) -> float | None:
    if field == '':
        return None
    if not math.isfinite(field):
        raise ValueError(field)
    return field * factor


def _read_log_bytes(path: Path, max_bytes: int) -> bytes:
    with path.open('rb') as file:
        return file.read(max_bytes).replace(b'\0', b'')  # which turns UTF-16 into ASCII


def is_nmea_log(path: Path) -> bool:
    """Return whether the beginning of the file at ``path`` contains an NMEA sentence."""
    return path.is_file() and bool(_ANY_SENTENCE.search(_read_log_bytes(path, _SNIFF_BYTES)))


def read_nmea_log(path: Path) -> tuple[list[float], list[float], PositionTrack]:
    """Return the increasing times in seconds, the signed speeds in m/s (NaN without a fix) and the positions.

    Time 0 is that of the first sentence that states a time. A VTG sentence takes the time of its predecessor.
    """
    if path.stat().st_size > _MAX_LOG_BYTES:
        raise DataError(f'NMEA log {path} exceeds {_MAX_LOG_BYTES >> 20} MB. Cut it to the duration of the video.')
    decoder, directions, positions = NmeaDecoder(), DirectionTracker(), PositionTrack()
    speed_by_time: dict[float, float] = {}
    time_s, previous_time_of_day_s = 0.0, None
    for report in decoder.decode_reports(_read_log_bytes(path, _MAX_LOG_BYTES)):
        if report.time_of_day_s is not None:
            if previous_time_of_day_s is not None:
                if (step_s := math.remainder(report.time_of_day_s - previous_time_of_day_s, _DAY_S)) < 0:
                    raise DataError(
                        f'NMEA log {path}: the time goes back by {-step_s:g} s, {time_s:g} s after its start. Keep '
                        'only one drive of one receiver.'
                    )
                time_s = round(time_s + step_s, 6)
            previous_time_of_day_s = report.time_of_day_s
        if previous_time_of_day_s is None:
            continue
        if not report.has_fix and report.time_of_day_s is None:  # the fix was lost after the latest stated time
            speed_by_time.setdefault(time_s + 1e-3, math.nan)
        elif not report.has_fix:
            speed_by_time[time_s] = math.nan
        elif report.speed_m_s is not None:
            speed_by_time[time_s] = directions.compute_signed_speed(time_s, report.speed_m_s, report.course_deg)
        if report.pose:
            positions.add_fix(time_s, report.pose)
    if not speed_by_time:
        raise DataError(
            f'NMEA log {path} has no speed with a time and a valid checksum. It needs RMC sentences, or VTG with GGA.'
        )
    if decoder.invalid_count:
        logger.warning(f'{decoder.invalid_count} sentences of {path} were skipped: a checksum or value is invalid.')
    times_s = sorted(speed_by_time)
    return times_s, [speed_by_time[time_s] for time_s in times_s], positions
