"""Call a function in a subprocess, so that a crash or an out-of-memory kill ends only that call."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import traceback
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from mmagri.core.errors import MmagriError

_POLL_INTERVAL_S = 0.1


class SubprocessError(MmagriError):
    """A subprocess crashed, or its function raised an exception that is not a :class:`MmagriError`."""


class SubprocessCall[T]:
    """Starts ``function(*args)`` in a new interpreter, which exits with this process even if this one is killed.

    Unlike ``multiprocessing``, it does not run the user's script again, and the function may start worker processes.
    The interpreter imports only what ``function`` and ``args`` need.

    Args:
        function: A module-level function. Its return value must be picklable.
        *args: Its picklable arguments.
        log_file: The file to append the console output to. By default the output goes to standard error.
    """

    def __init__(self, function: Callable[..., T], *args: Any, log_file: Path | None = None) -> None:
        self._directory = tempfile.TemporaryDirectory(prefix='mmagri-', ignore_cleanup_errors=True)
        self._pickle_path = Path(self._directory.name, 'call.pickle')
        self._pickle_path.write_bytes(pickle.dumps((function, args)))
        self._parent_lock = FileLock(self._pickle_path.with_suffix('.lock'), thread_local=False)
        self._parent_lock.acquire()
        variables = {'PYTHONPATH': os.pathsep.join(sys.path)} | ({'PYTHONIOENCODING': 'utf-8'} if log_file else {})
        with log_file.open('ab') if log_file else nullcontext(2) as output:
            self._process = subprocess.Popen(
                # -P keeps a file in the working directory, such as random.py, from shadowing a module.
                [sys.executable, '-P', '-m', __name__, self._pickle_path],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=os.environ | variables,
            )

    def is_done(self) -> bool:
        """Return whether the subprocess has exited."""
        return self._process.poll() is not None

    def get_result(self) -> T:
        """Wait for the subprocess, and return the function's return value.

        Raises:
            MmagriError: The one that the function raised.
            SubprocessError: If the function raised another exception, or the subprocess crashed.
        """
        try:
            while not self.is_done():  # on Windows, Ctrl-C cannot interrupt a wait without a timeout
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_POLL_INTERVAL_S)
            if exit_status := self._process.returncode:
                raise SubprocessError(
                    f'The subprocess exited with status {exit_status}. If it was killed, check the available memory.'
                )
            value, error = pickle.loads(self._pickle_path.read_bytes())
        finally:
            self.close()
        if error is not None:
            raise error if isinstance(error, MmagriError) else SubprocessError(error)
        return value

    def close(self) -> None:
        """Kill the subprocess if it is running, and delete its temporary files."""
        with self._process:
            self._process.kill()
        self._parent_lock.release()
        self._directory.cleanup()


def _exit_with_parent(lock_path: Path) -> None:
    """Wait for the parent's lock, which every operating system releases when a process ends.

    A blocking read of a pipe from the parent would deadlock Windows when another thread loads a DLL.
    """
    with suppress(OSError):  # the parent deletes the directory when it exits
        FileLock(lock_path).acquire(poll_interval=_POLL_INTERVAL_S)
    os._exit(1)


def _execute_call(pickle_path: Path) -> None:
    """Replace the pickled call with its ``(value, error)``, where ``error`` is a MmagriError, a message or None."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent also receives Ctrl-C, and kills this process
    threading.Thread(target=_exit_with_parent, args=[pickle_path.with_suffix('.lock')], daemon=True).start()
    outcome: tuple[Any, MmagriError | str | None]
    try:
        function, args = pickle.loads(pickle_path.read_bytes())
        outcome = function(*args), None
    except (MmagriError, OSError) as error:
        outcome = None, error if isinstance(error, MmagriError) else str(error)
    except Exception as error:
        traceback.print_exc()
        outcome = None, f'{type(error).__name__}: {error}'
    pickle_path.write_bytes(pickle.dumps(outcome))


if __name__ == '__main__':
    _execute_call(Path(sys.argv[1]))
