"""Merge the detections of overlapping images into one record per plant and class."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from mmagri.field.flight.cameras import AlignedImage, to_xy
from mmagri.field.geometry.association import find_best_classes, find_candidates, solve_assignment
from mmagri.structures.detections import Detections

_MIN_VIEW_FRACTION = 1 / 3  # of the images that show a plant, in which it must be detected
_BORDER_TOLERANCE = 0.1  # of a box's longer edge
_MAX_SIZE_RATIO = 2.5
_RELIEF_ALLOWANCE = 0.015  # of the distance from the nadir: the parallax of that fraction of the flying height
_MIN_COVERED_FRACTION = 0.7
_CORNERS = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
# A flight has millions of sightings, so each is one compact record.
_SIGHTING = np.dtype(
    [
        ('center_m', complex),
        ('half_axes_m', np.complex64, 2),
        ('size_m', np.float32),  # the longer edge
        ('score', np.float32),
        ('off_nadir', np.float32),  # infinite for a box that the image border truncates
        ('label', np.int32),
        ('primary_index', np.int32),  # in its image, of the same box in its best class; 0 if redundant
        ('is_redundant', bool),  # truncated, and inside the footprint of another image
    ]
)


@dataclass(frozen=True, eq=False)
class MergedPlants:
    """N pairs of a plant and a class in which an image detected it.

    Attributes:
        polygons_m: (N,), the box in the most vertical view, at the mean position of all views.
        scores: (N,), the score that a third of the plant's views reach; 0 if fewer detect anything there.
        labels: (N,).
        is_countable: (N,), true for the class with the most votes of a distinct plant whose center is imaged.
    """

    polygons_m: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    is_countable: np.ndarray


def project_detections(image: AlignedImage, detections: Detections, outlines: shapely.STRtree) -> np.ndarray:
    """Return the sightings of one ``image``. A truncated plant that one of ``outlines`` shows whole is redundant."""
    boxes = detections.boxes_xyxy.astype(float)
    centers, half_sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    points_m = image.to_ground(centers[:, None] + half_sizes[:, None] * [(0, 0), (1, 0), (0, 1)])
    sightings = np.zeros(len(boxes), _SIGHTING)
    sightings['center_m'], sightings['half_axes_m'] = points_m[:, 0], points_m[:, 1:] - points_m[:, :1]
    sightings['size_m'] = 2 * abs(sightings['half_axes_m']).max(axis=1)
    sightings['score'], sightings['label'] = detections.scores, detections.labels
    tolerances = 1 + 2 * _BORDER_TOLERANCE * half_sizes.max(axis=1, keepdims=True)
    is_truncated = (abs(boxes - (0, 0, *image.sensor.size)) < tolerances).any(axis=1)
    sightings['off_nadir'] = np.where(is_truncated, np.inf, abs(points_m[:, 0] - image.pose[0]))
    padded = _build_polygons(sightings[is_truncated], 2 * _BORDER_TOLERANCE, 2 * image.pixel_m)
    sightings['is_redundant'][np.flatnonzero(is_truncated)[outlines.query(padded, 'within')[0]]] = True
    is_nonredundant = ~sightings['is_redundant']
    sightings['primary_index'][is_nonredundant] = find_best_classes(detections[is_nonredundant])
    return sightings


def merge_sightings(
    images: Sequence[AlignedImage], sightings_by_image: Sequence[np.ndarray], outlines: shapely.STRtree
) -> MergedPlants:
    """Merge the results of :func:`project_detections`. ``outlines`` holds the footprint of each of ``images``."""
    plants = _merge_nonredundant_sightings(
        images, [items[~items['is_redundant']] for items in sightings_by_image], outlines
    )
    # A redundant sighting is the only evidence of a plant that the images with a whole view have missed.
    fragments = np.concatenate([items[items['is_redundant']] for items in sightings_by_image])
    polygons_m = np.r_[plants.polygons_m, _build_polygons(fragments)]
    is_confirmed = np.r_[plants.scores > 0, np.zeros(len(fragments), bool)]
    indices = _find_uncovered_boxes(polygons_m, np.zeros(len(polygons_m)), is_confirmed) - len(plants.scores)
    fragments = fragments[indices[indices >= 0]]
    scores = _score_positions(fragments, sightings_by_image, _compute_vote_ranks(fragments, outlines))
    return MergedPlants(
        np.r_[plants.polygons_m, _build_polygons(fragments)],
        np.r_[plants.scores, scores],
        np.r_[plants.labels, fragments['label']],
        np.r_[plants.is_countable, np.zeros(len(fragments), bool)],
    )


def _compute_vote_ranks(sightings: np.ndarray, outlines: shapely.STRtree) -> np.ndarray:
    """Return for each of ``sightings`` the number of views that must detect it, minus one."""
    padded = shapely.STRtree(_build_polygons(sightings, _BORDER_TOLERANCE))
    view_counts = np.bincount(padded.query(outlines.geometries, 'contains')[1], minlength=len(sightings))
    return np.ceil(_MIN_VIEW_FRACTION * view_counts - 1e-6).astype(int).clip(min=1) - 1


def _merge_nonredundant_sightings(
    images: Sequence[AlignedImage], sightings_by_image: Sequence[np.ndarray], outlines: shapely.STRtree
) -> MergedPlants:
    plant_ids = _assign_plant_ids(images, sightings_by_image, outlines)
    is_primary = np.concatenate([items['primary_index'] == np.arange(len(items)) for items in sightings_by_image])
    sightings = np.concatenate(sightings_by_image)
    keys = plant_ids * (sightings['label'].max(initial=0) + 1) + sightings['label']
    groups = np.unique(keys, return_inverse=True)[1]
    order = np.lexsort((sightings['off_nadir'], groups))
    starts = np.searchsorted(groups[order], np.arange(groups.max(initial=-1) + 1))
    best, best_ids = sightings[order[starts]], plant_ids[order[starts]]
    weights = np.where(np.isinf(sightings['off_nadir']), 1e-6, 1)
    east, north, total = (np.bincount(groups, weights * value) for value in (*to_xy(sightings['center_m']).T, 1))
    best['center_m'] = (east + 1j * north) / total
    polygons_m = _build_polygons(best)
    ends = np.r_[starts[1:], len(order)]
    for group in np.flatnonzero(np.isinf(best['off_nadir'])):  # each image shows only a part of it
        fragments = _build_polygons(sightings[order[starts[group] : ends[group]]])
        polygons_m[group] = shapely.multipolygons(fragments).convex_hull
    # A border that hides the center of a round plant leaves a box more than twice as long as wide.
    is_sliver = np.isinf(sightings['off_nadir']) & (4 * abs(sightings['half_axes_m']).min(axis=1) < sightings['size_m'])
    ranks = _compute_vote_ranks(best, outlines)
    scores = _select_ranked_scores(groups, sightings['score'], np.arange(len(best)), ranks)
    order = np.lexsort((-np.bincount(groups, sightings['score']), best_ids))
    is_best = np.zeros(len(best), bool)
    is_best[order[np.unique(best_ids[order], return_index=True)[1]]] = True
    # A plant counts even if its views disagree so much that no class has a third of them.
    plant_scores = _select_ranked_scores(plant_ids[is_primary], sightings['score'][is_primary], best_ids, ranks)
    scores = np.where(is_best & (scores == 0), plant_scores, scores)
    is_countable = is_best & (scores > 0) & (np.bincount(groups, ~is_sliver) > 0)
    patches = _find_uncovered_boxes(polygons_m, best['label'], scores > 0)
    scores[patches] = _score_positions(best[patches], sightings_by_image, ranks[patches])
    return MergedPlants(polygons_m, scores, best['label'].astype(np.int64), is_countable)


def _find_uncovered_boxes(polygons_m: np.ndarray, labels: np.ndarray, is_confirmed: np.ndarray) -> np.ndarray:
    """Return the indices of the unconfirmed boxes that extend well beyond the confirmed ones of their class."""
    indices, confirmed = np.flatnonzero(~is_confirmed), np.flatnonzero(is_confirmed)
    rows, columns = shapely.STRtree(polygons_m[confirmed]).query(polygons_m[indices])
    areas_m2 = shapely.area(shapely.intersection(polygons_m[indices[rows]], polygons_m[confirmed[columns]]))
    covered_m2 = np.bincount(rows, areas_m2 * (labels[indices[rows]] == labels[confirmed[columns]]), len(indices))
    return indices[covered_m2 < _MIN_COVERED_FRACTION * shapely.area(polygons_m[indices])]


def _score_positions(patches: np.ndarray, sightings_by_image: Sequence[np.ndarray], ranks: np.ndarray) -> np.ndarray:
    """Score each of the sightings ``patches`` by the boxes of its class that contain its center, whatever their size.

    Each view divides a dense patch of weeds into other boxes, so that none of them recurs, but all are targets.
    """
    tree, groups, scores = shapely.STRtree(shapely.points(to_xy(patches['center_m']))), [], []
    for sightings in sightings_by_image if len(patches) else [patches]:
        sightings = sightings[np.argsort(-sightings['score'])]
        rows, columns = tree.query(_build_polygons(sightings), 'contains')
        is_same_class = sightings['label'][rows] == patches['label'][columns]
        columns, first_indices = np.unique(columns[is_same_class], return_index=True)
        groups.append(columns)
        scores.append(sightings['score'][rows[is_same_class][first_indices]])
    return _select_ranked_scores(np.concatenate(groups), np.concatenate(scores), np.arange(len(patches)), ranks)


def _build_polygons(sightings: np.ndarray, padding: float = 0, padding_m: float = 0) -> np.ndarray:
    """Return the ground boxes, padded on each side by ``padding`` of their size plus ``padding_m``."""
    half_axes_m = sightings['half_axes_m']
    half_axes_m = half_axes_m + np.sign(half_axes_m) * (padding * sightings['size_m'][:, None] + padding_m)
    return shapely.polygons(to_xy(sightings['center_m'][:, None] + half_axes_m @ _CORNERS.T))


def _select_ranked_scores(groups: np.ndarray, scores: np.ndarray, queries: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return the score at each of ``ranks``, from the highest, in the group of ``queries``; 0 beyond its end."""
    order = np.lexsort((-scores, groups))
    indices = np.searchsorted(groups[order], queries) + ranks
    is_in_group = indices < np.searchsorted(groups[order], queries, 'right')
    return np.where(is_in_group, np.r_[scores[order], 0].take(indices, mode='clip'), 0)


def _assign_plant_ids(
    images: Sequence[AlignedImage], sightings_by_image: Sequence[np.ndarray], outlines: shapely.STRtree
) -> np.ndarray:
    """Match each image's plants one to one to those of the earlier images, so that two neighbors are never merged."""
    capacity = sum(map(len, sightings_by_image))
    centers_m, sizes_m = np.zeros(capacity, complex), np.zeros(capacity)
    counts, labels = np.zeros((2, capacity), np.int32)
    first_ids, plant_ids = [0], []  # image i introduces the plants from first_ids[i] to first_ids[i + 1]
    for index, (image, sightings) in enumerate(zip(images, sightings_by_image, strict=True)):
        is_primary = sightings['primary_index'] == np.arange(len(sightings))
        plants = sightings[is_primary]
        neighbors = [neighbor for neighbor in outlines.query(outlines.geometries[index]) if neighbor < index]
        known_ids = np.concatenate([np.arange(0), *(np.arange(*first_ids[i : i + 2]) for i in neighbors)])
        ids = np.full(len(plants), -1)
        radii_m = 0.6 * plants['size_m'] + 3 * image.error_m
        # Only the plants left over get the allowance for relief, which in a dense row would reach the next plant.
        for allowance in 0, _RELIEF_ALLOWANCE:
            pending, known_ids = np.flatnonzero(ids < 0), known_ids[~np.isin(known_ids, ids)]
            rows, columns = _match_plants(
                plants[pending],
                radii_m[pending] + allowance * abs(plants['center_m'][pending] - image.pose[0]),
                centers_m[known_ids],
                sizes_m[known_ids],
                labels[known_ids],
            )
            ids[pending[rows]] = known_ids[columns]
        first_ids.append(first_ids[-1] + int(np.count_nonzero(ids < 0)))
        ids[ids < 0] = np.arange(*first_ids[-2:])
        counts[ids] += 1
        centers_m[ids] += (plants['center_m'] - centers_m[ids]) / counts[ids]
        sizes_m[ids] += (plants['size_m'] - sizes_m[ids]) / counts[ids]
        labels[ids] = plants['label']
        roots = sightings['primary_index']
        while not is_primary[roots].all():
            roots = roots[roots]
        plant_ids.append(ids[np.cumsum(is_primary)[roots] - 1])
    return np.concatenate(plant_ids)


def _match_plants(
    sightings: np.ndarray, radii_m: np.ndarray, centers_m: np.ndarray, sizes_m: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the index pairs of ``sightings`` and of the known plants that the last three arguments describe."""
    rows, columns = find_candidates(to_xy(sightings['center_m']), radii_m, to_xy(centers_m))
    candidates = sightings[rows]
    weights = (1 - abs(candidates['center_m'] - centers_m[columns]) / radii_m[rows]).clip(min=0)
    weights *= (1 - abs(np.log(candidates['size_m'] / sizes_m[columns])) / np.log(_MAX_SIZE_RATIO)).clip(min=0)
    weights *= np.where(candidates['label'] == labels[columns], 1, 0.5)
    # Squaring keeps two poor matches from displacing a good one.
    return solve_assignment(rows[weights > 0], columns[weights > 0], weights[weights > 0] ** 2)
