"""Training speed beside Ultralytics' YOLOv8s: the same images, size, batch and cores, an epoch each in turns."""

import statistics
import tempfile
from pathlib import Path

from harness import CORES, ROUND_COUNT, SMALL_PX, Benchmark
from yolo_datasets import copy_dataset

from mmagri.annotations.reader import read_dataset
from mmagri.io.run_files import HISTORY_FILE, read_run_file
from mmagri.io.tables import format_table

PEER = 'Ultralytics YOLOv8s', 'float32'
OURS = ('yolov8_s_300e', 'float32'), ('yolov8_s_300e', 'auto')
BATCH_SIZE = 16
RATE_COLUMNS = 'Images/s', 'Range', 'With validation and saving'


def _time_peer_epoch(bench: Benchmark, data: Path, directory: Path) -> tuple[str, dict[str, float]]:
    job = dict(model='yolov8s.yaml', data=data, imgsz=SMALL_PX, batch=BATCH_SIZE, epochs=1, close_mosaic=0)
    (epoch,) = bench.run_peer('train_model', **job, threads=CORES, project=directory)['epochs']
    return f'float32, {epoch["cores"]:.2f} cores busy', epoch


def _time_our_epoch(
    bench: Benchmark, config: str, precision: str, data: Path, directory: Path
) -> tuple[str, dict[str, float]]:
    arguments = [f'--data={data}', f'--work-dir={directory}', f'--img-size={SMALL_PX}', f'--batch-size={BATCH_SIZE}']
    result = bench.run_mmagri('train', config, *arguments, '--epochs=1', f'--cfg-options=machine.precision={precision}')
    return result['machine']['precision'], read_run_file(directory, HISTORY_FILE)[0]


def format_rate_cells(epochs: list[dict[str, float]], peer_epochs: list[dict[str, float]], images: int) -> list[str]:
    """One model's ``RATE_COLUMNS``: medians over its epochs, each with its ratio to the peer's."""

    def compute_rates(timed: list[dict[str, float]], key: str) -> list[float]:
        return [images / epoch[key] for epoch in timed]

    def format_cell(key: str) -> str:
        own, peer = statistics.median(compute_rates(epochs, key)), statistics.median(compute_rates(peer_epochs, key))
        return f'{own:.1f} ({own / peer:.2f}x)'

    training = compute_rates(epochs, 'train_seconds')
    return [format_cell('train_seconds'), f'{min(training):.1f} to {max(training):.1f}', format_cell('seconds')]


def measure_training_throughput(bench: Benchmark, directory: Path) -> str:
    """Return the table of medians."""
    data = copy_dataset(bench)
    images = len(read_dataset(data).get_split('train'))
    turns: dict[tuple[str, str], list[tuple[str, dict[str, float]]]] = {row: [] for row in (PEER, *OURS)}
    for _ in range(ROUND_COUNT):
        for row, epochs in turns.items():
            with tempfile.TemporaryDirectory(dir=directory) as scratch:
                epochs.append(
                    _time_peer_epoch(bench, data, Path(scratch))
                    if row == PEER
                    else _time_our_epoch(bench, *row, data, Path(scratch))
                )

    timed = {row: [epoch for _, epoch in own] for row, own in turns.items()}
    rows = [[row[0], own[-1][0], *format_rate_cells(timed[row], timed[PEER], images)] for row, own in turns.items()]
    return format_table(['Model', 'Run in', *RATE_COLUMNS], rows, 'markdown')
