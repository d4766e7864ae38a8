"""How many corrupted boxes `mmagri check --model` ranks in its top 10%.

    python tools/benchmarks/label_errors.py MODEL DATA [--groups groups.csv --half 1] [--first-seed 1000]

Each draw corrupts 5% of the boxes of the val split, which the model must not have been trained on, equally in each
kind. The top 10% is as many entries as a tenth of the boxes. Errors that the dataset already has count as false alarms.
"""

import argparse
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmagri.annotations.reader import read_dataset
from mmagri.annotations.split.grouping import read_groups
from mmagri.io.tables import format_table
from mmagri.labeling.candidates import Candidates
from mmagri.labeling.label_errors import rank_label_errors
from mmagri.structures.boxes import box_iou, clip_boxes
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.instances import Instances

KINDS = 'missing', 'wrong_class', 'loose', 'spurious'
CORRUPTED_FRACTION, TOP_FRACTION = 0.05, 0.1
_MAX_ATTEMPTS = 200

type Corruption = tuple[str, str, np.ndarray]
"""The kind, the image name, and the (4,) box that the ranking must point at."""


def draw_loose_box(image: AnnotatedImage, box: np.ndarray, style: str, rng: np.random.Generator) -> np.ndarray | None:
    """Return a box with an IoU of 0.4 to 0.6 with ``box``: one that encloses it, or one with each edge moved freely."""
    outward = np.tile(box[2:] - box[:2], 2) * (-1, -1, 1, 1)
    offsets = rng.uniform(0 if style == 'enlarged' else -0.45, 0.45, (_MAX_ATTEMPTS, 4))
    boxes = clip_boxes(box + outward * offsets, image.width, image.height)
    return next(iter(boxes[np.abs(box_iou(boxes, box[None])[:, 0] - 0.5) <= 0.1]), None)


def draw_spurious_box(image: AnnotatedImage, box: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    """Return a box of the size of ``box`` at a random position, with an IoU below 0.1 with every box of ``image``."""
    size = np.minimum(box[2:] - box[:2], (image.width, image.height))
    corners = rng.uniform(0, (image.width, image.height) - size, (_MAX_ATTEMPTS, 2))
    boxes = np.hstack([corners, corners + size])
    return next(iter(boxes[box_iou(boxes, image.boxes_xyxy).max(axis=1, initial=0) < 0.1]), None)


def corrupt_images(
    images: Sequence[AnnotatedImage], class_count: int, style: str, seed: int
) -> tuple[list[AnnotatedImage], list[Corruption]]:
    """Return ``images`` with ``CORRUPTED_FRACTION`` of their boxes corrupted, and the corruptions."""
    rng = np.random.default_rng(seed)
    rows = [[*zip(image.boxes_xyxy, image.labels, strict=True)] for image in images]
    positions = [(image_index, index) for image_index, boxes in enumerate(rows) for index in range(len(boxes))]
    kinds = rng.permutation([kind for kind in KINDS if class_count > 1 or kind != 'wrong_class']).tolist()
    corruptions: list[Corruption] = []
    removed = set()
    for image_index, index in rng.permutation(positions).tolist():
        if len(corruptions) >= round(CORRUPTED_FRACTION * len(positions)):
            break
        kind, (box, label) = kinds[len(corruptions) % len(kinds)], rows[image_index][index]
        if kind == 'missing':
            removed.add((image_index, index))
        elif kind == 'wrong_class':
            rows[image_index][index] = box, (label + rng.integers(1, class_count)) % class_count
        elif kind == 'loose' and (box := draw_loose_box(images[image_index], box, style, rng)) is not None:
            rows[image_index][index] = box, label
        elif kind == 'spurious':
            image_index = int(rng.integers(len(images)))
            if (box := draw_spurious_box(images[image_index], box, rng)) is not None:
                rows[image_index].append((box, label))
        if box is not None:
            corruptions.append((kind, images[image_index].name, box))
    corrupted = []
    for image_index, image in enumerate(images):
        kept = [row for index, row in enumerate(rows[image_index]) if (image_index, index) not in removed]
        boxes = np.array([box for box, _ in kept], np.float32).reshape(-1, 4)
        labels = np.array([label for _, label in kept], np.int64)
        corrupted.append(replace(image, instances=Instances(boxes, labels, np.zeros(len(kept), bool))))
    return corrupted, corruptions


def measure_recalls(
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    candidates: Sequence[Candidates],
    pixel_sizes: Sequence[float],
    style: str,
    seeds: range,
) -> dict[str, float]:
    """Return the fraction of the corruptions, of each kind and in all, that an entry in the top overlaps at IoU 0.5."""
    top_count = round(TOP_FRACTION * sum(len(image.labels) for image in images))
    outcomes = defaultdict(list)
    for seed in seeds:
        corrupted, corruptions = corrupt_images(images, len(classes), style, seed)
        top = rank_label_errors(corrupted, classes, candidates, pixel_sizes)[:top_count]
        for kind, name, box in corruptions:
            boxes = np.reshape([error.box_xyxy for error in top if error.file == name], (-1, 4))
            is_found = (box_iou(box[None], boxes) >= 0.5).any()
            outcomes[kind].append(is_found)
            outcomes['all'].append(is_found)
    return {kind: float(np.mean(outcomes[kind])) for kind in ('all', *KINDS) if kind in outcomes}


def select_half(images: Sequence[AnnotatedImage], group_by_name: dict[str, str], half: int) -> list[AnnotatedImage]:
    """Return the images of every second group."""
    groups = sorted({group_by_name[image.name] for image in images})[half::2]
    return [image for image in images if group_by_name[image.name] in groups]


def main() -> None:
    import mmagri
    from mmagri.labeling.views import predict_candidates

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('model')
    parser.add_argument('data')
    parser.add_argument('--split', default='val')
    parser.add_argument('--groups', type=Path, help='Use only the images of every second group of this file.')
    parser.add_argument('--half', type=int, choices=(0, 1), default=1, help='The score was designed on half 0.')
    parser.add_argument('--first-seed', type=int, default=1000)
    parser.add_argument('--draws', type=int, default=100)
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.data)
    images = list(dataset.get_split(arguments.split))
    if arguments.groups:
        images = select_half(images, read_groups(dataset.images, arguments.groups), arguments.half)
    candidates, pixel_sizes = predict_candidates(mmagri.load_model(arguments.model), images, dataset.classes)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.draws)
    recalls = {
        style: measure_recalls(images, dataset.classes, candidates, pixel_sizes, style, seeds)
        for style in ('enlarged', 'displaced')
    }
    print(f'{len(images)} images, {sum(len(image.labels) for image in images)} boxes, {len(seeds)} draws')
    rows = [[style, *(f'{value:.0%}' for value in values.values())] for style, values in recalls.items()]
    print(format_table(['Loose boxes are', *recalls['enlarged']], rows, 'markdown'))


if __name__ == '__main__':
    main()
