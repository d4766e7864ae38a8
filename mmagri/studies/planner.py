"""Resolve a study into runs: each row's settings, the dataset, the devices and the shared machine settings."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mmagri.annotations.preparation import prepare_dataset, prepare_for_scoring
from mmagri.checkpoint.downloads import resolve_weights
from mmagri.checkpoint.format import get_checkpoint_split, load_data_source, resolve_checkpoint_path
from mmagri.config.loader import check_default_data, load_config
from mmagri.config.planning import plan_settings
from mmagri.config.schema import Settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.core.subprocesses import SubprocessCall
from mmagri.engine.hardware import select_device
from mmagri.evaluation.held_out import mark_leaked_images
from mmagri.inference.predictor import Predictor
from mmagri.reports.summary import describe_dataset
from mmagri.structures.dataset import Dataset
from mmagri.studies.cross_datasets import CrossPlan, plan_cross_datasets
from mmagri.studies.external_models import ExternalModel, load_external_model, validate_external_model
from mmagri.studies.folds import build_folds
from mmagri.studies.partitions import Partition
from mmagri.studies.probe import ProbeResult, probe_rows
from mmagri.studies.results import RESULTS_FILE, SharedMachine, load_results
from mmagri.studies.run_store import (
    EvaluationRun,
    Run,
    compute_digest,
    compute_settings_digest,
    locate_evaluation,
    locate_run,
)
from mmagri.studies.schema import Profile, Row, Study
from mmagri.synthetic import is_generated

_QUICK_PROFILE_OPTIONS = {'img_size': 256, 'epochs': 10}


class CrossCell(NamedTuple):
    """Identifies one score of the cross-dataset table. ``trained_on`` is None for a row that is not trained."""

    row: str
    trained_on: str | None
    evaluated_on: str
    seed: int


@dataclass(frozen=True)
class StudyPlan:
    """A study with its inputs loaded and validated.

    Attributes:
        options: By name of a trained row, the settings that the study applies over the config and the profile.
        configs: By name of a trained row, the resulting settings.
        planned_configs: By row name and training data fingerprint, those settings with their planned values.
        is_planned: False for a study that was started before settings were planned from the data.
        external_models: By name, the rows that are not trained.
        partitions: One for each fold, or else the dataset with its own split.
        cross: None without ``cross_data``.
        devices: Each executes one run at a time. A device that is listed twice executes two.
        store_directory: The run store.
    """

    study: Study
    options: dict[str, dict[str, Any]]
    configs: dict[str, Settings]
    planned_configs: dict[tuple[str, str], Settings]
    is_planned: bool
    external_models: dict[str, ExternalModel]
    partitions: list[Partition]
    cross: CrossPlan | None
    devices: list[str]
    store_directory: Path

    @property
    def active_rows(self) -> list[Row]:
        """The rows that the profile does not skip."""
        return [row for row in self.study.rows if not self.study.profile_settings.skip.get(row.name)]

    @property
    def derived_partitions(self) -> list[Partition]:
        """The training data that runs read from a snapshot, because the rows' ``data`` does not give it."""
        own_partitions = self.partitions if self.study.folds or self.study.class_selection else []
        return own_partitions + (self.cross.training_sets[1:] if self.cross else [])

    def get_planned_config(self, name: str) -> Settings:
        """Return the settings with which row ``name`` trains on the study's own dataset."""
        return self.planned_configs[name, self.partitions[0].fingerprint]

    def list_runs(self, machine: SharedMachine | None) -> dict[tuple[str, int], Run | EvaluationRun]:
        """Return the runs by row name and seed. With k folds, seed s is evaluated on fold s mod k.

        The order is by seed first, so that every row has a result as early as possible.

        Args:
            machine: Resolves the settings that a config leaves at ``auto``. None omits the trained rows.
        """
        runs: dict[tuple[str, int], Run | EvaluationRun] = {}
        for seed, partition in enumerate(self.partitions * self.study.seed_count):
            for row in self.active_rows:
                if row.config and machine:
                    runs[row.name, seed] = self._locate_run(row, partition, seed, machine)
                elif not row.config and seed < len(self.partitions):
                    model = self.external_models[row.name]
                    runs[row.name, seed] = locate_evaluation(self.store_directory, model, partition, seed)
        return runs

    def list_cross_evaluations(self, machine: SharedMachine | None) -> dict[CrossCell, EvaluationRun]:
        """Return the evaluations of the cross-dataset table. ``machine`` is as for :meth:`list_runs`."""
        if not self.cross:
            return {}
        evaluations = {}
        for row in self.active_rows:
            sources: dict[tuple[str | None, int], Run | ExternalModel] = {}  # by training dataset and seed
            if row.model:
                sources[None, 0] = self.external_models[row.name]
            elif row.config and machine:
                for partition, seed in product(self.cross.training_sets, range(self.study.seed_count)):
                    sources[partition.name, seed] = self._locate_run(row, partition, seed, machine)
            for (trained_on, seed), source in sources.items():
                for partition, column in zip(self.cross.evaluation_sets, self.cross.columns, strict=True):
                    if isinstance(source, Run) or source.has_classes(column.classes):
                        cell = CrossCell(row.name, trained_on, partition.name, seed)
                        evaluations[cell] = locate_evaluation(self.store_directory, source, partition, seed)
        return evaluations

    def _locate_run(self, row: Row, partition: Partition, seed: int, machine: SharedMachine) -> Run:
        cfg, label_format = self.planned_configs[row.name, partition.fingerprint], self.study.format
        if any(partition.fingerprint == item.fingerprint for item in self.derived_partitions):
            cfg, label_format = cfg.replace_values(data=str(partition.get_snapshot_path(self.store_directory))), None
        cfg = cfg.replace_values(seed=seed, machine=cfg.machine.fill_auto(dict(machine)))
        return locate_run(self.store_directory, cfg, row.weights, partition.fingerprint, label_format)

    def probe_rows(self, names: Collection[str]) -> dict[str, ProbeResult]:
        """Time a training step of the rows in ``names``. A row that fails is logged and omitted."""
        configs, dataset = {name: self.get_planned_config(name) for name in names}, self.partitions[0].dataset
        statistics, val_image_count = DatasetStatistics.from_dataset(dataset), len(dataset.get_split('val'))
        results = SubprocessCall(probe_rows, configs, statistics, val_image_count, self.devices[0]).get_result()
        for name, result in results.items():
            if isinstance(result, str):
                logger.warning(f'Row {name!r} failed a trial training step, and is likely to fail. {result}')
        return {name: result for name, result in results.items() if isinstance(result, ProbeResult)}


def plan_study(
    study: Study,
    overrides: Mapping[str, Any],
    devices: Sequence[str] | None,
    store_directory: Path,
    output_directory: Path,
    load_model: Callable[..., Predictor],
) -> StudyPlan:
    """Load and validate everything that ``study`` refers to, without training.

    Args:
        study: The study.
        overrides: The command's settings, by dotted key.
        devices: The requested devices; by default the baseline's device, or else every GPU, or else the CPU.
        store_directory: The run store.
        output_directory: The directory of the results, which may hold those of an earlier call.
        load_model: Opens the ``model`` of a row. It must be picklable.
    """
    options = study.merge_row_options(overrides)
    configs = {
        row.name: load_profile_config(row.config, study.profile, options[row.name]) for row in study.rows if row.config
    }
    study = _add_config_weights(study, configs)
    configs = {name: cfg.replace_values(load_from=None, resume=None, work_dir=None) for name, cfg in configs.items()}
    weights_paths = dict.fromkeys(path for _, path in _list_pretrained_models(study, configs))
    pretraining_data = [load_data_source(resolve_checkpoint_path(path)) for path in weights_paths]
    external_models = {row.name: load_external_model(row, load_model) for row in study.rows if not row.config}
    first_cfg = configs.get(study.baseline) or next(iter(configs.values()), None)
    devices = _select_devices(devices, first_cfg.machine.device if first_cfg else 'auto')
    partitions = _load_partitions(study, configs)
    for name, model in external_models.items():
        validate_external_model(name, model, partitions)
    unlabeled_directories = {cfg.unlabeled for cfg in configs.values() if cfg.unlabeled}
    cross = plan_cross_datasets(partitions[0], study.cross_data, bool(configs), pretraining_data, unlabeled_directories)
    for data_source in pretraining_data:
        partitions = [
            replace(item, dataset=mark_leaked_images(item.dataset, item.split, data_source)) for item in partitions
        ]
    source = partitions[0].dataset.source
    configs = {name: cfg.replace_values(data=source, default_data=None) for name, cfg in configs.items()}
    is_planned = not _has_unplanned_results(output_directory, configs, options)
    planned_configs: dict[tuple[str, str], Settings] = {}
    # All folds share one plan, so that they differ only in their images.
    for group in (partitions, *([item] for item in (cross.training_sets[1:] if cross else ()))):
        for name, cfg in configs.items():
            cfg = plan_settings(cfg, group[0].dataset) if is_planned else cfg.replace_values(plan=None)
            planned_configs |= {(name, item.fingerprint): cfg for item in group}
    return StudyPlan(
        study,
        options,
        configs,
        planned_configs,
        is_planned,
        external_models,
        partitions,
        cross,
        devices,
        store_directory,
    )


def _add_config_weights(study: Study, configs: Mapping[str, Settings]) -> Study:
    """Return ``study`` in which a row without ``weights`` has the ``load_from`` of its config."""
    rows = []
    for row in study.rows:
        load_from = None if row.weights or not row.config else configs[row.name].load_from
        rows.append(row.model_copy(update=dict(weights=resolve_weights(load_from))) if load_from else row)
    return study.model_copy(update=dict(rows=rows))


def _has_unplanned_results(
    output_directory: Path, configs: Mapping[str, Settings], options: Mapping[str, Mapping[str, Any]]
) -> bool:
    """Return whether release 0.2 started this study. All its rows then stay unplanned, and its runs are kept."""
    if not (output_directory / RESULTS_FILE).is_file():
        return False
    stored_rows = [row for row in load_results(output_directory).rows if not row.planned]
    has_match = any(
        cfg.plan
        and compute_digest(row.settings, row.options) == compute_digest(compute_settings_digest(cfg), options[name])
        for (name, cfg), row in product(configs.items(), stored_rows)
    )
    if has_match:
        logger.info(f'{output_directory} was started without planned settings. To plan them, pass another --out.')
    return has_match


def _list_pretrained_models(study: Study, configs: Mapping[str, Settings]) -> list[tuple[str, str]]:
    """Return the row's name and the path of every checkpoint that a row fine-tunes or distills."""
    teachers = {name: resolve_weights(cfg.teacher) for name, cfg in configs.items() if cfg.teacher}
    return [(row.name, path) for row in study.rows for path in (row.weights, teachers.get(row.name)) if path]


def _load_partitions(study: Study, configs: Mapping[str, Settings]) -> list[Partition]:
    data = study.data or _select_default_data(configs)
    if study.folds:
        partitions = build_folds(data, study)
        for partition in partitions:
            logger.info(f'Fold {partition.name}. {describe_dataset(partition.dataset)}')
        return partitions
    dataset = (prepare_dataset if configs else prepare_for_scoring)(
        data, study.format, class_selection=study.class_selection
    )
    logger.info(describe_dataset(dataset))
    for row_name, path in _list_pretrained_models(study, configs):
        _validate_weights_split(row_name, path, dataset, study.format)
    return [Partition.from_dataset(dataset)]


def load_profile_config(config: str, profile: Profile, options: Mapping[str, Any]) -> Settings:
    """Load ``config`` under ``profile``, and apply ``options`` by dotted key. ``paper`` changes no setting."""
    if profile == 'paper':
        return load_config(config, options)
    return load_config(config, _QUICK_PROFILE_OPTIONS | dict(options), 'quick')


def select_shared_machine(configs: Mapping[str, Settings], probes: Mapping[str, ProbeResult]) -> SharedMachine:
    """Return one precision, and the largest micro-batch that fits every row. BatchNorm makes results depend on it.

    Args:
        configs: The settings of the rows to train, by name.
        probes: The results of the rows whose trial step succeeded, by name.
    """
    if not probes:
        raise ConfigError('Every row of the study failed a trial training step. Correct the errors above.')

    def list_auto_rows(setting: str) -> list[str]:
        return [name for name in probes if getattr(configs[name].machine, setting) == 'auto'] or list(probes)

    sizes = {name: probes[name].micro_batch for name in list_auto_rows('micro_batch')}
    limits = [size for name, size in sizes.items() if size < configs[name].batch_size]
    micro_batch = min(limits, default=max(cfg.batch_size for cfg in configs.values()))
    return SharedMachine(precision=probes[list_auto_rows('precision')[0]].precision, micro_batch=micro_batch)


def _select_devices(requested_devices: Sequence[str] | None, configured_device: str) -> list[str]:
    if not requested_devices and configured_device == 'auto':
        return [f'cuda:{index}' for index in range(torch.cuda.device_count())] or [str(select_device('auto'))]
    for name in requested_devices or ():
        if not re.fullmatch(r'cpu|mps|cuda(:\d+)?', name):
            raise ConfigError(f'--devices takes cpu, mps, cuda or cuda:N, got {name!r}.')
    return [str(select_device(name)) for name in requested_devices or [configured_device]]


def _select_default_data(configs: Mapping[str, Settings]) -> str:
    """Return the dataset that the configs name. A real dataset takes precedence over synthetic data."""
    if not configs:
        raise ConfigError('No row has a config that names a dataset. Set data in the study file, or pass --data.')
    cfg_by_data = {cfg.data: cfg for cfg in configs.values()}
    cfg_by_data = {data: cfg for data, cfg in cfg_by_data.items() if not is_generated(data)} or cfg_by_data
    if len(cfg_by_data) > 1:
        raise ConfigError(f'The rows name different datasets ({", ".join(cfg_by_data)}). Select one with --data.')
    ((data, cfg),) = cfg_by_data.items()
    check_default_data(cfg)
    return data


def _validate_weights_split(row_name: str, weights: str, dataset: Dataset, label_format: str | None) -> None:
    """A run inherits the split of its weights or teacher, but a study must evaluate every row on the same images."""
    if not dataset.split_made:
        return
    if not (held_out := get_checkpoint_split(weights, dataset.source, label_format)):
        return
    split_by_image = {name: split for split, names in held_out.items() for name in names}
    if split_by_image != {image.name: image.split for image in dataset.images if image.split != 'train'}:
        raise DataError(
            f'{dataset.source} has changed since the weights of row {row_name!r} ({weights}) were trained on it, '
            'so the study could evaluate them on their training images. Define an explicit split whose val and test '
            'images were not used to train them.'
        )
