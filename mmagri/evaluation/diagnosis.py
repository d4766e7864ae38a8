"""Recognize a collapsed model, and name the likely causes of a collapse or a divergence from the run's evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mmagri.structures.boxes import box_area, box_iou
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo

_COLLAPSED_MAP50 = 0.05
_LEARNED_MAP50 = 0.2
_MIN_OBJECT_SIZE_PX = 8  # the finest stride of the shipped models
_TARGET_OBJECT_SIZE_PX = 24
_MIN_STEP_COUNT = 300
_MIN_REPEAT_IMAGE_COUNT = 4
_REPEAT_IOU = 0.85
_REPEAT_FRACTION = 0.8
_REPEAT_CANDIDATE_COUNT = 5


@dataclass(frozen=True)
class TrainingEvidence:
    """What a run recorded about its optimization.

    Attributes:
        history: One row for each finished epoch, as in ``history.json``.
        step_count: The number of optimizer steps.
        lr: ``optimizer.lr``; None if the optimizer has its default.
        precision: The data type of the forward pass.
    """

    history: Sequence[Mapping[str, float]]
    step_count: int
    lr: float | None
    precision: str


def describe_small_objects(images: Sequence[AnnotatedImage], info: ModelInfo) -> str | None:
    """Return the measured size and the remedy if the median box of ``images`` is too small in the network's input."""
    sizes = [np.sqrt(box_area(image.boxes_xyxy[~image.ignored])) for image in images]
    scales = [info.get_scale((image.height, image.width)) for image in images]
    input_sizes = np.concatenate([size * scale for size, scale in zip(sizes, scales, strict=True)])
    if not len(input_sizes) or (input_size := np.median(input_sizes)) >= _MIN_OBJECT_SIZE_PX:
        return None
    image_size, img_size = np.median(np.concatenate(sizes)), info.tile_input_size or max(info.input_size)
    tile_size = 32 * int(np.clip(round(img_size * image_size / _TARGET_OBJECT_SIZE_PX / 32), 1, 256))
    return (
        f'The objects are too small at img_size={img_size}: the median box of {image_size:.0f} px is scaled to '
        f'{input_size:.1f} px, and detection needs about {_MIN_OBJECT_SIZE_PX} px. Train with --tile auto or '
        f'--tile {tile_size}, or with a larger img_size.'
    )


def diagnose_divergence(images: Sequence[AnnotatedImage], info: ModelInfo, training: TrainingEvidence) -> str:
    """Return the likely causes of a non-finite loss or gradient, with their remedies.

    Args:
        images: The training images.
        info: The model's metadata.
        training: The run up to the failed step.
    """
    causes = [describe_small_objects(images, info)]
    if training.precision == 'float16':  # bfloat16 has the range of float32
        causes.append('float16 overflows above 65504. Set machine.precision=float32.')
    if not any(causes) or _describe_regression(training):
        causes.append(_describe_high_lr(training))
    return ' '.join(filter(None, causes))


def diagnose_collapse(
    images: Sequence[AnnotatedImage],
    predictions: Sequence[Detections],
    map50: float,
    info: ModelInfo,
    training: TrainingEvidence | None = None,
) -> str | None:
    """Return the symptom and the likely causes if mAP50 is near 0 or every image has the same boxes; else None.

    Args:
        images: The evaluated images.
        predictions: The detections of each image, in descending score order.
        map50: Their mAP50.
        info: The model's metadata.
        training: The run that has just produced the model, if any.
    """
    top_boxes = [detections.boxes_xyxy[:_REPEAT_CANDIDATE_COUNT] for detections in predictions]
    # Under a fixed camera, the ground truth repeats too.
    is_constant = _has_repeated_boxes(images, top_boxes) and not _has_repeated_boxes(
        images, [image.boxes_xyxy for image in images]
    )
    is_constant = is_constant and map50 < 1 - _LEARNED_MAP50
    if not is_constant and map50 >= _COLLAPSED_MAP50:
        return None
    symptom = f'mAP50 is {map50:.3f}' + ', and it predicts the same boxes for every image' * is_constant
    causes = [describe_small_objects(images, info)]
    if training:
        causes += _list_training_causes(training, is_constant, has_small_objects=any(causes))
    cause = ' '.join(filter(None, causes)) or _describe_stored_evidence(info)
    return f'The model has collapsed: {symptom}. Likely cause: {cause}'


def _describe_stored_evidence(info: ModelInfo) -> str:
    """Distinguish a model that did not learn from one that is evaluated on different data."""
    data_cause = 'these images or labels differ from its training data. Inspect them: mmagri check.'
    if info.validation_map50 is None:
        return f'Either the model is undertrained, or {data_cause}'
    evidence = f'The validation mAP50 of its run was {info.validation_map50:.3f}'
    if info.validation_map50 >= _LEARNED_MAP50:
        return f'{evidence}, so {data_cause}'
    return f'{evidence}, so the model is undertrained. Raise --epochs, or fine-tune with --weights.'


def _has_repeated_boxes(images: Sequence[AnnotatedImage], boxes_by_image: Sequence[np.ndarray]) -> bool:
    """Return whether, for most images, the first box is also among the boxes of the next image."""
    normalized = [
        boxes / ([image.width, image.height] * 2) for image, boxes in zip(images, boxes_by_image, strict=True)
    ]
    repeats = [box_iou(boxes[:1], others).max(initial=0) >= _REPEAT_IOU for boxes, others in pairwise(normalized)]
    return len(images) >= _MIN_REPEAT_IMAGE_COUNT and bool(np.mean(repeats) >= _REPEAT_FRACTION)


def _describe_regression(training: TrainingEvidence) -> str | None:
    """Return the evidence that training undid its own progress, if there is any."""
    losses = [row['loss'] for row in training.history]
    scores = [row['mAP50'] for row in training.history if 'mAP50' in row]
    if scores and max(scores) >= _LEARNED_MAP50 and scores[-1] < max(scores) / 2:
        return f'the validation mAP50 fell from {max(scores):.3f} to {scores[-1]:.3f}'
    if losses and losses[-1] > 2 * min(losses):
        return f'the loss rose from {min(losses):.3g} to {losses[-1]:.3g}'
    return None


def _describe_high_lr(training: TrainingEvidence) -> str:
    evidence = _describe_regression(training)
    remedy = f'Lower optimizer.lr from {training.lr:g} to {training.lr / 10:g}' if training.lr else 'Lower optimizer.lr'
    return f'The learning rate may be too high{f": {evidence}" if evidence else ""}. {remedy}.'


def _list_training_causes(training: TrainingEvidence, is_constant: bool, has_small_objects: bool) -> list[str | None]:
    last_row, causes = training.history[-1], list[str | None]()
    if last_row.get('mAP50', 0) >= _LEARNED_MAP50 and not is_constant:
        return [
            f'The validation mAP50 is {last_row["mAP50"]:.3f}, so the images or labels of the test split differ from '
            'the others. Inspect them: mmagri check.'
        ]
    has_high_lr = bool(_describe_regression(training)) or (training.lr or 0) > 0.1
    has_low_lr = training.lr is not None and training.lr < 1e-5
    is_short = training.step_count < _MIN_STEP_COUNT
    is_unexplained = not (has_small_objects or has_high_lr or has_low_lr or is_short)
    if has_high_lr or (is_unexplained and is_constant):
        causes.append(_describe_high_lr(training))
    if has_low_lr:
        causes.append(f'The learning rate is too low to train new weights. Raise optimizer.lr from {training.lr:g}.')
    if is_short:
        causes.append(
            f'The run had too few steps: {training.step_count}, where new weights need at least {_MIN_STEP_COUNT}. '
            'Raise --epochs, or fine-tune with --weights.'
        )
    if is_unexplained and not is_constant:
        causes.append(
            f'The loss went from {training.history[0]["loss"]:.3g} to {last_row["loss"]:.3g} in {training.step_count} '
            'steps. If it is still falling, raise --epochs. Otherwise inspect the labels with mmagri check, and try '
            'another learning rate (optimizer.lr).'
        )
    if training.precision == 'float16' or (is_unexplained and training.precision != 'float32'):
        causes.append(f'The precision was {training.precision}. Try machine.precision=float32.')
    return causes
