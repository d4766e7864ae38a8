"""Score what a detector would spray on labeled images.

Coverage and area follow Darbyshire et al., Frontiers in Plant Science 14:1183277 (2023). Travel is along the image
width, and the height is divided into one lane per nozzle. A box activates each lane that it overlaps, for its own
width or one lane width, whichever is larger. In addition to the paper, a lane is closed along a detected protected
plant.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from mmagri.core.errors import ConfigError
from mmagri.evaluation.predictions import predict_images
from mmagri.field.spray.intervals import Intervals, has_overlap, merge_intervals, subtract_intervals
from mmagri.field.targets import Targets
from mmagri.inference.predictor import Predictor
from mmagri.io.tables import format_table
from mmagri.structures.classes import match_classes, normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.detections import Detections
from mmagri.structures.results.spray import SprayScoreRecord, SprayScoresResult

_TABLE_THRESHOLDS = (0.05, 0.1, 0.25, 0.5)
_SEARCH_THRESHOLDS = (np.arange(1000, 0, -1) / 1000).tolist()
_TOLERANCE_PX = 1e-3


def score_spray(
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    detections: Sequence[Detections],
    targets: Targets,
    nozzle_count: int,
    margin: float = 0.0,
) -> SprayScoreRecord:
    """Score one nozzle count at one threshold.

    Args:
        images: The ground truth.
        classes: The class names of the ground truth labels.
        detections: The detections of each image, in original pixels.
        targets: The classes to spray and to protect, with their thresholds.
        nozzle_count: Number of nozzles across an image.
        margin: Padding on every edge of a detection, as a fraction of the image height.
    """
    target_labels = match_classes(targets.target, classes, '--target', 'the data')
    protected_keys = {normalize_class_name(name) for name in targets.protect}
    protected_labels = [label for label, name in enumerate(classes) if normalize_class_name(name) in protected_keys]
    is_covered, is_hit, sprayed_area = [], [], 0.0
    for image, image_detections in zip(images, detections, strict=True):
        lane_width = image.height / nozzle_count
        padded = image_detections.boxes_xyxy + margin * image.height * np.array([-1.0, -1, 1, 1])
        sprayed, protected = (padded[mask] for mask in targets.compute_masks(image_detections))
        centers = (sprayed[:, 0] + sprayed[:, 2]) / 2
        half_lengths = np.maximum(sprayed[:, 2] - sprayed[:, 0], lane_width) / 2
        sprayed[:, 0], sprayed[:, 2] = (centers - half_lengths).clip(0), (centers + half_lengths).clip(max=image.width)
        sprayed_lanes, protected_lanes = (
            _group_by_lane(boxes, lane_width, nozzle_count) for boxes in (sprayed, protected)
        )
        lanes = list(map(subtract_intervals, sprayed_lanes, protected_lanes, strict=True))
        sprayed_area += lane_width * sum(end - start for lane in lanes for start, end in lane)
        for (x1, y1, x2, y2), label in zip(
            image.boxes_xyxy[~image.ignored].tolist(), image.labels[~image.ignored], strict=True
        ):
            box_lanes, left, right = lanes[_get_lane_slice(y1, y2, lane_width)], x1 + _TOLERANCE_PX, x2 - _TOLERANCE_PX
            if label in target_labels:
                is_covered.append(all(any(start <= left and right <= end for start, end in lane) for lane in box_lanes))
            elif label in protected_labels:
                is_hit.append(any(has_overlap(lane, left, right) for lane in box_lanes))
    area_fraction = sprayed_area / sum(image.width * image.height for image in images)
    coverage, protected_hit = (sum(flags) / len(flags) if flags else None for flags in (is_covered, is_hit))
    return SprayScoreRecord(
        nozzles=nozzle_count,
        score=targets.target_score,
        coverage=coverage,
        area_sprayed=area_fraction,
        protected_hit=protected_hit,
        chemical_saved=1 - area_fraction,
    )


def _get_lane_slice(top: float, bottom: float, lane_width: float) -> slice:
    return slice(max(0, int(top // lane_width)), int(-(-bottom // lane_width)))


def _group_by_lane(boxes_xyxy: np.ndarray, lane_width: float, lane_count: int) -> list[Intervals]:
    lanes: list[Intervals] = [[] for _ in range(lane_count)]
    for x1, y1, x2, y2 in boxes_xyxy.tolist():
        for lane in lanes[_get_lane_slice(y1, y2, lane_width)]:
            lane.append((x1, x2))
    return [merge_intervals(lane) for lane in lanes]


def sweep_spray_scores(
    predictor: Predictor,
    dataset: Dataset,
    split: str,
    targets: Targets,
    nozzle_counts: Sequence[int],
    coverage: float,
    margin: float,
) -> SprayScoresResult:
    """Score each nozzle count at several thresholds, and find the highest threshold that attains ``coverage``.

    Args:
        predictor: The model.
        dataset: The labeled images.
        split: The split to score.
        targets: The classes to spray and to protect.
        nozzle_counts: Numbers of nozzles across an image.
        coverage: The required fraction of covered targets.
        margin: Padding on every edge of a detection, as a fraction of the image height.
    """
    if not nozzle_counts or not all(1 <= count <= 1000 for count in nozzle_counts):
        raise ConfigError(f'--nozzles takes counts from 1 to 1000, got {list(nozzle_counts)}.')
    if not 0 < coverage <= 1:
        raise ConfigError(f'--coverage must be a fraction above 0 and at most 1, such as 0.9, got {coverage}.')
    if not 0 <= margin < 1:
        raise ConfigError(f'--margin must be a fraction of the image height below 1, such as 0.05, got {margin}.')
    images, classes = dataset.get_split(split), dataset.classes
    match_classes(targets.target, classes, '--target', 'the data')
    detections = predict_images(predictor, images)

    table_thresholds, table, operating_points = sorted({*_TABLE_THRESHOLDS, targets.target_score}), [], []
    for count in nozzle_counts:
        score_targets = partial(score_spray, images, classes, detections, nozzle_count=count, margin=margin)
        table += [
            score_targets(targets if threshold == targets.target_score else targets.with_target_score(threshold))
            for threshold in table_thresholds
        ]
        operating_points.append(_find_operating_point(score_targets, targets, table_thresholds, coverage))
    return SprayScoresResult(
        data=dataset.source,
        generated=dataset.generated,
        split=split,
        images=len(images),
        leaked_images=dataset.count_leaked_images(images),
        target=list(targets.target),
        protect=list(targets.protect),
        score=targets.target_score,
        tile_size=predictor.info.tile_size,
        margin=margin,
        scores=table,
        wanted_coverage=coverage,
        for_wanted_coverage=operating_points,
    )


def _find_operating_point(
    score_targets: Callable[[Targets], SprayScoreRecord],
    targets: Targets,
    table_thresholds: Sequence[float],
    coverage: float,
) -> SprayScoreRecord:
    """Return the scores at the highest threshold that attains ``coverage``, or else the maximum coverage.

    Coverage is monotonic in the threshold, which permits a binary search, as long as the protected plants are fixed.
    Below the model's threshold they are not, so only the ascending ``table_thresholds`` are tried there.
    """

    @cache
    def score_threshold(threshold: float) -> SprayScoreRecord:
        return score_targets(targets.with_target_score(threshold))

    def compute_coverage(threshold: float) -> float:
        return score_threshold(threshold).coverage or 0

    floor = targets.model_score if targets.protect else 0
    thresholds = [threshold for threshold in _SEARCH_THRESHOLDS if threshold >= floor]
    monotonic_count = max(1, len(thresholds))
    thresholds += [threshold for threshold in reversed(table_thresholds) if threshold < floor]
    best_threshold = max(thresholds[monotonic_count - 1 :], key=compute_coverage)
    max_coverage = compute_coverage(best_threshold)
    del thresholds[thresholds.index(best_threshold) + 1 :]
    index = bisect_left(thresholds, min(coverage, max_coverage), key=compute_coverage)
    return SprayScoreRecord(**score_threshold(thresholds[index]), reached=max_coverage >= coverage)


def format_spray_scores(result: SprayScoresResult) -> str:
    """Format ``result`` as two tables for the console."""
    header = ['nozzles', 'score', 'targets covered', 'area sprayed', 'protected hit', 'chemical saved']

    def format_row(record: SprayScoreRecord) -> list[object]:
        fractions = record.coverage, record.area_sprayed, record.protected_hit, record.chemical_saved
        return [
            record.nozzles,
            f'{record.score:.3f}',
            *('-' if value is None else f'{value:.1%}' for value in fractions),
        ]

    operating_points = [
        [*format_row(record), '' if record.reached else 'maximum coverage'] for record in result.for_wanted_coverage
    ]
    warning = ' The data is generated, so these scores do not apply to real crops.' * result.generated
    return (
        f'Spraying {", ".join(result.target)} in {result.images} images ({result.split}).{warning}\n'
        f'{format_table(header, [format_row(record) for record in result.scores])}\n\n'
        f'The highest threshold that covers {result.wanted_coverage:.0%} of the targets; confirm it on other images:\n'
        f'{format_table([*header, ""], operating_points)}'
    )
