"""The cameras of a run: their first frames, their views of the lanes, and their frames in one sequence."""

import heapq
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np

from mmagri.core.errors import ConfigError, DataError
from mmagri.core.logging import logger
from mmagri.core.prefetch import prefetch_items
from mmagri.core.progress import track_progress
from mmagri.field.geometry.camera import GroundView
from mmagri.field.spray.rig import Rig
from mmagri.io.camera import CameraSource
from mmagri.io.frame_sources import FrameSource
from mmagri.io.live_frames import ClockAligner, iter_latest_items
from mmagri.io.video import Frame

_WARMUP_FRAME_COUNT = 6
_MIN_STALL_RATIO = 2  # of the longest warm-up frame interval to the second longest


class CameraFrame(NamedTuple):
    """A frame of the camera ``camera_index``, exposed at ``exposure_s`` seconds since the first frame of the run."""

    camera_index: int
    frame: Frame
    exposure_s: float


@dataclass(frozen=True)
class CameraSetup:
    """What the first frames of one camera have shown.

    Attributes:
        rig: The sprayer, with this camera's model and delay.
        right_m: The distance by which ``view`` is shifted to the right.
        frame_size: (width, height) in pixels.
        view: The view of the ground.
        frame_interval_s: Time between the frames that can be processed.
    """

    rig: Rig
    right_m: float
    frame_size: tuple[int, int]
    view: GroundView
    frame_interval_s: float


class CameraArray:
    """The frames of all cameras in the order of processing. :meth:`close` releases the sources.

    Args:
        sources: One for each item of ``rig.cameras``; all live or all recorded.
        rig: The sprayer.

    Attributes:
        origin_s: In a live run, the ``time.monotonic()`` value at time 0. :meth:`start_cameras` sets it.
    """

    def __init__(self, sources: Sequence[FrameSource], rig: Rig) -> None:
        self._sources = [_apply_image_size(source, rig.select_camera(index)) for index, source in enumerate(sources)]
        self._rig, self._is_live, self.origin_s = rig, sources[0].is_live, 0.0
        self._aligners = [ClockAligner() for _ in sources]
        self._shapes: dict[int, tuple[int, ...]] = {}
        self._frames = self._iter_live_frames() if self._is_live else self._iter_recorded_frames()
        self._unprocessed_frames: list[tuple[int, Frame, float]] = []

    def start_cameras(self, detect_plants: Callable[[np.ndarray], object]) -> list[CameraSetup]:
        """Read the first frames. In a live run they measure the frame rates and the latency of ``detect_plants``."""
        rig = self._rig
        if self._is_live:
            intervals_s, processing_s = self._measure_timing(detect_plants)
            rig, self.origin_s = rig.model_copy(update={'processing_s': processing_s}), self._aligners[0].offset_s
        else:
            intervals_s = [_get_frame_interval(source) for source in self._sources]
            while len(self._shapes) < len(self._sources):
                if (item := next(self._frames, None)) is None:
                    index = min(set(range(len(self._sources))) - self._shapes.keys())
                    raise DataError(f'{self._sources[index]} ended before spraying began. Check the source.')
                self._validate_shape(*item[:2])
                self._unprocessed_frames.append(item)
        setups = []
        for index, (mount, interval_s) in enumerate(zip(rig.cameras, intervals_s, strict=True)):
            camera_rig, (height, width, *_) = rig.select_camera(index), self._shapes[index]
            if len(rig.cameras) > 1:  # they take turns on one model
                interval_s = max(interval_s, len(rig.cameras) * rig.processing_s)
            view = camera_rig.camera.compute_view(width, height)
            setups.append(CameraSetup(camera_rig, mount.right_m, (width, height), view, interval_s))
        return setups

    def __iter__(self) -> Iterator[CameraFrame]:
        for index, frame, time_s in chain(self._unprocessed_frames, self._frames):
            self._validate_shape(index, frame)
            delay_s = self._rig.get_camera_delay(index) if self._is_live else 0
            yield CameraFrame(index, frame, time_s - self.origin_s - delay_s)

    def close(self) -> None:
        """Stop reading the sources."""
        self._frames.close()

    def _iter_live_frames(self) -> Generator[tuple[int, Frame, float]]:
        streams = [self._iter_aligned_frames(index) for index in range(len(self._sources))]
        if len(streams) == 1:
            yield from streams[0]
        else:
            with closing(iter_latest_items(streams)) as items:
                yield from (item for _, item in items)

    def _iter_aligned_frames(self, index: int) -> Generator[tuple[int, Frame, float]]:
        for frame in self._sources[index]:
            yield index, frame, self._aligners[index].align_timestamp(frame.time_s, time.monotonic())

    def _iter_recorded_frames(self) -> Generator[tuple[int, Frame, float]]:
        def iter_frames(index: int) -> Iterator[tuple[int, Frame, float]]:
            return ((index, frame, frame.time_s) for frame in prefetch_items(self._sources[index]))

        merged = heapq.merge(*map(iter_frames, range(len(self._sources))), key=lambda item: item[2])
        counts = [source.frame_count for source in self._sources]
        yield from track_progress(merged, 'Frames', None if None in counts else sum(filter(None, counts)))

    def _validate_shape(self, index: int, frame: Frame) -> None:
        if frame.image.shape != (expected_shape := self._shapes.setdefault(index, frame.image.shape)):
            raise DataError(f'Frame {frame.index} has shape {frame.image.shape}, but the first had {expected_shape}.')

    def _measure_timing(self, detect_plants: Callable[[np.ndarray], object]) -> tuple[list[float], float]:
        """Return each camera's frame interval and the model's maximum latency, in seconds, ignoring one outlier."""
        timestamps: list[list[tuple[int, float]]] = [[] for _ in self._sources]
        latencies_s = []
        while (frame_count := min(map(len, timestamps))) < _WARMUP_FRAME_COUNT:
            if (item := next(self._frames, None)) is None:
                raise DataError(f'The live source ended after {frame_count} of {_WARMUP_FRAME_COUNT} warm-up frames.')
            index, frame, _ = item
            self._validate_shape(index, frame)
            if len(timestamps[index]) < _WARMUP_FRAME_COUNT:
                start_s = time.perf_counter()
                detect_plants(frame.image)
                latencies_s.append(time.perf_counter() - start_s)
                timestamps[index].append((frame.index, frame.time_s))
        intervals_s = []
        for camera_timestamps in timestamps:
            index_steps, steps_s = np.diff(camera_timestamps[1:], axis=0).T  # frame 0 includes initialization
            if not (steps_s.sum() > 0 and index_steps.min() > 0):
                raise DataError(f'The index and time_s of live frames must increase, got {timestamps}.')
            intervals_s.append(_estimate_frame_interval(index_steps, steps_s))
        return intervals_s, sorted(latencies_s[1:])[-2]


def _estimate_frame_interval(index_steps: np.ndarray, steps_s: np.ndarray) -> float:
    """Return the mean seconds per frame of (N,) steps, without the slowest if it is a stall and not jitter."""
    *_, second_index, slowest_index = order = np.argsort(intervals_s := steps_s / index_steps)
    kept = order[:-1] if 0 < _MIN_STALL_RATIO * intervals_s[second_index] < intervals_s[slowest_index] else order
    return float(steps_s[kept].sum() / index_steps[kept].sum())


def _get_frame_interval(source: FrameSource) -> float:
    if not source.frame_rate:
        raise DataError(f'{source} has frame_rate={source.frame_rate}. A replay needs it to validate the rig timing.')
    return 1 / source.frame_rate


def _apply_image_size(source: FrameSource, rig: Rig) -> FrameSource:
    if not isinstance(source, CameraSource) or rig.camera.image_size is None:
        return source
    width, height = rig.camera.image_size
    return replace(source, frame_size=(round(width), round(height)))


def compute_lane_ranges(setups: Sequence[CameraSetup], has_protected_classes: bool) -> np.ndarray:
    """Return (cameras, nozzles, 2), the distances ahead of the boom between which a frame permits a nozzle to spray."""
    nozzle_count = setups[0].rig.nozzles.count
    ranges_m = np.array(
        [
            setup.rig.compute_visible_ranges(setup.view, setup.frame_size, has_protected_classes, setup.right_m)
            for setup in setups
        ]
    )
    unobserved_nozzles = np.flatnonzero((ranges_m[..., 0] >= ranges_m[..., 1]).all(axis=0)).tolist()
    subject, remedy = 'The camera does not cover', 'Raise the camera, or reduce nozzles.count.'
    if len(setups) > 1:
        subject, remedy = 'No camera covers', 'Raise the cameras, or let their views overlap more.'
    if not has_protected_classes:
        if unobserved_nozzles:
            logger.warning(f'{subject} the ground under nozzles {unobserved_nozzles}. {remedy}')
        return np.array([[(setup.view.near_m, setup.view.far_m)] * nozzle_count for setup in setups])
    message = f'{subject} the whole band under nozzles {unobserved_nozzles}, as --protect requires'
    if len(unobserved_nozzles) == nozzle_count:
        raise ConfigError(f'{message}. {remedy}')
    if unobserved_nozzles:
        logger.warning(f'{message}, so they stay closed. {remedy}')
    return ranges_m
