"""Estimate the probability that each box of a dataset is wrong, and that each unlabeled detection is an object.

The model's own errors are measured on the same labels, most of which are right: how often a detection of some score is
an object, how often its class is right, and how far its edges are off. A disagreement is suspicious to the degree that
a label error explains it better than a model error. Belief propagation (Williams and Lau, 2014) matches boxes with
candidates, so that one plant does not vouch for two boxes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.labeling.candidates import MIN_SCORE, Candidates, find_intersections, pad_boxes
from mmagri.structures.boxes import box_area
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.results.datasets import SuspectedError

_ERROR_PRIOR, _MISSING_PRIOR = 0.02, 0.03  # of each kind, per box
_MATCH_IOU, _DETECTED_IOU, _MIN_IOU = 0.45, 0.3, 0.1
_MAX_LOOSE_IOU = 0.65  # a soft limit: a box that is closer to its object is not worth correcting
# How an edge of a wrong box is off, in fractions of the box size: (weight, mean outward offset, scale).
_LOOSE_COMPONENTS = np.array([(0.4, 0.15, 0.1), (0.45, 0.0, 0.22), (0.15, -0.15, 0.1)])
_UNRELATED_DENSITY = 0.02  # of the edge offsets between a box and a candidate that are different objects
_BORDER_DENSITY = 3.0  # of an edge that lies on the image border in both boxes, whether the box is tight or loose
_MIN_MISSING_PROBABILITY = 0.01
_OUTWARD = np.array([-1, -1, 1, 1])
_PRIOR_STRENGTH = 1.0


@dataclass(frozen=True, eq=False)
class _Pairs:
    """The boxes and candidates of a whole dataset that overlap. Each array has one row per pair."""

    box_indices: np.ndarray
    candidate_indices: np.ndarray
    ious: np.ndarray
    offsets: np.ndarray  # (P, 4): how far each edge of the box lies outside the candidate's, in fractions of their size
    inverse_sizes: np.ndarray  # (P, 4): one network pixel in the same unit
    is_informative: np.ndarray  # (P, 4): False where both edges are on the image border


def rank_label_errors(
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    candidates: Sequence[Candidates],
    pixel_sizes: Sequence[float],
) -> list[SuspectedError]:
    """Return every box that is not ignored, and every plausible missing box, in descending order of error probability.

    Args:
        images: Images whose boxes are all of ``classes``.
        classes: The classes that ``labels`` and ``class_scores`` index.
        candidates: Those of each image.
        pixel_sizes: For each image, the size of one network input pixel in image pixels.
    """
    box_images = np.repeat(np.arange(len(images)), [len(image.labels) for image in images])
    candidate_images = np.repeat(np.arange(len(images)), list(map(len, candidates)))
    boxes, labels, ignored = (
        np.concatenate([getattr(image, name) for image in images]) for name in ('boxes_xyxy', 'labels', 'ignored')
    )
    fused = Candidates(*map(np.concatenate, zip(*(vars(item).values() for item in candidates), strict=True)))
    pairs = _find_pairs(images, candidates, pixel_sizes)
    box_indices, candidate_indices = pairs.box_indices, pairs.candidate_indices
    scores = fused.class_scores.max(axis=1)
    matches = _match_greedily(pairs, scores)
    object_odds = _estimate_object_odds(fused, candidate_images, candidate_indices[matches])
    matches = matches[~ignored[box_indices[matches]]]
    class_probabilities = _estimate_class_probabilities(fused, candidate_indices[matches], labels[box_indices[matches]])
    tight_densities, loose_densities = _estimate_edge_densities(pairs, matches)
    own_class = np.where(ignored[box_indices], 1, class_probabilities[candidate_indices, labels[box_indices]])
    other_class = (1 - own_class) / max(len(classes) - 1, 1) ** 0.5
    # The weight of each explanation of a pair, relative to an unrelated box and candidate.
    weights = np.stack([tight_densities * own_class, tight_densities * other_class, loose_densities * own_class])
    weights *= np.array([1, _ERROR_PRIOR, _ERROR_PRIOR])[:, None] / _UNRELATED_DENSITY
    missing_odds = object_odds * _MISSING_PRIOR
    weights *= (object_odds / (1 + missing_odds))[candidate_indices]
    is_detected = np.isin(np.arange(len(labels)), box_indices[pairs.ious >= _DETECTED_IOU])
    undetected_rates = _estimate_undetected_rates(labels[~ignored], labels[~ignored & ~is_detected], len(classes))
    unmatched_weights = _ERROR_PRIOR + undetected_rates[labels]
    marginals, unmatched_boxes, unmatched_candidates = _propagate_beliefs(
        pairs, weights.sum(axis=0) / unmatched_weights[box_indices], len(labels), len(fused)
    )
    pair_probabilities = weights[1:] * marginals / np.maximum(weights.sum(axis=0), 1e-300)
    probabilities = np.stack(
        [
            *(np.bincount(box_indices, values, len(labels)) for values in pair_probabilities),
            unmatched_boxes * _ERROR_PRIOR / unmatched_weights,
        ]
    )
    best_candidates = dict(np.column_stack([box_indices, candidate_indices])[np.argsort(marginals)].tolist())
    errors = []
    for index in np.flatnonzero(~ignored).tolist():
        kind = ('wrong_class', 'loose', 'spurious')[probabilities[:, index].argmax()]
        suggested_class = suggested_box = None
        if kind == 'loose':
            suggested_box = _round_box(fused.boxes_xyxy[best_candidates[index]])
        if kind == 'wrong_class':
            ranking = np.argsort(-class_probabilities[best_candidates[index]])
            suggested_class = classes[ranking[ranking != labels[index]][0]]
        errors.append(
            SuspectedError(
                file=images[box_images[index]].name,
                kind=kind,
                score=float(probabilities[:, index].sum()),
                class_=classes[labels[index]],
                box_xyxy=_round_box(boxes[index]),
                suggested_class=suggested_class,
                suggested_box_xyxy=suggested_box,
            )
        )
    missing_probabilities = unmatched_candidates * missing_odds / (1 + missing_odds)
    for index in np.flatnonzero(missing_probabilities >= _MIN_MISSING_PROBABILITY).tolist():
        image, label = images[candidate_images[index]], class_probabilities[index].argmax()
        box = fused.boxes_xyxy[index : index + 1]
        is_in_crowd = find_intersections(box, image.boxes_xyxy[image.ignored])[2].sum() > box_area(box)[0] / 2
        if image.get_labeled_mask(classes)[label] and not is_in_crowd:
            errors.append(
                SuspectedError(
                    file=image.name,
                    kind='missing',
                    score=float(missing_probabilities[index]),
                    class_=classes[label],
                    box_xyxy=_round_box(box[0]),
                )
            )
    return sorted(errors, key=lambda error: -error.score)


def _round_box(box_xyxy: np.ndarray) -> list[float]:
    return box_xyxy.astype(float).round(2).tolist()


def _find_pairs(
    images: Sequence[AnnotatedImage], candidates: Sequence[Candidates], pixel_sizes: Sequence[float]
) -> _Pairs:
    columns, box_count, candidate_count = [], 0, 0
    for image, image_candidates, pixel_size in zip(images, candidates, pixel_sizes, strict=True):
        boxes, others = (pad_boxes(item.boxes_xyxy, pixel_size) for item in (image, image_candidates))
        rows, other_rows, intersections = find_intersections(boxes, others)
        ious = intersections / (box_area(boxes)[rows] + box_area(others)[other_rows] - intersections)
        rows, other_rows, ious = (array[ious >= _MIN_IOU] for array in (rows, other_rows, ious))
        boxes, others = image.boxes_xyxy[rows], image_candidates.boxes_xyxy[other_rows]
        sizes = np.tile(boxes[:, 2:] - boxes[:, :2] + others[:, 2:] - others[:, :2], 2) / 2
        border = np.array([0, 0, image.width, image.height])
        is_informative = np.maximum(np.abs(boxes - border), np.abs(others - border)) > 2 * pixel_size
        offsets = (boxes - others) * _OUTWARD / sizes
        columns.append(
            (rows + box_count, other_rows + candidate_count, ious, offsets, pixel_size / sizes, is_informative)
        )
        box_count, candidate_count = box_count + len(image.labels), candidate_count + len(image_candidates)
    return _Pairs(*map(np.concatenate, zip(*columns, strict=True)))


def _match_greedily(pairs: _Pairs, scores: np.ndarray) -> np.ndarray:
    """Return the indices of the pairs of a one-to-one matching, from which the model's errors are measured."""
    order = np.argsort(-pairs.ious * scores[pairs.candidate_indices], kind='stable')
    matches, matched_boxes, matched_candidates = [], set(), set()
    for index in order[pairs.ious[order] >= _MATCH_IOU].tolist():
        box, candidate = int(pairs.box_indices[index]), int(pairs.candidate_indices[index])
        if box not in matched_boxes and candidate not in matched_candidates:
            matches.append(index)
            matched_boxes.add(box)
            matched_candidates.add(candidate)
    return np.array(matches, int)


def _fit_with_prior(
    compute_gradient: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], prior: np.ndarray
) -> np.ndarray:
    """Minimize a convex loss plus a quadratic pull toward ``prior``, which decides if there are few labels."""
    parameters = prior.astype(float)
    for _ in range(30):
        gradient, hessian = compute_gradient(parameters)
        step = np.linalg.solve(
            hessian + _PRIOR_STRENGTH * np.eye(len(prior)), gradient + _PRIOR_STRENGTH * (parameters - prior)
        )
        parameters -= step / max(1, np.abs(step).max() * 2)
        if np.abs(step).max() < 1e-3:
            break
    return parameters


def _estimate_object_odds(candidates: Candidates, image_indices: np.ndarray, matched_indices: np.ndarray) -> np.ndarray:
    """Return the (N,) odds that each candidate is an object, by logistic regression of the matches."""
    scores = candidates.class_scores.sum(axis=1).clip(max=0.95)
    top_scores = np.zeros(image_indices.max(initial=0) + 1)
    np.maximum.at(top_scores, image_indices, scores)
    # Scores drop together in a difficult image, so the ratio to its best score is informative too.
    ratios = scores / top_scores[image_indices]
    features = np.column_stack([np.ones(len(scores)), np.log(scores / (1 - scores)), candidates.occlusions, 2 * ratios])
    targets = np.bincount(matched_indices, minlength=len(scores))

    def compute_gradient(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = 1 / (1 + np.exp(-features @ parameters))
        return features.T @ (probabilities - targets), features.T * (probabilities * (1 - probabilities)) @ features

    return np.exp(features @ _fit_with_prior(compute_gradient, np.array([2, 1.5, -2, 0])))


def _estimate_class_probabilities(
    candidates: Candidates, matched_indices: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Return the (N, C) class probabilities, with a temperature and class biases that are fitted to ``labels``."""
    logits = np.log(candidates.class_scores + MIN_SCORE)
    matched_logits, class_count = logits[matched_indices], logits.shape[1]

    def compute_probabilities(values: np.ndarray, parameters: np.ndarray) -> np.ndarray:
        weights = np.exp(values * parameters[0] + parameters[1:])
        return weights / weights.sum(axis=1, keepdims=True)

    def compute_gradient(parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        probabilities = compute_probabilities(matched_logits, parameters)
        centered = matched_logits - (probabilities * matched_logits).sum(axis=1, keepdims=True)
        residuals = probabilities - np.eye(class_count)[labels]
        hessian = np.zeros((1 + class_count,) * 2)
        hessian[0, 0] = (probabilities * centered**2).sum()
        hessian[0, 1:] = hessian[1:, 0] = (probabilities * centered).sum(axis=0)
        hessian[1:, 1:] = np.diag(probabilities.sum(axis=0)) - probabilities.T @ probabilities
        return np.append((residuals * matched_logits).sum(), residuals.sum(axis=0)), hessian

    parameters = _fit_with_prior(compute_gradient, np.append(1.5, np.zeros(class_count)))
    return compute_probabilities(logits, parameters)


def _estimate_edge_densities(pairs: _Pairs, matches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (P,) density of the edge offsets of each pair, if its box is tight and if it is loose."""
    is_sample = pairs.is_informative[matches]
    offsets, inverse_sizes = pairs.offsets[matches][is_sample], pairs.inverse_sizes[matches][is_sample]
    bias = np.median(np.append(offsets, np.zeros(10)))

    def compute_log_density(errors: np.ndarray, scales: np.ndarray) -> np.ndarray:
        """Student's t with two degrees of freedom: one edge is often far off, at a leaf that only one box has."""
        return -1.5 * np.log(2 + (errors / scales) ** 2) - np.log(scales)

    # The noise has a part that is proportional to the box, and a part in pixels that dominates in tiny boxes.
    step = 1 + len(offsets) // 20_000
    offsets, inverse_sizes = np.append(offsets[::step] - bias, [0.05] * 8), np.append(inverse_sizes[::step], [0.03] * 8)
    relative_noise, noise_px = max(
        ((relative, pixels) for relative in np.geomspace(0.01, 0.16, 13) for pixels in np.geomspace(0.125, 4, 11)),
        key=lambda noise: compute_log_density(offsets, np.hypot(noise[0], noise[1] * inverse_sizes)).sum(),
    )
    errors, scales = pairs.offsets - bias, np.hypot(relative_noise, noise_px * pairs.inverse_sizes)
    tight = np.exp(compute_log_density(errors, scales).sum(axis=1, where=pairs.is_informative))
    loose = np.zeros(len(errors))
    for weight, mean, deviation in _LOOSE_COMPONENTS:
        loose += weight * np.exp(
            compute_log_density(errors - mean, np.hypot(deviation, scales)).sum(axis=1, where=pairs.is_informative)
        )
    border_factor = _BORDER_DENSITY ** (~pairs.is_informative).sum(axis=1)
    loose *= 1 / (1 + np.exp((pairs.ious - _MAX_LOOSE_IOU) / 0.04))
    return tight * border_factor, loose * border_factor


def _estimate_undetected_rates(labels: np.ndarray, undetected_labels: np.ndarray, class_count: int) -> np.ndarray:
    """Return the (C,) fraction of the correct boxes of each class near which the model has no candidate."""
    undetected_counts = np.bincount(undetected_labels, minlength=class_count)
    rates = (undetected_counts + 0.5) / (np.bincount(labels, minlength=class_count) + 10)
    return np.maximum(rates - _ERROR_PRIOR, _ERROR_PRIOR / 4)


def _propagate_beliefs(
    pairs: _Pairs, weights: np.ndarray, box_count: int, candidate_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the probability of each pair, and of each box and each candidate being unmatched, which has weight 1."""
    boxes, candidates, to_boxes = pairs.box_indices, pairs.candidate_indices, np.ones(len(weights))
    for _ in range(20):
        box_totals = 1 + np.bincount(boxes, weights * to_boxes, box_count)
        to_candidates = weights / np.maximum(box_totals[boxes] - weights * to_boxes, 1)
        candidate_totals = 1 + np.bincount(candidates, to_candidates, candidate_count)
        to_boxes = 1 / np.maximum(candidate_totals[candidates] - to_candidates, 1)
    box_totals = 1 + np.bincount(boxes, weights * to_boxes, box_count)
    return weights * to_boxes / box_totals[boxes], 1 / box_totals, 1 / candidate_totals
