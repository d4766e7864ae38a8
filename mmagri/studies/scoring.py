"""The scores that a study computes from a finished run's detections: jackknife values and spray scores."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mmagri.checkpoint.format import load_checkpoint
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.evaluation.significance import assign_scene_ids, compute_jackknife_scores
from mmagri.evaluation.thresholds import resolve_thresholds
from mmagri.field.spray.scores import score_spray
from mmagri.field.targets import Targets
from mmagri.reports.run_report import list_dataset_warnings
from mmagri.structures.dataset import Dataset
from mmagri.studies.folds import list_fold_warnings
from mmagri.studies.partitions import Partition
from mmagri.studies.results import SPRAY_SCORES, EvaluationData, RunRecord, ScoredRun
from mmagri.studies.run_store import EvaluationRun, Run, compute_digest
from mmagri.studies.schema import SpraySettings


class RunScorer:
    """Scores runs on ``split`` of ``dataset``. The class names in ``spray`` are validated on construction.

    Attributes:
        images: The evaluated images.
        scoring_key: The digest of the scenes and of ``spray``. If it changes, runs are rescored but not retrained.
        data: The description of the split that is stored with the results.
    """

    def __init__(self, dataset: Dataset, split: str, spray: SpraySettings | None) -> None:
        self._dataset, self._spray, self.images = dataset, spray, dataset.get_split(split)
        if spray:
            target, protect = ([str(name) for name in names or ()] for names in (spray.target, spray.protect))
            self._targets = Targets.from_names(target, protect, dataset.classes, threshold=1, owner='the data')
        self._scene_ids = assign_scene_ids(self.images)
        self.scoring_key = compute_digest(self._scene_ids.tolist(), spray and spray.model_dump())
        self.data = EvaluationData(
            name='/'.join(Path(dataset.source).parts[-2:]),  # results are published, so omit the user's directories
            split=split,
            images=len(self.images),
            scenes=len(set(self._scene_ids)),
            caveats=list_dataset_warnings(dataset, split),
        )

    def score_run(self, run: Run | EvaluationRun, record: RunRecord) -> ScoredRun:
        """Return the ``record`` of the finished ``run`` with its jackknife values and spray scores."""
        classes, detections = self._dataset.classes, run.read_detections(self._dataset, self.data.split)
        has_test_threshold = isinstance(run, Run) and self.data.split == 'test'
        threshold = load_checkpoint(run.work_dir).info.score_threshold if has_test_threshold else None
        if threshold not in (None, record.score_threshold):  # release 0.2.0 selected it on the test split
            evaluation = evaluate_detections(self.images, classes, detections, threshold)
            scores = {key: round(getattr(evaluation, key), 6) for key in ('precision', 'recall')}
            record = record.model_copy(update=scores | {'score_threshold': threshold})
        values = dict(record)
        if self._spray:
            thresholds = resolve_thresholds(classes, record.score_threshold, record.class_thresholds)
            targets = Targets.from_names(self._targets.target, self._targets.protect, classes, thresholds)
            scores = score_spray(self.images, classes, detections, targets, self._spray.nozzles)
            values |= {key: round(float(scores[key]), 6) for key in SPRAY_SCORES if scores[key] is not None}
        left_out = compute_jackknife_scores(self.images, classes, detections, self._scene_ids)
        return ScoredRun(**values, scoring_key=self.scoring_key, left_out=left_out)


def describe_folds(partitions: Sequence[Partition], scorers: Sequence[RunScorer]) -> EvaluationData:
    """Describe the evaluated images of all folds together. ``scorers`` has one item for each of ``partitions``."""
    pooled_dataset = replace(
        partitions[0].dataset,
        images=tuple(image for partition in partitions for image in partition.images),
        leaked_images=tuple(name for partition in partitions for name in partition.dataset.leaked_images),
    )
    return EvaluationData(
        name=scorers[0].data.name,
        split='test',
        images=len(pooled_dataset.images),
        scenes=sum(scorer.data.scenes for scorer in scorers),
        caveats=list_dataset_warnings(pooled_dataset, 'test') + list_fold_warnings(partitions),
    )
