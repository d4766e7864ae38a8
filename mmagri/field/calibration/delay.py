"""Measure the time from exposure until a frame arrives, with a light that the camera sees.

The light is switched at random times. The delay is the lag at which its state best correlates with the brightness of
the frames, on the clock that a spray run uses. Many switches resolve a small fraction of the frame interval.
"""

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice

import cv2
import numpy as np

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.packages import import_optional
from mmagri.io.frame_sources import FrameSource

type LightSwitch = Callable[[bool], object]

TERMINAL_DELAY_S = 0.025  # assumed: one and a half frames of a 60 Hz display

_WARMUP_FRAME_COUNT = 15  # for the automatic exposure to settle
_THUMBNAIL_SIZE = 48, 36
_SWITCH_INTERVAL_RANGE_S = 0.12, 0.4
_LAGS_S = np.arange(-0.05, 2.001, 0.001)
_MIN_CORRELATION = 0.7
_MIN_SWITCH_COUNT = 8


def record_light_response(
    source: FrameSource, switch_light: LightSwitch, duration_s: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Flash the light while reading frames. Returns the arguments of :func:`estimate_delay`."""
    frames, stop_event = iter(source), threading.Event()
    switch_times_s: list[float] = []

    def flash_light() -> None:
        rng = np.random.default_rng(0)
        while not stop_event.wait(rng.uniform(*_SWITCH_INTERVAL_RANGE_S)):
            switch_light(len(switch_times_s) % 2 == 0)
            switch_times_s.append(time.monotonic())

    switch_light(False)
    list(islice(frames, _WARMUP_FRAME_COUNT))
    origin_s, deadline_s, timestamps_s, thumbnails = math.inf, time.monotonic() + duration_s, [], []
    with ThreadPoolExecutor(1) as executor:
        flashing = executor.submit(flash_light)
        try:
            for frame in frames:
                origin_s = min(origin_s, time.monotonic() - frame.time_s)  # as the live clock aligns them
                timestamps_s.append(frame.time_s)
                thumbnail = cv2.resize(frame.image[::4, ::4], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
                thumbnails.append(thumbnail.mean(axis=2).ravel())
                if time.monotonic() > deadline_s or flashing.done():
                    break
        finally:
            stop_event.set()
        flashing.result()
    switch_light(False)
    return np.array(switch_times_s), origin_s + np.array(timestamps_s), np.array(thumbnails)


def estimate_delay(
    switch_times_s: np.ndarray, arrival_times_s: np.ndarray, brightness: np.ndarray
) -> tuple[float, float]:
    """Return the delay from the middle of the exposure and its uncertainty (two standard errors), in seconds.

    Args:
        switch_times_s: (S,), when the light was switched, starting with on.
        arrival_times_s: (F,), when each frame arrived, on the same clock.
        brightness: (F, cells), of the cells of each frame.

    Raises:
        DataError: If no part of the frames follows the light.
    """
    if min(len(switch_times_s), len(arrival_times_s) // 2) < _MIN_SWITCH_COUNT:
        raise DataError(f'{len(arrival_times_s)} frames are too few to measure the delay. Check the camera.')
    states = _standardize(np.searchsorted(switch_times_s, arrival_times_s[:, None] - _LAGS_S) % 2)  # (F, lags)
    brightness = _standardize(brightness)
    cell_correlations = (states[:, ::5].T @ brightness).max(axis=0)
    if cell_correlations.max() < _MIN_CORRELATION:
        raise DataError(
            f'No part of the image follows the light (correlation {cell_correlations.max():.2f}, minimum '
            f'{_MIN_CORRELATION}). Move the light closer to the camera, shade it, and keep both still.'
        )
    # Averaging all lit cells centers the delay of a rolling shutter.
    correlations = states.T @ brightness[:, cell_correlations > 0.9 * cell_correlations.max()].mean(axis=1)
    delay_s = _LAGS_S[correlations >= 0.98 * correlations.max()].mean()
    frame_interval_s = np.diff(arrival_times_s).mean()
    return float(delay_s), 2 * frame_interval_s / math.sqrt(12 * len(switch_times_s))


def _standardize(columns: np.ndarray) -> np.ndarray:
    centered = (columns - columns.mean(axis=0)).astype(np.float32)
    return centered / (np.linalg.norm(centered, axis=0) + 1e-6)


@contextmanager
def open_terminal_light() -> Iterator[LightSwitch]:
    """Yield a switch that turns the whole terminal white or black."""
    if not sys.stderr.isatty():
        raise ConfigError('--delay flashes the terminal, but standard error is not one. Use --light-pin with an LED.')

    def write_codes(codes: str) -> None:
        print(codes, end='', file=sys.stderr, flush=True)

    write_codes('\x1b[?1049h')  # the alternate screen, which keeps the user's text
    try:
        yield lambda is_on: write_codes(f'\x1b[{107 if is_on else 40}m\x1b[2J')
    finally:
        write_codes('\x1b[0m\x1b[?1049l')


@contextmanager
def open_gpio_light(pin: int) -> Iterator[LightSwitch]:
    """Yield a switch for an LED between the BCM ``pin`` and ground."""
    gpiozero = import_optional('gpiozero', '--light-pin')
    try:
        led = gpiozero.LED(pin)
    except gpiozero.GPIOZeroError as error:
        raise ConfigError(f'--light-pin {pin} cannot be opened: {error}') from error
    with led:
        yield lambda is_on: led.on() if is_on else led.off()
