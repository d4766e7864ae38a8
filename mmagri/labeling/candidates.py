"""Fuse a model's detections, over classes and mirrored views, into one candidate per object."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mmagri.structures.boxes import box_area, box_intersection
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo

MIN_SCORE = 0.002  # even such a score tells a plant from soil
_SAME_OBJECT_IOU = 0.55
_CHUNK_SIZE = 256  # boxes, which bounds the intersection matrix


@dataclass(frozen=True, eq=False)
class Candidates:
    """The possible objects in one image.

    Attributes:
        boxes_xyxy: (N, 4), in image pixels.
        class_scores: (N, C). The mean over the views of the best score of each class.
        occlusions: (N,). The largest intersection with a stronger candidate, as a fraction of the smaller box. A high
            value suggests a part of a plant, or a box around several.
    """

    boxes_xyxy: np.ndarray
    class_scores: np.ndarray
    occlusions: np.ndarray

    def __len__(self) -> int:
        return len(self.boxes_xyxy)

    def __getitem__(self, index: np.ndarray) -> Candidates:
        return Candidates(self.boxes_xyxy[index], self.class_scores[index], self.occlusions[index])


def find_intersections(first_xyxy: np.ndarray, second_xyxy: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the index into each array and the intersection area of all pairs that overlap, without a dense matrix."""
    order, results = np.argsort(first_xyxy[:, 1]), [(np.zeros(0, int), np.zeros(0, int), np.zeros(0))]
    for start in range(0, len(order), _CHUNK_SIZE):
        rows = order[start : start + _CHUNK_SIZE]
        top, bottom = first_xyxy[rows, 1].min(), first_xyxy[rows, 3].max()
        columns = np.flatnonzero((second_xyxy[:, 3] > top) & (second_xyxy[:, 1] < bottom))
        areas = box_intersection(first_xyxy[rows], second_xyxy[columns])
        row_indices, column_indices = np.nonzero(areas)
        results.append((rows[row_indices], columns[column_indices], areas[row_indices, column_indices]))
    first_indices, second_indices, areas = map(np.concatenate, zip(*results, strict=True))
    return first_indices, second_indices, areas


def pad_boxes(boxes_xyxy: np.ndarray, padding_px: float) -> np.ndarray:
    """Enlarge (N, 4) boxes on every side. That keeps the IoU of tiny boxes from depending on single pixels."""
    return boxes_xyxy + np.array([-1.0, -1, 1, 1]) * padding_px


def get_pixel_size(info: ModelInfo, image: AnnotatedImage) -> float:
    """Return the size of one network input pixel of the model ``info``, in pixels of ``image``."""
    return 1 / info.get_scale((image.height, image.width))


def fuse_detections(views: Sequence[Detections], padding_px: float) -> Candidates:
    """Cluster detections greedily by score, whatever their class, and average the boxes of each cluster.

    Args:
        views: The detections in each view of one image, in the pixels of that image.
        padding_px: See :func:`pad_boxes`.
    """
    views = [view[view.scores >= MIN_SCORE] for view in views]
    order = np.argsort(-np.concatenate([view.scores for view in views]), kind='stable')
    boxes, scores, labels = (
        np.concatenate([getattr(view, name) for view in views])[order] for name in ('boxes_xyxy', 'scores', 'labels')
    )
    view_indices = np.repeat(np.arange(len(views)), list(map(len, views)))[order]
    padded = pad_boxes(boxes, padding_px)
    first, second, intersections = find_intersections(padded, padded)
    areas = box_area(padded)
    is_link = (first < second) & (intersections >= _SAME_OBJECT_IOU * (areas[first] + areas[second] - intersections))
    leaders = list(range(len(scores)))
    for stronger, weaker in sorted(zip(first[is_link].tolist(), second[is_link].tolist(), strict=True)):
        if leaders[stronger] == stronger and leaders[weaker] == weaker:
            leaders[weaker] = stronger
    leader_indices, clusters = np.unique(np.array(leaders, int), return_inverse=True)
    class_scores = np.zeros((len(views), len(leader_indices), len(views[0].classes)))
    np.maximum.at(class_scores, (view_indices, clusters, labels), scores)
    weights, box_sums = scores.astype(float) ** 2, np.zeros((len(leader_indices), 4))
    np.add.at(box_sums, clusters, boxes * weights[:, None])
    occlusions = np.zeros(len(scores))
    is_occluder = (first < second) & (leader_indices[clusters[first]] == first)
    fractions = intersections / np.minimum(areas[first], areas[second])
    np.maximum.at(occlusions, second[is_occluder], fractions[is_occluder])
    fused_xyxy = box_sums / np.bincount(clusters, weights)[:, None]
    return Candidates(fused_xyxy, class_scores.mean(axis=0), occlusions[leader_indices])
