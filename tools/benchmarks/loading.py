"""The mosaic pipeline on 12-megapixel images, without a network."""

from pathlib import Path

import numpy as np
from harness import LARGE_PX, ROUND_COUNT, Benchmark
from timing import measure_second_epoch_rate
from yolo_datasets import prepare_large_images

from mmagri.annotations.reader import read_dataset
from mmagri.annotations.snapshot import save_snapshot
from mmagri.io.run_files import LABELS_FILE
from mmagri.io.tables import format_table

WIDTH, HEIGHT = 4032, 3024
IMAGE_COUNT = 427  # 384 in train: the peer keeps its last 128 in memory, so a smaller set would hardly be read again
_BOX_COUNT, _BOX_SIZE_PX = 10, 350


def _measure_our_rate(data: Path, directory: Path) -> float:
    import mmagri.datasets  # noqa: F401

    # isort: split
    from mmyolo.registry import DATASETS

    from mmagri.config.expansion import RunEnvironment, expand_config
    from mmagri.config.loader import load_config
    from mmagri.config.statistics import DatasetStatistics
    from mmagri.engine.hardware import configure_allocator

    configure_allocator()  # as every training run does
    dataset = read_dataset(data)
    save_snapshot(dataset, directory / LABELS_FILE)
    cfg = expand_config(
        load_config('yolov8_s_300e', dict(img_size=LARGE_PX)),
        DatasetStatistics.from_dataset(dataset),
        RunEnvironment(str(directory)),
    )
    with DATASETS.switch_scope_and_registry('mmyolo'):
        dataset = DATASETS.build(cfg.train_dataloader.dataset)
    return measure_second_epoch_rate(lambda index, epoch: dataset[index, 0, epoch, index], len(dataset))


def measure_loader_throughput(bench: Benchmark, directory: Path) -> str:
    """Return the table of images a second."""
    data = prepare_large_images(bench, IMAGE_COUNT, (WIDTH, HEIGHT), _BOX_COUNT, _BOX_SIZE_PX)[0]
    job = dict(data=data, img_size=LARGE_PX)
    loaders = {
        'Ultralytics, default': lambda: bench.run_peer('time_loader', **job, cache=False)['rate'],
        "Ultralytics, cache='ram'": lambda: bench.run_peer('time_loader', **job, cache='ram')['rate'],
        'mmagri': lambda: _measure_our_rate(data, directory),
    }
    turns = np.array([[rate() for rate in loaders.values()] for _ in range(ROUND_COUNT)]).T
    medians = np.median(turns, axis=1)
    rows = [
        [name, f'{median:.1f}', f'{min(rates):.1f} to {max(rates):.1f}', f'{medians[-1] / median:.2f}x']
        for name, median, rates in zip(loaders, medians, turns, strict=True)
    ]
    return format_table(['Loader', 'Images/s', 'Range', 'mmagri over it'], rows, 'markdown')
