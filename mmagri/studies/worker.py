"""The functions that a study calls in subprocesses: to train or evaluate one run, and to measure frame rates."""

import statistics
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import torch
from filelock import FileLock

from mmagri.analysis.complexity import measure_complexity
from mmagri.analysis.latency import describe_hardware, measure_frame_rate
from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.snapshot import compute_fingerprint
from mmagri.annotations.validation.checks import has_boxes
from mmagri.config.loader import import_custom_modules
from mmagri.core.errors import ConfigError, DataError, ModelError, TrainingError
from mmagri.core.logging import logger
from mmagri.engine.hardware import configure_allocator
from mmagri.engine.predictor import CheckpointPredictor, build_configured_predictor
from mmagri.engine.train import run_training
from mmagri.evaluation.metrics import METRICS, evaluate_detections
from mmagri.evaluation.predictions import predict_images, read_predictions, select_file_threshold, write_predictions
from mmagri.io import run_files
from mmagri.io.images import read_image
from mmagri.reports.image_grid import select_example_indices
from mmagri.structures.dataset import AnnotatedImage
from mmagri.studies.results import Curves, RunRecord
from mmagri.studies.run_store import PREDICTIONS_FILE, EvaluationRun, Run

_MEMORY_SAMPLING_INTERVAL_S = 0.1


class DeviceMemoryError(TrainingError):
    """A run exhausted its device's memory, so it may succeed with a smaller micro-batch."""


def execute_run(run: Run | EvaluationRun) -> None:
    """Execute or resume ``run``, whose device is assigned, unless it has finished, and write its record.

    Raises:
        DeviceMemoryError: If training exhausts the device's memory.
    """
    with FileLock(run.work_dir.with_name(f'.{run.key}.lock')):  # another study may need the same run
        if run.read_record():
            return
        if isinstance(run, EvaluationRun):
            run.write_record(_evaluate_model(run))
            return
        try:
            run.write_record(_train_model(run))
        except (TrainingError, ConfigError, torch.OutOfMemoryError) as error:
            if not any(isinstance(cause, torch.OutOfMemoryError) for cause in (error, error.__cause__)):
                raise
            machine = run.cfg.machine
            raise DeviceMemoryError(
                f'{machine.device} ran out of memory with machine.micro_batch={machine.micro_batch}.'
            ) from error


def _evaluate_model(run: EvaluationRun) -> RunRecord:
    """Write the predictions. As for a trained row, the thresholds are selected on the val split."""
    dataset, images, split = run.partition.dataset, run.partition.images, run.partition.split
    val_images = [image for image in dataset.images if image.split == 'val']
    threshold = class_thresholds = val_detections = None
    if isinstance(source := run.source, Run):
        detections = predict_images(_load_predictor(source, run.device), images)
    elif source.open_model is None:
        detections = read_predictions(source.path, images, dataset.classes, dataset)
        threshold = select_file_threshold(source.path, dataset, split)[0]
    else:
        predictor = source.open_model()
        detections = predict_images(predictor, images)
        if split == 'test':
            threshold, class_thresholds = predictor.info.score_threshold, predictor.info.class_thresholds
            val_detections = predict_images(predictor, val_images) if has_boxes(val_images) else None
    if val_detections := detections if split == 'val' else val_detections:
        validation = evaluate_detections(val_images, dataset.classes, val_detections)
        threshold, class_thresholds = validation.score_threshold, validation.select_class_thresholds()
    evaluation = evaluate_detections(images, dataset.classes, detections, threshold, class_thresholds)
    run.work_dir.mkdir(exist_ok=True)
    write_predictions(run.work_dir / PREDICTIONS_FILE, images, evaluation.predictions)
    scores = {name: round(getattr(evaluation, name), 6) for name in METRICS}
    return RunRecord(
        key=run.key,
        seed=run.seed,
        score_threshold=evaluation.score_threshold,
        class_thresholds=evaluation.class_thresholds,
        **scores,
    )


def _load_predictor(run: Run, device: str) -> CheckpointPredictor:
    import_custom_modules(run.cfg)
    try:
        return CheckpointPredictor(run.work_dir, device=device)
    except ModelError:  # a module outside the allow-list is built from the run's own config, which is trusted
        return build_configured_predictor(run.work_dir, run.work_dir / 'config.py', {}, device=device)


def _train_model(run: Run) -> RunRecord:
    logger.disabled = True  # the study has logged the dataset's problems, and training logs them again
    try:
        dataset = prepare_dataset(run.cfg.data, run.label_format)
    finally:
        logger.disabled = False
    if compute_fingerprint(dataset) != run.data_fingerprint:
        raise DataError(f'{run.cfg.data} has changed since the study started. Start the study again.')
    import_custom_modules(run.cfg)
    run.validate_sources()
    device = torch.device(run.cfg.machine.device)
    with _track_peak_memory(device) as peak_memory:
        resume = (run.work_dir / run_files.RUN_FILE).is_file()
        weights = None if resume else run.weights
        result = run_training(run.cfg, run.label_format, weights, run.work_dir, resume, is_adaptive=False)
    assert result is not None  # None only on the other ranks of distributed training
    history = [row for row in run_files.read_run_file(run.work_dir, run_files.HISTORY_FILE) if 'mAP50' in row]
    complexity = measure_complexity(run.cfg, num_classes=len(dataset.classes))
    return RunRecord(
        key=run.key,
        seed=run.cfg.seed,
        **{name: round(result[name], 6) for name in METRICS},
        curves=Curves(**{name: [round(row[name], 4) for row in history] for name in Curves.model_fields}),
        score_threshold=result.score_threshold,
        class_thresholds=result.class_thresholds,
        params=complexity.params,
        gflops=round(complexity.gflops, 3),
        size_mb=round((run.work_dir / run_files.MODEL_FILE).stat().st_size / 1e6, 2),
        memory_gb=round(peak_memory.byte_count / 1e9, 2),
        seconds=round(result.seconds, 1),
        hardware=describe_hardware(device, int(run.cfg.machine.threads)),
    )


def measure_run_frame_rates(
    runs: Sequence[Run], images: Sequence[AnnotatedImage], round_count: int
) -> dict[str, float]:
    """Return the median frames per second of each run, by run key.

    Args:
        runs: Finished runs. They are interleaved, so that a change in machine load affects all of them equally.
        images: The evaluated images, of which one is used.
        round_count: The number of measurements of each run.
    """
    configure_allocator()  # as in training
    rounds = [[_measure_run_frame_rate(run, images) for run in runs] for _ in range(round_count)]
    return {run.key: statistics.median_low(rates) for run, *rates in zip(runs, *rounds, strict=True)}


def _measure_run_frame_rate(run: Run, images: Sequence[AnnotatedImage]) -> float:
    """Measure with the device and thread count of training, which the record's ``hardware`` names."""
    machine = run_files.read_run_file(run.work_dir, run_files.SETTINGS_FILE)['machine']
    torch.set_num_threads(machine['threads'])
    image = read_image(images[select_example_indices(images, 1)[0]].path, run.cfg.img_size)
    return round(measure_frame_rate(_load_predictor(run, machine['device']), image), 2)


@contextmanager
def _track_peak_memory(device: torch.device) -> Iterator[SimpleNamespace]:
    """Yield an object whose ``byte_count`` becomes the peak memory: of tensors on a GPU, or else of the process."""
    peak, stop_event = SimpleNamespace(byte_count=psutil.Process().memory_info().rss), threading.Event()

    def poll_memory() -> None:
        while not stop_event.wait(_MEMORY_SAMPLING_INTERVAL_S):
            peak.byte_count = max(peak.byte_count, psutil.Process().memory_info().rss)

    thread = threading.Thread(target=poll_memory, daemon=True)
    thread.start()
    try:
        yield peak
    finally:
        stop_event.set()
        thread.join()
    if device.type == 'cuda':
        peak.byte_count = torch.cuda.max_memory_allocated(device)
