"""Confidence intervals over the folds of a cross-validation."""

import math
import statistics
from collections.abc import Sequence

from mmagri.evaluation.significance import Difference

_CONFIDENCE_LEVEL = 0.95


class FoldDifference(Difference):
    """A difference whose interval is over folds, and therefore needs two of them."""

    @property
    def verdict(self) -> str:
        """``better`` or ``worse`` if the difference is significant; otherwise the reason that it is not."""
        return 'too few folds' if self.low is None else super().verdict


def compute_fold_interval(values: Sequence[float], fold_count: int) -> tuple[float, float | None, float | None]:
    """Return the mean of ``values`` and the bounds of its 95% interval, which are None for a single value.

    Folds share most of their training images, so their scores are correlated and Student's interval is too narrow.
    The corrected variance (Nadeau and Bengio, 2003) adds the ratio of evaluated to training images, 1 / (k - 1).

    Args:
        values: A score, or a paired difference, of each finished fold.
        fold_count: The number of folds, k.
    """
    from scipy.special import stdtrit

    mean = statistics.fmean(values)
    if len(values) < 2:
        return mean, None, None
    variance = statistics.variance(values) * (1 / len(values) + 1 / (fold_count - 1))
    margin = float(stdtrit(len(values) - 1, (1 + _CONFIDENCE_LEVEL) / 2)) * math.sqrt(variance)
    return mean, mean - margin, mean + margin
