"""The predictor for exports. It does not import torch."""

import copy
import pkgutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from mmagri.core.errors import ConfigError, ModelError
from mmagri.inference.backends import Backend
from mmagri.inference.export_format import EXPORT_FORMATS, detect_export_format
from mmagri.inference.predictor import NO_DETECTION_LIMIT, Predictor
from mmagri.structures.detections import Detections


class ExportPredictor(Predictor):
    """Runs an export in the backend that is registered for its format.

    Args:
        path: The export's file or directory.
        img_size: If set, it must equal the export's input size.

    Attributes:
        backend: Returns the output before post-processing.
    """

    def __init__(self, path: Path, img_size: int | Sequence[int] | None = None) -> None:
        if (format := detect_export_format(path)) is None:
            raise ModelError(f'{path} is not an export. The formats are: {", ".join(EXPORT_FORMATS)}.')
        self.backend: Backend = pkgutil.resolve_name(format.backend)(path)
        self.info = self.backend.metadata.info
        self._postprocessor = self.backend.metadata.selection
        if img_size is not None and tuple(np.resize(img_size, 2)) != self.info.input_size:
            height, width = self.info.input_size
            raise ConfigError(
                f'{path} takes only images of {height} by {width} px (height by width). '
                'Omit --img-size, or pass it to `mmagri export`.'
            )

    def detect(self, images: Sequence[np.ndarray], score: float) -> list[Detections]:
        return [self._postprocessor.select_detections(self.backend(image), score, self.info) for image in images]

    def detect_window(self, image: np.ndarray, score: float, max_detections: int) -> Detections:
        postprocessor = self._postprocessor.with_detection_limit(self.info.max_detections, max_detections)
        return postprocessor.select_detections(self.backend(image), score, self.info, max_detections)

    def without_detection_limit(self, separate_classes: bool = False) -> Self:
        predictor, max_detections = copy.copy(self), NO_DETECTION_LIMIT
        predictor._postprocessor = replace(self._postprocessor, candidates=NO_DETECTION_LIMIT)
        if separate_classes:
            predictor._postprocessor = replace(predictor._postprocessor, multi_label=True, class_agnostic=False)
        if self._postprocessor.nms_iou is None:  # an NMS-free model detects at most one object per query
            max_detections = self.backend(np.zeros((*self.info.input_size, 3), np.uint8)).shape[1]
        predictor.info = replace(self.info, max_detections=max_detections)
        return predictor
