"""GPIO relays. A watchdog process owns the pins, so they are switched off even if the sprayer is stopped or killed."""

import math
import os
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field, StrictInt

from mmagri.core.errors import ConfigError
from mmagri.field.spray.outputs.base import ValveOutput
from mmagri.field.spray.outputs.framed import FramedOutput, FramedSettings
from mmagri.field.spray.processes import start_module_process
from mmagri.field.spray.valve_frames import ACKNOWLEDGMENT, ValveFrame

_START_TIMEOUT_S = 30.0
_RESPONSE_TIMEOUT_S = 1.0


class GpioSettings(FramedSettings):
    """The rig section ``output: {type: gpio, pins: [...], active: ...}``.

    Attributes:
        pins: The BCM pin number of each nozzle, from the left.
        active: The level that opens a valve. It has no default, because the wrong one opens them all.
    """

    pins: list[Annotated[StrictInt, Field(ge=0, le=53)]]
    active: Literal['high', 'low']

    def validate_rig(self, nozzle_count: int, heartbeat_s: float) -> None:
        super().validate_rig(nozzle_count, heartbeat_s)
        if not len(self.pins) == len(set(self.pins)) == nozzle_count:
            raise ValueError(f'pins must list {nozzle_count} different pins, one per nozzle, got {self.pins}.')

    def open_output(self, nozzle_count: int) -> ValveOutput:
        return GpioOutput(self, nozzle_count)


class GpioOutput(FramedOutput):
    """Send valve frames through a pipe to the reference receiver, and replace that process if it fails."""

    def __init__(self, settings: GpioSettings, nozzle_count: int) -> None:
        super().__init__(nozzle_count, settings.timeout_s)
        self._settings, self._unacknowledged_s, self._is_closed = settings, math.inf, False
        self._start_watchdog()

    def _start_watchdog(self) -> None:
        arguments = '--pipe', '--active', self._settings.active, '--pins', *map(str, self._settings.pins)
        self._watchdog = start_module_process('mmagri.field.spray.receiver', *arguments)
        assert self._watchdog.stdin and self._watchdog.stdout
        self._frame_pipe, self._acknowledgment_pipe = self._watchdog.stdin.fileno(), self._watchdog.stdout.fileno()
        os.set_blocking(self._frame_pipe, False)
        if (reply := self._read_acknowledgments(_START_TIMEOUT_S)) != ACKNOWLEDGMENT:
            self._stop_watchdog()
            raise ConfigError(reply.decode(errors='replace').strip() or 'The GPIO watchdog process did not start.')

    def _read_acknowledgments(self, timeout_s: float) -> bytes:
        is_readable = select.select([self._acknowledgment_pipe], [], [], timeout_s)[0]
        return os.read(self._acknowledgment_pipe, 4096) if is_readable else b''

    def _stop_watchdog(self) -> bool:
        """End the watchdog, and return whether it switched the relays off."""
        with self._watchdog:
            with suppress(subprocess.TimeoutExpired):
                self._watchdog.communicate(timeout=_RESPONSE_TIMEOUT_S)
            self._watchdog.kill()
        return self._watchdog.returncode == 0

    def write_frames(self, frames: Sequence[ValveFrame]) -> None:
        now_s = time.monotonic()
        if not self._is_closed:
            self._unacknowledged_s = now_s if self._read_acknowledgments(0) else min(self._unacknowledged_s, now_s)
            with suppress(OSError):
                os.write(self._frame_pipe, b''.join(frame.to_line() for frame in frames))
                if now_s - self._unacknowledged_s <= _RESPONSE_TIMEOUT_S:
                    return
            self._watchdog.kill()
            self.close()
        raise OSError('The GPIO watchdog process stopped responding, so another one switched the relays off.')

    def close(self) -> None:
        was_closed, self._is_closed = self._is_closed, True
        if not was_closed and not self._stop_watchdog():  # a pin keeps its level when its owner dies
            self._start_watchdog()
            self._stop_watchdog()
