"""Measure inference speed and describe the hardware."""

import platform
import statistics
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from mmagri.inference.predictor import Predictor

_MIN_FRAMES = 5
_MAX_FRAMES = 30
_TIME_BUDGET_S = 2.0


def measure_frame_rate(predictor: Predictor, image: np.ndarray, score: float | None = None) -> float:
    """Return frames per second at batch size 1, from the median latency after one warm-up frame.

    Args:
        predictor: The model to time, including its pre- and post-processing.
        image: A decoded image (H, W, 3).
        score: Score threshold; the predictor's by default.
    """
    predictor(image, score)
    latencies_s: list[float] = []
    while len(latencies_s) < _MIN_FRAMES or (len(latencies_s) < _MAX_FRAMES and sum(latencies_s) < _TIME_BUDGET_S):
        start_s = time.perf_counter()
        predictor(image, score)
        latencies_s.append(time.perf_counter() - start_s)
    return 1 / statistics.median(latencies_s)


def describe_hardware(device: torch.device, threads: int) -> str:
    """Return the GPU name, or the CPU name and the thread count."""
    if device.type == 'cuda':
        return torch.cuda.get_device_name(device)
    if device.type == 'mps':
        return torch.backends.mps.get_name()
    name = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):  # platform.processor() omits the CPU model on Linux
        name = Path('/proc/cpuinfo').read_text().split('model name')[1].splitlines()[0].strip('\t: ')
    return f'{name}, {threads} thread{"s" * (threads > 1)}'
