"""Open serial ports and CAN buses, for sensors, valve outputs and the receiver."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mmagri.core.errors import ConfigError
from mmagri.core.packages import import_optional


def open_serial_port(device: str, baud_rate: int, timeout_s: float) -> Any:
    """Return an exclusive ``serial.Serial`` with 8 data bits, no parity and 1 stop bit. It fails with ``OSError``.

    Args:
        device: The port, such as ``/dev/ttyUSB0`` or ``COM3``.
        baud_rate: Bits per second.
        timeout_s: The timeout of a read. A write never waits, and returns the number of bytes accepted.
    """
    serial = import_optional('serial', 'A serial port', 'pyserial')
    try:
        return serial.Serial(device, baud_rate, timeout=timeout_s, write_timeout=0, exclusive=True)
    except (OSError, ValueError) as error:
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise ConfigError(
            f'The serial port {device} cannot be opened: {cause}. Check the cable, that the user is in the dialout '
            'group, and that no other program uses it.'
        ) from error


@contextmanager
def open_can_bus(interface: str, channel: str, filters: Sequence[tuple[int, int]]) -> Iterator[Any]:
    """Yield a ``can.BusABC``. Its errors leave the block as ``OSError``.

    Args:
        interface: The python-can interface, such as ``socketcan``.
        channel: The channel of that interface, such as ``can0``.
        filters: (identifier, mask) of the extended frames to receive.
    """
    can = import_optional('can', 'A CAN bus', 'python-can')
    logging.getLogger('can.bus').setLevel(logging.ERROR)  # it warns that a bus that failed to open was not shut down
    can_filters = [{'can_id': can_id, 'can_mask': mask, 'extended': True} for can_id, mask in filters]
    try:
        bus = can.Bus(channel, interface, can_filters=can_filters)
    except (can.CanError, OSError, ValueError) as error:
        raise ConfigError(
            f'The CAN channel {channel} ({interface}) cannot be opened: {error}. Check that it exists and is up.'
        ) from error
    with bus:
        try:
            yield bus
        except can.CanError as error:
            raise OSError(f'CAN channel {channel}: {error}') from error
