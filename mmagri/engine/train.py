"""Run training: plan on rank 0, train on every rank, and score on rank 0."""

import os
import time
import uuid
from contextlib import ExitStack, nullcontext
from typing import Any

import torch
from mmengine.config import Config
from mmengine.dist import barrier, broadcast_object_list, get_world_size, is_main_process
from mmyolo.registry import RUNNERS

from mmagri.annotations.snapshot import save_snapshot
from mmagri.compat.runner import preserve_process_state
from mmagri.config.schema import Settings
from mmagri.core.errors import ConfigError
from mmagri.engine.distributed import select_rank_device
from mmagri.engine.finishing import finish_run
from mmagri.engine.hardware import configure_allocator
from mmagri.engine.planning import log_plan, plan_run, suppress_info_logs
from mmagri.engine.work_dir import lock_work_dir
from mmagri.io.run_files import LABELS_FILE, UNLABELED_FILE
from mmagri.structures.classes import ClassSelection
from mmagri.structures.results.training import TrainResult


def run_training(
    settings: Settings,
    label_format: str | None = None,
    weights: str | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    resume: bool = False,
    start_time_s: float | None = None,
    class_selection: ClassSelection | None = None,
    is_adaptive: bool = True,
) -> TrainResult | None:
    """Train a model and score its checkpoint.

    Args:
        settings: The config.
        label_format: Selects one of several annotation formats in the dataset's directory.
        weights: The path or URL of a checkpoint to fine-tune; by default, the config's ``load_from``.
        work_dir: The run's directory; by default, one under ``work_dirs/``.
        resume: Continue the run in ``work_dir``.
        start_time_s: The ``time.monotonic()`` at which the command started; by default, now.
        class_selection: The classes to rename or keep; on resume, by default those of the run.
        is_adaptive: If the device runs out of memory, continue with smaller micro-batches, and if a time budget is too
            short to decode every image, train on a subset. False keeps runs comparable: it uses every image, and
            raises a TrainingError whose cause is the ``torch.OutOfMemoryError``.

    Returns:
        The result on rank 0, and None on the other ranks.
    """
    start_time_s, world_size = start_time_s or time.monotonic(), get_world_size()
    if settings.batch_size % world_size:
        raise ConfigError(
            f'batch_size is the total over all processes, so it must be a multiple of {world_size}, '
            f'got {settings.batch_size}.'
        )
    configure_allocator()
    with preserve_process_state(), ExitStack() as exit_stack:
        runner_arguments: list[Any] = [None, None]
        if is_main_process():
            wall_start_time_s = time.time() - (time.monotonic() - start_time_s)
            plan = plan_run(
                settings, label_format, weights, work_dir, resume, world_size, wall_start_time_s, class_selection
            )
            log_plan(plan, resume, world_size)
            exit_stack.enter_context(lock_work_dir(plan.work_dir, resume))
            plan.record.save(plan.work_dir)
            save_snapshot(plan.dataset, plan.work_dir / LABELS_FILE)
            if plan.unlabeled:
                save_snapshot(plan.unlabeled, plan.work_dir / UNLABELED_FILE)
            if not is_adaptive:
                plan.runner_cfg.train_cfg.step.split_on_out_of_memory = False
                plan.runner_cfg.default_hooks.pop('image_budget', None)
            runner_arguments = [plan.runner_cfg.to_dict(), plan.machine.threads]
        broadcast_object_list(runner_arguments)
        _execute_runner(*runner_arguments)
        barrier()
        return finish_run(plan, start_time_s) if is_main_process() else None


def _execute_runner(runner_cfg: dict[str, Any], thread_count: int) -> None:
    cfg = Config(runner_cfg, format_python_code=False)  # the runner prints it four times, and formatting is slow
    cfg.experiment_name = uuid.uuid4().hex[:8]  # MMEngine shares a logger between runs that have the same name
    if get_world_size() > 1:
        cfg.device = str(select_rank_device(cfg.device))
    with preserve_process_state(), nullcontext() if is_main_process() else suppress_info_logs():
        torch.set_num_threads(thread_count)
        RUNNERS.build(cfg).train()
