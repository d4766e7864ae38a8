"""The cold start: the time to the first step, and the peak memory, of a training run on many large JPEGs."""

import os
import re
from functools import partial
from pathlib import Path

from accuracy import select_keys
from harness import Benchmark, Record
from units import Unit
from yolo_datasets import prepare_large_images

from mmagri.io.run_files import HISTORY_FILE, read_run_file
from mmagri.io.tables import format_table

_BOX_COUNT, _BOX_SIZE_PX = 40, 48


def evict_from_page_cache(directory: Path) -> None:
    """Make the next read of each file in ``directory`` come from the disk."""
    for path in filter(Path.is_file, directory.rglob('*')):
        with path.open('rb') as file:
            os.fsync(file.fileno())  # dirty pages are not evicted
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def measure_cold_start(bench: Benchmark, directory: Path) -> Record:
    """Train to the end, with mmagri's cache empty and the images out of the page cache."""
    settings = bench.suite.cold_start
    size = settings.width, settings.height
    data, images = prepare_large_images(bench, settings.image_count, size, _BOX_COUNT, _BOX_SIZE_PX)
    evict_from_page_cache(data.parent)
    arguments = settings.config, f'--data={data}', f'--work-dir={directory / "run"}', *settings.arguments
    run = bench.run_mmagri('train', *arguments, cold_cache=True, profile=True)
    usage = select_keys(run, 'first_step_seconds', 'peak_memory_bytes', 'wall_seconds', 'cpu_seconds', 'machine')
    return images | usage | dict(epochs=len(read_run_file(directory / 'run', HISTORY_FILE)))


def list_units(bench: Benchmark) -> list[Unit]:
    """Return the one unit."""
    settings = bench.suite.cold_start
    words = re.findall(r'\w+', ' '.join([settings.config, str(settings.image_count), *settings.arguments]))
    name = f'cold_start/{"_".join(words)}'
    return [Unit(name, bench.suite.reference_dataset, settings.model_dump(), partial(measure_cold_start, bench))]


def format_tables(records: list[Record], directory: Path) -> str:
    """Return the table of times and memory."""
    rows = [
        [
            ' '.join([record['settings']['config'], *record['settings']['arguments']]),
            '{image_count} of {width}x{height}'.format(**record['settings']),
            f'{record["dataset_bytes"] / 1e9:.1f}',
            f'{record["first_step_seconds"]:.0f}',
            f'{record["peak_memory_bytes"] / 1e9:.2f}',
            f'{record["wall_seconds"] / 60:.1f}',
        ]
        for record in records
    ]
    header = ['Run', 'Images', 'On disk (GB)', 'First step (s)', 'Peak memory (GB)', 'Whole run (min)']
    return format_table(header, rows, 'markdown')
