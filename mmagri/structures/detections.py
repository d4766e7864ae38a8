"""The output type of every predictor."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmagri.structures.results.prediction import DetectionRecord


@dataclass(frozen=True, eq=False)
class Detections:
    """The detections in one image: boxes with a score and a class each.

    Attributes:
        boxes_xyxy: (N, 4), in pixels of the EXIF-oriented image.
        scores: (N,), from 0 to 1.
        labels: (N,), indices into ``classes``.
        classes: The model's class names.
    """

    boxes_xyxy: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    classes: tuple[str, ...]

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes_xyxy.shape != (count, 4) or self.labels.shape != (count,):
            raise ValueError(
                f'{count} scores need boxes of shape ({count}, 4) and labels of shape ({count},), '
                f'got {self.boxes_xyxy.shape} and {self.labels.shape}'
            )

    @classmethod
    def empty(cls, classes: tuple[str, ...]) -> Self:
        """Return zero detections for a model with these ``classes``."""
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64), classes)

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: np.ndarray | slice) -> Self:
        """Select by a boolean mask, an index array or a slice."""
        return type(self)(self.boxes_xyxy[index], self.scores[index], self.labels[index], self.classes)

    def filter_by_score(self, thresholds: float | Mapping[str, float]) -> Self:
        """Keep the detections at or above one threshold, or one for each of ``classes`` by name."""
        if isinstance(thresholds, Mapping):
            return self[self.scores >= np.array([thresholds[name] for name in self.classes])[self.labels]]
        return self[self.scores >= thresholds]

    @property
    def names(self) -> list[str]:
        """Each detection's class name."""
        return [self.classes[label] for label in self.labels]

    def to_json(self) -> list[DetectionRecord]:
        """Return the JSON records, with boxes rounded to 0.01 px."""
        boxes = self.boxes_xyxy.astype(float).round(2).tolist()
        return [
            DetectionRecord(class_=name, score=round(float(score), 6), box_xyxy=box)
            for name, score, box in zip(self.names, self.scores, boxes, strict=True)
        ]
