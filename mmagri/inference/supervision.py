"""Convert detections for the ``supervision`` library, for its trackers, zones and annotators."""

from typing import Any

import numpy as np

from mmagri.core.packages import import_optional
from mmagri.structures.detections import Detections


def to_supervision(detections: Detections) -> Any:
    """Return a ``supervision.Detections``, with the class names in ``data['class_name']``."""
    return import_optional('supervision', 'Converting detections').Detections(
        xyxy=detections.boxes_xyxy.copy(),
        confidence=detections.scores.copy(),
        class_id=detections.labels.copy(),
        data={'class_name': np.array(detections.names, dtype=str)},
    )
