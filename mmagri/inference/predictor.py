"""The interface to a trained model, for checkpoints and exports alike."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from mmagri.core.errors import DataError
from mmagri.core.numbers import parse_fraction, parse_positive_int
from mmagri.inference.tiling import detect_tiled_image
from mmagri.inference.windows import compute_scaled_size, round_up_size
from mmagri.io.arrays import ImageLike, convert_to_bgr
from mmagri.structures.boxes import box_area
from mmagri.structures.detections import Detections
from mmagri.structures.letterbox import Letterbox
from mmagri.structures.model_info import NO_DETECTION_LIMIT as NO_DETECTION_LIMIT
from mmagri.structures.model_info import ModelInfo


class Predictor(ABC):
    """Detects objects in images of any size. A subclass sets ``info`` and implements :meth:`detect`.

    Each image is letterboxed to ``info.input_size`` or, if ``info.tile_size`` is set, resized by ``info.scale`` and
    processed in overlapping windows.
    """

    info: ModelInfo

    @abstractmethod
    def detect(self, images: Sequence[np.ndarray], score: float, /) -> list[Detections]:
        """Run the network and its post-processing.

        Args:
            images: Letterboxed uint8 BGR images of shape (``*info.input_size``, 3).
            score: The minimum score.

        Returns:
            For each image, its detections in letterboxed pixels, in descending order of score.
        """

    @property
    def accepts_any_size(self) -> bool:
        """Whether :meth:`detect` takes any multiple of ``info.stride``, and finds the same objects at each size."""
        return False

    def detect_window(self, image: np.ndarray, score: float, max_detections: int) -> Detections:
        """Run :meth:`detect` on one image, with a limit of ``max_detections`` if the limit can be changed."""
        return self.detect([image], score)[0]

    def __call__(self, image: ImageLike, score: float | None = None) -> Detections:
        """Return the detections in one image, in its pixels.

        Args:
            image: An image file, a PIL image, or a gray, BGR or BGRA array of uint8 or uint16.
            score: The minimum score; by default the model's threshold for each class.
        """
        return self.predict_batch([image], score)[0]

    def predict_batch(self, images: Sequence[ImageLike], score: float | None = None) -> list[Detections]:
        """Return the detections in each image, in its pixels.

        Args:
            images: As for :meth:`__call__`. They may differ in size.
            score: The minimum score; by default the model's threshold for each class.
        """
        if score is None:
            thresholds = self.info.get_thresholds()
            return [item.filter_by_score(thresholds) for item in self.predict_batch(images, min(thresholds.values()))]
        score = parse_fraction(score, 'score')
        if isinstance(images, str) or not isinstance(images, Iterable) or getattr(images, 'ndim', 4) < 4:
            raise DataError('images must be a list of images. For one image, call the model itself.')
        arrays = [convert_to_bgr(image, self.info.white_level) for image in images]
        results: dict[int, Detections] = {}
        letterboxes_by_size: dict[tuple[int, int], dict[int, Letterbox]] = {}
        for index, image in enumerate(arrays):
            if letterbox := self._fit_letterbox(image.shape[:2]):
                letterboxes_by_size.setdefault(letterbox.input_size, {})[index] = letterbox
            else:
                tile_size = self.info.tile_size or max(image.shape[:2])
                results[index] = detect_tiled_image(self, image, tile_size, score)
        for letterboxes in letterboxes_by_size.values():
            antialias = not self.info.aliased_resize
            outputs = self.detect([item.apply(arrays[index], antialias) for index, item in letterboxes.items()], score)
            for (index, letterbox), detections in zip(letterboxes.items(), outputs, strict=True):
                boxes_xyxy = letterbox.to_image(detections.boxes_xyxy)  # a box in the padding is clipped to zero area
                results[index] = replace(detections, boxes_xyxy=boxes_xyxy)[box_area(boxes_xyxy) > 0]
        return [results[index] for index in range(len(arrays))]

    def _fit_letterbox(self, image_size: tuple[int, int]) -> Letterbox | None:
        """Return the letterbox of a whole image, or None if the image is processed in windows."""
        info = self.info
        if info.tile_size is not None:
            return None
        if not (info.tile_input_size or (info.image_size and self.accepts_any_size)):
            return Letterbox.fit(image_size, info.input_size, info.centred)
        scaled_size = compute_scaled_size(image_size, info.get_scale(image_size))
        input_size = round_up_size(scaled_size, info) if self.accepts_any_size else info.input_size
        top, left = input_size[0] - scaled_size[0], input_size[1] - scaled_size[1]
        if min(top, left) < 0:  # an export for frames of another aspect ratio
            return None
        return Letterbox(image_size, input_size, scaled_size, *((top // 2, left // 2) if info.centred else (0, 0)))

    def with_tile_size(self, tile_size: int | None) -> Self:
        """Return a predictor that shares this network and has another ``info.tile_size``.

        Args:
            tile_size: The tile's edge length in image pixels, or None to letterbox whole images.
        """
        tile_size = None if tile_size is None else parse_positive_int(tile_size, 'tile_size')
        if tile_size == self.info.tile_size:
            return self
        predictor = copy.copy(self)
        predictor.info = replace(self.info, tile_size=tile_size)
        return predictor

    def raise_detection_limit(self, max_detections: int) -> Self:
        """Return a predictor that keeps at least ``max_detections`` boxes per network input, as far as it can."""
        return self.without_detection_limit()

    def without_detection_limit(self, separate_classes: bool = False) -> Self:
        """Return a predictor that keeps every box above the score threshold that survives NMS.

        Its ``info.max_detections`` is the limit that remains, such as a number of queries or proposals, or else
        ``NO_DETECTION_LIMIT``. A result with that many boxes may be incomplete. This default lifts no limit.

        Args:
            separate_classes: Also prevent one class from hiding another, in class-agnostic NMS or in the selection of
                each anchor's top class. One object may then have a box in several classes.
        """
        return self
