"""Distribute runs over devices, with one subprocess for each run."""

import time
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import dataclass

import torch

from mmagri.core.errors import MmagriError
from mmagri.core.logging import logger
from mmagri.core.progress import format_duration
from mmagri.core.subprocesses import SubprocessCall
from mmagri.studies.run_store import EvaluationRun, Run
from mmagri.studies.worker import execute_run

_POLL_INTERVAL_S = 0.05


@dataclass(frozen=True, eq=False)
class Job:
    """An unfinished ``run`` of ``row``, its ``title`` in the log, and its ``estimated_seconds`` on an idle device."""

    run: Run | EvaluationRun
    row: str
    title: str
    estimated_seconds: float


def execute_jobs(jobs: Sequence[Job], devices: Sequence[str]) -> Generator[tuple[Job, MmagriError | None]]:
    """Yield each job as it ends, with its error or None. Closing the generator kills the active runs.

    Args:
        jobs: At least one, in the order to start them.
        devices: Each executes one run at a time. A device that is listed twice executes two.
    """
    queue, idle_devices = deque(jobs), deque(devices)
    active_jobs: dict[Job, tuple[SubprocessCall[None], str, float]] = {}  # (call, device, start time)
    thread_count = max(1, torch.get_num_threads() // min(len(devices), len(jobs)))
    actual_s = estimated_s = 0.0  # of the finished jobs, to correct the remaining estimates
    try:
        while queue or active_jobs:
            while queue and idle_devices:
                time_ratio = actual_s / estimated_s / len(devices) if actual_s else 1 / len(set(devices))
                remaining_time = format_duration(time_ratio * sum(job.estimated_seconds for job in queue))
                job, device = queue.popleft(), idle_devices.popleft()
                logger.info(
                    f'Run {len(jobs) - len(queue)} of {len(jobs)}: {job.title}, on {device}. '
                    f'About {remaining_time} left.'
                )
                run = job.run.assign_device(device, thread_count)
                log_file = run.work_dir.with_name(f'{run.work_dir.name}.log') if len(devices) > 1 else None
                call = SubprocessCall(execute_run, run, log_file=log_file)
                active_jobs[job] = call, device, time.monotonic()
            time.sleep(_POLL_INTERVAL_S)
            for job in [job for job, (call, _, _) in active_jobs.items() if call.is_done()]:
                call, device, start_time = active_jobs.pop(job)
                idle_devices.append(device)
                try:
                    call.get_result()
                except MmagriError as error:
                    yield job, error
                else:
                    actual_s += time.monotonic() - start_time
                    estimated_s += job.estimated_seconds
                    yield job, None
    finally:
        for call, _, _ in active_jobs.values():
            call.close()
