"""The as-applied record: a GeoJSON file with the ground that each pulse covered, and the totals.

The file has one line for the header, for each feature and for the totals. Each update overwrites only the last line
and is synced to disk, so a power cut can damage nothing but the lines of one update.
"""

import json
import math
import os
import queue
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import Any, BinaryIO

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.field.spray.clocks import ValveEvent
from mmagri.field.spray.positions import Pose
from mmagri.field.spray.rig import Rig
from mmagri.io.files import name_write_errors
from mmagri.structures.results.spray import AppliedTotals

_SYNC_INTERVAL_S = 1.0
_MAX_FEATURE_DURATION_S = 11.0  # a longer pulse is split, so that a power cut cannot lose it
_VERTEX_INTERVAL_S = 0.5
_COORDINATE_DECIMALS = 8  # about 1 mm
_FILE_PREFIX = 'as_applied_'
_FINAL_ENDINGS = b'"finished"}', b'"interrupted"}'

type PoseLookup = Callable[[float, float], Pose | None]
"""Returns the antenna's pose for the seconds since the first frame and the speed in m/s."""


@dataclass
class _RunningTotals:
    """The sums over the features of a record whose header states ``boom_width_m`` and ``rate_l_ha``."""

    boom_width_m: float
    rate_l_ha: float | None
    pulse_count: int = 0
    unlocated_count: int = 0
    traveled_m: float = 0.0
    sprayed_m2: float = 0.0

    def add_feature(self, feature: dict[str, Any]) -> None:
        properties = feature['properties']
        self.sprayed_m2 += properties['area_m2']
        self.traveled_m = max(self.traveled_m, properties['distance_m'])
        if not properties.get('continuation'):
            self.pulse_count += 1
            self.unlocated_count += feature['geometry'] is None

    def to_result(self) -> AppliedTotals:
        covered_m2, rate_l_ha = self.traveled_m * self.boom_width_m, self.rate_l_ha
        saved_m2 = max(0, covered_m2 - self.sprayed_m2)
        return AppliedTotals(
            pulses=self.pulse_count,
            pulses_without_position=self.unlocated_count,
            distance_m=round(self.traveled_m, 3),
            covered_m2=round(covered_m2, 3),
            sprayed_m2=round(self.sprayed_m2, 3),
            chemical_saved=round(saved_m2 / covered_m2, 4) if covered_m2 else None,
            litres=rate_l_ha and round(self.sprayed_m2 * rate_l_ha / 1e4, 4),
            litres_saved=rate_l_ha and round(saved_m2 * rate_l_ha / 1e4, 4),
        )


def _write_lines(file: BinaryIO, lines: bytes, totals: _RunningTotals, status: str) -> None:
    """Write ``lines`` and the totals at the file position, sync them, and seek back to the start of the totals."""
    footer = b'],"totals":%s,"status":"%s"}\n' % (json.dumps(totals.to_result()).encode(), status.encode())
    file.write(lines + footer)
    file.truncate()
    file.flush()
    os.fsync(file.fileno())
    file.seek(-len(footer), os.SEEK_CUR)


class AppliedRecord:
    """Turn valve events into features, which a thread writes. :meth:`close` completes the file.

    Args:
        path: A new file.
        rig: The sprayer.
        get_pose: The source of positions.
    """

    def __init__(self, path: Path, rig: Rig, get_pose: PoseLookup) -> None:
        self.path, self._rig, self._get_pose = path, rig, get_pose
        self._totals = _RunningTotals(round(rig.nozzles.count * rig.nozzles.spacing_m, 6), rig.record.rate_l_ha)
        self._events: queue.SimpleQueue[ValveEvent] = queue.SimpleQueue()
        self._start_by_nozzle: dict[int, tuple[ValveEvent, bool]] = {}  # with whether it continues a split pulse
        self._stop_event, self._speed_m_s = threading.Event(), 0.0
        self._error: Exception | None = None
        header = {'type': 'FeatureCollection', 'boom_width_m': self._totals.boom_width_m}
        header_line = json.dumps(header | {'rate_l_ha': rig.record.rate_l_ha, 'features': []}).removesuffix(']}')
        path.parent.mkdir(parents=True, exist_ok=True)
        with name_write_errors(path):
            self._file = path.open('xb')
            _write_lines(self._file, header_line.encode() + b'\n', self._totals, 'running')
        self._thread = threading.Thread(target=self._write_periodically, name='record', daemon=True)
        self._thread.start()

    def add_event(self, event: ValveEvent) -> None:
        """Queue ``event`` without blocking."""
        self._events.put(event)

    def raise_error(self) -> None:
        """Raise an error if the file could not be written."""
        if isinstance(self._error, OSError):
            raise DataError(f'The record {self.path} cannot be written: {self._error.strerror}.') from self._error
        if self._error:
            raise self._error

    def get_totals(self) -> AppliedTotals:
        """Return the totals of the closed record."""
        self.raise_error()
        return self._totals.to_result()

    def close(self) -> None:
        """Write the remaining events and close the file."""
        self._stop_event.set()
        self._thread.join()

    def _write_periodically(self) -> None:
        try:
            with self._file:
                while not self._stop_event.wait(_SYNC_INTERVAL_S):
                    self._write_events('running')
                self._write_events('finished')
        except Exception as error:
            self._error = error

    def _write_events(self, status: str) -> None:
        lines, previous_m = [], self._totals.traveled_m
        for _ in range(self._events.qsize()):
            for feature in self._convert_event(self._events.get()):
                separator = b',' if self._totals.pulse_count else b''
                lines.append(b'%s%s\n' % (separator, json.dumps(feature, separators=(',', ':')).encode()))
                self._totals.add_feature(feature)
        if lines or self._totals.traveled_m != previous_m or status != 'running':
            _write_lines(self._file, b''.join(lines), self._totals, status)

    def _convert_event(self, event: ValveEvent) -> Iterator[dict[str, Any]]:
        self._speed_m_s = self._speed_m_s if event.speed_m_s is None else max(0, event.speed_m_s)
        event, self._totals.traveled_m = event._replace(speed_m_s=self._speed_m_s), event.traveled_m
        for command in event.commands:
            assert command.nozzle is not None
            if command.action == 'open':
                self._start_by_nozzle[command.nozzle] = event, False
            elif command.nozzle in self._start_by_nozzle:
                yield self._build_feature(command.nozzle, event, command.reason)
        for nozzle, (start, _) in list(self._start_by_nozzle.items()):
            if event.time_s - start.time_s > _MAX_FEATURE_DURATION_S:
                yield self._build_feature(nozzle, event, 'split')
                self._start_by_nozzle[nozzle] = event, True

    def _build_feature(self, nozzle: int, end: ValveEvent, reason: str) -> dict[str, Any]:
        (start, is_continuation), nozzles = self._start_by_nozzle.pop(nozzle), self._rig.nozzles
        start_lead_s = nozzles.fall_s + (nozzles.close_delay_s if is_continuation else nozzles.open_delay_s)
        end_lead_s, start_speed_m_s = nozzles.fall_s + nozzles.close_delay_s, start.speed_m_s or 0
        start_m = start.traveled_m + start_speed_m_s * start_lead_s
        length_m = max(0, end.traveled_m + (end.speed_m_s or 0) * end_lead_s - start_m)
        pose = self._get_pose(start.time_s + start_lead_s, start_speed_m_s)
        properties = {
            'nozzle': nozzle,
            'time_utc': pose and pose.time_utc and pose.time_utc.isoformat(timespec='milliseconds'),
            'open_s': round(start.time_s, 4),
            'close_s': round(end.time_s, 4),
            'reason': reason,
            'distance_m': round(end.traveled_m, 3),
            'length_m': round(length_m, 4),
            'area_m2': round(length_m * nozzles.spacing_m, 6),
        } | ({'continuation': True} if is_continuation else {})
        geometry = pose and self._build_polygon(nozzle, pose, start.time_s, end.time_s, length_m)
        return {'type': 'Feature', 'geometry': geometry, 'properties': properties}

    def _build_polygon(self, nozzle: int, pose: Pose, start_s: float, end_s: float, length_m: float) -> dict[str, Any]:
        """Follow the course from ``pose`` for ``length_m``, which is more precise than a second fix would be."""
        step_count, poses = max(1, math.ceil((end_s - start_s) / _VERTEX_INTERVAL_S)), [pose]
        for index in range(1, step_count + 1):
            pose = pose.translate(0, max(length_m, 0.005) / step_count)  # a polygon without area is invalid
            if index < step_count and (fix := self._get_pose(start_s + (end_s - start_s) * index / step_count, 0)):
                pose = pose._replace(course_deg=fix.course_deg)
            poses.append(pose)
        antenna_right_m, antenna_ahead_m = self._rig.record.antenna_m
        left, right = (
            [pose.translate(edge_m - antenna_right_m, -antenna_ahead_m) for pose in poses]
            for edge_m in self._rig.nozzles.edges_m[nozzle : nozzle + 2].tolist()
        )
        ring = [
            [round(pose.longitude, _COORDINATE_DECIMALS), round(pose.latitude, _COORDINATE_DECIMALS)]
            for pose in (*right, *reversed(left), right[0])  # counterclockwise
        ]
        return {'type': 'Polygon', 'coordinates': [ring]}


def repair_record(path: Path) -> None:
    """Complete the record at ``path`` if its run was cut off, keeping every feature before the first damaged line."""
    with path.open('r+b') as file:
        file.seek(max(0, path.stat().st_size - 32))
        if file.read().rstrip().endswith(_FINAL_ENDINGS):
            return
        file.seek(0)
        try:
            header = json.loads(file.readline() + b']}')
            totals = _RunningTotals(header['boom_width_m'], header['rate_l_ha'])
        except ValueError, LookupError, TypeError:
            return  # empty, or rewritten by another program
        end_offset = file.tell()
        try:
            while (line := file.readline()).endswith(b'\n') and not line.startswith(b']'):
                totals.add_feature(json.loads(line.removeprefix(b',')))
                end_offset += len(line)
            totals.traveled_m = max(totals.traveled_m, json.loads(b'{' + line[2:])['totals']['distance_m'])
        except ValueError, LookupError, TypeError:
            pass
        file.seek(end_offset)
        _write_lines(file, b'', totals, 'interrupted')
    logger.info(f'Completed the record of an interrupted run: {path}')


@contextmanager
def reserve_record_path(directory: Path) -> Iterator[Path]:
    """Lock ``directory``, repair the records in it, and yield the path for a new one."""
    from filelock import FileLock, Timeout

    directory = directory.expanduser()
    directory.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / '.lock', blocking=False))
        except Timeout:
            raise ConfigError(f'Another run is writing to record.directory, {directory}. Stop it first.') from None
        for path in sorted(directory.glob(f'{_FILE_PREFIX}*.geojson')):
            if os.access(path, os.W_OK):
                repair_record(path)
        stem = f'{_FILE_PREFIX}{datetime.now(UTC):%Y%m%dT%H%M%SZ}'  # without a real-time clock, it can repeat
        paths = (directory / f'{stem}{f"-{number}" if number > 1 else ""}.geojson' for number in count(1))
        yield next(path for path in paths if not path.exists())
