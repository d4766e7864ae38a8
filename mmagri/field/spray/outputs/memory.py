"""Valve commands as a list in memory."""

from mmagri.field.spray.outputs.base import RecordOutput, ValveCommand


class MemoryOutput(RecordOutput):
    """Collect the commands of a replay.

    Args:
        heartbeat_records: See :class:`RecordOutput`.

    Attributes:
        commands: The commands received so far, in order.
    """

    def __init__(self, heartbeat_records: bool = False) -> None:
        super().__init__(heartbeat_records)
        self.commands: list[ValveCommand] = []

    def send_command(self, command: ValveCommand) -> None:
        self.commands.append(command)
