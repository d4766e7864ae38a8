"""A sensor that a thread reads and reconnects."""

import math
import threading
import time
from abc import abstractmethod
from collections.abc import Generator
from contextlib import closing
from typing import NamedTuple

from pydantic import Field, StrictFloat

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.core.validation import Schema
from mmagri.field.spray.positions import READING_TIMEOUT_S, Pose, PositionTrack
from mmagri.field.spray.speed import SpeedSource

READ_TIMEOUT_S = 0.1
_RECONNECT_INTERVAL_S = 0.5
_SILENCE_TIMEOUT_S = 5.0
_POSITION_HISTORY_S = 60.0


class Reading(NamedTuple):
    """What one message of a sensor states.

    Attributes:
        speed_m_s: The signed speed, NaN if the sensor does not know it, or None if the message has none.
        pose: The position, if the message has one.
    """

    speed_m_s: float | None = None
    pose: Pose | None = None


class SensorSettings(Schema):
    """Base class of the rig's ``speed_source`` and ``position_source`` sections.

    Attributes:
        type: The name under which the subclass is registered.
        timeout_s: The speed is unknown after this time without a reading.
    """

    type: str
    timeout_s: StrictFloat = Field(default=READING_TIMEOUT_S, ge=0.05, le=3)

    @abstractmethod
    def iter_readings(self) -> Generator[list[Reading]]:
        """Connect, and yield the new readings at least every ``READ_TIMEOUT_S``, even if there are none.

        Raises:
            ConfigError: If the device cannot be opened.
            OSError: If it fails later.
        """


class Sensor(SpeedSource):
    """The latest readings of a device. It must open at the start; if it fails later, it is reopened.

    Args:
        settings: The device.

    Attributes:
        positions: The fixes by ``time.monotonic()``.
    """

    def __init__(self, settings: SensorSettings) -> None:
        settings = settings.model_copy()  # it caches the state of one run
        self._settings, self._stop_event = settings, threading.Event()
        self._latest_reading = math.nan, 0.0
        self.positions = PositionTrack(_POSITION_HISTORY_S)
        batches = settings.iter_readings()
        self._store_readings(next(batches))
        self._thread = threading.Thread(target=self._read_device, args=(batches,), name='sensor', daemon=True)
        self._thread.start()

    def get_speed(self, time_s: float) -> float | None:
        speed_m_s, received_s = self._latest_reading
        is_recent = time.monotonic() - received_s <= self._settings.timeout_s
        return speed_m_s if is_recent and math.isfinite(speed_m_s) else None

    def close(self) -> None:
        """Release the device."""
        self._stop_event.set()
        self._thread.join(_RECONNECT_INTERVAL_S)

    def _store_readings(self, readings: list[Reading]) -> None:
        for reading in readings:
            if reading.speed_m_s is not None:
                self._latest_reading = reading.speed_m_s, time.monotonic()
            if reading.pose:
                self.positions.add_fix(time.monotonic(), reading.pose)

    def _read_device(self, batches: Generator[list[Reading]]) -> None:
        name, is_failure_reported = f'The {self._settings.type} sensor', False
        while True:
            try:
                with closing(batches):
                    received_s = time.monotonic()
                    for readings in batches:
                        if self._stop_event.is_set():
                            return
                        self._store_readings(readings)
                        if readings:
                            received_s, is_failure_reported = time.monotonic(), False
                        elif time.monotonic() - received_s > _SILENCE_TIMEOUT_S:
                            raise TimeoutError(f'no valid message for {_SILENCE_TIMEOUT_S:g} s. Check its settings')
            except (OSError, ConfigError) as error:
                self._latest_reading = math.nan, 0.0
                if not is_failure_reported:
                    logger.warning(f'{name} failed: {str(error).rstrip(".")}. Reconnecting.')
                is_failure_reported = True
            if self._stop_event.wait(_RECONNECT_INTERVAL_S):
                return
            batches = self._settings.iter_readings()
