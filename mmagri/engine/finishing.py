"""Select a finished run's checkpoint, score it, and write the results."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmagri.checkpoint.format import load_checkpoint
from mmagri.engine.planning import RunPlan
from mmagri.engine.predictor import CheckpointPredictor
from mmagri.engine.run_record import RUN_FORMAT_VERSION
from mmagri.evaluation.diagnosis import TrainingEvidence
from mmagri.evaluation.held_out import build_data_source, mark_leaked_images
from mmagri.evaluation.metrics import METRICS, evaluate_detections
from mmagri.evaluation.predictions import predict_images
from mmagri.inference.windows import select_typical_size
from mmagri.io.files import write_json
from mmagri.io.run_files import BEST_FILE, HISTORY_FILE, LAST_FILE, MODEL_FILE, RESULTS_FILE
from mmagri.reports.summary import score_and_report
from mmagri.structures.boxes import box_area
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.model_info import ModelInfo
from mmagri.structures.results.training import TrainResult


def finish_run(plan: RunPlan, start_time_s: float) -> TrainResult:
    """Select the thresholds on the validation split, write ``model.pth``, and score it as ``mmagri test`` does.

    With a test split, ``model.pth`` is the best validation epoch. Without one it is the last epoch, so that the
    reported split never selects the weights.

    Args:
        plan: The run, whose last epoch has finished.
        start_time_s: The ``time.monotonic()`` at which the command started.
    """
    work_dir, dataset, split = plan.work_dir, plan.dataset, plan.statistics.reported_split
    last_checkpoint = load_checkpoint(work_dir / LAST_FILE)
    state = last_checkpoint.training or {}
    checkpoint = load_checkpoint(work_dir / BEST_FILE) if plan.statistics.has_test_split else last_checkpoint
    data_source = build_data_source(dataset, checkpoint.info.data)  # the dataset may have moved before a resume
    info = _add_data_statistics(replace(checkpoint.info, data=data_source), dataset.get_split('train'))
    checkpoint = replace(checkpoint, info=info, training=None).with_trusted_cfg(plan.runner_cfg.model.to_dict())
    predictor = CheckpointPredictor(checkpoint, device=plan.machine.device)

    val_images, history = dataset.get_split('val'), state['history']
    detections = predict_images(predictor, val_images)
    validation = evaluate_detections(val_images, dataset.classes, detections)
    info = replace(info, validation_map50=validation.mAP50)
    if validation.recall:
        thresholds = validation.select_class_thresholds()
        info = replace(info, score_threshold=validation.score_threshold, class_thresholds=thresholds)
    if 'mAP50' not in history[checkpoint.epoch - 1]:
        history[checkpoint.epoch - 1] |= {key: getattr(validation, key) for key in (*METRICS, 'score_threshold')}
    replace(checkpoint, info=info).save(work_dir / MODEL_FILE)
    write_json(work_dir / HISTORY_FILE, history)

    dataset, settings = mark_leaked_images(dataset, split, data_source), plan.settings
    if split != 'val':
        detections = predict_images(predictor, dataset.get_split(split))
    steps_per_epoch = math.ceil(plan.statistics.train_image_count / settings.batch_size)
    step_count = state.get('meta', {}).get('iter', len(history) * steps_per_epoch)  # release 0.2.0 stored no meta
    training = TrainingEvidence(history, step_count, settings.optimizer.get('lr'), plan.machine.precision)
    result = TrainResult(
        **score_and_report(
            dataset,
            split,
            detections,
            settings.name,
            work_dir,
            threshold=(info.score_threshold, 'model'),
            info=info,
            training=training,
        ),
        format_version=RUN_FORMAT_VERSION,
        config=plan.settings.name,
        checkpoint=str(work_dir / MODEL_FILE),
        work_dir=str(work_dir),
        epoch=checkpoint.epoch,
        machine=plan.machine,
        seconds=max(time.monotonic() - start_time_s, sum(row['seconds'] for row in history)),
        unlabeled_images=len(plan.unlabeled.images) if plan.unlabeled else None,
        unlabeled_duplicates=len(plan.unlabeled.leaked_images) if plan.unlabeled else None,
        excluded_images=len(state.get('image_budget', ())) or None,
    )
    write_json(work_dir / RESULTS_FILE, result)
    return result


def _add_data_statistics(info: ModelInfo, images: Sequence[AnnotatedImage]) -> ModelInfo:
    """Return ``info`` with the ``image_size`` and ``object_size`` of the training ``images``."""
    image_sizes = [(image.height, image.width) for image in images]
    object_sizes = [
        np.sqrt(box_area(image.boxes_xyxy[~image.ignored])) * info.get_scale(size)
        for image, size in zip(images, image_sizes, strict=True)
    ]
    object_size = float(np.median(np.concatenate(object_sizes)))
    return replace(info, image_size=select_typical_size(info, image_sizes), object_size=object_size)
