"""Valve commands as calls of a Python function."""

from collections.abc import Callable

from mmagri.field.spray.outputs.base import RecordOutput, ValveCommand


class CallbackOutput(RecordOutput):
    """Pass each command to a function.

    Args:
        on_command: Called with each :class:`ValveCommand`.
        heartbeat_records: See :class:`RecordOutput`.
    """

    def __init__(self, on_command: Callable[[ValveCommand], object], heartbeat_records: bool = False) -> None:
        super().__init__(heartbeat_records)
        self._on_command = on_command

    def send_command(self, command: ValveCommand) -> None:
        self._on_command(command)
