import signal

import pytest

from mmagri.cli.signals import get_exit_status, interrupt_on_termination


def test_repeated_termination_signal_does_not_abort_the_cleanup():
    with pytest.raises(KeyboardInterrupt) as error_info, interrupt_on_termination():
        try:
            signal.raise_signal(signal.SIGHUP)
        finally:
            signal.raise_signal(signal.SIGTERM)
    assert get_exit_status(error_info.value) == 128 + signal.SIGHUP


def test_ignored_signal_stays_ignored_as_under_nohup(request):
    previous_handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    request.addfinalizer(lambda: signal.signal(signal.SIGHUP, previous_handler))
    with interrupt_on_termination(keep_ignored=True):
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
