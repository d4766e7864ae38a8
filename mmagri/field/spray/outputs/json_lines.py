"""Valve commands as JSON Lines."""

import json
from pathlib import Path
from typing import TextIO

from mmagri.core.errors import ConfigError
from mmagri.field.spray.outputs.base import OutputSettings, RecordOutput, ValveCommand, ValveOutput


class JsonLinesOutput(RecordOutput):
    """Write each command as one line of JSON, and flush it.

    Args:
        stream: A text stream, such as ``sys.stdout``.
        owns_stream: Whether :meth:`close` closes ``stream``.
        heartbeat_records: See :class:`RecordOutput`.
    """

    def __init__(self, stream: TextIO, owns_stream: bool = False, heartbeat_records: bool = False) -> None:
        super().__init__(heartbeat_records)
        self._stream, self._owns_stream = stream, owns_stream

    def send_command(self, command: ValveCommand) -> None:
        self._stream.write(json.dumps(vars(command)) + '\n')
        self._stream.flush()

    def close(self) -> None:
        if self._owns_stream:
            self._stream.close()


class JsonLinesSettings(OutputSettings):
    """The rig section ``output: {type: json_lines, path: ...}``, which writes commands and heartbeat records.

    Attributes:
        path: A file or named pipe to append to. A relative path starts at the working directory.
    """

    path: Path

    @property
    def drives_hardware(self) -> bool:
        path = self.path.expanduser()
        return path.exists() and not path.is_file()  # a named pipe or a device

    def open_output(self, nozzle_count: int) -> ValveOutput:
        try:
            stream = self.path.expanduser().open('a', encoding='utf-8')
        except OSError as error:
            raise ConfigError(
                f"The rig's output.path, {self.path}, cannot be opened: {error.strerror}. Give a file or named pipe in "
                'an existing, writable directory.'
            ) from error
        return JsonLinesOutput(stream, owns_stream=True, heartbeat_records=True)
