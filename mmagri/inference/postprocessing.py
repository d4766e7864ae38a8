"""Score filtering and NMS of an export's output, equivalent to those of its checkpoint."""

from dataclasses import replace
from typing import Self

import cv2
import numpy as np
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass

from mmagri.structures.boxes import run_truncated_nms
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import METADATA_CONFIG, NO_DETECTION_LIMIT, ModelInfo, UnitInterval

_CANDIDATES_PER_DETECTION = 16


def scale_candidate_limit(candidates: int, training_limit: int, max_detections: int) -> int:
    """Return the number of candidates that enter NMS in a window.

    Args:
        candidates: The model's own number.
        training_limit: The model's own detection limit.
        max_detections: The window's detection limit. NMS takes quadratic time, so it also bounds the result.
    """
    proportional_count = candidates * max_detections // training_limit
    return min(max(candidates, proportional_count), _CANDIDATES_PER_DETECTION * max_detections, NO_DETECTION_LIMIT)


@dataclass(frozen=True, config=METADATA_CONFIG)
class Postprocessor:
    """A model's ``test_cfg``, as stored in an export. Field names are the stored keys.

    Attributes:
        multi_label: Whether an anchor yields a box for every class above the threshold, or only for its top class.
        candidates: The maximum number of (anchor, class) pairs that enter NMS.
        nms_iou: The IoU above which a box suppresses a lower-scoring box; None for an NMS-free model.
        class_agnostic: Whether boxes of different classes suppress each other.
    """

    multi_label: bool
    candidates: PositiveInt
    nms_iou: UnitInterval | None
    class_agnostic: bool = False

    def with_detection_limit(self, training_limit: int, max_detections: int) -> Self:
        """Return a copy for a window; see :func:`scale_candidate_limit`."""
        return replace(self, candidates=scale_candidate_limit(self.candidates, training_limit, max_detections))

    def select_detections(
        self, output: np.ndarray, score: float, info: ModelInfo, max_detections: int | None = None
    ) -> Detections:
        """Return one image's detections in descending order of score.

        Args:
            output: (4 + classes, anchors): center x, center y, width and height in input pixels, then class scores.
            score: The minimum score.
            info: Supplies ``classes`` and ``max_detections``.
            max_detections: Overrides that of ``info``.
        """
        class_scores, max_detections = output[4:], max_detections or info.max_detections
        if self.multi_label:
            labels, anchors = np.divmod(np.flatnonzero(class_scores >= score), class_scores.shape[1])
        else:
            anchors = np.flatnonzero(class_scores.max(axis=0) >= score)
            labels = class_scores[:, anchors].argmax(axis=0)
        scores = class_scores[labels, anchors]
        order = np.argsort(-scores, kind='stable')[: self.candidates]
        detections = Detections(cxcywh_to_xyxy(output[:4, anchors[order]]), scores[order], labels[order], info.classes)
        if self.nms_iou is not None and len(detections) > 1:
            detections = detections[self._run_nms(detections, self.nms_iou, max_detections)]
        return detections[:max_detections]

    def _run_nms(self, detections: Detections, iou_threshold: float, max_detections: int) -> np.ndarray:
        """Return the indices kept from the sorted ``detections``."""
        boxes_xywh = detections.boxes_xyxy.astype(float)
        # YOLOv6 can predict an inverted box, and in OpenCV a negative area suppresses distant boxes.
        boxes_xywh[:, 2:] = np.maximum(boxes_xywh[:, 2:] - boxes_xywh[:, :2], 1e-6)
        if not self.class_agnostic:  # offset each class so that classes cannot overlap
            boxes_xywh[:, 0] += detections.labels * (np.ptp(detections.boxes_xyxy) + 1)

        def suppress_prefix(length: int) -> np.ndarray:
            ranks = np.arange(length, 0, -1, dtype=np.float32)
            indices = cv2.dnn.NMSBoxes(boxes_xywh[:length], ranks, 0, iou_threshold)  # type: ignore[arg-type]
            return np.asarray(indices, np.int64)

        return run_truncated_nms(suppress_prefix, len(detections), max_detections)


def cxcywh_to_xyxy(boxes_cxcywh: np.ndarray) -> np.ndarray:
    """Convert (4, N) rows of center x, center y, width and height to (N, 4) boxes of x1, y1, x2, y2."""
    centers, half_sizes = boxes_cxcywh[:2].T, boxes_cxcywh[2:].T / 2
    return np.hstack([centers - half_sizes, centers + half_sizes])
