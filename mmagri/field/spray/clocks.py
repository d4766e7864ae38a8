"""Clocks that drive a scheduler and send its commands: by video timestamps, or in real time."""

import math
import signal
import sys
import threading
import time
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, suppress
from itertools import accumulate
from types import FrameType
from typing import NamedTuple, Protocol

from mmagri.core.logging import logger
from mmagri.field.spray.outputs.base import ValveCommand, ValveOutput, send_commands
from mmagri.field.spray.overlay import SpraySnapshot
from mmagri.field.spray.processes import exit_on_signal
from mmagri.field.spray.rig import Rig
from mmagri.field.spray.scheduler import FAULT_REASONS, Observation, SchedulerTotals, ValveScheduler
from mmagri.structures.results.spray import CommandLateness

_SWITCH_INTERVAL_S = 0.0005  # how long the timing thread may wait for the GIL; Python's default is 5 ms
_LATENESS_BIN_MS = 0.05


class ValveEvent(NamedTuple):
    """Commands that were sent together, or none for a heartbeat.

    Attributes:
        time_s: Seconds since the first frame.
        commands: The commands.
        traveled_m: Distance traveled forward until then.
        speed_m_s: The speed, or None if it is unknown.
    """

    time_s: float
    commands: list[ValveCommand]
    traveled_m: float
    speed_m_s: float | None


type EventListener = Callable[[ValveEvent], object]
"""Called from the timing thread. It must return quickly."""


class Clock(Protocol):
    """What the frame loop needs to switch the valves. Times are seconds since the first frame."""

    def start_run(self) -> None:
        """Close all valves and begin timing."""

    def add_observation(self, observation: Observation) -> None:
        """Pass the plants of one frame to :meth:`ValveScheduler.add_observation`."""

    def take_snapshot(self, exposure_s: float) -> SpraySnapshot:
        """Return the scheduler's state, for the frame that was exposed at ``exposure_s``."""

    def finish_frames(self) -> None:
        """Handle the end of the frame source."""

    def stop_run(self, reason: str) -> None:
        """End timing and close all valves with ``reason``."""

    def get_totals(self) -> tuple[SchedulerTotals, CommandLateness | None]:
        """Return the totals of the stopped run."""


class _SchedulerClock(Clock, ABC):
    """Base class of the clocks that have the scheduler in this process.

    Args:
        scheduler: Computes the commands.
        output: Receives them.
        rig: The sprayer.
        on_event: Is told what ``output`` has received.
    """

    def __init__(
        self, scheduler: ValveScheduler, output: ValveOutput, rig: Rig, on_event: EventListener | None = None
    ) -> None:
        self._scheduler, self._output, self._rig, self._on_event = scheduler, output, rig, on_event
        self._lock = threading.Lock()  # guards the scheduler, and is never held during a call to the output
        self._next_heartbeat_s = -math.inf
        self._unreported_reasons = set(FAULT_REASONS)

    @abstractmethod
    def get_time(self) -> float:
        """Return the current time."""

    def start_run(self) -> None:
        self.close_valves('start')

    def stop_run(self, reason: str) -> None:
        self.close_valves(reason)

    def take_snapshot(self, exposure_s: float) -> SpraySnapshot:
        with self._lock:
            return SpraySnapshot(self._scheduler, exposure_s)

    def get_totals(self) -> tuple[SchedulerTotals, CommandLateness | None]:
        return self._scheduler.totals, None

    def close_valves(self, reason: str) -> None:
        """Send a ``close`` command with ``reason`` to every valve."""
        with self._lock:
            self._scheduler.close_valves(now_s := self.get_time(), reason)
            event = self._pop_event(now_s)
        try:
            send_commands(self._output, event.commands)
        finally:
            if self._on_event:
                self._on_event(event)

    def _pop_event(self, now_s: float) -> ValveEvent:
        scheduler = self._scheduler
        return ValveEvent(now_s, scheduler.pop_commands(), scheduler.totals.traveled_m, scheduler.odometer.speed_m_s)

    def _send_commands(self, commands: list[ValveCommand]) -> None:
        send_commands(self._output, commands)

    def _send_due_commands(self) -> float:
        """Send the due commands and a heartbeat, and return the time of the next call."""
        with self._lock:
            now_s = self.get_time()
            wakeup_s = self._scheduler.advance_to(now_s)
            event, has_recent_frame = self._pop_event(now_s), self._scheduler.has_recent_frame(now_s)
        self._send_commands(event.commands)
        if is_heartbeat_due := has_recent_frame and now_s >= self._next_heartbeat_s - 1e-6:
            self._next_heartbeat_s = now_s + self._rig.heartbeat_s
            self._output.send_heartbeat(now_s)
        if self._on_event and (event.commands or is_heartbeat_due):
            self._on_event(event)
        # Logged only after the valves are closed, because standard error can block.
        if event.commands and (reason := event.commands[-1].reason) in self._unreported_reasons:
            self._unreported_reasons.remove(reason)
            logger.warning(f'All valves were closed at {now_s:.2f} s: {reason}.')
        return wakeup_s


class ReplayClock(_SchedulerClock):
    """Simulated time in which each frame takes the rig's ``processing_s``, so a replay is deterministic."""

    _now_s = _wakeup_s = _last_exposure_s = 0.0

    def get_time(self) -> float:
        return self._now_s

    def add_observation(self, observation: Observation) -> None:
        self._last_exposure_s = max(self._last_exposure_s, observation.exposure_s)
        delay_s = self._rig.get_camera_delay(observation.camera_index)
        self._run_until(max(self._now_s, observation.exposure_s + delay_s + self._rig.processing_s))
        self._scheduler.add_observation(self._now_s, observation)
        self._wakeup_s = self._now_s

    def finish_frames(self) -> None:
        """Continue until the last frame becomes stale."""
        self._run_until(self._last_exposure_s + self._rig.stale_s)

    def _run_until(self, time_s: float) -> None:
        while self._wakeup_s < time_s:
            self._now_s = self._wakeup_s
            self._wakeup_s = self._send_due_commands()
        self._now_s = time_s


class TimingThread:
    """Call a function repeatedly in a thread, and guard the signals that would leave valves open meanwhile.

    Args:
        run_step: Does what is due, and returns the seconds until its next call.
        close_valves: Called in the thread with the reason ``suspended`` or ``error``.
    """

    def __init__(self, run_step: Callable[[], float], close_valves: Callable[[str], object]) -> None:
        self._run_step, self._close_valves = run_step, close_valves
        self._thread = threading.Thread(target=self._run_loop, name='valves', daemon=True)
        self._wakeup_event, self._process_settings = threading.Event(), ExitStack()
        self._is_stopping = self._is_suspending = False
        self._error: BaseException | None = None

    def start(self) -> None:
        """Start the thread, and replace the default signal actions until :meth:`stop`."""
        self._process_settings.callback(sys.setswitchinterval, sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
        handlers = dict.fromkeys(['SIGTERM', 'SIGHUP', 'SIGQUIT'], exit_on_signal) | {'SIGTSTP': self._request_suspend}
        for name, handler in handlers.items() if threading.current_thread() is threading.main_thread() else ():
            if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                self._process_settings.callback(signal.signal, number, signal.signal(number, handler))
        self._thread.start()

    def request_step(self) -> None:
        """Call ``run_step`` now."""
        self._wakeup_event.set()

    def raise_error(self) -> None:
        """Raise the exception that ended the thread, if any."""
        if self._error:
            raise self._error

    def stop(self, finish_run: Callable[[], object], timeout_s: float | None = None) -> None:
        """Wait up to ``timeout_s`` for the thread, call ``finish_run``, and restore the signal actions."""
        self._is_stopping = True
        with self._process_settings:
            try:
                if self._thread.is_alive():
                    self._thread.join(timeout_s)
            finally:  # also after a second Ctrl-C
                finish_run()

    def _request_suspend(self, signal_number: int, frame: FrameType | None) -> None:
        self._is_suspending = True  # the interrupted thread may hold a lock, so the timing thread closes the valves

    def _run_loop(self) -> None:
        try:
            while not self._is_stopping:
                if self._is_suspending:
                    self._is_suspending = False
                    self._close_valves('suspended')
                    # After os.kill, this thread could reopen a valve before another one receives the signal.
                    signal.raise_signal(signal.SIGSTOP)
                self._wakeup_event.clear()
                self._wakeup_event.wait(max(0, self._run_step()))
        except BaseException as error:
            self._error = error
            with suppress(Exception):
                self._close_valves('error')


class LiveClock(_SchedulerClock):
    """Real time. A timing thread sends each command when it is due, and closes the valves if camera or model hangs.

    Only that thread calls the output while it runs, which keeps the commands in order.

    Args:
        origin_s: The ``time.monotonic()`` value at time 0. The other arguments are those of the base class.
    """

    def __init__(
        self, scheduler: ValveScheduler, output: ValveOutput, rig: Rig, on_event: EventListener | None, origin_s: float
    ) -> None:
        super().__init__(scheduler, output, rig, on_event)
        self._origin_s, self._thread = origin_s, TimingThread(self._run_step, self.close_valves)
        self._due_s = self._step_due_s = math.inf
        self._count_by_lateness_bin: Counter[int] = Counter()

    def get_time(self) -> float:
        return time.monotonic() - self._origin_s

    def start_run(self) -> None:
        super().start_run()
        self._thread.start()

    def add_observation(self, observation: Observation) -> None:
        self.raise_error()
        with self._lock:
            self._scheduler.add_observation(now_s := self.get_time(), observation)
            self._due_s = min(self._due_s, now_s)
        self._thread.request_step()

    def raise_error(self) -> None:
        """Raise the exception of the output or the speed source, if one has ended the timing thread."""
        self._thread.raise_error()

    def finish_frames(self) -> None:
        """Return immediately: a live run does not continue without frames."""
        self.raise_error()

    def stop_run(self, reason: str) -> None:
        self._thread.stop(lambda: self.close_valves(reason))

    def get_totals(self) -> tuple[SchedulerTotals, CommandLateness | None]:
        if not (bins := sorted(self._count_by_lateness_bin)):
            return self._scheduler.totals, None
        ranks = list(accumulate(self._count_by_lateness_bin[index] for index in bins))
        p50, p99, maximum = (
            round(_LATENESS_BIN_MS * bins[bisect_left(ranks, fraction * ranks[-1])], 2) for fraction in (0.5, 0.99, 1)
        )
        return self._scheduler.totals, CommandLateness(p50=p50, p99=p99, max=maximum)

    def _run_step(self) -> float:
        # No command was due before the planned step or the first observation since, so this bounds the lateness.
        started_s = self.get_time()
        with self._lock:
            self._step_due_s, self._due_s = min(self._due_s, started_s), math.inf
        wakeup_s = self._send_due_commands()
        with self._lock:
            self._due_s = min(self._due_s, wakeup_s)
        return wakeup_s - self.get_time()

    def _send_commands(self, commands: list[ValveCommand]) -> None:
        super()._send_commands(commands)
        if pulse_command_count := sum(command.reason == 'target' for command in commands):
            lateness_ms = 1000 * (self.get_time() - self._step_due_s)
            self._count_by_lateness_bin[math.ceil(lateness_ms / _LATENESS_BIN_MS)] += pulse_command_count
