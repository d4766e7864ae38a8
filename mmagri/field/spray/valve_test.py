"""Pulse each nozzle in turn, to check the wiring and the order of the valves."""

import math
import time
from collections import deque
from contextlib import closing

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.field.spray.clocks import TimingThread
from mmagri.field.spray.outputs.base import ValveCommand, ValveOutput, send_commands
from mmagri.field.spray.outputs.memory import MemoryOutput
from mmagri.field.spray.rig import Rig
from mmagri.structures.results.spray import CommandRecord, ValveTestResult

_POLL_INTERVAL_S = 0.01


class _PulseSequence:
    """Send the commands of the test when they are due, and the heartbeats in between."""

    def __init__(self, rig: Rig, output: ValveOutput, pulse_s: float) -> None:
        self._rig, self._output, self._pulse_s = rig, output, pulse_s
        self._pause_s = max(pulse_s / 2, rig.nozzles.min_off_s, rig.nozzles.close_delay_s)
        self._start_s, self._due_s, self._next_heartbeat_s = time.monotonic(), 0.0, -math.inf
        self.pending_steps = deque((index, is_open) for index in range(rig.nozzles.count) for is_open in (True, False))

    def _get_time(self) -> float:
        return round(time.monotonic() - self._start_s, 4)

    def close_valves(self, reason: str) -> None:
        commands = [ValveCommand(self._get_time(), index, 'close', reason) for index in range(self._rig.nozzles.count)]
        send_commands(self._output, commands)

    def run_step(self) -> float:
        if (now_s := self._get_time()) >= self._due_s and self.pending_steps:
            index, is_open = self.pending_steps[0]
            self._output.send_command(ValveCommand(now_s, index, 'open' if is_open else 'close', 'test'))
            self._due_s = now_s + (self._pulse_s if is_open else self._pause_s)
            self.pending_steps.popleft()
        if now_s >= self._next_heartbeat_s:
            self._next_heartbeat_s = now_s + self._rig.heartbeat_s
            self._output.send_heartbeat(now_s)
        return min(_POLL_INTERVAL_S, self._due_s - now_s)


def run_valve_test(rig: Rig, pulse_s: float, output: ValveOutput | None) -> ValveTestResult:
    """Run the test. :func:`mmagri.pulse_valves` documents the arguments."""
    nozzles, memory = rig.nozzles, MemoryOutput(rig.heartbeat_records)
    if not nozzles.open_delay_s < pulse_s <= nozzles.max_open_s:
        raise ConfigError(
            f'--pulse-s must exceed nozzles.open_delay_s ({nozzles.open_delay_s:g}) and be at most nozzles.max_open_s '
            f'({nozzles.max_open_s:g}), got {pulse_s:g}.'
        )
    if output is None:
        output = rig.output.open_output(nozzles.count) if rig.output else memory
    with closing(output):
        sequence, announced_count, stop_reason = _PulseSequence(rig, output, pulse_s), 0, 'exit'
        thread = TimingThread(sequence.run_step, sequence.close_valves)
        try:
            sequence.close_valves('start')
            thread.start()
            while sequence.pending_steps:
                thread.raise_error()
                if announced_count < nozzles.count - len(sequence.pending_steps) // 2:
                    logger.info(f'Nozzle {announced_count}')  # not in the timing thread: standard error can block
                    announced_count += 1
                time.sleep(_POLL_INTERVAL_S)
        except Exception:
            stop_reason = 'error'
            raise
        finally:
            thread.stop(lambda: sequence.close_valves(stop_reason))
    commands = [CommandRecord(**vars(command)) for command in memory.commands] if output is memory else None
    return ValveTestResult(pulses=nozzles.count, commands=commands)
