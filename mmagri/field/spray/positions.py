"""GNSS fixes, the direction of travel that they imply, and the position between them."""

import math
import threading
from bisect import bisect_left
from datetime import datetime, timedelta
from typing import NamedTuple, Self

READING_TIMEOUT_S = 1.5  # suits a receiver that reports at 1 Hz
_WGS84_RADIUS_M, _WGS84_ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999014e-3
_MIN_COURSE_SPEED_M_S = 0.2  # below it, the course is noise
_MIN_COURSE_DISTANCE_M = 0.5
_MIN_REVERSAL_DEG = 120.0
_MAX_REVERSE_M = 20.0


class Pose(NamedTuple):
    """A position in WGS84 with the motion there.

    Attributes:
        latitude: Degrees north.
        longitude: Degrees east.
        course_deg: Direction of travel, clockwise from true north, or None if it is unknown.
        speed_m_s: Ground speed, or None.
        time_utc: The receiver's time, or None.
    """

    latitude: float
    longitude: float
    course_deg: float | None = None
    speed_m_s: float | None = None
    time_utc: datetime | None = None

    def _get_meters_per_degree(self) -> tuple[float, float]:
        """Return the length of one degree to the north and to the east."""
        latitude = math.radians(self.latitude)
        curvature = 1 - _WGS84_ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
        normal_m = math.radians(_WGS84_RADIUS_M) / math.sqrt(curvature)
        return normal_m * (1 - _WGS84_ECCENTRICITY_SQUARED) / curvature, normal_m * math.cos(latitude)

    def translate(self, right_m: float, ahead_m: float) -> Self:
        """Return the pose at an offset of some meters, relative to ``course_deg``."""
        course, (north_scale, east_scale) = math.radians(self.course_deg or 0), self._get_meters_per_degree()
        return self._replace(
            latitude=self.latitude + (ahead_m * math.cos(course) - right_m * math.sin(course)) / north_scale,
            longitude=self.longitude + (ahead_m * math.sin(course) + right_m * math.cos(course)) / east_scale,
        )

    def compute_offset(self, origin: Pose) -> tuple[float, float]:
        """Return the meters to the north and to the east of a nearby ``origin``."""
        north_scale, east_scale = self._get_meters_per_degree()
        east_deg = math.remainder(self.longitude - origin.longitude, 360)
        return (self.latitude - origin.latitude) * north_scale, east_deg * east_scale


class PositionTrack:
    """Fixes by time. One thread may add fixes while another looks up poses.

    Args:
        history_s: Older fixes are discarded.
    """

    def __init__(self, history_s: float = math.inf) -> None:
        self._history_s, self._lock = history_s, threading.Lock()
        self._times_s: list[float] = []
        self._poses: list[Pose] = []
        self._course_origin: Pose | None = None
        self._derived_course_deg: float | None = None

    def add_fix(self, time_s: float, pose: Pose) -> None:
        """Append a fix. If it has no course, that of the latest ``_MIN_COURSE_DISTANCE_M`` of travel is used."""
        self._course_origin = self._course_origin or pose
        north_m, east_m = pose.compute_offset(self._course_origin)
        if math.hypot(north_m, east_m) >= _MIN_COURSE_DISTANCE_M:
            self._course_origin, self._derived_course_deg = pose, math.degrees(math.atan2(east_m, north_m))
        with self._lock:
            self._times_s.append(time_s)
            self._poses.append(pose._replace(course_deg=self._derived_course_deg) if pose.course_deg is None else pose)
            expired_count = bisect_left(self._times_s, time_s - self._history_s)
            del self._times_s[:expired_count], self._poses[:expired_count]

    def get_pose(self, time_s: float, speed_m_s: float) -> Pose | None:
        """Return the pose at ``time_s``, by dead reckoning from the nearest fix, or None without a recent fix.

        Args:
            time_s: On the clock of :meth:`add_fix`.
            speed_m_s: The speed to assume if the fix has none.
        """
        with self._lock:
            start = max(0, bisect_left(self._times_s, time_s) - 1)
            fixes = zip(self._times_s[start : start + 2], self._poses[start : start + 2], strict=True)
        candidates = [(time_s - fix_s, pose) for fix_s, pose in fixes if pose.course_deg is not None]
        age_s, pose = min(candidates, key=lambda candidate: abs(candidate[0]), default=(math.inf, None))
        if pose is None or abs(age_s) > READING_TIMEOUT_S:
            return None
        pose = pose.translate(0, age_s * (speed_m_s if pose.speed_m_s is None else pose.speed_m_s))
        return pose._replace(time_utc=pose.time_utc and pose.time_utc + timedelta(seconds=age_s))


class DirectionTracker:
    """Give a GNSS speed its sign: a vehicle turns gradually, so a course that flips means that it reverses.

    The first movement is taken as forward, and so is one that continues for ``_MAX_REVERSE_M``.
    """

    def __init__(self) -> None:
        self._heading_deg: float | None = None
        self._is_reversing = False
        self._run_m, self._previous_s = 0.0, math.inf

    def compute_signed_speed(self, time_s: float, speed_m_s: float, course_deg: float | None) -> float:
        """Return ``speed_m_s``, negated in reverse. Call it for each reading, in order of ``time_s``."""
        elapsed_s, self._previous_s = max(0, time_s - self._previous_s), time_s
        if speed_m_s < _MIN_COURSE_SPEED_M_S:
            self._run_m = 0
        elif course_deg is not None:
            turn_deg = 0 if self._heading_deg is None else abs(math.remainder(course_deg - self._heading_deg, 360))
            is_reversing = turn_deg > _MIN_REVERSAL_DEG
            is_continued = is_reversing == self._is_reversing
            self._run_m = self._run_m + speed_m_s * min(elapsed_s, READING_TIMEOUT_S) if is_continued else 0
            self._is_reversing = is_reversing and self._run_m < _MAX_REVERSE_M
            if self._run_m >= _MIN_COURSE_DISTANCE_M:
                self._heading_deg = course_deg + 180 * self._is_reversing
        return -speed_m_s if self._is_reversing else speed_m_s
