"""The base of the outputs that send valve frames to a receiver, which closes the valves when the frames stop."""

import math
import time
from abc import abstractmethod
from collections.abc import Sequence

from pydantic import Field, StrictFloat

from mmagri.field.spray.outputs.base import BatchOutput, OutputSettings, ValveCommand
from mmagri.field.spray.valve_frames import BANK_SIZE, ValveFrame

_MIN_HEARTBEATS_PER_TIMEOUT = 3


class FramedOutput(BatchOutput):
    """Track the state of all valves, and send it after each change and as the heartbeat.

    Args:
        nozzle_count: Number of valves.
        timeout_s: The receiver's timeout, which each frame carries.
    """

    def __init__(self, nozzle_count: int, timeout_s: float) -> None:
        bank_count, self._timeout_s = math.ceil(nozzle_count / BANK_SIZE), timeout_s
        self._frames = [ValveFrame(bank, 0, timeout_s, 0) for bank in range(bank_count)]
        self._sent_s = [-math.inf] * bank_count

    @abstractmethod
    def write_frames(self, frames: Sequence[ValveFrame]) -> None:
        """Transmit ``frames`` in order, or raise an exception. It must not block for longer than the timeout."""

    def send_batch(self, commands: Sequence[ValveCommand]) -> None:
        open_masks: dict[int, int] = {}
        for command in commands:
            if command.nozzle is not None:
                bank, bit = divmod(command.nozzle, BANK_SIZE)
                others_mask = open_masks.get(bank, self._frames[bank].open_mask) & ~(1 << bit)
                open_masks[bank] = others_mask | (command.action == 'open') << bit
        self._send_states(open_masks)

    def send_heartbeat(self, time_s: float) -> None:
        self._send_states({frame.bank: frame.open_mask for frame in self._frames})

    def _send_states(self, open_masks: dict[int, int]) -> None:
        frames, now_s = [], time.monotonic()
        for bank, open_mask in open_masks.items():
            frame = self._frames[bank]
            # After a timeout, the receiver opens only a valve that a frame has shown as closed.
            needs_arming = open_mask & ~frame.open_mask and now_s - self._sent_s[bank] > self._timeout_s / 2
            for mask in [frame.open_mask & open_mask, open_mask] if needs_arming else [open_mask]:
                frames.append(frame := frame._replace(sequence=(frame.sequence + 1) % 256, open_mask=mask))
            self._frames[bank], self._sent_s[bank] = frame, now_s
        self.write_frames(frames)


class FramedSettings(OutputSettings):
    """The keys that the ``serial``, ``can`` and ``gpio`` outputs share.

    Attributes:
        timeout_s: The receiver closes the valves after this time without a frame.
    """

    timeout_s: StrictFloat = Field(default=0.2, ge=0.03, le=2.55)

    @property
    def uses_timing_process(self) -> bool:
        return True

    def validate_rig(self, nozzle_count: int, heartbeat_s: float) -> None:
        if self.timeout_s < _MIN_HEARTBEATS_PER_TIMEOUT * heartbeat_s - 1e-9:
            raise ValueError(
                f'timeout_s must be at least {_MIN_HEARTBEATS_PER_TIMEOUT} times heartbeat_s ({heartbeat_s:g}), got '
                f'{self.timeout_s:g}.'
            )
