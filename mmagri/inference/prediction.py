"""The item type of a prediction stream."""

from dataclasses import dataclass

import numpy as np

from mmagri.inference.sources import Source
from mmagri.structures.detections import Detections
from mmagri.structures.results.prediction import PredictionRecord


@dataclass(frozen=True, eq=False)
class Prediction:
    """An image or video frame with its detections.

    Attributes:
        source: The image file or frame source.
        image: (H, W, 3) uint8 BGR, EXIF-oriented.
        detections: In pixels of ``image``.
        frame: The zero-based frame index; None for an image file.
        time_s: Seconds since the first frame; None for an image file.
        tile_size: The model's tile size in image pixels; None for whole images.
    """

    source: Source
    image: np.ndarray
    detections: Detections
    frame: int | None = None
    time_s: float | None = None
    tile_size: int | None = None

    def to_record(self) -> PredictionRecord:
        """Return the JSON record, which omits the pixels."""
        return PredictionRecord(
            file=str(self.source),
            frame=self.frame,
            time_s=None if self.time_s is None else round(self.time_s, 6),
            width=self.image.shape[1],
            height=self.image.shape[0],
            tile_size=self.tile_size,
            detections=self.detections.to_json(),
        )
