"""The run store: a directory of work dirs that studies share, in which a run is identified by its key."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from mmagri.checkpoint.downloads import resolve_weights
from mmagri.checkpoint.format import resolve_checkpoint_path
from mmagri.config.schema import Settings
from mmagri.core.errors import TrainingError
from mmagri.core.validation import parse_schema
from mmagri.engine.hardware import compute_micro_batch_size
from mmagri.evaluation.predictions import read_predictions
from mmagri.io.files import write_json
from mmagri.io.run_files import read_run_file
from mmagri.labeling.unlabeled import compute_unlabeled_digest
from mmagri.structures.dataset import Dataset
from mmagri.structures.detections import Detections
from mmagri.studies.custom_sources import hash_custom_sources
from mmagri.studies.external_models import ExternalModel
from mmagri.studies.partitions import Partition
from mmagri.studies.results import RunRecord

PREDICTIONS_FILE = 'predictions.json'
_RECORD_FILE = 'study_record.json'
_KEYS_OUTSIDE_DIGEST = ('data', 'default_data', 'machine', 'plan', 'seed', 'visualizer')


def compute_digest(*values: Any) -> str:
    """Return 12 hexadecimal digits that identify JSON-like ``values``. Stored keys depend on this encoding."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=repr).encode()).hexdigest()[:12]


def compute_settings_digest(cfg: Settings) -> str:
    """Return the digest of ``cfg`` without its data, seed, machine settings, plan and visualizer."""
    return compute_digest({key: value for key, value in cfg.to_dict().items() if key not in _KEYS_OUTSIDE_DIGEST})


@dataclass(frozen=True, eq=False)
class StoredTask:
    """Work that leaves a record and predictions in the run store.

    Attributes:
        key: The digest of the inputs that determine its result, whichever row or study requests it.
        work_dir: Its directory in the run store, which may not exist yet.
    """

    key: str
    work_dir: Path

    @property
    def is_ready(self) -> bool:
        """Whether its inputs exist."""
        return True

    def read_record(self) -> RunRecord | None:
        """Return the run's record, or None if the run has not finished."""
        if not (path := self.work_dir / _RECORD_FILE).is_file():
            return None
        return parse_schema(RunRecord, read_run_file(self.work_dir, _RECORD_FILE), path, TrainingError)

    def write_record(self, record: RunRecord) -> None:
        """Store ``record``, which marks the run as finished."""
        write_json(self.work_dir / _RECORD_FILE, record.model_dump())

    def read_detections(self, dataset: Dataset, split: str) -> list[Detections]:
        """Return the finished run's detections for each image in the evaluated ``split`` of ``dataset``."""
        return read_predictions(self.work_dir / PREDICTIONS_FILE, dataset.get_split(split), dataset.classes)


@dataclass(frozen=True, eq=False)
class Run(StoredTask):
    """The training run of one row with one seed.

    Attributes:
        cfg: Its settings, with the data, seed, precision and micro-batch resolved.
        weights: A checkpoint to fine-tune.
        label_format: Selects between several annotation formats in its dataset's directory.
        data_fingerprint: The fingerprint of its dataset.
        source_hashes: The hash of each custom module, by name.
    """

    cfg: Settings
    weights: str | None
    label_format: str | None
    data_fingerprint: str
    source_hashes: dict[str, str]

    @property
    def micro_batch(self) -> int:
        """The number of images in a forward pass."""
        return compute_micro_batch_size(self.cfg.batch_size, int(self.cfg.machine.micro_batch))

    def assign_device(self, device: str, thread_count: int) -> Self:
        """Return a copy that trains on ``device``, with ``thread_count`` threads unless its config sets a count."""
        cfg = self.cfg.replace_values(machine=self.cfg.machine.fill_auto(dict(threads=thread_count)))
        return replace(self, cfg=cfg.replace_machine(device=device))

    def validate_sources(self) -> None:
        """Raise TrainingError if a custom module has changed since ``key`` was computed."""
        if changes := hash_custom_sources(self.cfg).items() ^ self.source_hashes.items():
            raise TrainingError(f'Module {min(changes)[0]} has changed since the study started. Start the study again.')


@dataclass(frozen=True, eq=False)
class EvaluationRun(StoredTask):
    """The evaluation of a finished model, or of a predictions file.

    Attributes:
        source: A row that the study does not train, or the run whose model to evaluate.
        partition: The images to evaluate.
        seed: The seed to record.
        device: The device of a run's model.
    """

    source: ExternalModel | Run
    partition: Partition
    seed: int
    device: str = 'cpu'

    @property
    def trained_by(self) -> Run | None:
        """The run that trains the model, if the study trains it."""
        return self.source if isinstance(self.source, Run) else None

    @property
    def is_ready(self) -> bool:
        """Whether the model exists."""
        return not self.trained_by or self.trained_by.read_record() is not None

    def assign_device(self, device: str, thread_count: int) -> Self:
        """Return a copy that runs on ``device``. Inference does not depend on ``thread_count``."""
        return replace(self, device=device)


def locate_run(
    store_directory: Path, cfg: Settings, weights: str | None, data_fingerprint: str, label_format: str | None = None
) -> Run:
    """Compute a run's key, and find its existing or future work dir.

    Args:
        store_directory: The run store.
        cfg: The settings, with the seed, precision and micro-batch resolved.
        weights: A checkpoint to fine-tune. The key depends on its content, not on its path.
        data_fingerprint: The fingerprint of the dataset.
        label_format: Selects between several annotation formats in the dataset's directory.
    """
    weights_hash = weights and _hash_checkpoint(weights)
    machine = cfg.machine.precision, compute_micro_batch_size(cfg.batch_size, int(cfg.machine.micro_batch))
    key = compute_digest(compute_settings_digest(cfg), data_fingerprint, cfg.seed, machine, weights_hash)
    if source_hashes := hash_custom_sources(cfg):
        key = compute_digest(key, source_hashes)
    if cfg.teacher:
        key = compute_digest(key, _hash_checkpoint(resolve_weights(cfg.teacher)))
    if cfg.unlabeled:
        key = compute_digest(key, compute_unlabeled_digest(cfg.unlabeled))
    work_dir = next(store_directory.glob(f'*-{key}'), store_directory / f'{cfg.name}-seed{cfg.seed}-{key}')
    return Run(key, work_dir, cfg, weights, label_format, data_fingerprint, source_hashes)


def _hash_checkpoint(model: str) -> str:
    return hashlib.sha256(resolve_checkpoint_path(model).read_bytes()).hexdigest()


def locate_evaluation(
    store_directory: Path, source: ExternalModel | Run, partition: Partition, seed: int
) -> EvaluationRun:
    """Compute an evaluation's key, and find its existing or future work dir.

    Args:
        store_directory: The run store.
        source: What to evaluate: a row that the study does not train, or the model of a run.
        partition: The images to evaluate.
        seed: The seed to record.
    """
    source_key = source.key if isinstance(source, Run) else [source.content_hash, source.options]
    key = compute_digest(source_key, partition.fingerprint, partition.split, seed)
    return EvaluationRun(key, store_directory / f'evaluation-{key}', source, partition, seed)
