"""What live frame sources share: timestamps on the local clock, skipping to the latest frame, and reconnecting."""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np

from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.io.video import Frame

type TimestampedImage = tuple[float, np.ndarray]

_MAX_CLOCK_DRIFT = 2e-4  # of a camera's crystal against the computer's
_SETTLING_WINDOW_S, _SETTLING_TOLERANCE_S = 0.3, 0.02
_MAX_BACKLOG_S = 20.0
_RECONNECT_INTERVAL_S = 0.5
_THREAD_EXIT_TIMEOUT_S = 1.0


class ClockAligner:
    """Map the timestamps of another clock to ``time.monotonic()``.

    No frame arrives before its capture, so the one with the lowest latency gives the best offset. The offset may
    rise as fast as two crystals drift apart; a fixed one would be off by 0.2 s after an hour at 50 ppm.

    Attributes:
        offset_s: The ``time.monotonic()`` value at timestamp 0.
    """

    def __init__(self) -> None:
        self.offset_s, self._received_s = math.inf, -math.inf

    def align_timestamp(self, timestamp_s: float, received_s: float) -> float:
        """Return ``timestamp_s`` on the local clock, for a frame that arrived at ``received_s`` on that clock."""
        drift_s = _MAX_CLOCK_DRIFT * (received_s - self._received_s)
        self.offset_s, self._received_s = min(self.offset_s + drift_s, received_s - timestamp_s), received_s
        return timestamp_s + self.offset_s


def align_images(images: Iterable[TimestampedImage], name: str) -> Generator[TimestampedImage]:
    """Yield ``images`` with timestamps on the local clock.

    The first images may come from a buffer, and their age is unknown. They are skipped until images arrive at the
    rate of their timestamps.

    Args:
        images: (seconds on any clock, image), as they arrive.
        name: The source, for error messages.
    """
    aligner, is_settled = ClockAligner(), False
    first_offset_s = window_offset_s = window_start_s = math.inf
    for timestamp_s, image in images:
        capture_s = aligner.align_timestamp(timestamp_s, received_s := time.monotonic())
        if not is_settled:
            if math.isinf(first_offset_s):
                first_offset_s = aligner.offset_s
            if aligner.offset_s < first_offset_s - _MAX_BACKLOG_S:
                raise DataError(f'The timestamps of {name} run faster than real time. They must be in seconds.')
            if aligner.offset_s < window_offset_s - _SETTLING_TOLERANCE_S:
                window_offset_s, window_start_s = aligner.offset_s, received_s
            is_settled = received_s - window_start_s >= _SETTLING_WINDOW_S
        if is_settled:
            yield capture_s, image


def number_frames(images: Iterable[TimestampedImage]) -> Generator[Frame]:
    """Yield ``images`` as frames whose index and time start at 0."""
    start_s = 0.0
    for index, (timestamp_s, image) in enumerate(images):
        start_s = start_s if index else timestamp_s
        yield Frame(index, timestamp_s - start_s, image)


def iter_latest_items[T](iterables: Sequence[Iterable[T]], timeout_s: float | None = None) -> Generator[tuple[int, T]]:
    """Drain each iterable in a thread, and yield (its index, its latest item), taking the iterables in turn.

    A slow consumer therefore skips items and never receives an outdated one. Iteration ends with the first iterable
    that ends, and raises the first exception.

    Args:
        iterables: They may block.
        timeout_s: Iteration also ends after this time without an item.
    """
    condition, stop_event = threading.Condition(), threading.Event()
    latest_items: dict[int, T] = {}  # replacing a value keeps its turn
    errors: list[BaseException] = []

    def drain_items(index: int) -> None:
        try:
            for item in iterables[index]:
                if stop_event.is_set():
                    break
                with condition:
                    latest_items[index] = item
                    condition.notify()
        except BaseException as error:
            errors.append(error)
        finally:
            if isinstance(iterable := iterables[index], Generator):
                iterable.close()
            with condition:
                stop_event.set()
                condition.notify()

    threads = [
        threading.Thread(target=drain_items, args=(index,), name='frames', daemon=True)
        for index in range(len(iterables))
    ]
    for thread in threads:
        thread.start()
    try:
        while True:
            with condition:
                condition.wait_for(lambda: latest_items or stop_event.is_set(), timeout_s)
                if errors:
                    raise errors[0]
                if not latest_items:
                    return
                item = latest_items.pop(index := next(iter(latest_items)))
            yield index, item
    finally:
        stop_event.set()
        for thread in threads:
            thread.join(_THREAD_EXIT_TIMEOUT_S)


def iter_latest_frames(frames: Iterable[Frame], timeout_s: float | None = None) -> Generator[Frame]:
    """Apply :func:`iter_latest_items` to one iterable of frames."""
    with closing(iter_latest_items([frames], timeout_s)) as items:
        yield from (frame for _, frame in items)


def iter_reconnecting_frames(read_images: Callable[[], Iterator[TimestampedImage]], name: str) -> Generator[Frame]:
    """Yield the latest frames of a connection, and reopen it whenever it ends or fails after its first frame.

    Args:
        read_images: Opens the connection and yields its images, with timestamps from ``time.monotonic()``. It
            raises ``DataError`` on failure.
        name: The source, for messages.
    """
    stop_event = threading.Event()

    def iter_images() -> Generator[TimestampedImage]:
        was_connected = is_connected = False
        while not stop_event.is_set():
            try:
                for image in read_images():
                    if was_connected and not is_connected:
                        logger.info(f'Reconnected to {name}.')
                    was_connected = is_connected = True
                    yield image
                raise DataError(f'{name} ended.' if was_connected else f'{name} ended before a live frame arrived.')
            except DataError as error:
                if not was_connected:
                    raise
                if is_connected:
                    logger.warning(f'{error} Reconnecting.')
            is_connected = False
            stop_event.wait(_RECONNECT_INTERVAL_S)

    try:
        yield from iter_latest_frames(number_frames(iter_images()))
    finally:
        stop_event.set()


@dataclass(frozen=True)
class IteratorSource:
    """A live camera behind a Python iterator, which a thread drains.

    Attributes:
        images: Yields (capture time in seconds on any clock, (H, W, 3) uint8 BGR array), or ``Frame``. The arrays
            are copied, so their buffers may be reused.
    """

    images: Iterable[Any]
    is_live = True
    frame_rate = None
    frame_count = None

    def __str__(self) -> str:
        return 'the frame iterator'

    def __iter__(self) -> Generator[Frame]:
        return iter_latest_frames(number_frames(align_images(self._iter_images(), str(self))))

    def _iter_images(self) -> Generator[TimestampedImage]:
        previous_s = -math.inf
        for item in self.images:
            match item:
                case (
                    *_,
                    int() | float() | np.number() as time_s,
                    np.ndarray(shape=(_, _, 3), dtype=np.uint8) as image,
                ):
                    if not previous_s <= (timestamp_s := float(time_s)) < math.inf:
                        raise DataError(f'The timestamps of {self} must increase, got {time_s} after {previous_s}.')
                    previous_s = timestamp_s
                    yield timestamp_s, image.copy()
                case _:
                    parts = item if isinstance(item, tuple) else [item]
                    actual = [f'{part.dtype} {part.shape}' if hasattr(part, 'shape') else type(part) for part in parts]
                    raise DataError(f'A frame iterator must yield (time_s, (H, W, 3) uint8 BGR array), got {actual}.')


@dataclass(frozen=True)
class PacedSource:
    """A recording that is delivered in real time, as a camera would.

    Attributes:
        recording: Its frames.
    """

    recording: Iterable[Frame]
    is_live = True
    frame_rate = None
    frame_count = None

    def __str__(self) -> str:
        return str(self.recording)

    def __iter__(self) -> Generator[Frame]:
        return iter_latest_frames(self._iter_paced_frames())

    def _iter_paced_frames(self) -> Generator[Frame]:
        start_s = math.inf
        for frame in self.recording:
            start_s = time.monotonic() - frame.time_s if math.isinf(start_s) else start_s
            time.sleep(max(0, start_s + frame.time_s - time.monotonic()))
            yield frame
