"""The ``vegetation`` model, and the hybrid of it and a crop detector."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.numbers import parse_fraction
from mmagri.inference.predictor import NO_DETECTION_LIMIT, Predictor
from mmagri.inference.tiling import detect_exhaustively, reaches_detection_limit
from mmagri.inference.vegetation.blobs import SCORE_THRESHOLD, find_green_boxes
from mmagri.io.arrays import ImageLike, convert_to_bgr
from mmagri.structures.classes import match_classes, normalize_class_name
from mmagri.structures.dataset import Dataset
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo

VEGETATION = 'vegetation'
"""The name of the built-in model, and of its class."""
DEFAULT_TILE_SIZE = 640
"""For a raster that is read in windows. Tiles of this size are processed at full resolution."""

_WHOLE_IMAGE_SIZE = 4096  # evaluation decodes larger images at a reduced size
_HYBRID_SUFFIX = f' + {VEGETATION}'
_CROP_PADDING = 0.05  # of a crop box's size, for the leaf tips that it misses
_MIN_CROP_SCORE = 0.02  # below it, a model with a fixed number of queries returns all of them


class VegetationPredictor(Predictor):
    """Detects green plants on soil by their color. It has no weights, and takes images at their own size."""

    def __init__(self) -> None:
        self.info = ModelInfo(
            name=VEGETATION,
            classes=(VEGETATION,),
            input_size=(_WHOLE_IMAGE_SIZE, _WHOLE_IMAGE_SIZE),
            stride=1,
            score_threshold=SCORE_THRESHOLD,
            max_detections=NO_DETECTION_LIMIT,
        )

    def detect(self, images: Sequence[np.ndarray], score: float) -> list[Detections]:
        no_detections = Detections.empty(self.info.classes)
        return [_append_vegetation(no_detections, *find_green_boxes(image)).filter_by_score(score) for image in images]

    def predict_batch(self, images: Sequence[ImageLike], score: float | None = None) -> list[Detections]:
        score = SCORE_THRESHOLD if score is None else parse_fraction(score, 'score')
        if self.info.tile_size is not None:
            return super().predict_batch(images, score)
        return self.detect([convert_to_bgr(image) for image in images], score)

    def with_tile_size(self, tile_size: int | None) -> Self:
        predictor = copy.copy(super().with_tile_size(tile_size))
        input_edge = predictor.info.tile_size or _WHOLE_IMAGE_SIZE  # tiles are not resized
        predictor.info = replace(predictor.info, input_size=(input_edge, input_edge))
        return predictor


class HybridPredictor(Predictor):
    """Adds the class ``vegetation`` to a model: all green outside the boxes of its crop classes.

    The crop is removed from the mask before pixels are grouped, so a weed that touches it keeps its own box.

    Args:
        model: The crop detector.
        crop_classes: The classes of ``model`` to exclude from the green, each at its own score threshold.
        weed_classes: Other classes of ``model`` to report. Those in neither list are dropped.
    """

    def __init__(self, model: Predictor, crop_classes: Sequence[str], weed_classes: Sequence[str] = ()) -> None:
        self._crop_labels = match_classes(crop_classes, model.info.classes, '--protect')
        self._kept_labels = np.union1d(self._crop_labels, match_classes(weed_classes, model.info.classes, '--target'))
        self._thresholds = model.info.get_thresholds()
        self._set_model(model.without_detection_limit(separate_classes=True))

    def _set_model(self, model: Predictor) -> None:
        names = [model.info.classes[label] for label in self._kept_labels]
        self._model = model
        self.info = replace(
            model.info,
            name=f'{model.info.name}{_HYBRID_SUFFIX}',
            classes=(*names, VEGETATION),
            class_thresholds={name: self._thresholds[name] for name in names} | {VEGETATION: SCORE_THRESHOLD},
            max_detections=NO_DETECTION_LIMIT,
        )

    def detect(self, images: Sequence[np.ndarray], score: float) -> list[Detections]:
        outputs, limit = self._model.detect(images, self._get_model_score(score)), self._model.info.max_detections
        if any(reaches_detection_limit(output, limit) for output in outputs):
            raise DataError(
                f'{self.info.name} reaches its limit of {limit} detections, so the crop that it omits would count as '
                f'{VEGETATION}. Use a smaller --tile, or a model without a fixed limit.'
            )
        return [self._add_vegetation(*pair).filter_by_score(score) for pair in zip(images, outputs, strict=True)]

    def predict_batch(self, images: Sequence[ImageLike], score: float | None = None) -> list[Detections]:
        """Unlike :meth:`detect`, find the green in each image before it is resized for the network."""
        thresholds = self.info.get_thresholds(None if score is None else parse_fraction(score, 'score'))
        model_score = self._get_model_score(min(thresholds.values()))
        arrays = [convert_to_bgr(image, self.info.white_level) for image in images]
        outputs = [
            self._add_vegetation(image, detect_exhaustively(self._model, image, model_score)) for image in arrays
        ]
        return [detections.filter_by_score(thresholds) for detections in outputs]

    def with_tile_size(self, tile_size: int | None) -> Self:
        predictor = copy.copy(self)
        predictor._set_model(self._model.with_tile_size(tile_size))
        return predictor

    def _get_model_score(self, score: float) -> float:
        return min(max(score, _MIN_CROP_SCORE), *self._thresholds.values())

    def _add_vegetation(self, image: np.ndarray, detections: Detections) -> Detections:
        crop_xyxy = (
            detections[np.isin(detections.labels, self._crop_labels)].filter_by_score(self._thresholds).boxes_xyxy
        )
        padding = _CROP_PADDING * (crop_xyxy[:, 2:] - crop_xyxy[:, :2])
        green = find_green_boxes(image, crop_xyxy + np.c_[-padding, padding])
        detections = detections[np.isin(detections.labels, self._kept_labels)]
        labels = np.searchsorted(self._kept_labels, detections.labels)
        return _append_vegetation(replace(detections, labels=labels, classes=self.info.classes), *green)


def _append_vegetation(detections: Detections, boxes_xyxy: np.ndarray, scores: np.ndarray) -> Detections:
    """Return ``detections`` and the new boxes, which get its last class, in descending order of score."""
    merged = Detections(
        np.concatenate([detections.boxes_xyxy, boxes_xyxy]),
        np.concatenate([detections.scores, scores]),
        np.concatenate([detections.labels, np.full(len(scores), len(detections.classes) - 1)]),
        detections.classes,
    )
    return merged[np.argsort(-merged.scores, kind='stable')]


def is_vegetation_model(model: object) -> bool:
    """Return whether a ``model`` argument names the built-in model. ``./vegetation`` is a path."""
    return isinstance(model, str) and model.casefold() == VEGETATION


def add_vegetation_class(predictor: Predictor, target: str | Sequence[str], protect: str | Sequence[str]) -> Predictor:
    """Return a :class:`HybridPredictor` if ``target`` names ``vegetation`` and the model lacks it, else ``predictor``.

    Args:
        predictor: The model.
        target: The classes to spray.
        protect: The classes that must not be sprayed.
    """
    target, protect = ([names] if isinstance(names, str) else names for names in (target, protect))
    if VEGETATION not in set(map(normalize_class_name, target)) - set(
        map(normalize_class_name, predictor.info.classes)
    ):
        return predictor
    if not protect:
        raise ConfigError(
            f'--target {VEGETATION} includes the crop, unless --protect names it: the classes of the model are '
            f'{list(predictor.info.classes)}. To spray all green, pass {VEGETATION} as the model.'
        )
    return HybridPredictor(predictor, protect, [name for name in target if normalize_class_name(name) != VEGETATION])


def relabel_as_vegetation(dataset: Dataset, info: ModelInfo) -> Dataset:
    """Rename the classes of ``dataset`` that the built-in model or a hybrid lacks to ``vegetation``.

    Args:
        dataset: The ground truth. It is returned unchanged for any other model.
        info: The model's metadata.
    """
    if info.classes[-1] != VEGETATION or not (info.name == VEGETATION or info.name.endswith(_HYBRID_SUFFIX)):
        return dataset
    model_keys = set(map(normalize_class_name, info.classes[:-1]))
    names = [name if normalize_class_name(name) in model_keys else VEGETATION for name in dataset.classes]
    classes = tuple(dict.fromkeys([*names, VEGETATION]))
    new_labels = np.array([classes.index(name) for name in names], np.int64)
    images = tuple(
        replace(image, instances=replace(image.instances, labels=new_labels[image.labels])) for image in dataset.images
    )
    return replace(dataset, classes=classes, images=images)
