"""The evaluator: COCO's mAP, and precision and recall at each class's score threshold."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mmagri.core.errors import DataError
from mmagri.evaluation.matching import RankedDetections, count_gt_boxes, prepare_detections, rank_detections
from mmagri.evaluation.thresholds import resolve_thresholds, select_class_threshold
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.results.evaluation import ClassMetrics, DetectionMetrics

METRICS = {'precision': 'P', 'recall': 'R', 'mAP50': 'mAP50', 'mAP50_95': 'mAP50-95'}  # JSON key: column title
AREA_RANGES = {'small': (0, 32**2), 'medium': (32**2, 96**2), 'large': (96**2, np.inf)}  # COCO's, in square pixels
DEFAULT_SCORE_THRESHOLD = 0.25


@dataclass(frozen=True, eq=False)
class ClassEvaluation:
    """The metrics and curves of a class that has ground-truth boxes.

    Attributes:
        precision_curve: (101,), COCO's interpolated precision at IoU 0.5, for recalls from 0 to 1.
        ranking: The class's matched detections.
    """

    precision: float
    recall: float
    mAP50: float
    mAP50_95: float
    precision_curve: np.ndarray
    ranking: RankedDetections


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Metrics from 0 to 1, averaged over the classes that have ground-truth boxes.

    Attributes:
        score_threshold: The score at which precision and recall are measured, for a class without its own.
        class_thresholds: The threshold of every class, by name; None if all use ``score_threshold``.
        images: The ground truth.
        predictions: The detections of each image, from :func:`prepare_detections`.
        gt_counts: The number of ground-truth boxes of every class, by name.
        per_class: The classes that have ground-truth boxes, by name.
    """

    precision: float
    recall: float
    mAP50: float
    mAP50_95: float
    score_threshold: float
    class_thresholds: dict[str, float] | None
    images: Sequence[AnnotatedImage] = field(repr=False)
    predictions: Sequence[Detections] = field(repr=False)
    gt_counts: dict[str, int]
    per_class: dict[str, ClassEvaluation]

    @property
    def thresholds(self) -> dict[str, float]:
        """The score at which each class's precision and recall are measured, by name."""
        return self.class_thresholds or dict.fromkeys(self.gt_counts, self.score_threshold)

    def compute_map_by_size(self) -> dict[str, float | None]:
        """Return the mAP50-95 in each of ``AREA_RANGES``; None for a range without a ground-truth box."""
        maps: dict[str, float | None] = {}
        for size, area_range in AREA_RANGES.items():
            rankings = rank_detections(self.images, list(self.gt_counts), self.predictions, area_range).values()
            precisions = [ranking.compute_precision_curves().mean() for ranking in rankings]
            maps[size] = round(float(np.mean(precisions)), 12) if precisions else None
        return maps

    def select_class_thresholds(self) -> dict[str, float]:
        """Return a threshold for each class. The images must be validation images, and ``score_threshold`` theirs."""
        thresholds = dict.fromkeys(self.gt_counts, self.score_threshold)
        if len(self.per_class) == 1:  # the shared threshold is already that class's own
            return thresholds
        return thresholds | {
            name: select_class_threshold(item.ranking, self.score_threshold) for name, item in self.per_class.items()
        }

    def to_result(self) -> DetectionMetrics:
        """Return the JSON-serializable metrics, without the curves."""
        per_class = {
            name: ClassMetrics(labels=count, **{key: getattr(self.per_class.get(name), key, None) for key in METRICS})
            for name, count in self.gt_counts.items()
        }
        map_by_size = self.compute_map_by_size()
        return DetectionMetrics(
            **{key: getattr(self, key) for key in (*METRICS, 'score_threshold')},
            mAP50_95_small=map_by_size['small'],
            mAP50_95_medium=map_by_size['medium'],
            mAP50_95_large=map_by_size['large'],
            class_thresholds=self.class_thresholds,
            images=len(self.images),
            labels=sum(self.gt_counts.values()),
            per_class=per_class,
        )


def evaluate_detections(
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    predictions: Sequence[Detections],
    score_threshold: float | None = None,
    class_thresholds: Mapping[str, float] | None = None,
) -> Evaluation:
    """Evaluate detections on whole images.

    An ignored box is a COCO crowd region: it is never a false negative, and a detection in it is not a false positive.

    Args:
        images: The ground truth.
        classes: The dataset's class names. Detections are matched to them by name.
        predictions: The detections of each image, in image pixels, down to the lowest available score.
        score_threshold: For precision and recall. None selects the threshold that maximizes the mean F1 on ``images``,
            which must then not be test images.
        class_thresholds: By class name, the thresholds that replace ``score_threshold``.

    Raises:
        DataError: If there is no ground-truth box, or there are boxes of a class that the model lacks.
    """
    gt_counts = count_gt_boxes(images, len(classes)).sum(axis=0)
    if not gt_counts.any():
        raise DataError(f'The {len(images)} images to evaluate have no ground-truth boxes. Select another --split.')
    predictions = prepare_detections(images, classes, predictions)
    rankings = rank_detections(images, classes, predictions)
    if score_threshold is None:
        score_threshold = _find_best_f1_threshold(list(rankings.values()))
    thresholds, per_class = resolve_thresholds(classes, score_threshold, class_thresholds), {}
    for label, ranking in rankings.items():
        precision, recall, _ = ranking.compute_precision_recall_f1(np.array([thresholds[classes[label]]]))[
            :, 0
        ].tolist()
        curves = ranking.compute_precision_curves()
        per_class[classes[label]] = ClassEvaluation(
            precision, recall, float(curves[0].mean()), float(curves.mean()), curves[0], ranking
        )
    return Evaluation(
        **{key: round(float(np.mean([getattr(item, key) for item in per_class.values()])), 12) for key in METRICS},
        score_threshold=score_threshold,
        class_thresholds=thresholds if class_thresholds else None,
        images=images,
        predictions=predictions,
        gt_counts=dict(zip(classes, gt_counts.tolist(), strict=True)),
        per_class=per_class,
    )


def _find_best_f1_threshold(rankings: Sequence[RankedDetections]) -> float:
    """Return the midpoint of the score interval with the highest mean F1, so that rounding changes no detection."""
    candidates = np.unique(np.concatenate([ranking.scores[ranking.is_true_positive[0]] for ranking in rankings]))[::-1]
    if not len(candidates):  # without a true positive, F1 is 0 at every threshold
        return DEFAULT_SCORE_THRESHOLD
    f1_sums = np.sum([ranking.compute_precision_recall_f1(candidates)[2] for ranking in rankings], axis=0)
    best_score = candidates[f1_sums.argmax()]
    next_score = max(ranking.scores[ranking.scores < best_score].max(initial=0) for ranking in rankings)
    return float(best_score + next_score) / 2
