"""Obtain the detections for a dataset's images: from a model, or from a predictions file."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.evaluation.metrics import DEFAULT_SCORE_THRESHOLD, evaluate_detections
from mmagri.evaluation.prediction_formats import load_records
from mmagri.evaluation.prediction_records import match_records_to_images, parse_record, validate_coverage
from mmagri.inference.predictor import Predictor
from mmagri.inference.tiling import detect_tiled_image
from mmagri.io.files import write_json
from mmagri.io.images import read_image
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo
from mmagri.structures.results.evaluation import ThresholdSource

SCORE_FLOOR = 0.001
_BATCH_SIZE = 8


def validate_score_threshold(score: float | None) -> None:
    """Raise ConfigError unless the ``--score`` of an evaluation is None or within the range of scored detections."""
    if score is not None and not SCORE_FLOOR <= score <= 1:
        raise ConfigError(f'--score must be from {SCORE_FLOOR} to 1, got {score}.')


def get_required_long_edge(*infos: ModelInfo) -> int | None:
    """Return the longer edge, in pixels, to which an image may be reduced for these models.

    None means full resolution: a model with a ``tile_size`` cuts its tiles in the pixels of the original image.
    """
    if any(info.tile_size or info.aliased_resize for info in infos):
        return None
    return max(max(info.input_size) for info in infos)


def _count_max_boxes_per_input(images: Sequence[AnnotatedImage], tile_size: int | None) -> int:
    """Return the most ground-truth boxes in one image or, with ``tile_size``, in one cell of a grid of that size."""
    if tile_size is None:
        return max((len(image.labels) for image in images), default=0)
    cells_by_image = (image.boxes_xyxy[:, :2] // tile_size for image in images if len(image.labels))
    return max((int(np.unique(cells, axis=0, return_counts=True)[1].max()) for cells in cells_by_image), default=0)


def compute_scoring_limit(info: ModelInfo, images: Sequence[AnnotatedImage]) -> int:
    """Return how many detections of a tiled model's window are scored: twice what AP counts for one class."""
    return 2 * max(info.max_detections, 2 * _count_max_boxes_per_input(images, None))


def predict_images(
    predictor: Predictor,
    images: Sequence[AnnotatedImage],
    read_pixels: Callable[[AnnotatedImage], np.ndarray] | None = None,
) -> list[Detections]:
    """Return each image's detections down to ``SCORE_FLOOR``, in the pixels of the full-resolution image.

    The model's detection limit is raised to twice the box count of the densest image, as it is for training data.

    Args:
        predictor: The model.
        images: The images.
        read_pixels: Returns an image as (H, W, 3) uint8 BGR; by default it decodes the file. It may resize the image,
            unless the model is tiled.
    """
    tile_size, scoring_limit = predictor.info.tile_size, compute_scoring_limit(predictor.info, images)
    box_count = _count_max_boxes_per_input(images, tile_size)
    max_detections = None
    if 2 * box_count > predictor.info.max_detections:
        predictor = predictor.raise_detection_limit(2 * box_count)
        max_detections = None if tile_size else 2 * box_count  # an export now has no limit
    if box_count > predictor.info.max_detections and read_pixels is None:
        logger.warning(
            f'An image has {box_count} boxes, but {predictor.info.name} keeps at most {predictor.info.max_detections} '
            'detections. That limit is fixed by model.test_cfg.max_per_img or by the queries of an export.'
        )
    long_edge = get_required_long_edge(predictor.info)
    read_pixels = read_pixels or (lambda image: read_image(image.path, long_edge, predictor.info.white_level))
    batch_size = _BATCH_SIZE if long_edge else 1  # several prefetched batches at full resolution would take gigabytes
    batches = [images[start : start + batch_size] for start in range(0, len(images), batch_size)]
    decoded_batches = prefetch_items((batch, [read_pixels(image) for image in batch]) for batch in batches)
    predictions = []
    for batch, arrays in track_progress(decoded_batches, 'Evaluating batches', len(batches)):
        if tile_size:
            outputs = [detect_tiled_image(predictor, arrays[0], tile_size, SCORE_FLOOR, max_detections=scoring_limit)]
        else:
            outputs = predictor.predict_batch(arrays, SCORE_FLOOR)
        for image, pixels, detections in zip(batch, arrays, outputs, strict=True):
            scale = np.array([image.width / pixels.shape[1], image.height / pixels.shape[0]] * 2, dtype=np.float32)
            predictions.append(replace(detections, boxes_xyxy=detections.boxes_xyxy * scale)[:max_detections])
    return predictions


def write_predictions(path: Path, images: Sequence[AnnotatedImage], predictions: Sequence[Detections]) -> None:
    """Write a predictions file, which :func:`read_predictions` reads.

    Args:
        path: The JSON file.
        images: The images.
        predictions: The detections of each image.
    """
    records = [
        {'file': str(image.path), 'width': image.width, 'height': image.height, 'detections': detections.to_json()}
        for image, detections in zip(images, predictions, strict=True)
    ]
    write_json(path, records, indent=None)


def read_predictions(
    path: Path, images: Sequence[AnnotatedImage], classes: Sequence[str], dataset: Dataset | None = None
) -> list[Detections]:
    """Read predictions, and return the detections of each image.

    Args:
        path: A JSON file of ``mmagri predict`` or of COCO results, or a directory of YOLO text files.
        images: The images to evaluate. An image without a record has no detections.
        classes: The dataset's class names, which the returned labels index.
        dataset: The dataset of ``images``, which defines the ids of COCO results, and the classes to rename and keep.

    Raises:
        DataError: If the file is malformed, or does not match ``images`` or ``classes``.
    """
    records = load_records(path, images, classes, dataset)
    record_indices = match_records_to_images(path, [record['file'] for record in records], images)
    validate_coverage(path, [record['file'] for record in records], images, record_indices)
    predictions = [
        parse_record(path, records[record_indices[index]], image, tuple(classes))
        if index in record_indices
        else Detections.empty(tuple(classes))
        for index, image in enumerate(images)
    ]
    if 0 < (max_coordinate := max((item.boxes_xyxy.max(initial=0) for item in predictions), default=0)) < 2:
        raise DataError(
            f'{path}: the largest box_xyxy coordinate is {max_coordinate:g}, so the boxes appear to be normalized. '
            'Convert them to pixels.'
        )
    return predictions


def select_file_threshold(path: Path, dataset: Dataset, split: str) -> tuple[float | None, ThresholdSource]:
    """Select the score threshold of a predictions file without using test images, and return it with its source.

    Args:
        path: As for :func:`read_predictions`.
        dataset: The dataset.
        split: The split to evaluate. If it has no test image, the threshold is None: that of its own maximum F1.
    """
    if all(image.split != 'test' for image in dataset.get_split(split)):
        return None, 'evaluated'
    records = load_records(path, dataset.get_split(split), dataset.classes, dataset)
    val_images = [image for image in dataset.images if image.split == 'val']
    files = [record['file'] for record in records]
    test_records = set(match_records_to_images(path, files, dataset.get_split('test')).values())
    record_indices = match_records_to_images(path, files, val_images)
    # A short `file`, such as 1.jpg, can match an image of both splits.
    has_val_records = len(set(record_indices.values()) - test_records) == len(val_images)
    if not has_val_records or all(image.ignored.all() for image in val_images):
        return DEFAULT_SCORE_THRESHOLD, 'default'
    predictions = [
        parse_record(path, records[record_indices[index]], image, dataset.classes)
        for index, image in enumerate(val_images)
    ]
    return evaluate_detections(val_images, dataset.classes, predictions).score_threshold, 'val'
