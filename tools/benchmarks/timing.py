"""The timing loops, which both programs run, each in its own environment."""

import os
import random
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import cv2

TURN_FD_VARIABLE = 'MMAGRI_BENCH_TURN_FD'
MIN_CALL_COUNT = 7
_MIN_DURATION_S = 0.25


def wait_for_turn() -> None:
    """End this process's turn, and block until ``Benchmark.run_in_turns`` starts its next one."""
    descriptor = int(os.environ[TURN_FD_VARIABLE])
    os.write(descriptor, b'.')
    os.read(descriptor, 1)


def measure_latencies_ms(
    detect: Callable[[Any], object], frames: Sequence[str], min_call_count: int = MIN_CALL_COUNT
) -> list[float]:
    """For each frame, the median time from its decoded pixels to its boxes."""
    medians = []
    for path in frames:
        frame = cv2.imread(path)
        times: list[float] = []
        detect(frame)
        while len(times) < min_call_count or sum(times) < _MIN_DURATION_S:
            start = time.perf_counter()
            detect(frame)
            times.append(time.perf_counter() - start)
        medians.append(1000 * statistics.median(times))
    return medians


def measure_latencies_in_turns(
    detectors: Sequence[Callable[[Any], object]], frames: Sequence[str], turn_count: int
) -> list[list[list[float]]]:
    """Return milliseconds by turn, detector and frame. One untimed pass precedes the first turn."""
    latencies = []
    for _ in range(1 + turn_count):
        latencies.append([measure_latencies_ms(detect, frames) for detect in detectors])
        wait_for_turn()
    return latencies[1:]


def measure_second_epoch_rate(load: Callable[[int, int], object], images: int) -> float:
    """Images a second on one thread, in a shuffled second epoch. ``load`` takes an index and an epoch."""
    cv2.setNumThreads(1)
    for epoch in range(2):
        start = time.perf_counter()
        for index in random.Random(epoch).sample(range(images), images):
            load(index, epoch)
    return images / (time.perf_counter() - start)
