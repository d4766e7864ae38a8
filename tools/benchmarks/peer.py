"""Ultralytics' half of the benchmark: ``peer.py JOB JSON`` runs in the peer's environment and prints JSON last."""

import csv
import json
import shutil
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import torch
import ultralytics
from timing import measure_latencies_in_turns, measure_latencies_ms, measure_second_epoch_rate, wait_for_turn
from ultralytics.cfg import get_cfg
from ultralytics.data import build_yolo_dataset
from ultralytics.data.utils import check_det_dataset

_DEFAULT_SCORE, _EVALUATION_SCORE = 0.25, 0.001
_MAX_DETECTIONS_PER_TILED_IMAGE = 3000


def train_model(
    threads: int | None, model: str, turn_epochs: list[int] | None = None, **settings: Any
) -> dict[str, Any]:
    """Train from scratch, and time each epoch.

    Args:
        threads: PyTorch's thread count; None keeps the peer's.
        model: A model YAML or, with ``resume=True``, a checkpoint.
        turn_epochs: The epochs after which to call ``wait_for_turn``.
        **settings: Arguments of its ``train``.
    """
    detector = ultralytics.YOLO(model)
    rows: list[dict[str, float]] = []
    clock: dict[str, float] = {}

    def start_epoch(trainer: Any) -> None:
        if threads:
            torch.set_num_threads(threads)  # it would use one thread fewer than the machine has cores
        clock.update(wall=time.monotonic(), cpu=time.process_time())

    def record_training(trainer: Any) -> None:
        wall = time.monotonic() - clock['wall']
        rows.append(dict(train_seconds=wall, cores=(time.process_time() - clock['cpu']) / wall))

    def record_validation(trainer: Any) -> None:
        if 'seconds' not in rows[-1]:  # the final evaluation triggers this callback too
            rows[-1]['seconds'] = time.monotonic() - clock['wall']
            if len(rows) in (turn_epochs or ()):
                wait_for_turn()

    detector.add_callback('on_train_epoch_start', start_epoch)
    detector.add_callback('on_train_epoch_end', record_training)
    detector.add_callback('on_fit_epoch_end', record_validation)
    # deterministic=True, the default, restricts it to cuDNN's deterministic algorithms.
    detector.train(pretrained=False, cache='ram', plots=False, exist_ok=True, deterministic=False, **settings)
    with open(detector.trainer.csv, newline='') as file:
        log = [{key: float(value) for key, value in row.items() if value} for row in csv.DictReader(file)]
    return dict(epochs=rows, log=log, optimizer=type(detector.trainer.optimizer).__name__)


def validate_model(weights: str, data: str, img_size: int, nms: bool | None, directory: str) -> dict[str, Any]:
    """Return the peer's own validation score, and by file stem its rows of x1, y1, x2, y2, score and label."""
    output_settings = dict(project=directory, name='val', exist_ok=True)
    predictions_path = Path(directory, 'val', 'predictions.json')
    predictions_path.unlink(missing_ok=True)
    scores = ultralytics.YOLO(weights).val(
        data=data, imgsz=img_size, nms=nms, save_json=True, plots=False, **output_settings
    )
    rows = defaultdict(list)
    for box in json.loads(predictions_path.read_text()) if predictions_path.exists() else []:
        x, y, width, height = box['bbox']
        rows[Path(box['file_name']).stem].append([x, y, x + width, y + height, box['score'], box['category_id'] - 1])
    return dict(own_mAP50_95=scores.box.map, rows=rows)


def _build_detector(
    path: str, img_size: Any, score: float, slice_size: int | None = None, slicer: str | None = None
) -> Callable[[Any], list[list[float]]]:
    """Return a function from a BGR image to rows of x1, y1, x2, y2, score and label.

    Args:
        path: Weights or an export.
        img_size: The network's input size, as one value or as height and width.
        score: The minimum score.
        slice_size: The edge length of a slice in image pixels; None predicts on the whole image.
        slicer: ``built-in`` for Ultralytics' own tiling, or ``SAHI`` and its match metric, such as ``SAHI IOS``.
    """
    if slicer is None or slicer == 'built-in':
        settings = dict(tile=slice_size, max_det=_MAX_DETECTIONS_PER_TILED_IMAGE) if slicer else {}
        predict = partial(ultralytics.YOLO(path, task='detect'), imgsz=img_size, conf=score, verbose=False, **settings)
        return lambda image: predict(image)[0].boxes.data.tolist()

    from sahi import AutoDetectionModel
    from sahi.predict import get_sliced_prediction

    model = AutoDetectionModel.from_pretrained(
        'ultralytics', path, confidence_threshold=score, image_size=img_size, task='detect'
    )

    def detect_slices(image: Any) -> list[list[float]]:
        result = get_sliced_prediction(
            cv2.cvtColor(image, cv2.COLOR_BGR2RGB),
            model,
            slice_height=slice_size,
            slice_width=slice_size,
            perform_standard_pred=False,  # the network has never seen a whole image
            postprocess_type='NMS',
            postprocess_match_metric=slicer.split()[1],
            verbose=0,
        )
        return [
            [*map(float, box.bbox.to_xyxy()), box.score.value, box.category.id] for box in result.object_prediction_list
        ]

    return detect_slices


def predict_sliced(weights: str, directory: str, threads: int, **settings: Any) -> dict[str, Any]:
    """Return the rows of each image in ``directory``, by file stem. ``settings`` are those of ``_build_detector``."""
    detect, rows = _build_detector(weights, score=_EVALUATION_SCORE, **settings), {}
    for path in sorted(Path(directory).iterdir()):
        rows[path.stem] = detect(cv2.imread(str(path)))
        torch.set_num_threads(threads)  # the first call sets its own number of threads
    return dict(rows=rows)


def export_model(weights: str, directory: str, **settings: Any) -> dict[str, Any]:
    """Export a copy of the weights, since the export is written beside them."""
    Path(directory).mkdir(exist_ok=True)
    return dict(name=Path(ultralytics.YOLO(shutil.copy(weights, directory)).export(**settings)).name)


def time_frames(
    detectors: list[dict[str, Any]], frames: list[str], threads: int, min_call_count: int
) -> dict[str, Any]:
    """For each detector, milliseconds on each frame. Its torch steps get one thread or all, whichever is faster."""
    times = []
    for settings in detectors:
        detect, attempts = _build_detector(score=_DEFAULT_SCORE, **settings), []
        detect(cv2.imread(frames[0]))  # the first call sets its own number of threads
        for count in {1, threads}:
            torch.set_num_threads(count)
            attempts.append(measure_latencies_ms(detect, frames, min_call_count))
        times.append([min(column) for column in zip(*attempts, strict=True)])
    return dict(ms=times)


def time_gpu_frames(weights: str, frames: list[str], img_size: int, score: float, turn_count: int) -> dict[str, Any]:
    """Milliseconds by turn, precision (float32 and float16) and frame, until the boxes have left the GPU."""

    def load_detector(quantize: int | None) -> Callable[[Any], object]:
        detect = partial(ultralytics.YOLO(weights), imgsz=img_size, conf=score, quantize=quantize, verbose=False)
        return lambda frame: detect(frame)[0].boxes.data.cpu()

    return dict(ms=measure_latencies_in_turns([load_detector(None), load_detector(16)], frames, turn_count))


def time_loader(data: str, img_size: int, cache: bool | str) -> dict[str, Any]:
    """Images a second from its training pipeline, after the first epoch."""
    settings = get_cfg(overrides=dict(imgsz=img_size, cache=cache))
    dataset_yaml = check_det_dataset(data)
    dataset = build_yolo_dataset(settings, dataset_yaml['train'], settings.batch, dataset_yaml)
    return dict(rate=measure_second_epoch_rate(lambda index, epoch: dataset[index], len(dataset)))


if __name__ == '__main__':
    result = globals()[sys.argv[1]](**json.loads(sys.argv[2]))
    versions = {name: sys.modules[name].__version__ for name in ('ultralytics', 'sahi') if name in sys.modules}
    print(f'\n{json.dumps(result | dict(versions=versions))}')
