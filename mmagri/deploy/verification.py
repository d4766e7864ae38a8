"""Measure a model on the verification images. An export runs in a subprocess that does not import torch."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmagri.core.errors import ModelError
from mmagri.core.subprocesses import SubprocessCall, SubprocessError
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.evaluation.predictions import predict_images
from mmagri.inference.export_predictor import ExportPredictor
from mmagri.inference.predictor import Predictor
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.results.export import ModelMeasurement

_TIMED_IMAGES = 9


@dataclass(frozen=True)
class ExportRun:
    """What an export produced in its runtime.

    Attributes:
        outputs: The raw output for each sample.
        measurement: Its latency and mAP.
        checksum: ``ExportMetadata.checksum``.
    """

    outputs: list[np.ndarray]
    measurement: ModelMeasurement
    checksum: str


@dataclass(frozen=True)
class VerificationSet:
    """The images on which a checkpoint and its export are compared.

    Attributes:
        images: The images to score and time.
        classes: Their class names; None if their labels do not apply to the model.
        samples: A few letterboxed images, on which raw outputs are compared.
    """

    images: Sequence[AnnotatedImage]
    classes: Sequence[str] | None
    samples: Sequence[np.ndarray]

    def measure_model(self, predictor: Predictor) -> ModelMeasurement:
        """Return the latency of ``predictor``, and its mAP if there are labels."""
        metrics = {}
        if self.classes is not None:
            scores = evaluate_detections(self.images, self.classes, predict_images(predictor, self.images))
            metrics = {'mAP50': scores.mAP50, 'mAP50_95': scores.mAP50_95}
        seconds = []
        for image in self.images[:_TIMED_IMAGES]:
            pixels = read_image(image.path, None, predictor.info.white_level)
            start = time.perf_counter()
            predictor(pixels)
            seconds.append(time.perf_counter() - start)
        return ModelMeasurement(**metrics, latency_ms=round(1000 * statistics.median(seconds), 2))

    def run_export(self, export: Path) -> ExportRun:
        """Load and run ``export`` in a subprocess.

        Raises:
            ModelError: If it does not load or run. A bad graph can crash the whole process.
        """
        try:
            return SubprocessCall(self._run_export_in_process, export).get_result()
        except SubprocessError as error:
            raise ModelError(f'The export failed in its runtime, so it was discarded. {error}') from error

    def _run_export_in_process(self, export: Path) -> ExportRun:
        predictor = ExportPredictor(export)
        outputs = [predictor.backend(sample) for sample in self.samples]
        return ExportRun(outputs, self.measure_model(predictor), str(predictor.backend.metadata.checksum))
