"""Choose the images most worth labeling.

With few labels, the most uncertain images are mostly outliers. So, as in uncertainty herding (Bae et al., 2025), an
image is also valued by how many unlabeled images resemble it and no labeled or selected one. Every term only falls as
images are selected, so a lazy greedy search re-evaluates few of them.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice

import cv2
import numpy as np

from mmagri.annotations.descriptors import describe_images, find_copies
from mmagri.annotations.duplicates.scanner import ImageScanner
from mmagri.labeling.candidates import fuse_detections
from mmagri.labeling.known_images import KnownImages
from mmagri.structures.boxes import box_area
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections

_MAX_DETECTIONS, _SAMPLED_OBJECT_COUNT = 1000, 3
_THUMBNAIL_SIZE, _CROP_SIZE = 64, 24
_REFERENCE_COUNT = 2000  # the images on which coverage is measured
_MIN_UNCERTAINTY, _MIN_OBJECT_COUNT = 0.25, 0.2  # so that an image in which the model sees nothing can be selected
_SHORTLIST_RATIO = 3


@dataclass(frozen=True, eq=False)
class ImageSummary:
    """What the selection needs of one image.

    Attributes:
        embedding: (D,) color and texture of the image and of its objects, and their size, number and classes.
        class_counts: (C,) the expected number of objects of each class.
        uncertainty: From 0 to 1, for the presence or the class of its most doubtful objects.
    """

    embedding: np.ndarray
    class_counts: np.ndarray
    uncertainty: float


def summarize_image(pixels: np.ndarray, detections: Detections, thresholds: np.ndarray) -> ImageSummary:
    """Summarize an (H, W, 3) BGR image with its ``detections``, which include some below the (C,) ``thresholds``."""
    candidates = fuse_detections([detections[np.argsort(-detections.scores)[:_MAX_DETECTIONS]]], padding_px=1)
    odds = (candidates.class_scores / thresholds.clip(min=0.01)) ** 3  # even at the threshold of each class
    probabilities = odds / (1 + odds.sum(axis=1, keepdims=True)) * (1 - candidates.occlusions[:, None] ** 2)
    outcomes = np.sort(np.column_stack([probabilities, 1 - probabilities.sum(axis=1)]), axis=1)
    doubts = np.sort(1 - (outcomes[:, -1] - outcomes[:, -2]))[::-1][:_SAMPLED_OBJECT_COUNT]
    # A fixed divisor would favor dense images, and the mean would punish an image for its confident detections.
    uncertainty = (doubts**2).sum() / max(doubts.sum(), 1e-6)
    class_counts, appearance = probabilities.sum(axis=0), _describe_appearance(pixels, _THUMBNAIL_SIZE)
    height, width = pixels.shape[:2]
    weights, objects = [0.05], [np.append(appearance, 0)]
    for index in np.argsort(-probabilities.sum(axis=1))[:_SAMPLED_OBJECT_COUNT]:
        x1, y1, x2, y2 = candidates.boxes_xyxy[index].astype(int).clip(0, (width - 1, height - 1) * 2)
        size = np.log(box_area(candidates.boxes_xyxy[index : index + 1])[0] / (width * height))
        objects.append(np.append(_describe_appearance(pixels[y1 : y2 + 1, x1 : x2 + 1], _CROP_SIZE), size))
        weights.append(probabilities[index].sum())
    composition = class_counts / (class_counts.sum() + _MIN_OBJECT_COUNT)
    embedding = [appearance, np.average(objects, axis=0, weights=weights), np.log1p([class_counts.sum()]), composition]
    return ImageSummary(np.concatenate(embedding), class_counts, float(uncertainty))


def _describe_appearance(pixels: np.ndarray, size: int) -> np.ndarray:
    """Return the mean and deviation of each CIELAB channel, and the amount of fine texture, at ``size`` pixels."""
    step = max(1, min(pixels.shape[:2]) // (4 * size))
    lab = cv2.cvtColor(
        cv2.resize(pixels[::step, ::step], (size, size), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2LAB
    )
    texture = np.abs(cv2.Laplacian(lab[..., 0], cv2.CV_32F)).mean()
    return np.append(cv2.meanStdDev(lab), texture)


def rank_images(
    summaries: Sequence[ImageSummary], labeled_summaries: Sequence[ImageSummary], box_counts: np.ndarray
) -> Iterator[int]:
    """Yield the indices of ``summaries``, each time that of the image that adds most to those before it.

    Args:
        summaries: The unlabeled images.
        labeled_summaries: A sample of the images that the model was trained on.
        box_counts: (C,) the number of labeled boxes of each class.
    """
    embeddings = np.array([summary.embedding for summary in (*summaries, *labeled_summaries)], np.float32)
    embeddings = (embeddings - embeddings.mean(axis=0)) / (embeddings.std(axis=0) + 1e-6)
    class_columns = embeddings[:, -len(box_counts) :]
    class_columns *= 2 / len(box_counts) ** 0.5  # the weight of the classes must not grow with their number
    rng = np.random.default_rng(0)
    references = embeddings[rng.permutation(len(summaries))[:_REFERENCE_COUNT]]
    bandwidth = max(np.median(((references - np.roll(references, 1, axis=0)) ** 2).sum(axis=1)) / 3, 1e-3)
    reference_norms = (references**2).sum(axis=1)

    def compute_similarities(index: int) -> np.ndarray:
        point = embeddings[index]
        return np.exp(-(reference_norms - 2 * (references @ point) + point @ point).clip(min=0) / bandwidth)

    coverage, box_counts = np.zeros(len(references), np.float32), box_counts + 1.0
    for index in range(len(summaries), len(embeddings)):
        np.maximum(coverage, compute_similarities(index), out=coverage)

    def compute_value(index: int) -> float:
        summary = summaries[index]
        coverage_gain = 0.5 + (compute_similarities(index) - coverage).clip(min=0).sum()
        # A box is worth the fraction by which it enlarges its class.
        class_gain = np.log1p((summary.class_counts + _MIN_OBJECT_COUNT / len(box_counts)) / box_counts).sum()
        return float((_MIN_UNCERTAINTY + summary.uncertainty) * (coverage_gain * class_gain) ** 0.5)

    heap = [(-compute_value(index), index) for index in range(len(summaries))]
    heapq.heapify(heap)
    while heap:
        _, index = heapq.heappop(heap)
        # The tolerance bounds the re-evaluations when many images are worth about the same.
        if heap and (value := compute_value(index)) < -0.98 * heap[0][0]:
            heapq.heappush(heap, (-value, index))
            continue
        yield index
        np.maximum(coverage, compute_similarities(index), out=coverage)
        box_counts += summaries[index].class_counts


def select_distinct_images(
    images: Sequence[AnnotatedImage], ranking: Iterator[int], known: KnownImages, count: int
) -> list[int]:
    """Return the first ``count`` indices in ``ranking`` that duplicate neither each other nor a ``known`` image.

    Only a shortlist of ``images`` is decoded again. Their boxes tell apart the images of a fixed camera.
    """
    index_by_name = {f'{index}/{image.path.name}': index for index, image in enumerate(images)}
    images = [replace(image, name=name) for name, image in zip(index_by_name, images, strict=True)]
    known_images = [replace(image, name=f'known/{image.name}') for image in known.images]
    scanner = ImageScanner([*images, *known_images])
    shortlist, duplicates = list[str](), defaultdict(set)

    def add_duplicates(names: Sequence[str]) -> bool:
        pairs = scanner.find_near_duplicates(names)
        for first, second in pairs:
            duplicates[first].add(second)
            duplicates[second].add(first)
        return bool(pairs)

    selected: list[str] = []
    batch_size = _SHORTLIST_RATIO * count
    while len(selected) < count and (batch := [images[index] for index in islice(ranking, batch_size)]):
        if len(known.descriptors):
            batch = [*compress(batch, ~find_copies(describe_images(batch), known.descriptors))]
        names = [image.name for image in batch]
        known_names = dict(scanner.find_near_duplicates(names, [image.name for image in known_images]))
        shortlist += [name for name in names if name not in known_names]
        add_duplicates(shortlist)
        while True:  # a search returns only the nearest matches, so repeat it among the selected images
            chosen: dict[str, None] = {}
            for name in shortlist:
                if len(chosen) < count and duplicates[name].isdisjoint(chosen):
                    chosen[name] = None
            if not add_duplicates(selected := list(chosen)):
                break
        batch_size *= 2
    return [index_by_name[name] for name in selected]
