"""Seeded, class-balanced splits that keep near-duplicates and user-defined groups together."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np

from mmagri.annotations.duplicates.scanner import ImageScanner, NamePair
from mmagri.annotations.duplicates.sources import group_by_source
from mmagri.core.errors import DataError
from mmagri.structures.dataset import AnnotatedImage, Dataset, Problem

type SplitAssignment = dict[str, list[str]]
"""The image names of each split."""

DEFAULT_FRACTIONS = {'train': 0.8, 'val': 0.2}
_SEGMENT_COUNT = 10  # for a component that covers nearly the whole dataset


def compute_split(
    images: Sequence[AnnotatedImage],
    fractions: Mapping[str, float],
    seed: int,
    scanner: ImageScanner | None,
    groups: Mapping[str, str] | None = None,
) -> SplitAssignment:
    """Assign images to splits.

    Args:
        images: The images.
        fractions: The target fraction of each split, starting with ``train``. They sum to 1.
        seed: Random seed.
        scanner: Finds near-duplicates. If None, only augmentations that their names identify stay together.
        groups: The group of some or all images, by name. Each group stays in one split.

    Returns:
        The image names of each split. If near-duplicates connect nearly all images, as in a video, that component is
        divided into segments, and the images that would leak at the segment boundaries are omitted.

    Raises:
        DataError: If there are too few independent images with boxes for every split to have some.
    """
    image_by_name = {image.name: image for image in images}
    names = list(image_by_name)
    edges = link_groups({name: group for name, group in (groups or {}).items() if name in image_by_name})
    edges += link_groups(group_by_source(names))
    edges += scanner.find_near_duplicates(names) if scanner else []
    for _ in range(3):
        components = find_connected_components(names, edges)
        largest = max(components, key=len)
        is_sequence = (
            scanner and not groups and len(largest) > max(_SEGMENT_COUNT, (1 + fractions['train']) / 2 * len(names))
        )
        if is_sequence:
            components.remove(largest)
            components += [segment.tolist() for segment in np.array_split(np.array(largest), _SEGMENT_COUNT)]
        assignment = _balance_groups(
            [[image_by_name[name] for name in component] for component in components], fractions, seed
        )
        # The search over all images returns only the nearest matches, so repeat it across splits, as `check` does.
        leaks = find_leaks(assignment, scanner) if scanner and not is_sequence else []
        if not leaks:
            break
        edges += leaks
    assignment = remove_leaks(assignment, scanner) if scanner else assignment
    if sum(map(len, assignment.values())) < len(names) / 2 or not all(
        any(not image_by_name[name].ignored.all() for name in split_names) for split_names in assignment.values()
    ):
        raise DataError(
            f'The {len(names)} images cannot be split into {", ".join(fractions)}: each split needs boxes, and too few '
            f'images with boxes are {"in separate groups and " * bool(groups)}not near-duplicates of each other. '
            'Add images of other plants.'
        )
    return assignment


def apply_split(dataset: Dataset, assignment: SplitAssignment) -> Dataset:
    """Return ``dataset`` with the splits of ``assignment``. Unassigned images are excluded and reported."""
    split_by_name = {name: split for split, names in assignment.items() for name in names}
    images = tuple(
        replace(image, split=split_by_name[image.name]) for image in dataset.images if image.name in split_by_name
    )
    message = 'has a near-duplicate in another of the created splits.'
    problems = tuple(
        Problem('unlisted', image.name, message) for image in dataset.images if image.name not in split_by_name
    )
    return replace(dataset, images=images, problems=dataset.problems + problems, split_made=True)


def remove_leaks(assignment: SplitAssignment, scanner: ImageScanner) -> SplitAssignment:
    """Return ``assignment`` without the images for which ``scanner`` finds a near-duplicate in a later split."""
    while leaks := find_leaks(assignment, scanner):
        rank_by_name = {name: rank for rank, names in enumerate(assignment.values()) for name in names}
        leaked_names = {min(pair, key=rank_by_name.__getitem__) for pair in leaks}
        assignment = {
            split: [name for name in names if name not in leaked_names] for split, names in assignment.items()
        }
    return assignment


def link_groups(group_by_name: Mapping[str, Hashable]) -> list[NamePair]:
    """Return edges that connect the images of each group."""
    representatives: dict[Hashable, str] = {}
    return [(name, representatives.setdefault(group, name)) for name, group in group_by_name.items()]


def find_leaks(assignment: SplitAssignment, scanner: ImageScanner) -> list[NamePair]:
    """Return the near-duplicates that ``scanner`` finds between any two splits of ``assignment``."""
    return [
        pair
        for queries, gallery in permutations(assignment.values(), 2)
        for pair in scanner.find_near_duplicates(queries, gallery)
    ]


def find_connected_components(names: Sequence[str], edges: Iterable[NamePair]) -> list[list[str]]:
    """Return each component in breadth-first order from a peripheral node, so that a video is in frame order."""
    neighbors = defaultdict(list)
    for first, second in edges:
        neighbors[first].append(second)
        neighbors[second].append(first)

    def traverse_from(start: str) -> list[str]:
        order, visited = [start], {start}
        for name in order:
            unvisited = [neighbor for neighbor in dict.fromkeys(neighbors[name]) if neighbor not in visited]
            visited.update(unvisited)
            order += unvisited
        return order

    components, assigned_names = [], set[str]()
    for name in names:
        if name not in assigned_names:
            components.append(traverse_from(traverse_from(name)[-1]))
            assigned_names.update(components[-1])
    return components


def _balance_groups(
    groups: Sequence[Sequence[AnnotatedImage]], fractions: Mapping[str, float], seed: int
) -> SplitAssignment:
    """Assign groups randomly, then hill-climb by moves and swaps toward ``fractions`` of the images and each class."""
    class_count = 1 + max((int(image.labels.max(initial=0)) for group in groups for image in group), default=0)
    counts = np.zeros((len(groups), 1 + class_count))  # images, then the boxes of each class
    for row, group in zip(counts, groups, strict=True):
        row[0] = len(group)
        for image in group:
            row[1:] += np.bincount(image.labels[~image.ignored], minlength=class_count)
    counts = counts[:, counts.any(axis=0)]
    weights, targets = counts / counts.sum(axis=0), np.array(list(fractions.values()))

    def compute_cost(totals: np.ndarray) -> float:
        is_empty = totals[:, 1:] < 1e-9
        # Penalize a class that is absent from train and, far more, a split without boxes.
        return float(
            ((totals - targets[:, None]) ** 2).sum() + 10 * is_empty[0].sum() + 1e6 * is_empty.all(axis=1).sum()
        )

    rng = np.random.default_rng(seed)
    split_indices = rng.choice(len(targets), len(groups), p=targets)
    totals = np.stack([weights[split_indices == split_index].sum(axis=0) for split_index in range(len(targets))])
    best_cost = compute_cost(totals)
    steps = rng.permutation(np.resize(np.arange(len(groups)), max(4000, 2 * len(groups))))
    for first, second, destination in zip(
        steps, rng.permutation(steps), rng.integers(-len(targets), len(targets), len(steps)), strict=True
    ):
        # A negative destination swaps the two groups.
        moves = (
            {first: destination} if destination >= 0 else {first: split_indices[second], second: split_indices[first]}
        )
        new_totals = totals.copy()
        for group_index, split_index in moves.items():
            new_totals[split_indices[group_index]] -= weights[group_index]
            new_totals[split_index] += weights[group_index]
        if (cost := compute_cost(new_totals)) < best_cost - 1e-12:
            totals, best_cost = new_totals, cost
            split_indices[list(moves)] = list(moves.values())
    return {
        split: sorted(
            image.name for index in np.flatnonzero(split_indices == split_index).tolist() for image in groups[index]
        )
        for split_index, split in enumerate(fractions)
    }
