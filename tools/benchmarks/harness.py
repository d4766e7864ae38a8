"""The benchmark harness: subprocesses for both programs, and a cache of intermediate files."""

import hashlib
import json
import os
import platform
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock
from suite import Suite
from timing import TURN_FD_VARIABLE

import mmagri
from mmagri.core.errors import MmagriError
from mmagri.io.files import write_json

CORES = min(psutil.cpu_count(logical=False) or 1, os.process_cpu_count() or 1)
SMALL_PX, LARGE_PX = 256, 640
ROUND_COUNT = 3
SCRIPT_DIRECTORY = Path(__file__).resolve().parent
ROOT = SCRIPT_DIRECTORY.parents[1]
_THREAD_VARIABLES = 'GOMP_SPINCOUNT', 'OMP_NUM_THREADS'  # each program makes its own choice
_MEMORY_POLL_INTERVAL_S = 0.25  # each sample walks the page tables, on a core that the run needs

type Record = dict[str, Any]


def describe_processor(gpu: bool = False) -> str:
    """Return the CPU name, family and model, since a virtual machine hides most of the name; with ``gpu``, the GPU."""
    cpu_fields = dict(re.findall(r'^(model name|cpu family|model)\s*: (.*)', Path('/proc/cpuinfo').read_text(), re.M))
    kind = f'family {cpu_fields.get("cpu family")}, model {cpu_fields.get("model")}'
    cpu = f'{CORES} core{"s" * (CORES > 1)} of {cpu_fields.get("model name", platform.machine())} ({kind})'
    if not gpu:
        return cpu
    import torch

    if not torch.cuda.is_available():
        raise MmagriError('--gpu needs a GPU, and PyTorch finds none.')
    return f'one {torch.cuda.get_device_name()} and {cpu}'


def read_source(*packages: str) -> list[str]:
    """Return the source of ``packages`` as a cache key, so that a change invalidates their results."""
    root = Path(mmagri.__file__).parent
    return [path.read_text('utf-8') for name in packages for path in sorted((root / name).rglob('*.py'))]


def monitor_peak_memory(process: subprocess.Popen) -> int:
    """Wait for ``process``, and return the peak proportional set size of it and its descendants, in bytes."""
    root, peak_bytes = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error):  # a process exited during the sample
            members = [root, *root.children(recursive=True)]
            peak_bytes = max(peak_bytes, sum(member.memory_full_info().pss for member in members))
        time.sleep(_MEMORY_POLL_INTERVAL_S)
    return peak_bytes


@dataclass(frozen=True)
class Benchmark:
    """One run of the benchmark.

    Attributes:
        suite: What to run.
        peer: The Python of an environment with Ultralytics.
        data_directory: Contains the suite's datasets.
        directory: Holds this processor's weights, exports and dataset copies.
        results_directory: Holds this processor's results.
        gpu: Whether the two programs may use a GPU.
        turn_fd: The socket that a subprocess inherits for ``timing.wait_for_turn``.
    """

    suite: Suite
    peer: Path
    data_directory: Path
    directory: Path
    results_directory: Path
    gpu: bool = False
    turn_fd: int | None = None

    def get_data_path(self, dataset_name: str | None = None) -> Path:
        """Return the path of one of the suite's datasets, by default its reference dataset."""
        return self.data_directory / self.suite.datasets[dataset_name or self.suite.reference_dataset].data

    def run_peer(self, job: str, **arguments: Any) -> Record:
        """Run one function of ``peer.py``."""
        environment = dict(YOLO_OFFLINE='true', ORT_DISABLE_TELEMETRY='1', OPENVINO_TELEMETRY_OPTOUT='1')
        environment |= dict(YOLO_CONFIG_DIR=str(self.directory), YOLO_AUTOINSTALL='false')
        environment |= {} if self.gpu else dict(OMP_NUM_THREADS=str(CORES))  # its default is one thread
        return self._run(
            [self.peer, SCRIPT_DIRECTORY / 'peer.py', job, json.dumps(arguments, default=str)], environment
        )

    def run_mmagri(self, *arguments: object, cold_cache: bool = False, profile: bool = False) -> Record:
        """Run one mmagri command.

        Args:
            *arguments: The command line after ``mmagri``.
            cold_cache: Start with an empty ``MMAGRI_CACHE``.
            profile: Add ``peak_memory_bytes`` and ``first_step_seconds`` to the result.
        """
        with tempfile.TemporaryDirectory(dir=self.directory) as scratch:
            environment = dict(MMAGRI_CACHE=scratch) if cold_cache else {}
            if not profile:
                return self._run([sys.executable, '-m', 'mmagri', *arguments, '--json'], environment)
            timestamp_file, start = Path(scratch, 'first_step'), time.time()
            command = [sys.executable, SCRIPT_DIRECTORY / 'first_step.py', timestamp_file, *arguments, '--json']
            result = self._run(command, environment, monitor_memory=True)
            return result | dict(first_step_seconds=float(timestamp_file.read_text()) - start)

    def run_job(self, job: str, **arguments: Any) -> Record:
        """Run one function of ``mmagri_jobs.py``."""
        return self._run(
            [sys.executable, SCRIPT_DIRECTORY / 'mmagri_jobs.py', job, json.dumps(arguments, default=str)], {}
        )

    def _run(self, command: list[object], environment: dict[str, str], monitor_memory: bool = False) -> Record:
        """Return the JSON that ``command`` prints last, with its ``wall_seconds`` and ``cpu_seconds``."""
        environment = {name: value for name, value in os.environ.items() if name not in _THREAD_VARIABLES} | environment
        environment |= {} if self.gpu else dict(CUDA_VISIBLE_DEVICES='')
        environment |= {} if self.turn_fd is None else {TURN_FD_VARIABLE: str(self.turn_fd)}
        words, descriptors = list(map(str, command)), [] if self.turn_fd is None else [self.turn_fd]
        log_path = self.directory / f'{os.getpid()}_{time.time_ns()}.log'  # can be followed during a long run
        with log_path.open('w') as log:
            before = os.times()
            with subprocess.Popen(
                words, cwd=self.directory, env=environment, stdout=log, stderr=log, pass_fds=descriptors
            ) as process:
                usage: Record = dict(peak_memory_bytes=monitor_peak_memory(process)) if monitor_memory else {}
            after = os.times()
        lines = log_path.read_text(errors='replace').splitlines()
        if process.returncode:
            raise MmagriError('\n'.join([f'{" ".join(words)} failed. The end of {log_path}:', *lines[-20:]]))
        log_path.unlink()
        usage['wall_seconds'] = after.elapsed - before.elapsed
        usage['cpu_seconds'] = (
            after.children_user + after.children_system - before.children_user - before.children_system
        )
        return json.loads(next(line for line in reversed(lines) if line.startswith('{'))) | usage

    def run_in_turns(self, jobs: Sequence[Callable[[Benchmark], Record]], turn_count: int) -> list[Record]:
        """Run each job's subprocess in round-robin turns, and return the jobs' results.

        A subprocess must call ``wait_for_turn`` ``turn_count + 1`` times. Between two calls, all the others are
        blocked. Start-up before the first call and shutdown after the last one run concurrently.
        """

        def run_job(job: Callable[[Benchmark], Record], child_socket: socket.socket) -> Record:
            with child_socket:  # closing it unblocks recv when the subprocess has failed
                return job(replace(self, turn_fd=child_socket.fileno()))

        parent_sockets, child_sockets = zip(*(socket.socketpair() for _ in jobs), strict=True)
        with ThreadPoolExecutor(len(jobs)) as executor:
            results = executor.map(run_job, jobs, child_sockets)
            try:
                blocked = [connection for connection in parent_sockets if connection.recv(1)]
                for _ in range(turn_count):
                    blocked = [connection for connection in blocked if connection.send(b'.') and connection.recv(1)]
            finally:
                for connection in parent_sockets:
                    connection.close()
            return list(results)

    def run_cached(self, name: str, key: Any, run: Callable[[Path], Record]) -> tuple[Path, Record]:
        """Call ``run`` with a directory of its own, unless it has already finished there under the same ``key``."""
        digest = hashlib.sha256(json.dumps(key, sort_keys=True, default=str).encode()).hexdigest()[:10]
        directory = self.directory / 'cache' / f'{name}_{digest}'
        result_path = directory.with_suffix('.json')
        with FileLock(directory.with_suffix('.lock')):
            if not (result_path.exists() and directory.exists()):
                shutil.rmtree(directory, ignore_errors=True)  # left by a killed run
                directory.mkdir()
                write_json(result_path, run(directory))
        return directory, json.loads(result_path.read_text())
