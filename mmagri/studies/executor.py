"""Execute a study's unfinished runs, and update its results and its report after each of them."""

import math
from collections.abc import Mapping
from contextlib import closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from mmagri.core.errors import ConfigError, MmagriError
from mmagri.core.logging import logger
from mmagri.core.progress import format_duration
from mmagri.core.subprocesses import SubprocessCall
from mmagri.engine.work_dir import lock_directory
from mmagri.io.files import mark_if_inside_dataset
from mmagri.structures.results.studies import StudyResult
from mmagri.studies.planner import StudyPlan, select_shared_machine
from mmagri.studies.run_store import Run, locate_run
from mmagri.studies.scheduler import Job, execute_jobs
from mmagri.studies.state import StudyState
from mmagri.studies.tables import summarize_results
from mmagri.studies.worker import DeviceMemoryError, measure_run_frame_rates

_MIN_FRAME_RATE_SAMPLES_PER_ROW = 3
_EVALUATION_SECONDS = 10.0  # mostly the start of a process


def execute_study(plan: StudyPlan, output_directory: Path, dry_run: bool) -> StudyResult:
    """Execute the unfinished runs of ``plan``, and return the study's tables.

    Args:
        plan: The resolved study.
        output_directory: The directory of the results and the report. It must be new, empty or a study's.
        dry_run: Estimate the duration, without training or writing.
    """
    state = StudyState(plan, output_directory)
    lock_error = ConfigError(f'Another study is writing to {output_directory}. Stop it, or pass another --out.')
    with nullcontext() if dry_run else lock_directory(output_directory, lock_error):
        run_seconds = _resolve_machine(state)
        jobs = _list_jobs(state, run_seconds)
        seconds = sum(job.estimated_seconds for job in jobs) / max(1, min(len(set(plan.devices)), len(jobs)))
        estimate = f', in about {format_duration(seconds)} on {", ".join(plan.devices)}' if jobs else ''
        results = state.build_results()
        logger.info(f'{results.title}: {len(results.runs)} runs are finished and {len(jobs)} remain{estimate}.')
        report_path = None if dry_run else str(state.save_outputs())
        if not dry_run:
            mark_if_inside_dataset(output_directory)
        if jobs and not dry_run:
            with suppress(MmagriError):  # an error must not block training, and the final measurement reports it
                _measure_frame_rates(state)  # of an earlier call's runs, in case this call is interrupted too
            _execute_unfinished_runs(state, run_seconds)
        if not dry_run:
            _measure_frame_rates(state)
    return StudyResult(
        **summarize_results(state.build_results()),
        out=str(output_directory),
        report=report_path,
        work_dir=str(plan.store_directory),
        estimated_seconds=seconds,
    )


def _resolve_machine(state: StudyState) -> dict[str, float]:
    """Set the shared machine settings, and return the estimated seconds of a run of each unfinished trained row."""
    plan = state.plan
    state.set_machine(state.previous_results.machine if state.previous_results else None)
    unfinished_names = {name for name, _, run in state.list_unfinished_runs() if isinstance(run, Run)}
    names = [row.name for row in plan.active_rows if row.config and (row.name in unfinished_names or not state.machine)]
    if not names:
        return {}
    probes = plan.probe_rows(names)
    # Once a run has started, its precision and micro-batch apply to all others.
    training_runs = [run for run in state.runs.values() if isinstance(run, Run)]
    if not any(run.key in state.scored_runs or run.work_dir.exists() for run in training_runs):
        state.set_machine(select_shared_machine({name: plan.configs[name] for name in names}, probes))
    first_name_by_key: dict[str, str] = {}
    for (name, seed), run in state.runs.items():
        if (first_name := first_name_by_key.setdefault(run.key, name)) != name and seed == 0:
            logger.warning(f'Rows {first_name!r} and {name!r} have equal settings, so they share their runs.')
    return {name: probe.seconds for name, probe in probes.items()}


def _list_jobs(state: StudyState, run_seconds: Mapping[str, float]) -> list[Job]:
    """Return one job for each unfinished run key that has not failed."""
    jobs: dict[str, Job] = {}
    for name, description, run in state.list_unfinished_runs():
        seconds = run_seconds.get(name, 1.0) if isinstance(run, Run) else _EVALUATION_SECONDS
        jobs.setdefault(run.key, Job(run, name, f'{name}, {description}', seconds))
    return [job for key, job in jobs.items() if key not in state.failures]


def _execute_unfinished_runs(state: StudyState, run_seconds: Mapping[str, float]) -> None:
    """Execute jobs until none is left. Training makes evaluations ready, and a smaller micro-batch adds runs."""
    plan = state.plan
    plan.store_directory.mkdir(parents=True, exist_ok=True)
    for partition in plan.derived_partitions:
        partition.save_snapshot(plan.store_directory)
    while jobs := [job for job in _list_jobs(state, run_seconds) if job.run.is_ready]:
        with closing(execute_jobs(jobs, plan.devices)) as outcomes:
            for job, error in outcomes:
                if isinstance(error, DeviceMemoryError) and plan.configs[job.row].machine.micro_batch == 'auto':
                    outcomes.close()  # the other active runs may have to restart too
                    error = _restart_with_smaller_micro_batch(state, job, error)
                if error:
                    logger.warning(f'{job.title} failed, and the study continues. {error}')
                    state.failures[job.run.key] = str(error)
                state.collect_finished_runs()
                state.save_outputs()


def _restart_with_smaller_micro_batch(state: StudyState, job: Job, error: MmagriError | None) -> MmagriError | None:
    """Halve the micro-batch until ``job`` finishes, and return its last error or None.

    Results depend on the micro-batch through BatchNorm, so all rows then take the new size. They keep theirs if the job
    fits at no size.
    """
    run = job.run
    assert isinstance(run, Run)
    assert state.machine
    while isinstance(error, DeviceMemoryError) and run.micro_batch > 1:
        size = run.micro_batch // 2
        logger.warning(f'{job.title}: {error} It restarts with machine.micro_batch={size}.')
        cfg = run.cfg.replace_machine(micro_batch=size)
        run = locate_run(state.plan.store_directory, cfg, run.weights, run.data_fingerprint, run.label_format)
        ((_, error),) = execute_jobs([replace(job, run=run)], state.plan.devices)
    if error is None:
        logger.warning(f'Runs with more than {size} images in a micro-batch are repeated, to keep the rows comparable.')
        state.previous_results = state.build_results()
        state.set_machine(state.machine.model_copy(update={'micro_batch': size}))
    return error


def _measure_frame_rates(state: StudyState) -> None:
    """If a run has no frame rate, measure every run that has a work dir: machine load varies over time."""
    runs = {
        run.key: run
        for run in state.runs.values()
        if isinstance(run, Run) and run.key in state.scored_runs and run.read_record()
    }
    if any(state.scored_runs[key].fps is None for key in runs):
        logger.info(f'Measuring the frames per second of {len(runs)} runs, one at a time.')
        partitions = state.plan.partitions
        round_count = math.ceil(_MIN_FRAME_RATE_SAMPLES_PER_ROW / (state.plan.study.seed_count * len(partitions)))
        call = SubprocessCall(measure_run_frame_rates, list(runs.values()), partitions[0].images, round_count)
        for key, fps in call.get_result().items():
            state.scored_runs[key] = state.scored_runs[key].model_copy(update={'fps': fps})
        state.save_outputs()
