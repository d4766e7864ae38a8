"""Distance traveled, integrated from speed readings."""

import math
from collections import deque

_HISTORY_S = 30.0


class Odometer:
    """Integrate speed readings, and keep a history to look up the position at a frame's exposure time.

    Attributes:
        distance_m: The signed distance at the latest reading.
        speed_m_s: The latest reading, or None if the speed is unknown.
    """

    def __init__(self) -> None:
        self.distance_m = 0.0
        self.speed_m_s: float | None = None
        self._history: deque[tuple[float, float]] = deque()

    def add_reading(self, time_s: float, speed_m_s: float | None) -> None:
        """Integrate up to ``time_s``. A ``speed_m_s`` that is None or not finite clears the history."""
        if speed_m_s is None or not math.isfinite(speed_m_s):
            self.speed_m_s = None
            self._history.clear()
            return
        if self.speed_m_s is not None:
            self.distance_m += (self.speed_m_s + speed_m_s) / 2 * (time_s - self._history[-1][0])
        self.speed_m_s = float(speed_m_s)
        self._history.append((time_s, self.distance_m))
        while self._history[0][0] < time_s - _HISTORY_S:
            self._history.popleft()

    def interpolate_distance(self, time_s: float) -> float | None:
        """Return the distance at ``time_s``, or None if the speed has been unknown at any time since."""
        successor = None
        for reading_s, distance_m in reversed(self._history):
            if reading_s <= time_s:
                fraction = (time_s - reading_s) / (successor[0] - reading_s) if successor else 0
                return distance_m + fraction * (successor[1] - distance_m) if successor else distance_m
            successor = reading_s, distance_m
        return None
