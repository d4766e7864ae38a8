"""The interface between the spray controller and the valves."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from mmagri.core.validation import Schema


@dataclass(frozen=True)
class ValveCommand:
    """An instruction to switch one valve immediately, or a heartbeat record.

    Attributes:
        time_s: Seconds since the first frame.
        nozzle: Nozzle index, from 0 at the left when looking forward; None in a heartbeat record.
        action: ``open`` or ``close``; ``heartbeat`` only where the rig asks for heartbeat records.
        reason: ``target``, ``max open``, ``blocked``, ``test``, or the cause for closing all valves: ``start``,
            ``stale``, ``no speed``, ``stopped``, ``too fast``, ``suspended``, ``error`` or ``exit``. A heartbeat has
            ``alive``.
    """

    time_s: float
    nozzle: int | None
    action: Literal['open', 'close', 'heartbeat']
    reason: str


class ValveOutput(Protocol):
    """A destination for valve commands. A subclass needs to implement only :meth:`send_command`.

    Calls are ordered, never concurrent, and made with no lock held. In a live run most come from the timing thread,
    so a slow call delays the next command. An exception closes all valves and ends the run.
    """

    @abstractmethod
    def send_command(self, command: ValveCommand) -> None:
        """Switch the valve of ``command.nozzle``."""

    def send_heartbeat(self, time_s: float) -> None:
        """Feed a watchdog. Called every ``heartbeat_s``, while frames are processed and every due command is sent."""
        return

    def close(self) -> None:
        """Release the device. Called once, after the final ``close`` commands, also if the run failed."""
        return


class BatchOutput(ValveOutput):
    """Base class of the outputs that switch the valves of simultaneous commands in one transmission."""

    @abstractmethod
    def send_batch(self, commands: Sequence[ValveCommand]) -> None:
        """Switch the valves of ``commands``."""

    def send_command(self, command: ValveCommand) -> None:
        self.send_batch([command])


class RecordOutput(ValveOutput):
    """Base class of the outputs that pass records on to the user's program.

    Args:
        heartbeat_records: Whether each heartbeat is passed on as a record too.
    """

    def __init__(self, heartbeat_records: bool = False) -> None:
        self._heartbeat_records = heartbeat_records

    def send_heartbeat(self, time_s: float) -> None:
        if self._heartbeat_records:
            self.send_command(ValveCommand(round(time_s, 4), None, 'heartbeat', 'alive'))


class OutputSettings(Schema):
    """Base class of the rig file's ``output`` section. A subclass declares its own keys as fields.

    Attributes:
        type: The name under which the subclass is registered in ``OUTPUT_TYPES``.
    """

    type: str

    @property
    def drives_hardware(self) -> bool:
        """Whether the output may switch real valves. A replay then uses it only on request."""
        return True

    @property
    def uses_timing_process(self) -> bool:
        """Whether a live run opens and calls the output in a separate process, to which the settings are pickled."""
        return False

    def validate_rig(self, nozzle_count: int, heartbeat_s: float) -> None:
        """Raise ``ValueError`` if the settings do not suit these values of the rig."""
        return

    @abstractmethod
    def open_output(self, nozzle_count: int) -> ValveOutput:
        """Open the device for ``nozzle_count`` valves. Called once per run, after all other input is validated."""


def send_commands(output: ValveOutput, commands: Sequence[ValveCommand]) -> None:
    """Send ``commands`` to ``output`` in order.

    After a failure, the remaining ``close`` commands are still sent and the ``open`` commands are dropped, so that
    one defective valve cannot keep the others open. The first exception is then raised.
    """
    if commands and isinstance(output, BatchOutput):
        return output.send_batch(commands)
    errors: list[BaseException] = []
    for command in commands:
        try:
            if not errors or command.action == 'close':
                output.send_command(command)
        except BaseException as error:
            errors.append(error)
    if errors:
        raise errors[0]
