"""Confidence intervals for a difference in mAP, with training seeds and evaluated scenes as random effects.

This is the Obuchowski-Rockette analysis of multi-reader, multi-case studies, with seeds as readers and scenes as
cases. The covariance over scenes is a jackknife estimate, so a run stores only one mAP for each scene.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.evaluation.matching import prepare_detections, rank_detections
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections

MAP_METRICS = ('mAP50', 'mAP50_95')
_CONFIDENCE_LEVEL = 0.95
_MAX_JACKKNIFE_GROUPS = 100


def assign_scene_ids(images: Sequence[AnnotatedImage]) -> np.ndarray:
    """Return a scene id for each of ``images``. Near-duplicates are not independent samples, so they share an id."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    index_by_name = {image.name: index for index, image in enumerate(images)}
    duplicate_pairs = ImageScanner(images).find_near_duplicates(list(index_by_name))
    edges = np.array([[index_by_name[name] for name in pair] for pair in duplicate_pairs], dtype=int).reshape(-1, 2)
    graph = coo_array((np.ones(len(edges)), tuple(edges.T)), shape=(len(images),) * 2)
    return connected_components(graph, directed=False)[1]


def compute_jackknife_scores(
    images: Sequence[AnnotatedImage], classes: Sequence[str], predictions: Sequence[Detections], scene_ids: np.ndarray
) -> dict[str, list[float]]:
    """Return the leave-one-scene-out values of each of ``MAP_METRICS``.

    More than 100 scenes are assigned round-robin to 100 groups. If one scene has all boxes, the lists are empty.

    Args:
        images: The ground truth.
        classes: The dataset's class names.
        predictions: The detections of each image.
        scene_ids: (images,), from :func:`assign_scene_ids`.
    """
    group_ids = np.unique(scene_ids, return_inverse=True)[1] % _MAX_JACKKNIFE_GROUPS
    predictions = prepare_detections(images, classes, predictions)
    rankings = rank_detections(images, classes, predictions).values()
    rows = []
    for group_id in range(group_ids.max() + 1):
        mask = group_ids != group_id
        curves = [ranking.compute_precision_curves(mask) for ranking in rankings if ranking.gt_counts[mask].any()]
        if not curves:
            return {metric: [] for metric in MAP_METRICS}
        rows.append(np.mean(curves, axis=(0, 2)))
    mean_aps = np.array(rows)  # (groups, IoU thresholds)
    return {'mAP50': mean_aps[:, 0].round(6).tolist(), 'mAP50_95': mean_aps.mean(axis=1).round(6).tolist()}


@dataclass(frozen=True)
class Difference:
    """The difference in a metric between two models, as a fraction.

    Attributes:
        mean: The mean over the seeds.
        low: The lower bound of the 95% confidence interval; None if there is only one scene.
        high: The upper bound; None if there is only one scene.
        seeds: The number of seeds. With one seed, the interval covers only the variation over scenes.
    """

    mean: float
    low: float | None
    high: float | None
    seeds: int

    @property
    def verdict(self) -> str:
        """``better`` or ``worse`` if the difference is significant; otherwise the reason that it is not."""
        if self.low is None or self.high is None:
            return 'too few scenes'
        if self.low <= 0 <= self.high:
            return 'within noise'
        if self.seeds < 2:
            return 'needs more seeds'
        return 'better' if self.mean > 0 else 'worse'

    def to_text(self) -> str:
        """Format the difference in percentage points, as ``+1.2 (-0.4 to +2.8)``."""
        if self.low is None or self.high is None:
            return f'{100 * self.mean:+.1f}'
        return f'{100 * self.mean:+.1f} ({100 * self.low:+.1f} to {100 * self.high:+.1f})'


def compute_paired_difference(differences: np.ndarray, jackknife_differences: np.ndarray) -> Difference:
    """Return the mean difference between two models, with its 95% confidence interval.

    Args:
        differences: (seeds,), the difference in the metric between the two runs of each seed.
        jackknife_differences: (seeds, scenes), the same difference with each scene left out.
    """
    from scipy.special import stdtrit

    (seed_count, scene_count), mean = jackknife_differences.shape, float(differences.mean())
    if scene_count < 2:
        return Difference(mean, None, None, seed_count)
    centered = jackknife_differences - jackknife_differences.mean(axis=1, keepdims=True)
    covariance = centered @ centered.T * (scene_count - 1) / scene_count
    if seed_count == 1:
        components = [(covariance.item(), scene_count - 1)]  # (variance, degrees of freedom)
    else:
        # The variance over seeds already contains the seed-scene interaction, so only the covariance is added.
        scene_variance = max(0, covariance[~np.eye(seed_count, dtype=bool)].mean())
        components = [(differences.var(ddof=1) / seed_count, seed_count - 1), (scene_variance, scene_count - 1)]
    total_variance = sum(variance for variance, _ in components)
    if total_variance < 1e-18:
        return Difference(mean, mean, mean, seed_count)
    satterthwaite_dof = total_variance**2 / sum(variance**2 / dof for variance, dof in components)
    margin = float(stdtrit(satterthwaite_dof, (1 + _CONFIDENCE_LEVEL) / 2) * np.sqrt(total_variance))
    return Difference(mean, mean - margin, mean + margin, seed_count)
