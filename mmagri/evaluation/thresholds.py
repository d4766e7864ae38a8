"""Select a score threshold for each class from validation detections."""

from collections.abc import Mapping, Sequence

import numpy as np

from mmagri.evaluation.matching import RankedDetections
from mmagri.structures.classes import normalize_class_name

_LOGIT_STEP = 0.02
_LOGITS = np.arange(-6.2, 4.6, _LOGIT_STEP)  # scores from 0.002 to 0.99
_SMOOTHING_STD = 0.15  # in logits
_MIN_F1 = 0.1  # below it, a lower threshold would add almost only false positives
_MAX_TOLERANCE = 0.2
_PRIOR_BOX_COUNT = 30  # the number of boxes at which a class's own threshold and the shared one have equal weight


def select_class_threshold(ranking: RankedDetections, shared_threshold: float) -> float:
    """Return the midpoint of the score interval in which a class's smoothed F1 is near its maximum.

    The interval widens as the box count falls, in proportion to the standard error of F1. If it contains
    ``shared_threshold``, the result moves toward that value, the more so the fewer boxes there are.

    Args:
        ranking: The class's matched detections on validation images.
        shared_threshold: The threshold of the best mean F1 over all classes.
    """
    thresholds, box_count = 1 / (1 + np.exp(-_LOGITS)), int(ranking.gt_counts.sum())
    weights = np.exp(-0.5 * ((_LOGITS[:, None] - _LOGITS) / _SMOOTHING_STD) ** 2)
    f1 = weights @ ranking.compute_precision_recall_f1(thresholds)[2] / weights.sum(axis=1)
    best_index = f1.argmax()
    if f1[best_index] < _MIN_F1:
        return shared_threshold
    is_worse = f1 < f1[best_index] * (1 - min(_MAX_TOLERANCE, 0.5 / box_count**0.5))
    interval_ids = is_worse.cumsum()
    lower, upper = thresholds[~is_worse & (interval_ids == interval_ids[best_index])][[0, -1]]
    weight = box_count / (box_count + _PRIOR_BOX_COUNT) if lower <= shared_threshold <= upper else 1
    return round(float(weight * (lower + upper) / 2 + (1 - weight) * shared_threshold), 4)


def resolve_thresholds(
    classes: Sequence[str], score_threshold: float, class_thresholds: Mapping[str, float] | None
) -> dict[str, float]:
    """Return the threshold of each of a dataset's ``classes``.

    Args:
        classes: The dataset's class names.
        score_threshold: The threshold of a class that ``class_thresholds`` lacks.
        class_thresholds: By a model's class names, which may be spelled differently.
    """
    by_key = {normalize_class_name(name): value for name, value in (class_thresholds or {}).items()}
    return {name: by_key.get(normalize_class_name(name), score_threshold) for name in classes}
