"""Training throughput and frame latency on a GPU, beside Ultralytics' PyTorch models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from accuracy import describe_dataset, train_peer
from frame_rate import FRAMES, write_frames
from harness import ROUND_COUNT, Benchmark, Record
from train_speed import BATCH_SIZE, RATE_COLUMNS, format_rate_cells
from units import Unit
from yolo_datasets import copy_dataset

from mmagri.annotations.reader import read_dataset
from mmagri.io.tables import format_table

# All models run the first epoch concurrently. The second epoch starts with batches that were loaded while waiting.
_UNTIMED_EPOCHS = 2
_SCORE = 0.25  # the same for both programs, since it sets the work of NMS


class Case(NamedTuple):
    """One model at one input size. ``peer`` is the Ultralytics model that it is compared with, or ``model`` itself."""

    model: str
    peer: str
    img_size: int


def _train_case(case: Case, data: Path, directory: Path, bench: Benchmark) -> Record:
    work_dir, epochs = directory / f'{case.model}_{case.img_size}', _UNTIMED_EPOCHS + bench.suite.gpu.timed_epochs
    job: Record = dict(data=data, epochs=epochs, turn_epochs=[1, epochs])
    if case.model == case.peer:
        # nbs makes it step once per batch, as mmagri does.
        job |= dict(model=f'{case.model}.yaml', imgsz=case.img_size, batch=BATCH_SIZE, nbs=BATCH_SIZE, close_mosaic=0)
        return train_peer(bench, work_dir, **job) | dict(weights=work_dir / 'run' / 'weights' / 'last.pt')
    job |= dict(config=case.model, img_size=case.img_size, batch_size=BATCH_SIZE, work_dir=work_dir)
    return bench.run_job('train_model', **job) | dict(weights=work_dir)


def _time_case(case: Case, weights: Path, frames: list[str], bench: Benchmark) -> Record:
    run: Callable[..., Record] = bench.run_peer if case.model == case.peer else bench.run_job
    job = dict(weights=weights, frames=frames, img_size=case.img_size, score=_SCORE, turn_count=ROUND_COUNT)
    return run('time_gpu_frames', **job)


def measure_cases(bench: Benchmark, directory: Path) -> Record:
    """Train each model while the others are blocked, and then time all checkpoints in interleaved rounds."""
    settings, data = bench.suite.gpu, copy_dataset(bench)
    cases = [
        Case(model, pair[0], size) for pair in settings.pairs.items() for size in settings.img_sizes for model in pair
    ]
    runs = bench.run_in_turns([partial(_train_case, case, data, directory) for case in cases], 1)
    frames = write_frames(data, directory)
    jobs = [partial(_time_case, case, run['weights'], frames) for case, run in zip(cases, runs, strict=True)]
    rows = []
    for case, run, timing in zip(cases, runs, bench.run_in_turns(jobs, ROUND_COUNT), strict=True):
        epochs = [{key: row[key] for key in ('train_seconds', 'seconds')} for row in run['epochs'][_UNTIMED_EPOCHS:]]
        frame_ms = np.median(timing['ms'], axis=0).min(axis=0).tolist()  # the faster precision
        rows.append(case._asdict() | dict(epochs=epochs, frame_ms=frame_ms, machine=run.get('machine')))
    return dict(cases=rows, data=describe_dataset(read_dataset(data)), versions=runs[0]['versions'])


def list_units(bench: Benchmark) -> list[Unit]:
    """Return the one unit."""
    suite = bench.suite
    return [Unit('gpu/throughput', suite.reference_dataset, suite.gpu.model_dump(), partial(measure_cases, bench))]


def format_tables(records: list[Record], directory: Path) -> str:
    """Return the tables of training rates and frame times, each with its ratio to the peer's."""
    (record,) = records
    cases = {(case['model'], case['img_size']): case for case in record['cases']}
    training_rows, frame_rows = [], []
    for (model, img_size), case in cases.items():
        peer = cases[case['peer'], img_size]
        labels = [f'Ultralytics {model}' if case is peer else model, img_size]
        training_rows.append(
            [*labels, *format_rate_cells(case['epochs'], peer['epochs'], record['data']['train_images'])]
        )
        pairs = zip(case['frame_ms'], peer['frame_ms'], strict=True)
        frame_rows.append([*labels, *(f'{ms:.1f} ({peer_ms / ms:.2f}x)' for ms, peer_ms in pairs)])
    frame_columns = [f'{width}x{height} frame, ms' for width, height in FRAMES]
    tables = (RATE_COLUMNS, training_rows), (frame_columns, frame_rows)
    return '\n\n'.join(format_table(['Model', 'Input (px)', *columns], rows, 'markdown') for columns, rows in tables)
