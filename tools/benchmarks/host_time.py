"""The host's time for one training step, with and without ``machine.static_shapes``.

Without a GPU the host also runs the kernels. The networks are therefore narrowed and the images small, which keeps the
number of operators and shrinks their work, and the result is an upper bound on the time that would feed a GPU.

    python tools/benchmarks/host_time.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config
from mmagri.datasets.batch import Batch
from mmagri.engine.hardware import configure_allocator
from mmagri.engine.optimizers.constructor import MatrixDecayConstructor
from mmagri.engine.runner.step import TrainStep

BATCH_SIZE, BOX_COUNT, IMAGE_SIZE, ROUND_COUNT = 16, 8, 32, 12
NARROW_OPTIONS: dict[str, dict[str, Any]] = {
    'sprout_300e': {
        'model.backbone.widths': [16] * 4,
        'model.neck.in_channels': [16] * 3,
        'model.neck.out_channels': [16] * 3,
        'model.bbox_head.head_module.in_channels': [16] * 3,
    },
    'yolov8_s_300e': {f'model.{part}.widen_factor': 0.0625 for part in ('backbone', 'neck', 'bbox_head.head_module')},
}


def _create_batch() -> Batch:
    corners = IMAGE_SIZE / 2 * torch.rand(BATCH_SIZE, BOX_COUNT, 2)
    boxes = torch.cat([corners, corners + IMAGE_SIZE / 4 * (1 + torch.rand_like(corners))], dim=2)
    images = torch.randint(256, (BATCH_SIZE, 3, IMAGE_SIZE, IMAGE_SIZE), dtype=torch.uint8)
    return Batch.from_ragged(images, list(boxes), list(torch.randint(2, (BATCH_SIZE, BOX_COUNT))))


def _build_step(config: str, **options: Any) -> Callable[[], object]:
    torch.manual_seed(0)
    settings = load_config(config, NARROW_OPTIONS[config])
    step = TrainStep(build_model(settings, 2).train(), 'float32', BATCH_SIZE, 'sum', 10, **options)
    optimizer = MatrixDecayConstructor(dict(optimizer=dict(settings.optimizer)))(step.task).optimizer
    return partial(step, _create_batch(), optimizer)


def measure_median_ms(steps: list[Callable[[], object]]) -> list[float]:
    """Return the median CPU time of each of ``steps``, which run in turns. The first two rounds are not timed."""
    durations_ms: list[list[float]] = [[] for _ in steps]
    for _ in range(2 + ROUND_COUNT):
        for run_step, step_durations_ms in zip(steps, durations_ms, strict=True):
            start_s = time.process_time()
            run_step()
            step_durations_ms.append(1000 * (time.process_time() - start_s))
    return [statistics.median(step_durations_ms[2:]) for step_durations_ms in durations_ms]


def main() -> None:
    configure_allocator()
    torch.set_num_threads(1)
    for config in NARROW_OPTIONS:
        default_ms, static_ms = measure_median_ms([_build_step(config), _build_step(config, static_shapes=True)])
        print(f'{config}: {default_ms:.1f} ms by default, {static_ms:.1f} ms with static shapes')


if __name__ == '__main__':
    main()
