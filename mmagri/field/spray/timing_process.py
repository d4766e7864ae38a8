"""Time the valves in a separate process, where neither the GIL nor inference can delay a command.

The two processes exchange pickled (kind, value) messages. The sprayer sends observations and speed readings. If they
stop, the scheduler closes the valves as it does for a hung camera; if the pipe closes, it closes them at once.
"""

import gc
import math
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from mmagri.core.errors import MmagriError
from mmagri.core.logging import logger
from mmagri.field.spray.clocks import Clock, EventListener, LiveClock, TimingThread
from mmagri.field.spray.overlay import SpraySnapshot
from mmagri.field.spray.processes import ignore_stop_signals, request_real_time_priority, start_module_process
from mmagri.field.spray.rig import Rig
from mmagri.field.spray.scheduler import Observation, SchedulerTotals, ValveScheduler
from mmagri.field.spray.speed import SpeedSource
from mmagri.structures.results.spray import CommandLateness

_SPEED_INTERVAL_S = 0.01
_START_TIMEOUT_S, _RESPONSE_TIMEOUT_S = 60.0, 5.0
_MAX_PENDING_MESSAGE_COUNT = 100
_FAILURE_MESSAGE = 'The timing process has stopped responding. The receiver closes the valves after output.timeout_s.'


@dataclass(frozen=True)
class TimingSettings:
    """The arguments of :class:`ValveScheduler` besides the speed source."""

    rig: Rig
    visible_ranges_m: np.ndarray
    max_speed_m_s: float
    has_protected_classes: bool

    def build_scheduler(self, speed_source: SpeedSource) -> ValveScheduler:
        """Return the scheduler that reads ``speed_source``."""
        ranges_m = self.visible_ranges_m
        return ValveScheduler(self.rig, speed_source, ranges_m, self.max_speed_m_s, self.has_protected_classes)


class _Channel:
    """Thread-safe messages over a pair of pipes."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer, self._lock = reader, writer, threading.Lock()

    def send_message(self, kind: str, value: object = None) -> None:
        """Send a message. If the peer has exited, it is dropped, and :meth:`receive_message` reports that."""
        data = pickle.dumps((kind, value))
        with self._lock, suppress(OSError, ValueError):
            self._writer.write(data)
            self._writer.flush()

    def receive_message(self) -> tuple[str, Any]:
        """Wait for a message. Its kind is ``closed`` if the peer has exited."""
        try:
            return pickle.load(self._reader)
        except EOFError, pickle.UnpicklingError:
            return 'closed', None


class TimingProcess:
    """The subprocess, once it has imported its modules. It opens no device until a :class:`ProcessClock` starts.

    Attributes:
        channel: The connection to it.
    """

    def __init__(self) -> None:
        self._process = start_module_process(__name__)
        assert self._process.stdin and self._process.stdout
        self.channel = _Channel(self._process.stdout, self._process.stdin)
        if self.channel.receive_message()[0] != 'ready':
            raise MmagriError(f'The timing process did not start: its exit status is {self._process.wait()}.')

    def stop(self, reason: str = 'error') -> None:
        """Ask the process to close the valves with ``reason`` and to exit. Kill it if it does not."""
        # In a thread, because the pipe blocks if the process is stopped.
        threading.Thread(target=self.channel.send_message, args=('stop', reason), daemon=True).start()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_RESPONSE_TIMEOUT_S)
        self._process.kill()

    def close(self) -> None:
        """End the process, and close its pipes."""
        with suppress(OSError), self._process:
            self.stop()


class ProcessClock(Clock):
    """A :class:`LiveClock` in a subprocess, which opens the rig's output.

    Args:
        process: The subprocess.
        settings: The scheduler's settings.
        speed_source: It is polled in this process.
        on_event: Is told what the output has received.
        origin_s: The ``time.monotonic()`` value at time 0. That clock is the same in all processes.
    """

    def __init__(
        self,
        process: TimingProcess,
        settings: TimingSettings,
        speed_source: SpeedSource,
        on_event: EventListener | None,
        origin_s: float,
    ) -> None:
        self._settings, self._speed_source, self._on_event, self._origin_s = settings, speed_source, on_event, origin_s
        self._process, self._channel = process, process.channel
        self._sender = TimingThread(self._send_messages, lambda reason: self._channel.send_message('close', reason))
        self._receiver = threading.Thread(target=self._receive_messages, name='valve events', daemon=True)
        self._pending_messages: deque[tuple[str, object]] = deque()  # the frame loop never blocks on the pipe
        self._replies: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._error: BaseException | None = None
        self._totals: tuple[SchedulerTotals, CommandLateness | None] | None = None
        self._receiver.start()

    def start_run(self) -> None:
        self._channel.send_message('start', (self._settings, self._origin_s, self._on_event is not None))
        if not self._wait_for_reply(_START_TIMEOUT_S):
            logger.warning('The valves are timed without real-time priority. To permit it, set `ulimit -r 10`.')
        self._sender.start()

    def add_observation(self, observation: Observation) -> None:
        self._queue_message('observation', observation)

    def take_snapshot(self, exposure_s: float) -> SpraySnapshot:
        self._queue_message('snapshot', exposure_s)
        return self._wait_for_reply(_RESPONSE_TIMEOUT_S)

    def finish_frames(self) -> None:
        self._raise_error()

    def stop_run(self, reason: str) -> None:
        self._sender.stop(lambda: self._stop_process(reason), _RESPONSE_TIMEOUT_S)

    def get_totals(self) -> tuple[SchedulerTotals, CommandLateness | None]:
        self._raise_error()
        if self._totals is None:
            raise MmagriError(_FAILURE_MESSAGE)
        return self._totals

    def _stop_process(self, reason: str) -> None:
        self._process.stop(reason)
        self._receiver.join()

    def _raise_error(self) -> None:
        self._sender.raise_error()
        if self._error:
            raise self._error

    def _queue_message(self, kind: str, value: object) -> None:
        self._raise_error()
        if len(self._pending_messages) > _MAX_PENDING_MESSAGE_COUNT:
            raise MmagriError(_FAILURE_MESSAGE)
        self._pending_messages.append((kind, value))
        self._sender.request_step()

    def _wait_for_reply(self, timeout_s: float) -> Any:
        try:
            reply = self._replies.get(timeout=timeout_s)
        except queue.Empty:
            raise MmagriError(_FAILURE_MESSAGE) from None
        self._raise_error()
        return reply

    def _send_messages(self) -> float:
        now_s = time.monotonic() - self._origin_s
        speed_m_s = self._speed_source.get_speed(now_s)
        self._channel.send_message('speed', (None if speed_m_s is None else float(speed_m_s), now_s))
        while self._pending_messages:
            self._channel.send_message(*self._pending_messages.popleft())
        return _SPEED_INTERVAL_S

    def _receive_messages(self) -> None:
        while (message := self._channel.receive_message())[0] != 'closed':
            match message:
                case 'event', event if self._on_event:
                    self._on_event(event)
                case 'reply', reply:
                    self._replies.put(reply)
                case 'error', error:
                    self._error = self._error or error
                case 'totals', totals:
                    self._totals = totals
        if self._totals is None:
            self._error = self._error or MmagriError(_FAILURE_MESSAGE)
        self._replies.put(None)


class _ForwardedSpeed(SpeedSource):
    """The latest reading that the sprayer has sent, until it is older than ``timeout_s``."""

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self.reading: tuple[float | None, float] = None, -math.inf

    def get_speed(self, time_s: float) -> float | None:
        speed_m_s, polled_s = self.reading
        return speed_m_s if time_s - polled_s <= self._timeout_s else None


def _serve_sprayer(channel: _Channel, settings: TimingSettings, origin_s: float, sends_events: bool) -> None:
    rig, is_real_time, reason = settings.rig, request_real_time_priority(), 'error'
    assert rig.output
    speed_source = _ForwardedSpeed(rig.stale_s)
    on_event = (lambda event: channel.send_message('event', event)) if sends_events else None
    with closing(rig.output.open_output(rig.nozzles.count)) as output:
        clock = LiveClock(settings.build_scheduler(speed_source), output, rig, on_event, origin_s)
        gc.freeze()  # a full collection would take tens of milliseconds
        channel.send_message('reply', is_real_time)
        is_started = False
        try:
            while (message := channel.receive_message())[0] not in ('stop', 'closed'):
                clock.raise_error()
                match message:
                    case 'speed', reading:
                        speed_source.reading = reading
                        if not is_started:
                            is_started = True
                            clock.start_run()
                    case 'observation', observation:
                        clock.add_observation(observation)
                    case 'snapshot', exposure_s:
                        channel.send_message('reply', clock.take_snapshot(exposure_s))
                    case 'close', _:  # the timing thread then closes the valves, and discards the targets
                        speed_source.reading = None, -math.inf
            reason = message[1] or reason
        finally:
            clock.stop_run(reason)
    channel.send_message('totals', clock.get_totals())


def _run_process() -> None:
    ignore_stop_signals()
    with suppress(BrokenPipeError), open(sys.stdout.fileno(), 'wb', closefd=False) as writer:
        channel, sys.stdout = _Channel(sys.stdin.buffer, writer), sys.stderr
        channel.send_message('ready')
        kind, arguments = channel.receive_message()
        try:
            if kind == 'start':
                _serve_sprayer(channel, *arguments)
        except (MmagriError, OSError) as error:
            channel.send_message('error', error if isinstance(error, MmagriError) else OSError(str(error)))


if __name__ == '__main__':
    _run_process()
