"""Resolve settings into a run. Every input is validated here, before anything is written to the work dir."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
from mmengine.config import Config
from mmengine.logging import MessageHub
from torch import nn

import mmagri.engine.runner  # noqa: F401
from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.snapshot import compute_fingerprint, load_snapshot
from mmagri.checkpoint.allow_list import is_allowed, strip_model_cfg
from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.downloads import resolve_weights
from mmagri.checkpoint.format import load_checkpoint, resolve_checkpoint_path
from mmagri.checkpoint.weight_transfer import load_weights
from mmagri.config.expansion import RunEnvironment, expand_config
from mmagri.config.loader import check_default_data
from mmagri.config.model_expansion import expand_model
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.config.planning import describe_plan, plan_settings
from mmagri.config.schema import Settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.core.progress import format_duration
from mmagri.datasets.image_cache import evict_cache_entries
from mmagri.engine.hardware import resolve_machine_settings
from mmagri.engine.hooks.pseudo_labels import MAX_LABELED_PER_TRAINED_INPUT
from mmagri.engine.precision import has_bfloat16
from mmagri.engine.preflight import fit_family, validate_components
from mmagri.engine.resume import restore_machine_settings, validate_resume
from mmagri.engine.run_record import RunRecord, resolve_run_inputs
from mmagri.engine.work_dir import choose_work_dir
from mmagri.io.run_files import LABELS_FILE, LAST_FILE, UNLABELED_FILE
from mmagri.labeling.unlabeled import read_unlabeled_images, restore_unlabeled_images
from mmagri.reports.summary import describe_dataset
from mmagri.structures.classes import ClassSelection, normalize_class_name
from mmagri.structures.dataset import Dataset
from mmagri.structures.results.training import ResolvedMachine

_SPLIT_SEED = 0  # not the run's seed: runs that differ only in their seed must be scored on the same images


@dataclass(frozen=True)
class RunPlan:
    """A run with nothing left to decide.

    Attributes:
        settings: The settings, with the data source and ``machine`` resolved.
        machine: The values of ``settings.machine``.
        dataset: The validated and split dataset.
        statistics: Its statistics.
        work_dir: The run's directory, which may not exist yet.
        record: The content of ``run.json``.
        runner_cfg: The expanded MMEngine config.
        unlabeled: The unlabeled images that the run uses, if any.
    """

    settings: Settings
    machine: ResolvedMachine
    dataset: Dataset
    statistics: DatasetStatistics
    work_dir: Path
    record: RunRecord
    runner_cfg: Config
    unlabeled: Dataset | None = None


@contextmanager
def suppress_info_logs() -> Iterator[None]:
    """Log only warnings and errors for the duration of the ``with`` block."""
    previous_level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(previous_level)


def plan_run(
    settings: Settings,
    label_format: str | None,
    weights: str | None,
    work_dir: str | os.PathLike[str] | None,
    resume: bool,
    world_size: int,
    start_time_s: float = 0,
    class_selection: ClassSelection | None = None,
) -> RunPlan:
    """Read the dataset, resolve the machine settings and expand the config.

    Args:
        settings: The config.
        label_format: Selects one of several annotation formats in the dataset's directory.
        weights: The path or URL of a checkpoint to fine-tune; by default, the config's ``load_from``.
        work_dir: The run's directory; by default, one under ``work_dirs/``.
        resume: Continue the run in ``work_dir``.
        world_size: The number of processes.
        start_time_s: The ``time.time()`` at which the command started.
        class_selection: The classes to rename or keep; on resume, by default those of the run.
    """
    work_dir = choose_work_dir(work_dir, settings.name, resume)
    weights = weights or (None if resume else settings.load_from)
    weights = weights and resolve_weights(weights)
    settings = settings.replace_values(load_from=None, resume=None, work_dir=None)  # they are inputs of one command
    settings = _resolve_sources(settings)
    inputs = (
        RunRecord.load(work_dir) if resume else resolve_run_inputs(settings, label_format, weights, class_selection)
    )
    check_default_data(settings)
    label_format, class_selection = label_format or inputs.label_format, class_selection or inputs.class_selection
    snapshot = load_snapshot(work_dir / LABELS_FILE) if resume and (work_dir / LABELS_FILE).is_file() else None
    dataset = prepare_dataset(settings.data, label_format, _SPLIT_SEED, inputs.held_out, class_selection, snapshot)
    logger.info(describe_dataset(dataset))
    settings, data_fingerprint = settings.replace_values(data=dataset.source), compute_fingerprint(dataset)
    settings = plan_settings(settings, dataset, inputs.settings if isinstance(inputs, RunRecord) else None)
    unlabeled = _read_unlabeled_images(settings, dataset, work_dir if resume else None)
    data_fingerprint += compute_fingerprint(unlabeled) if unlabeled else ''
    if isinstance(inputs, RunRecord):
        validate_resume(inputs, settings, data_fingerprint, weights, work_dir)
        settings = restore_machine_settings(inputs, settings)

    statistics = DatasetStatistics.from_dataset(dataset, settings.tile_size)
    has_checkpoint = resume and (work_dir / LAST_FILE).is_file()
    initial_weights = None if has_checkpoint else inputs.weights
    probe_model = _build_probe_model(settings, statistics, initial_weights)
    machine = resolve_machine_settings(settings, probe_model, world_size)
    settings = settings.replace_machine(**machine)

    unlabeled_images = unlabeled.images if unlabeled else ()
    cached_splits = [dataset.get_split('train'), dataset.get_split('val'), unlabeled_images]
    cached_fraction = evict_cache_entries(cached_splits, settings.img_size, settings.tile_size, statistics.white_level)
    environment = RunEnvironment(str(work_dir), world_size, cached_fraction, start_time_s, len(unlabeled_images))
    runner_cfg = expand_config(fit_family(settings, probe_model), statistics, environment)
    validate_components(runner_cfg, probe_model, dataset, settings.count_epoch_steps(statistics.train_image_count))
    runner_cfg.model_info.plan = describe_plan(settings, dataset)
    runner_cfg.update(resume=has_checkpoint, load_from=initial_weights)
    if has_checkpoint or initial_weights:
        for module_cfg in iter_nested_dicts(runner_cfg.model):  # do not download weights that will be replaced
            module_cfg.pop('init_cfg', None)
            module_cfg.pop('pretrained', None)

    record = RunRecord.from_inputs(inputs, data_fingerprint, settings)
    return RunPlan(settings, machine, dataset, statistics, work_dir, record, runner_cfg, unlabeled)


def _resolve_sources(settings: Settings) -> Settings:
    """Return ``settings`` with absolute paths for ``teacher`` and ``unlabeled``, which must exist."""
    if settings.teacher:
        path = resolve_checkpoint_path(resolve_weights(settings.teacher))
        if not is_allowed(load_checkpoint(path).model_cfg):
            raise ConfigError(f'--teacher {path} has a module outside the checkpoint allow-list. Pass another model.')
        settings = settings.replace_values(teacher=str(path))
    if settings.unlabeled is not None:
        if not (settings.unlabeled and (directory := Path(settings.unlabeled).expanduser()).is_dir()):
            raise DataError(f'--unlabeled must be a directory of images, and {settings.unlabeled!r} is not one.')
        settings = settings.replace_values(unlabeled=os.path.abspath(directory))
    return settings


def _read_unlabeled_images(settings: Settings, dataset: Dataset, resumed_dir: Path | None) -> Dataset | None:
    if not settings.unlabeled:
        return None
    if resumed_dir and (resumed_dir / UNLABELED_FILE).is_file():
        return restore_unlabeled_images(load_snapshot(resumed_dir / UNLABELED_FILE), settings.unlabeled)
    if settings.teacher:
        teacher_keys = set(map(normalize_class_name, load_checkpoint(settings.teacher).info.classes))
        if missing_names := [name for name in dataset.classes if normalize_class_name(name) not in teacher_keys]:
            raise ConfigError(
                f'The teacher lacks the class {missing_names[0]!r}, which would be background in the unlabeled images. '
                'Train the teacher on this dataset, or remove --teacher or --unlabeled.'
            )
    input_count = settings.epochs * settings.count_epoch_steps(len(dataset.get_split('train'))) * settings.batch_size
    max_input_count = MAX_LABELED_PER_TRAINED_INPUT * input_count
    return read_unlabeled_images(settings.unlabeled, dataset, settings.tile_size, max_input_count)


def _build_probe_model(settings: Settings, statistics: DatasetStatistics, weights: str | None) -> nn.Module:
    """Build a disposable model, which also validates the model config and ``weights``."""
    model_cfg = strip_model_cfg(expand_model(settings, statistics))
    model = build_model_from_cfg(model_cfg)
    if weights:
        with suppress_info_logs():  # the runner logs the same when it loads them
            load_weights(model, model_cfg, statistics.classes, weights)
    MessageHub.get_current_instance().update_info('epoch', 0)  # some losses read it
    return model


def log_plan(plan: RunPlan, resume: bool, world_size: int) -> None:
    """Log what the run is about to do."""
    settings, machine = plan.settings, plan.machine
    hardware = (
        f'{machine.threads} CPU thread{"s" * (machine.threads != 1)}' if machine.device == 'cpu' else machine.device
    )
    logger.info(f'Plan: {plan.runner_cfg.model_info.plan.reason}')
    if settings.time_budget:
        logger.info(f'The run is shortened as needed to end within {format_duration(settings.time_budget)}.')
    logger.info(
        f'Training {settings.name} for {settings.epochs} epochs at {settings.img_size} px, '
        f'batch {settings.batch_size}, in {machine.precision} on {hardware}, into {plan.work_dir}'
    )
    if machine.micro_batch < settings.batch_size // world_size:
        logger.info(f'To fit in memory, gradients are accumulated over micro-batches of {machine.micro_batch} images.')
    if machine.precision != 'float32' and machine.device == 'cpu' and not has_bfloat16(torch.device('cpu')):
        logger.info(f'This CPU emulates {machine.precision}, which is slower than float32.')
    if not is_allowed(plan.runner_cfg.model.to_dict()):
        logger.info('The model has a module outside the checkpoint allow-list: to use its checkpoint, add --config.')
    if plan.runner_cfg.resume:
        logger.info(f'Resuming after epoch {load_checkpoint(plan.work_dir / LAST_FILE).epoch}.')
    elif resume:
        logger.info('No epoch of this run had finished, so it resumes from its first step.')
