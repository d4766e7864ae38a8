"""The reference receiver of valve frames. It switches relays, and closes them when the frames stop.

It runs at the far end of a serial line or CAN bus, and as the watchdog process of the ``gpio`` output. Without
``--pins``, it prints each switch as a line of JSON.
"""

import argparse
import json
import math
import os
import select
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from mmagri.core.errors import ConfigError, MmagriError
from mmagri.core.packages import import_optional
from mmagri.field.spray.links import open_can_bus, open_serial_port
from mmagri.field.spray.processes import exit_on_signal, ignore_stop_signals, request_real_time_priority
from mmagri.field.spray.valve_frames import (
    ACKNOWLEDGMENT,
    BANK_SIZE,
    DEFAULT_BAUD_RATE,
    DEFAULT_CAN_ID,
    LineDecoder,
    ValveFrame,
)

_POLL_INTERVAL_S = 0.005

type SwitchValve = Callable[[int, bool], object]
type ReadPayloads = Callable[[], list[bytes]]
"""Waits for at most ``_POLL_INTERVAL_S``, and raises ``EOFError`` or ``OSError`` if the link is gone."""


class ValveReceiver:
    """The state machine that a valve controller must implement. It has no clock or I/O of its own.

    Args:
        switch_valve: Called with a nozzle index and whether it is open, for each change.
    """

    def __init__(self, switch_valve: SwitchValve) -> None:
        self._switch_valve = switch_valve
        self._open_masks, self._armed_masks = [0] * 256, [0] * 256
        self._sequences: dict[int, int] = {}
        self._deadlines_s: dict[int, float] = {}

    def receive_payload(self, payload: bytes, now_s: float) -> None:
        """Apply one frame, unless it is corrupt or repeats its predecessor."""
        self.close_expired_banks(now_s)
        if (frame := ValveFrame.from_payload(payload)) is None or self._sequences.get(frame.bank) == frame.sequence:
            return
        self._sequences[frame.bank], self._deadlines_s[frame.bank] = frame.sequence, now_s + frame.timeout_s
        self._armed_masks[frame.bank] |= ~frame.open_mask  # an interrupted pulse never resumes
        self._switch_bank(frame.bank, frame.open_mask & self._armed_masks[frame.bank])

    def close_expired_banks(self, now_s: float) -> None:
        """Close and disarm each bank whose timeout has passed at ``now_s``."""
        for bank in [bank for bank, deadline_s in self._deadlines_s.items() if deadline_s <= now_s]:
            del self._deadlines_s[bank]
            self._armed_masks[bank] = 0
            self._switch_bank(bank, 0)

    def _switch_bank(self, bank: int, open_mask: int) -> None:
        changed_mask, self._open_masks[bank] = self._open_masks[bank] ^ open_mask, open_mask
        for bit in range(BANK_SIZE):
            if changed_mask >> bit & 1:
                self._switch_valve(bank * BANK_SIZE + bit, bool(open_mask >> bit & 1))


def run_receiver(read_payloads: ReadPayloads, switch_valve: SwitchValve) -> None:
    """Switch valves until the link ends or fails, then close them."""
    receiver = ValveReceiver(switch_valve)
    try:
        while True:
            for payload in read_payloads():
                receiver.receive_payload(payload, time.monotonic())
            receiver.close_expired_banks(time.monotonic())
    except EOFError:
        return
    finally:
        receiver.close_expired_banks(math.inf)


@contextmanager
def open_serial_link(device: str, baud_rate: int = DEFAULT_BAUD_RATE) -> Iterator[ReadPayloads]:
    """Receive frames from a serial port."""
    decoder = LineDecoder()
    with open_serial_port(device, baud_rate, _POLL_INTERVAL_S) as port:
        yield lambda: decoder.decode_payloads(port.read(port.in_waiting or 1))


@contextmanager
def open_can_link(interface: str, channel: str, can_id: int = DEFAULT_CAN_ID) -> Iterator[ReadPayloads]:
    """Receive the frames with the 29-bit identifier ``can_id`` from a CAN bus."""
    with open_can_bus(interface, channel, [(can_id, 0x1FFFFFFF)]) as bus:
        yield lambda: [bytes(message.data)] if (message := bus.recv(_POLL_INTERVAL_S)) is not None else []


@contextmanager
def _open_pipe_link() -> Iterator[ReadPayloads]:
    """Receive frames on standard input, and acknowledge the start and each read on standard output."""
    decoder = LineDecoder()

    def read_payloads() -> list[bytes]:
        if not select.select([0], [], [], _POLL_INTERVAL_S)[0]:
            return []
        if not (chunk := os.read(0, 4096)):
            raise EOFError
        os.write(1, ACKNOWLEDGMENT)
        return decoder.decode_payloads(chunk)

    ignore_stop_signals()
    os.write(1, ACKNOWLEDGMENT)
    yield read_payloads


@contextmanager
def _open_relays(pins: Sequence[int], active_high: bool) -> Iterator[SwitchValve]:
    gpiozero = import_optional('gpiozero', 'Switching GPIO relays')
    warnings.simplefilter('ignore', gpiozero.PinFactoryFallback)
    with ExitStack() as stack:
        try:
            relays = [
                stack.enter_context(gpiozero.OutputDevice(pin, active_high=active_high, initial_value=False))
                for pin in pins
            ]
        except Exception as error:  # each pin library has its own exceptions
            cause = str(error).rstrip('!.')
            raise ConfigError(
                f'The GPIO pins {list(pins)} cannot be opened: {cause:.200}. Check that lgpio is installed, that the '
                'user is in the gpio group, and that no other program uses them.'
            ) from error

        def switch_relay(nozzle: int, is_open: bool) -> None:
            if nozzle < len(relays):
                relays[nozzle].value = is_open

        yield switch_relay


def _print_switch(nozzle: int, is_open: bool) -> None:
    record = {'time_s': round(time.monotonic(), 4), 'nozzle': nozzle, 'action': 'open' if is_open else 'close'}
    print(json.dumps(record), flush=True)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser('python -m mmagri.field.spray.receiver', description=__doc__)
    link = parser.add_mutually_exclusive_group(required=True)
    link.add_argument('--serial', metavar='DEVICE', help='The serial port.')
    link.add_argument('--can', metavar='CHANNEL', help='The CAN channel.')
    link.add_argument('--pipe', action='store_true', help='Standard input, as the gpio output uses it.')
    parser.add_argument('--baud-rate', type=int, default=DEFAULT_BAUD_RATE, help='Default: %(default)s.')
    parser.add_argument('--interface', default='socketcan', help='The python-can interface. Default: %(default)s.')
    parser.add_argument(
        '--can-id', type=lambda text: int(text, 0), default=DEFAULT_CAN_ID, help='Default: %(default)#x.'
    )
    parser.add_argument('--pins', type=int, nargs='+', help='The BCM pin number of each nozzle, from the left.')
    parser.add_argument('--active', choices=['high', 'low'], help='The level that opens a valve.')
    arguments = parser.parse_args()
    if bool(arguments.pins) != bool(arguments.active):
        parser.error('--pins and --active require each other.')
    return arguments


def main() -> None:
    """Run the receiver with the arguments in ``sys.argv``."""
    arguments = _parse_arguments()
    for name in 'SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGTSTP':
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), exit_on_signal)
    if arguments.serial:
        link = open_serial_link(arguments.serial, arguments.baud_rate)
    elif arguments.can:
        link = open_can_link(arguments.interface, arguments.can, arguments.can_id)
    else:
        link = _open_pipe_link()
    try:
        with ExitStack() as stack:
            switch_valve: SwitchValve = _print_switch
            if arguments.pins:  # nothing is printed then, because a blocked write would hold the valves open
                switch_valve = stack.enter_context(_open_relays(arguments.pins, arguments.active == 'high'))
            read_payloads = stack.enter_context(link)
            request_real_time_priority()
            if not arguments.pipe:
                print('Waiting for valve frames.', file=sys.stderr, flush=True)
            run_receiver(read_payloads, switch_valve)
    except BrokenPipeError:
        return
    except (MmagriError, OSError) as error:
        print(error if arguments.pipe else f'error: {error}', file=sys.stdout if arguments.pipe else sys.stderr)
        sys.exit(1)


if __name__ == '__main__':
    main()
