"""The score thresholds of counts and maps."""

from collections.abc import Mapping

import numpy as np

from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo


def get_listing_thresholds(info: ModelInfo, thresholds: Mapping[str, float]) -> dict[str, float]:
    """Return the lower of ``thresholds`` and the model's own for each class, from which a plant is protected."""
    return {name: min(threshold, thresholds[name]) for name, threshold in info.get_thresholds().items()}


def select_confident(detections: Detections, thresholds: Mapping[str, float]) -> np.ndarray:
    """Return the (N,) mask of the ``detections`` that reach the threshold of their class."""
    return detections.scores >= np.array([thresholds[name] for name in detections.classes])[detections.labels]
