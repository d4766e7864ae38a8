"""``results.json``, from which a study's tables and curves are built. It takes a few kilobytes for each run."""

import json
import statistics
from collections import defaultdict
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from mmagri.core.errors import ConfigError
from mmagri.core.validation import Schema, parse_schema
from mmagri.evaluation.significance import Difference, compute_paired_difference
from mmagri.io.files import write_json
from mmagri.studies.fold_statistics import FoldDifference, compute_fold_interval
from mmagri.studies.schema import OMITTED_IF_NONE, Claim, Profile, SpraySettings

FORMAT_VERSION = 2  # version 1 has no folds, cross-dataset scores, untrained rows, plans or class thresholds
RESULTS_FILE = 'results.json'
SPRAY_SCORES = {'coverage': 'Targets covered', 'area_sprayed': 'Area sprayed', 'protected_hit': 'Protected hit'}


class Curves(Schema):
    """The validation metrics of each validated epoch."""

    epoch: list[int]
    mAP50: list[float]
    mAP50_95: list[float]


class RunRecord(Schema):
    """A finished run, as its work dir stores it. ``StudyRow`` describes the scores and costs.

    The curves and costs are None for a row that the study does not train.

    Attributes:
        key: The run key.
        seed: With k folds, seed s is evaluated on fold s mod k.
        score_threshold: The detection score at which precision, recall and the spray scores are measured.
        class_thresholds: By class name, the thresholds that replace it for precision and recall.
        hardware: The device and thread count of training and of the frame rate.
    """

    key: str
    seed: int
    precision: float
    recall: float
    mAP50: float
    mAP50_95: float
    curves: Curves | None = None
    score_threshold: float
    class_thresholds: Annotated[dict[str, float] | None, OMITTED_IF_NONE] = None
    params: int | None = None
    gflops: float | None = None
    size_mb: float | None = None
    memory_gb: float | None = None
    seconds: float | None = None
    hardware: str | None = None


class ScoredRun(RunRecord):
    """A run's record, with the values that a study can recompute without training.

    Attributes:
        scoring_key: The digest of the scenes and spray settings that ``left_out`` and the spray scores depend on.
        left_out: By metric, its jackknife value with each scene left out.
        fps: None until it is measured.
    """

    coverage: Annotated[float | None, OMITTED_IF_NONE] = None
    area_sprayed: Annotated[float | None, OMITTED_IF_NONE] = None
    protected_hit: Annotated[float | None, OMITTED_IF_NONE] = None
    scoring_key: str
    left_out: dict[str, list[float]]
    fps: float | None = None


class TrainingSetup(Schema):
    """The main settings of a row. ``optimizer`` describes the type and the learning rate."""

    img_size: int
    epochs: int
    batch_size: int
    optimizer: str
    tile_size: Annotated[int | None, OMITTED_IF_NONE] = None


class ExternalSource(Schema):
    """The origin of a row that the study does not train.

    Attributes:
        kind: Whether the study ran a model, or read its predictions.
        leaked_images: The number of evaluated images that trained the model; None if its training data is unknown.
        warning: The reason that its scores may be too low, if any.
    """

    kind: Literal['model', 'predictions']
    leaked_images: int | None
    warning: str | None = None


class StoredRow(Schema):
    """One row and its runs.

    Attributes:
        config: The name of its config, or the file name of its model or predictions.
        options: The settings that the study applied over the config and the profile.
        settings: The digest of the resulting settings, which reveals a later change to the config.
        planned: Set if the study resolved the config's ``auto`` values from the data. ``settings`` precedes that.
        setup: None if ``external`` is set.
        external: Set if the study does not train the row.
        published: The paper's scores, in percent.
        skipped: The reason that the profile skips the row, if it does.
        runs: The finished runs, by ascending seed.
        failures: The error message of each failed run, by seed.
    """

    name: str
    config: str
    options: dict[str, Any]
    settings: str
    planned: Annotated[bool | None, OMITTED_IF_NONE] = None
    setup: TrainingSetup | None
    external: Annotated[ExternalSource | None, OMITTED_IF_NONE] = None
    published: dict[str, float]
    skipped: str | None
    runs: list[ScoredRun]
    failures: dict[str, str]

    def get_values(self, key: str) -> list[float]:
        """Return the field ``key`` of every finished run that has a value for it."""
        return [value for run in self.runs if (value := getattr(run, key)) is not None]


class EvaluationData(Schema):
    """The evaluated split: its dataset's ``name``, its image and scene counts, and the warnings about it."""

    name: str
    split: str
    images: int
    scenes: int
    caveats: list[str]


class StoredFold(Schema):
    """One fold: its ``name``, the ``groups`` that it evaluates, and the image count of each split."""

    name: str
    groups: list[str]
    train_images: int
    val_images: int
    test_images: int


class CrossColumn(Schema):
    """One evaluated dataset of the cross-dataset table.

    Attributes:
        images: The number of evaluated images.
        classes: The evaluated classes, which every training dataset has.
        omitted_classes: Its other classes that have boxes.
        excluded_images: The number of images left out because another dataset trains on a near-duplicate.
        caveats: The warnings about its evaluated images.
    """

    name: str
    split: str
    images: int
    classes: list[str]
    omitted_classes: list[str]
    excluded_images: int
    caveats: list[str]


class CrossScore(Schema):
    """The scores of one run on one dataset. ``trained_on`` is None for a row that the study does not train."""

    key: str
    row: str
    trained_on: str | None
    evaluated_on: str
    seed: int
    mAP50: float
    mAP50_95: float


class CrossResults(Schema):
    """The cross-dataset table: its ``columns``, and its finished ``scores``."""

    columns: list[CrossColumn]
    scores: list[CrossScore]


class SharedMachine(Schema):
    """The machine settings that change a run's result, and that all rows therefore share."""

    precision: str
    micro_batch: int


class StoredResults(Schema):
    """A study's results under one profile on one dataset.

    Attributes:
        study: The study's name.
        seeds: The requested number of runs of each row, on each fold.
        machine: None, stored as ``{}``, until a run is planned.
        folds: None without cross-validation.
        cross: None without ``cross_data``.
    """

    study: str
    title: str
    profile: Profile
    seeds: int
    baseline: str
    data: EvaluationData
    machine: Annotated[
        SharedMachine | None,
        BeforeValidator(lambda machine: machine or None),
        PlainSerializer(lambda machine: dict(machine or {})),
    ]
    rows: list[StoredRow]
    claims: list[Claim]
    published_on: str | None
    spray: SpraySettings | None
    folds: Annotated[list[StoredFold] | None, OMITTED_IF_NONE] = None
    cross: Annotated[CrossResults | None, OMITTED_IF_NONE] = None

    @property
    def runs(self) -> list[ScoredRun]:
        """The finished runs of all rows."""
        return [run for row in self.rows for run in row.runs]

    @property
    def run_keys(self) -> set[str]:
        """The keys of the finished runs, including those of the cross-dataset table."""
        return {run.key for run in self.runs} | {score.key for score in (self.cross.scores if self.cross else ())}

    @property
    def fold_count(self) -> int:
        """The number of folds, which is 1 without cross-validation."""
        return len(self.folds) if self.folds else 1

    def count_expected_runs(self, row: StoredRow) -> int:
        """Return the number of runs that complete ``row``."""
        return self.fold_count * (1 if row.external else self.seeds)

    def compute_fold_means(self, row: StoredRow, key: str) -> dict[int, float]:
        """Return the mean of the field ``key`` over the seeds, by the index of each fold that has a value."""
        values_by_fold = defaultdict(list)
        for run in row.runs:
            if (value := getattr(run, key)) is not None:
                values_by_fold[run.seed % self.fold_count].append(value)
        return {index: statistics.fmean(values) for index, values in sorted(values_by_fold.items())}

    def list_samples(self, row: StoredRow, key: str) -> list[float]:
        """Return the values of the field ``key`` that a table averages: one for each fold, or else for each seed."""
        return list(self.compute_fold_means(row, key).values()) if self.folds else row.get_values(key)

    def get_row(self, name: str) -> StoredRow:
        """Return the row called ``name``."""
        return next(row for row in self.rows if row.name == name)

    def compute_difference(self, name: str, reference_name: str, metric: str) -> Difference | None:
        """Return the ``metric`` of row ``name`` minus that of ``reference_name``; None without a common run.

        A row that the study does not train is paired with every seed of the other row. It counts as one seed, because
        the interval cannot cover the variation of its own training.
        """
        row, reference_row = self.get_row(name), self.get_row(reference_name)
        is_external = row.external or reference_row.external
        pairs = [
            (run, reference)
            for run, reference in product(row.runs, reference_row.runs)
            if run.seed == reference.seed or (is_external and (run.seed - reference.seed) % self.fold_count == 0)
        ]
        if not pairs:
            return None
        difference = self._compare_folds(pairs, metric) if self.folds else self._compare_seeds(pairs, metric)
        return replace(difference, seeds=1) if is_external else difference

    def _compare_folds(self, pairs: list[tuple[ScoredRun, ScoredRun]], metric: str) -> Difference:
        differences_by_fold = defaultdict(list)
        for run, reference in pairs:
            differences_by_fold[run.seed % self.fold_count].append(getattr(run, metric) - getattr(reference, metric))
        fold_means = [statistics.fmean(differences) for differences in differences_by_fold.values()]
        return FoldDifference(*compute_fold_interval(fold_means, self.fold_count), len(pairs))

    @staticmethod
    def _compare_seeds(pairs: list[tuple[ScoredRun, ScoredRun]], metric: str) -> Difference:
        return compute_paired_difference(
            np.array([getattr(run, metric) - getattr(reference, metric) for run, reference in pairs]),
            np.array([np.subtract(run.left_out[metric], reference.left_out[metric]) for run, reference in pairs]),
        )


def save_results(results: StoredResults, directory: Path) -> None:
    """Write ``results`` to ``results.json`` in ``directory``, with the lowest format version that holds them."""
    has_new_keys = any(row.external or row.planned or row.get_values('class_thresholds') for row in results.rows)
    version = FORMAT_VERSION if results.folds or results.cross or has_new_keys else 1
    write_json(directory / RESULTS_FILE, {'study_format_version': version} | results.model_dump())


def load_results(directory: Path) -> StoredResults:
    """Read and validate ``results.json`` in ``directory``."""
    path = directory / RESULTS_FILE
    try:
        values = json.loads(path.read_bytes())
        if (version := values.pop('study_format_version')) > FORMAT_VERSION:
            raise ConfigError(f'{path} has format version {version}, above {FORMAT_VERSION}. Upgrade mmagri.')
    except (FileNotFoundError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise ConfigError(f"{directory} is not empty and has no study's {RESULTS_FILE}. Pass another --out.") from error
    return parse_schema(StoredResults, values, path)
