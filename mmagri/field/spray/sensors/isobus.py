"""The tractor's wheel-based or ground-based speed, from its ISO 11783-7 messages. Nothing is transmitted."""

import math
import time
from collections.abc import Generator
from typing import Literal

from pydantic import Field, StrictBool, StrictFloat, StrictInt

from mmagri.field.spray.links import open_can_bus
from mmagri.field.spray.sensors.base import READ_TIMEOUT_S, Reading, SensorSettings

_PGN_BY_MESSAGE = {'wheel': 65096, 'ground': 65097}
_PGN_MASK = 0x3FFFF00
_MAX_VALID_SPEED = 0xFAFF  # higher values mean error or not available
_REVERSE, _FORWARD, _NOT_AVAILABLE = 0, 1, 3


class IsobusSettings(SensorSettings):
    """The rig section ``{type: isobus, channel: ...}``.

    Attributes:
        channel: The channel, such as ``can0``.
        interface: The python-can interface.
        message: ``wheel`` for the wheel speed, or ``ground`` for that of a radar.
        source_address: The sender to use. By default it is the first one, until it falls silent.
        assume_forward: Whether a message without a direction counts as forward, and not as an unknown speed.
        timeout_s: The messages repeat every 0.1 s.
    """

    channel: str
    interface: str = 'socketcan'
    message: Literal['wheel', 'ground'] = 'wheel'
    source_address: StrictInt | None = Field(default=None, ge=0, le=253)
    assume_forward: StrictBool = False
    timeout_s: StrictFloat = Field(default=0.35, ge=0.15, le=3)

    def iter_readings(self) -> Generator[list[Reading]]:
        can_id = _PGN_BY_MESSAGE[self.message] << 8 | (self.source_address or 0)
        mask = _PGN_MASK if self.source_address is None else _PGN_MASK | 0xFF
        with open_can_bus(self.interface, self.channel, [(can_id, mask)]) as bus:
            yield []
            sender, received_s = None, -math.inf
            while True:
                message, readings = bus.recv(READ_TIMEOUT_S), []
                if message is not None and len(message.data) == 8 and not message.is_error_frame:
                    address, now_s = message.arbitration_id & 0xFF, time.monotonic()
                    if address == sender or now_s - received_s > self.timeout_s:
                        sender, received_s, readings = address, now_s, [Reading(self._decode_speed(message.data))]
                yield readings

    def _decode_speed(self, data: bytes) -> float:
        speed_mm_s, direction = int.from_bytes(data[:2], 'little'), data[7] & 0b11
        if speed_mm_s > _MAX_VALID_SPEED:
            return math.nan
        if not speed_mm_s or direction == _FORWARD or (direction == _NOT_AVAILABLE and self.assume_forward):
            return speed_mm_s / 1000
        return -speed_mm_s / 1000 if direction == _REVERSE else math.nan
