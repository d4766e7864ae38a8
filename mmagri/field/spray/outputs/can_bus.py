"""Valve frames on a CAN bus."""

from collections.abc import Sequence
from contextlib import ExitStack

from pydantic import Field, StrictInt

from mmagri.field.spray.links import open_can_bus
from mmagri.field.spray.outputs.base import ValveOutput
from mmagri.field.spray.outputs.framed import FramedOutput, FramedSettings
from mmagri.field.spray.valve_frames import DEFAULT_CAN_ID, ValveFrame


class CanSettings(FramedSettings):
    """The rig section ``output: {type: can, channel: ...}``.

    Attributes:
        channel: The channel, such as ``can0``.
        interface: The python-can interface.
        can_id: The 29-bit identifier of the frames.
    """

    channel: str
    interface: str = 'socketcan'
    can_id: StrictInt = Field(default=DEFAULT_CAN_ID, ge=0, lt=1 << 29)

    @property
    def uses_timing_process(self) -> bool:
        return self.interface != 'virtual'  # that bus exists only within one process

    def open_output(self, nozzle_count: int) -> ValveOutput:
        return CanOutput(self, nozzle_count)


class CanOutput(FramedOutput):
    """Send each frame as one CAN message on the bus that ``settings`` names."""

    def __init__(self, settings: CanSettings, nozzle_count: int) -> None:
        super().__init__(nozzle_count, settings.timeout_s)
        self._settings, self._stack = settings, ExitStack()
        filters = [(settings.can_id, 0x1FFFFFFF)]
        self._bus = self._stack.enter_context(open_can_bus(settings.interface, settings.channel, filters))

    def write_frames(self, frames: Sequence[ValveFrame]) -> None:
        import can

        settings = self._settings
        try:
            for frame in frames:
                message = can.Message(arbitration_id=settings.can_id, is_extended_id=True, data=frame.to_payload())
                self._bus.send(message, settings.timeout_s)
        except can.CanError as error:
            raise OSError(f'The valve output {settings.channel} failed: {error}. Check the bus.') from error

    def close(self) -> None:
        self._stack.close()
