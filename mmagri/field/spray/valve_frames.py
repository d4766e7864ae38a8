"""The frames that switch valves over a serial line, CAN or a pipe. docs/valve_frames.md specifies them."""

import re
from binascii import crc_hqx
from typing import NamedTuple, Self

BANK_SIZE = 24
TIMEOUT_UNIT_S = 0.01
LINE_LENGTH = 18
DEFAULT_BAUD_RATE = 115_200
DEFAULT_CAN_ID = 0x18FF5080
ACKNOWLEDGMENT = b'\x06'  # sent back only through the pipe of the GPIO watchdog
_CRC_SEED = 0xFFFF
_LINE = re.compile(rb':([0-9A-F]{16})\n')


class ValveFrame(NamedTuple):
    """The state of one bank of valves. Every frame is also a heartbeat.

    Attributes:
        bank: The frame addresses the nozzles from ``bank * BANK_SIZE``.
        sequence: Increases by one, modulo 256, with each frame of the bank.
        timeout_s: The bank closes unless its next frame arrives within this time.
        open_mask: Bit ``i`` is set if nozzle ``bank * BANK_SIZE + i`` is open.
    """

    bank: int
    sequence: int
    timeout_s: float
    open_mask: int

    def to_payload(self) -> bytes:
        """Return the 8 bytes of a CAN frame."""
        header = bytes([self.bank, self.sequence, round(self.timeout_s / TIMEOUT_UNIT_S)])
        body = header + self.open_mask.to_bytes(3, 'little')
        return body + crc_hqx(body, _CRC_SEED).to_bytes(2)

    def to_line(self) -> bytes:
        """Return the ``LINE_LENGTH`` bytes for a serial line or a pipe."""
        return b':%s\n' % self.to_payload().hex().upper().encode()

    @classmethod
    def from_payload(cls, payload: bytes) -> Self | None:
        """Invert :meth:`to_payload`, or return None if the length or the checksum is wrong."""
        if len(payload) != 8 or crc_hqx(payload, _CRC_SEED):
            return None
        return cls(payload[0], payload[1], payload[2] * TIMEOUT_UNIT_S, int.from_bytes(payload[3:6], 'little'))


class LineDecoder:
    """Extract payloads from a byte stream that may contain noise."""

    def __init__(self) -> None:
        self._remainder = b''

    def decode_payloads(self, chunk: bytes) -> list[bytes]:
        """Return the payloads of the lines that ``chunk`` completes."""
        data = self._remainder + chunk
        self._remainder = data[1 - LINE_LENGTH :]  # too short to contain a whole line again
        return [bytes.fromhex(digits.decode()) for digits in _LINE.findall(data)]
