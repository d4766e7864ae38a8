"""The subprocesses that switch valves, which must outlive a signal to the sprayer and keep time under load."""

import os
import signal
import subprocess
import sys
from typing import NoReturn

_REAL_TIME_PRIORITY = 10  # below the kernel's interrupt threads, at 50


def start_module_process(module: str, *arguments: str) -> subprocess.Popen[bytes]:
    """Run ``module`` with pipes as standard input and output, outside the process group that Ctrl-Z stops."""
    return subprocess.Popen(
        [sys.executable, '-P', '-m', module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {'PYTHONPATH': os.pathsep.join(sys.path)},
        process_group=0,
    )


def ignore_stop_signals() -> None:
    """Leave it to the parent to end this process, by closing its standard input."""
    for name in 'SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGTSTP', 'SIGTTOU':
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), signal.SIG_IGN)


def exit_on_signal(signal_number: int, _: object) -> NoReturn:
    """Raise ``SystemExit``, so that ``finally`` blocks close the valves."""
    raise SystemExit(128 + signal_number)


def request_real_time_priority() -> bool:
    """Let this thread, and those that it starts, preempt inference. Return whether the system permits that."""
    try:
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(_REAL_TIME_PRIORITY))
    except AttributeError, OSError:
        return False
    return True
