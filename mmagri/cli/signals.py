"""Turn termination signals into ``KeyboardInterrupt``, so that every command cleans up."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SIGNALS = [getattr(signal, name) for name in ('SIGINT', 'SIGTERM', 'SIGHUP') if hasattr(signal, name)]


class SignalInterrupt(KeyboardInterrupt):
    """Raised in the main thread by the signal ``signal_number``."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def get_exit_status(interrupt: KeyboardInterrupt) -> int:
    """Return 128 plus the signal number, as a shell reports it."""
    return 128 + getattr(interrupt, 'signal_number', signal.SIGINT)


@contextmanager
def interrupt_on_termination(keep_ignored: bool = False) -> Iterator[None]:
    """Raise :class:`SignalInterrupt` on SIGINT, SIGTERM and SIGHUP, so that ``finally`` blocks run.

    After the first signal only SIGINT raises again: a closing terminal and ``timeout`` both send their signal twice,
    which would abort the cleanup.

    Args:
        keep_ignored: Leave a signal ignored if the parent process ignores it, as ``nohup`` does.
    """
    is_interrupted = False

    def raise_interrupt(signal_number: int, _: object) -> None:
        nonlocal is_interrupted
        if not is_interrupted or signal_number == signal.SIGINT:
            is_interrupted = True
            raise SignalInterrupt(signal_number)

    with ExitStack() as stack:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if not (keep_ignored and signal.getsignal(number) == signal.SIG_IGN):
                stack.callback(signal.signal, number, signal.signal(number, raise_interrupt))
        yield
