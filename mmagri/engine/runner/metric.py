"""The adapter between MMEngine's evaluation loops and :mod:`mmagri.evaluation`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmengine.evaluator import BaseMetric
from mmyolo.registry import METRICS

from mmagri.annotations.snapshot import load_snapshot
from mmagri.engine.predictor import convert_to_detections
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.structures.detections import Detections

_METRIC_NAMES = 'mAP50', 'mAP50_95', 'precision', 'recall', 'score_threshold'


@METRICS.register_module(name='AgriMetric')
class DetectionMetric(BaseMetric):
    """Scores the detections of whole images against one split.

    Args:
        snapshot: Path of the run's ``labels.json``.
        split: ``val`` or ``test``.
    """

    def __init__(self, snapshot: str, split: str) -> None:
        super().__init__(prefix='')
        dataset = load_snapshot(Path(snapshot))
        self.classes, self.images = dataset.classes, dataset.get_split(split)

    def process(self, data_batch: Any, data_samples: Sequence[dict[str, Any]]) -> None:
        for sample in data_samples:
            self.results.append((sample['img_id'], convert_to_detections(sample['pred_instances'], self.classes)))

    def compute_metrics(self, results: list[tuple[int, Detections]]) -> dict[str, float]:
        detections_by_index = dict(results)
        detections = [detections_by_index[index] for index in range(len(self.images))]
        metrics = evaluate_detections(self.images, self.classes, detections)
        return {name: float(getattr(metrics, name)) for name in _METRIC_NAMES}
