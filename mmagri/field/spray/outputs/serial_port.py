"""Valve frames on a serial port."""

import math
from collections.abc import Sequence

from pydantic import Field, StrictInt

from mmagri.field.spray.links import open_serial_port
from mmagri.field.spray.outputs.base import ValveOutput
from mmagri.field.spray.outputs.framed import FramedOutput, FramedSettings
from mmagri.field.spray.valve_frames import BANK_SIZE, DEFAULT_BAUD_RATE, LINE_LENGTH, ValveFrame

_BITS_PER_LINE = 10 * LINE_LENGTH
_MAX_TRANSMISSION_S = 0.01  # for all banks; a longer one would queue the commands, and delay the spray unnoticed


class SerialSettings(FramedSettings):
    """The rig section ``output: {type: serial, device: ...}``.

    Attributes:
        device: The port.
        baud_rate: Bits per second.
    """

    device: str
    baud_rate: StrictInt = Field(default=DEFAULT_BAUD_RATE, gt=0, le=12_000_000)

    def validate_rig(self, nozzle_count: int, heartbeat_s: float) -> None:
        super().validate_rig(nozzle_count, heartbeat_s)
        min_baud_rate = round(math.ceil(nozzle_count / BANK_SIZE) * _BITS_PER_LINE / _MAX_TRANSMISSION_S)
        if self.baud_rate < min_baud_rate:
            raise ValueError(
                f'baud_rate must be at least {min_baud_rate} to switch {nozzle_count} nozzles within '
                f'{_MAX_TRANSMISSION_S:g} s, got {self.baud_rate}.'
            )

    def open_output(self, nozzle_count: int) -> ValveOutput:
        return SerialOutput(self, nozzle_count)


class SerialOutput(FramedOutput):
    """Write each frame as a line to the port that ``settings`` names."""

    def __init__(self, settings: SerialSettings, nozzle_count: int) -> None:
        super().__init__(nozzle_count, settings.timeout_s)
        self._port = open_serial_port(settings.device, settings.baud_rate, settings.timeout_s)

    def write_frames(self, frames: Sequence[ValveFrame]) -> None:
        data = b''.join(frame.to_line() for frame in frames)
        try:
            if self._port.write(data) < len(data):
                raise OSError('its transmit buffer is full')
        except OSError as error:
            raise OSError(f'The valve output {self._port.port} failed: {error}. Check its cable.') from error

    def close(self) -> None:
        self._port.close()
