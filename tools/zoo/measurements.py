"""Measure the size and speed of the shipped configs, and store them in ``projects/measurements.json``."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import torch

from mmagri.analysis.complexity import measure_complexity
from mmagri.analysis.latency import describe_hardware, measure_frame_rate
from mmagri.checkpoint.builder import build_model_from_cfg
from mmagri.checkpoint.format import Checkpoint
from mmagri.config.loader import list_shipped_configs, load_config
from mmagri.config.model_expansion import build_model_info, expand_model
from mmagri.config.schema import Settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.core.validation import Schema, parse_schema
from mmagri.engine.hardware import select_device
from mmagri.engine.predictor import CheckpointPredictor
from mmagri.io.files import write_json
from mmagri.studies.run_store import compute_digest
from mmagri.studies.schema import OMITTED_IF_NONE

FORMAT_VERSION = 1
MEASUREMENTS_FILE = Path('projects', 'measurements.json')


class Timing(Schema):
    """Frames per second, and the hardware that they were measured on."""

    fps: float
    hardware: str


class Measurement(Schema):
    """The costs of one model. ``fps`` and ``hardware`` refer to the CPU."""

    config: str
    num_classes: int
    params: int
    gflops: float
    size_mb: float
    fps: float
    hardware: str
    gpu: Annotated[Timing | None, OMITTED_IF_NONE] = None

    @property
    def timings(self) -> list[Timing]:
        """The CPU timing, followed by the GPU timing if there is one."""
        return [Timing(fps=self.fps, hardware=self.hardware), *filter(None, [self.gpu])]


class _MeasurementsFile(Schema):
    format_version: int
    models: dict[str, Measurement]


def compute_model_digest(cfg: Settings) -> str:
    """Return the digest of the settings in ``cfg`` that a measurement depends on."""
    return compute_digest(cfg.model, cfg.img_size, cfg.default_class_count)


def read_measurements(root: Path) -> dict[str, Measurement]:
    """Return the measurements of the checkout ``root`` by model digest, so that a changed config has none."""
    if not (path := root / MEASUREMENTS_FILE).is_file():
        return {}
    values = json.loads(path.read_bytes())
    if (version := values['format_version']) > FORMAT_VERSION:
        raise ConfigError(f'{path} has format version {version}, above {FORMAT_VERSION}. Update the checkout.')
    return parse_schema(_MeasurementsFile, values, path).models


def write_measurements(root: Path, measurements: dict[str, Measurement]) -> None:
    """Store ``measurements``, by model digest, in the checkout ``root``."""
    models = dict(sorted(measurements.items(), key=lambda item: item[1].config))
    write_json(root / MEASUREMENTS_FILE, _MeasurementsFile(format_version=FORMAT_VERSION, models=models).model_dump())


def measure_model(cfg: Settings, gpu: Timing | None = None) -> Measurement:
    """Measure the model of ``cfg`` on the CPU. ``gpu`` is an earlier GPU timing to keep."""
    complexity = measure_complexity(cfg)
    return Measurement(
        config=cfg.name,
        num_classes=complexity.num_classes,
        params=complexity.params,
        gflops=round(complexity.gflops, 3),
        size_mb=round(complexity.size_mb, 2),
        **dict(time_model(cfg, 'cpu')),
        gpu=gpu,
    )


def time_model(cfg: Settings, device: str) -> Timing:
    """Time the untrained model of ``cfg`` on ``device``, with a score threshold that no box passes."""
    torch_device, statistics = select_device(device), DatasetStatistics(tuple(map(str, range(cfg.default_class_count))))
    model_cfg = expand_model(cfg, statistics)
    checkpoint = Checkpoint(build_model_info(cfg, statistics), model_cfg, build_model_from_cfg(model_cfg).state_dict())
    image = np.random.default_rng(0).integers(0, 256, (cfg.img_size, cfg.img_size, 3), dtype=np.uint8)
    fps = measure_frame_rate(CheckpointPredictor(checkpoint, device=device), image, score=1.0)
    return Timing(fps=round(fps, 3), hardware=describe_hardware(torch_device, torch.get_num_threads()))


def measure_shipped_configs(root: Path, names: Sequence[str] = (), again: bool = False, gpu: bool = False) -> None:
    """Measure configs, and store each measurement as soon as it is taken.

    Args:
        root: The checkout.
        names: The shipped configs to measure; by default all.
        again: Also measure the configs that have a measurement.
        gpu: Add the frame rate of the first GPU to the CPU measurement.
    """
    current_digests = {compute_model_digest(load_config(name)) for name in list_shipped_configs()}
    measurements = {digest: item for digest, item in read_measurements(root).items() if digest in current_digests}
    configs = {compute_model_digest(cfg): cfg for cfg in map(load_config, names or list_shipped_configs())}
    measured_digests = {digest for digest, item in measurements.items() if item.gpu or not gpu}
    pending_configs = {digest: cfg for digest, cfg in configs.items() if again or digest not in measured_digests}
    for number, (digest, cfg) in enumerate(pending_configs.items(), 1):
        previous = measurements.get(digest)
        if gpu:
            timing = time_model(cfg, 'cuda')
            measurements[digest] = (previous or measure_model(cfg)).model_copy(update={'gpu': timing})
        else:
            measurements[digest] = measure_model(cfg, previous.gpu if previous else None)
        write_measurements(root, measurements)
        fps = measurements[digest].timings[-1 if gpu else 0].fps
        logger.info(f'{number} of {len(pending_configs)}: {cfg.name}, {fps:.1f} frames/s')
