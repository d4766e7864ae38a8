"""Time a training step of each row before a study starts, to resolve its machine settings and estimate its cost."""

import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

import psutil
import torch
from mmengine.logging import MessageHub

from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.config.loader import import_custom_modules
from mmagri.config.model_expansion import expand_model
from mmagri.config.schema import Settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.progress import track_progress
from mmagri.datasets.batch import Batch
from mmagri.engine.hardware import configure_allocator, resolve_machine_settings
from mmagri.engine.runner.step import TrainStep

_CPU_BATCH_PIXELS = 4 * 256**2  # enough for a stable rate, in a step of about a second
_VALIDATION_COST_RATIO = 0.5  # the time to validate an image, including NMS, over the time to train on it


@dataclass(frozen=True)
class ProbeResult:
    """A row's resolved ``precision`` and ``micro_batch``, and the estimated ``seconds`` of one run."""

    precision: str
    micro_batch: int
    seconds: float


def probe_rows(
    configs: Mapping[str, Settings], statistics: DatasetStatistics, val_image_count: int, device: str
) -> dict[str, ProbeResult | str]:
    """Return each row's result, or the message of the exception that it raised. Call this in a subprocess.

    Args:
        configs: The settings, by row name.
        statistics: The statistics of the dataset.
        val_image_count: The number of validation images.
        device: The device to time on.
    """
    configure_allocator()
    MessageHub.get_current_instance().update_info('epoch', 0)  # some losses read it
    overhead_s = 2 * (time.time() - psutil.Process().create_time())  # a run's startup, and as much again to finish
    results: dict[str, ProbeResult | str] = {}
    for name, cfg in track_progress(list(configs.items()), 'Timing the rows'):
        try:
            results[name] = _probe_row(cfg.replace_machine(device=device), statistics, val_image_count, overhead_s)
        except Exception as error:  # a row may run third-party code, which must not stop the other rows
            results[name] = f'{type(error).__name__}: {error}'
    return results


def _probe_row(cfg: Settings, statistics: DatasetStatistics, val_image_count: int, overhead_s: float) -> ProbeResult:
    import_custom_modules(cfg)
    model = build_model_from_cfg(expand_model(cfg, statistics))
    machine = resolve_machine_settings(cfg, model, 1)
    model.to(cfg.machine.device).to(memory_format=torch.channels_last).train()
    size, batch_size = cfg.img_size, machine.micro_batch
    if cfg.machine.device == 'cpu':
        batch_size = min(batch_size, max(2, _CPU_BATCH_PIXELS // size**2))
    images = torch.randint(256, (batch_size, 3, size, size), dtype=torch.uint8)
    boxes_xyxy, labels = torch.tensor([[0.3, 0.3, 0.6, 0.7]]) * size, torch.zeros(1).long()
    batch = Batch.from_ragged(images, [boxes_xyxy] * batch_size, [labels] * batch_size)
    step = TrainStep(model, machine.precision, batch_size, cfg.family.loss_reduction, None)
    for _ in range(2):  # the first step includes kernel selection
        start_time = time.perf_counter()
        step.backward(batch)
        seconds_per_image = (time.perf_counter() - start_time) / batch_size
    sample_count = cfg.count_epoch_steps(statistics.train_image_count) * cfg.batch_size
    epoch_cost = sample_count + _VALIDATION_COST_RATIO * val_image_count / cfg.schedule.val_interval
    seconds = overhead_s + min(seconds_per_image * epoch_cost * cfg.epochs, cfg.time_budget or math.inf)
    return ProbeResult(machine.precision, machine.micro_batch, seconds)
