"""The progress of a study, and the output files that record it."""

import shutil
from pathlib import Path
from typing import Any, Literal

from mmagri.core.logging import logger
from mmagri.evaluation.error_types import filter_by_score
from mmagri.evaluation.thresholds import resolve_thresholds
from mmagri.io.tables import format_table
from mmagri.reports.document import write_text_file
from mmagri.reports.image_grid import GRID_COLUMN_COUNT, save_comparison, select_example_indices
from mmagri.structures.detections import Detections
from mmagri.studies.partitions import Partition
from mmagri.studies.planner import CrossCell, StudyPlan
from mmagri.studies.report import GRID_FILE, write_report
from mmagri.studies.results import (
    RESULTS_FILE,
    CrossResults,
    CrossScore,
    ExternalSource,
    RunRecord,
    SharedMachine,
    StoredFold,
    StoredResults,
    StoredRow,
    TrainingSetup,
    load_results,
    save_results,
)
from mmagri.studies.run_store import EvaluationRun, Run, compute_digest, compute_settings_digest
from mmagri.studies.schema import Row
from mmagri.studies.scoring import RunScorer, describe_folds

_FOLDS_FILE = 'folds.csv'


class StudyState:
    """The progress of a study, merged from the stored results in ``directory`` and from the run store.

    Attributes:
        previous_results: The stored results, until they are replaced.
        runs: The runs of the main table, by row name and seed.
        scored_runs: The finished ones, by run key, which rows with equal settings share.
        failures: The error message of each run that failed in this call, by run key.
    """

    def __init__(self, plan: StudyPlan, directory: Path) -> None:
        self.plan, self.directory = plan, directory
        has_files = directory.is_file() or any(not path.name.startswith('.') for path in directory.glob('*'))
        self.previous_results = previous = load_results(directory) if has_files else None
        self._scorers = [RunScorer(item.dataset, item.split, plan.study.spray) for item in plan.partitions]
        self._data = describe_folds(plan.partitions, self._scorers) if plan.study.folds else self._scorers[0].data
        self._leak_counts = {
            name: model.count_leaked_images(plan.partitions) for name, model in plan.external_models.items()
        }
        self.machine: SharedMachine | None = None
        self.runs: dict[tuple[str, int], Run | EvaluationRun] = {}
        self.scored_runs = {
            run.key: run
            for run in (previous.runs if previous else ())
            if run.scoring_key == self._get_scorer(run.seed).scoring_key
        }
        self.failures: dict[str, str] = {}
        self._cross_runs: dict[CrossCell, EvaluationRun] = {}
        self._cross_records: dict[str, CrossScore | RunRecord] = {
            score.key: score for score in (previous.cross.scores if previous and previous.cross else ())
        }
        self._grid_detections: dict[str, list[Detections]] = {}

    def _get_scorer(self, seed: int) -> RunScorer:
        return self._scorers[seed % len(self._scorers)]

    def set_machine(self, machine: SharedMachine | None) -> None:
        """Resolve the runs for ``machine``. None omits the trained rows."""
        self.machine, self.runs = machine, self.plan.list_runs(machine)
        self._cross_runs = self.plan.list_cross_evaluations(machine)
        self.collect_finished_runs()

    def collect_finished_runs(self) -> None:
        """Score the runs that have finished in the run store since the last call."""
        for (_, seed), run in self.runs.items():
            if run.key not in self.scored_runs and (record := run.read_record()):
                self.scored_runs[run.key] = self._get_scorer(seed).score_run(run, record)
        for run in self._cross_runs.values():
            if run.key not in self._cross_records and (record := run.read_record()):
                self._cross_records[run.key] = record

    def list_unfinished_runs(self) -> list[tuple[str, str, Run | EvaluationRun]]:
        """Return the row name, a description and the run for all missing results. A run key may occur repeatedly."""
        unfinished_runs: list[tuple[str, str, Run | EvaluationRun]] = []
        for (name, seed), run in self.runs.items():
            if run.key not in self.scored_runs:
                fold_name = self.plan.partitions[seed % len(self.plan.partitions)].name
                unfinished_runs.append((name, f'fold {fold_name}, ' * bool(fold_name) + f'seed {seed}', run))
        for cell, run in self._cross_runs.items():
            if run.key not in self._cross_records:
                description = f'trained on {cell.trained_on}, ' * bool(cell.trained_on) + f'seed {cell.seed}'
                if run.trained_by and not run.is_ready:
                    unfinished_runs.append((cell.row, description, run.trained_by))
                unfinished_runs.append((cell.row, f'{description}, evaluated on {cell.evaluated_on}', run))
        return unfinished_runs

    def build_results(self) -> StoredResults:
        """Return the results so far."""
        study = self.plan.study
        return StoredResults(
            study=study.name,
            title=study.title or study.name,
            profile=study.profile,
            seeds=study.seed_count,
            baseline=study.baseline,
            data=self._data,
            machine=self.machine,
            rows=[self._build_row(row) for row in study.rows],
            claims=study.claims,
            published_on=study.published_on,
            spray=study.spray,
            folds=[_describe_fold(partition) for partition in self.plan.partitions] if study.folds else None,
            cross=self._build_cross_results(),
        )

    def _build_row(self, row: Row) -> StoredRow:
        keys = {seed: run.key for (name, seed), run in self.runs.items() if name == row.name}
        failures = {str(seed): self.failures[key] for seed, key in keys.items() if key in self.failures}
        for cell, run in self._cross_runs.items():
            for key in (run.key, run.trained_by.key) if run.trained_by else (run.key,):
                if cell.row == row.name and key in self.failures and key not in keys.values():
                    origin = f', trained on {cell.trained_on}' * bool(cell.trained_on)
                    target = f', evaluated on {cell.evaluated_on}' * (key == run.key)
                    failures[f'{cell.seed}{origin}{target}'] = self.failures[key]
        return StoredRow(
            name=row.name,
            **self._describe_source(row),
            published=dict(row.published.items()),
            skipped=self.plan.study.profile_settings.skip.get(row.name),
            runs=[self.scored_runs[key] for key in keys.values() if key in self.scored_runs],
            failures=failures,
        )

    def _describe_source(self, row: Row) -> dict[str, Any]:
        if model := self.plan.external_models.get(row.name):
            kind: Literal['model', 'predictions'] = 'model' if row.model else 'predictions'
            external = ExternalSource(kind=kind, leaked_images=self._leak_counts[row.name], warning=model.warning)
            digest = model.content_hash[:12]
            return dict(config=model.path.name, options=row.options, settings=digest, setup=None, external=external)
        requested_cfg, cfg = self.plan.configs[row.name], self.plan.get_planned_config(row.name)
        optimizer = f'{cfg.optimizer["type"]} at {cfg.optimizer.get("lr", "its default rate")}'
        sizes = {key: getattr(cfg, key) for key in ('img_size', 'epochs', 'batch_size', 'tile_size')}
        return dict(
            config=cfg.name,
            options=self.plan.options[row.name],
            settings=compute_settings_digest(requested_cfg),
            planned=True if requested_cfg.plan and self.plan.is_planned else None,
            setup=TrainingSetup(**sizes, optimizer=optimizer),
        )

    def _build_cross_results(self) -> CrossResults | None:
        scores = [
            CrossScore(key=run.key, **cell._asdict(), mAP50=record.mAP50, mAP50_95=record.mAP50_95)
            for cell, run in self._cross_runs.items()
            if (record := self._cross_records.get(run.key))
        ]
        return CrossResults(columns=self.plan.cross.columns, scores=scores) if self.plan.cross else None

    def save_outputs(self) -> Path:
        """Write the results and the report, and return the path of the HTML page."""
        results = self.build_results()
        if self.previous_results:
            self._back_up_superseded_results(self.previous_results, results)
            self.previous_results = None
        save_results(results, self.directory)
        self._save_fold_assignment()
        return write_report(results, self.directory, self._save_grid())

    def _back_up_superseded_results(self, previous_results: StoredResults, results: StoredResults) -> None:
        """Copy the stored results file if it has a run that ``results`` lacks, so that no result is lost."""
        if superseded_keys := previous_results.run_keys - results.run_keys:
            backup_path = self.directory / f'superseded-{compute_digest(previous_results.model_dump())}.json'
            shutil.copyfile(self.directory / RESULTS_FILE, backup_path)
            logger.info(
                f'{len(superseded_keys)} earlier runs have other settings, data, seeds, micro-batches or '
                f'custom modules. They are in {backup_path}.'
            )

    def _save_grid(self) -> list[str]:
        """Draw the detections of each row whose seed 0 has a work dir, and return the names of the drawn images."""
        partition = self.plan.partitions[0]
        images, classes, grid_rows = partition.images, partition.dataset.classes, []
        indices = select_example_indices(images, GRID_COLUMN_COUNT)
        for (name, seed), run in self.runs.items():
            if seed == 0 and (record := run.read_record()):
                if run.key not in self._grid_detections:
                    detections = run.read_detections(partition.dataset, partition.split)
                    thresholds = resolve_thresholds(classes, record.score_threshold, record.class_thresholds)
                    detections = filter_by_score(images, classes, detections, thresholds)
                    self._grid_detections[run.key] = [detections[index] for index in indices]
                grid_rows.append((name, self._grid_detections[run.key]))
        if not grid_rows:
            (self.directory / GRID_FILE).unlink(missing_ok=True)
            return []
        save_comparison(self.directory / GRID_FILE, [images[index] for index in indices], classes, grid_rows)
        return [images[index].name for index in indices]

    def _save_fold_assignment(self) -> None:
        """Write each image's split in every fold, from which others can repeat the cross-validation."""
        if not self.plan.study.folds:
            (self.directory / _FOLDS_FILE).unlink(missing_ok=True)
            return
        splits = {
            item.name: {image.name: image.split for image in item.dataset.images} for item in self.plan.partitions
        }
        fold_by_image = {image.name: item.name for item in self.plan.partitions for image in item.images}
        rows = [
            [name, fold_by_image.get(name, ''), *(split_by_image.get(name, '') for split_by_image in splits.values())]
            for name in sorted(set().union(*splits.values()))
        ]
        header = ['image', 'fold', *(f'split_in_fold_{name}' for name in splits)]
        write_text_file(self.directory / _FOLDS_FILE, format_table(header, rows, 'csv') + '\n')


def _describe_fold(partition: Partition) -> StoredFold:
    counts = {f'{split}_images': len(partition.dataset.get_split(split)) for split in ('train', 'val', 'test')}
    return StoredFold(name=partition.name, groups=list(partition.groups), **counts)
