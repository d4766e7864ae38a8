"""The annotated objects of one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

NO_KEYPOINTS = np.zeros((0, 3))
_CORNER_INDICES = np.array([[0, 1], [2, 1], [2, 3], [0, 3]])


def to_object_array(values: Sequence[object]) -> np.ndarray:
    """Return a (N,) object array of ``values``, which may be arrays of any shapes."""
    return np.fromiter(values, object, len(values))


@dataclass(frozen=True, eq=False)
class Instances:
    """Boxes and labels, with optional polygons and keypoints. Coordinates are continuous pixels.

    Attributes:
        boxes_xyxy: (N, 4).
        labels: (N,) int64 class indices.
        ignored: (N,) bool. A crowd or ``difficult`` box is neither a false negative nor, if detected, a false positive.
        polygons: (N,) object array: for each instance a tuple of (K, 2) vertex arrays, which may be empty. None if no
            instance has a polygon.
        keypoints: (N,) object array: for each instance a (K, 3) array of x, y and COCO visibility (0 for unlabeled),
            where K may be 0. None if no instance has keypoints.
    """

    boxes_xyxy: np.ndarray
    labels: np.ndarray
    ignored: np.ndarray
    polygons: np.ndarray | None = None
    keypoints: np.ndarray | None = None

    def __post_init__(self) -> None:
        count = len(self.labels)
        for name, array in vars(self).items():
            if array is not None and array.shape != (shape := (count, 4) if name == 'boxes_xyxy' else (count,)):
                raise ValueError(f'{name} must have shape {shape} for {count} labels, got {array.shape}.')

    @classmethod
    def concatenate(cls, items: Sequence[Self]) -> Self:
        """Join one or more ``items`` in order. Instances without polygons or keypoints get empty ones."""

        def join_optional(name: str, empty: object) -> np.ndarray | None:
            arrays = [getattr(item, name) for item in items]
            if all(array is None for array in arrays):
                return None
            pairs = zip(items, arrays, strict=True)
            return np.concatenate(
                [to_object_array([empty] * len(item)) if array is None else array for item, array in pairs]
            )

        return cls(
            np.concatenate([item.boxes_xyxy for item in items]),
            np.concatenate([item.labels for item in items]),
            np.concatenate([item.ignored for item in items]),
            join_optional('polygons', ()),
            join_optional('keypoints', NO_KEYPOINTS),
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: np.ndarray | slice | list[int]) -> Self:
        """Select instances by a boolean mask, an index array or a slice."""
        return type(self)(**{name: array[index] for name, array in vars(self).items() if array is not None})

    def transform(self, matrix: np.ndarray, enclose_corners: bool = False) -> Self:
        """Apply an affine transform to the boxes, polygons and keypoints.

        Args:
            matrix: (2, 3). A point p becomes ``matrix[:, :2] @ p + matrix[:, 2]``.
            enclose_corners: Make each box enclose its transformed corners instead of its transformed inscribed
                ellipse. The two are equal for scaling, flips and multiples of 90 degrees, where the corners have less
                rounding error. At other angles the ellipse fits a plant, and the corners enlarge a box by up to 41%.
        """
        linear, offset = matrix[:, :2], matrix[:, 2]
        boxes = self.boxes_xyxy
        if enclose_corners:
            corners = boxes[:, _CORNER_INDICES] @ linear.T + offset  # (N, 4, 2)
            bounds = corners.min(axis=1), corners.max(axis=1)
        else:
            centers = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + offset
            half_sizes = np.sqrt(((boxes[:, 2:] - boxes[:, :2]) / 2) ** 2 @ (linear**2).T)
            bounds = centers - half_sizes, centers + half_sizes
        polygons, keypoints = self.polygons, self.keypoints
        if polygons is not None:
            polygons = to_object_array([tuple(ring @ linear.T + offset for ring in rings) for rings in polygons])
        if keypoints is not None:
            keypoints = to_object_array([np.hstack([xyv[:, :2] @ linear.T + offset, xyv[:, 2:]]) for xyv in keypoints])
        return replace(self, boxes_xyxy=np.concatenate(bounds, axis=1), polygons=polygons, keypoints=keypoints)

    def get_polygons(self, index: int) -> tuple[np.ndarray, ...]:
        """Return the (K, 2) vertex arrays of the instance at ``index``, which may have none."""
        return () if self.polygons is None else self.polygons[index]

    def get_keypoints(self, index: int, min_count: int = 0) -> np.ndarray:
        """Return the (K, 3) keypoints of the instance at ``index``, with zero coordinates for unlabeled keypoints.

        Args:
            index: Instance index.
            min_count: Append unlabeled keypoints until K is at least this.
        """
        xyv = NO_KEYPOINTS if self.keypoints is None else self.keypoints[index]
        return np.vstack([np.where(xyv[:, 2:] > 0, xyv, 0), np.zeros((max(min_count - len(xyv), 0), 3))])
