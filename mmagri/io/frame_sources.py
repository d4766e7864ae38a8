"""The ``FrameSource`` protocol, and its implementation for video files."""

import os
import re
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import cv2
import numpy as np

from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.core.packages import import_optional
from mmagri.io.camera import CameraSource, GStreamerSource
from mmagri.io.live_frames import IteratorSource
from mmagri.io.network_streams import NetworkStreamSource
from mmagri.io.video import DEFAULT_FRAME_RATE, RAW_STREAM_SUFFIXES, Frame
from mmagri.io.video_containers import is_truncated

_MAX_CONSECUTIVE_READ_FAILURES = 2000
_TIMESTAMP_SAMPLE_COUNT = 300
_MAX_FRAME_RATE = 500  # encoders without a frame rate declare their time base, 1000/s or more


@runtime_checkable
class FrameSource(Protocol):
    """An iterable of frames in time order. Plain attributes satisfy the three properties.

    Iteration raises ``DataError`` if the source cannot be opened or fails. ``str(source)`` names it in results.
    """

    @property
    def is_live(self) -> bool:
        """Whether frames arrive in real time. A live source is never prefetched, which would give stale frames."""

    @property
    def frame_rate(self) -> float | None:
        """Mean frames per second, or None if unknown."""

    @property
    def frame_count(self) -> int | None:
        """Expected number of frames, or None if unknown. It may be an estimate."""

    def __iter__(self) -> Iterator[Frame]: ...


type FrameSourceLike = str | os.PathLike[str] | int | FrameSource


def open_frame_source(source: FrameSourceLike | Iterable[Any]) -> FrameSource:
    """Return the frame source that ``source`` names. No file or device is opened before it is used.

    Args:
        source: A video path, a camera index or ``/dev`` path, a stream URL, a GStreamer pipeline, an iterator of
            (time_s, image), or a ``FrameSource``, which is returned unchanged. An existing file takes precedence.
    """
    if isinstance(source, int):
        return CameraSource(source)
    if not isinstance(source, str | os.PathLike):
        return source if hasattr(source, 'is_live') else IteratorSource(source)  # type: ignore[return-value]
    if not os.path.isfile(name := str(source)):
        if name.isdecimal() and not os.path.exists(name):
            return CameraSource(int(name))
        if re.match(r'/dev/(video\d|v4l/)', name):
            return CameraSource(name)
        if re.match(r'\s*[a-zA-Z][\w+]+:/', name):  # Path() collapses the second slash
            return NetworkStreamSource(re.sub(':/+', '://', name.strip(), count=1))
        if re.search(r'!\s*appsink\b|\s!\s', name) and not os.path.exists(name):
            return GStreamerSource(name)
        if re.search(r'\w\w:[^\\/\s]*@', name) and not os.path.exists(name):  # not quoted: it may contain a password
            raise DataError('A source with USER:PASSWORD@ must be a URL that starts with rtsp:// or http://.')
    return VideoFileSource(Path(os.path.expanduser(source)))


@dataclass(frozen=True)
class VideoFileSource:
    """Every frame of a video file, with its display rotation applied.

    A truncated or corrupt file yields the frames that can be decoded, then raises ``DataError``.

    Attributes:
        path: The video file.
    """

    path: Path
    is_live = False

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def frame_rate(self) -> float | None:
        """The declared frame rate if the timestamps agree with it, and otherwise their mean rate, ignoring pauses.

        None for a raw stream that has neither timestamps nor a frame rate.
        """
        declared_rate = self._open_capture().get(cv2.CAP_PROP_FPS)
        intervals_s = np.diff(np.unique(list(islice(self._iter_packet_times(), _TIMESTAMP_SAMPLE_COUNT))))
        if len(intervals_s):
            median_s = np.median(intervals_s)
            if not 2 / 3 <= declared_rate * median_s <= 3 / 2:
                return float(1 / intervals_s[intervals_s <= 10 * median_s].mean())
        elif Path(self.path).suffix.lower() in RAW_STREAM_SUFFIXES:  # OpenCV reports 25 for every raw stream
            av = import_optional('av', f'Reading the frame rate of the raw stream {self}')
            try:
                with av.open(str(Path(self.path).absolute())) as container:
                    context = container.streams.video[0].codec_context
                    declared_rate = 0 if context.name == 'mjpeg' else float(context.framerate or 0)
            except av.FFmpegError, IndexError:
                return None
            return declared_rate if 0 < declared_rate <= _MAX_FRAME_RATE else None
        return declared_rate if declared_rate > 0 else None

    @cached_property
    def frame_count(self) -> int | None:
        """The number of frames that the container declares or estimates, or None."""
        capture = self._open_capture()
        declared_count, declared_rate = capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)
        if declared_count <= 0:
            return None
        if self.frame_rate and self.frame_rate < declared_rate:  # the count is the duration times the declared rate
            declared_count *= self.frame_rate / declared_rate
        return round(declared_count)

    def __iter__(self) -> Generator[Frame]:
        capture, interval_s = self._open_capture(), 1 / (self.frame_rate or DEFAULT_FRAME_RATE)
        if self.frame_rate is None:
            logger.warning(f'{self} has no timestamps or frame rate: time_s assumes {DEFAULT_FRAME_RATE} frames/s.')
        index, failure_count, has_failures, start_s, time_s = 0, 0, False, 0.0, 0.0
        try:
            # OpenCV reports a corrupt packet, a long run of audio packets and the end of the file identically.
            while failure_count < _MAX_CONSECUTIVE_READ_FAILURES:
                if (image := capture.read()[1]) is None:
                    failure_count += 1
                    continue
                has_failures, failure_count = has_failures or failure_count > 0, 0
                timestamp_s = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
                if index == 0:
                    start_s = timestamp_s
                else:  # a frame without a timestamp follows its predecessor by interval_s
                    time_s = timestamp_s - start_s if timestamp_s - start_s > time_s else time_s + interval_s
                yield Frame(index, time_s, image)
                index += 1
        finally:
            capture.release()
        if index == 0:
            raise DataError(f'{self} has no decodable frame. Copy it again, or convert it to H.264.')
        if is_truncated(Path(self.path)):
            raise DataError(f'{self} is truncated: it ends after {index} frames, at {time_s:.1f} s. Copy it again.')
        if has_failures and index != sum(1 for _ in self._iter_packet_times()):
            raise DataError(f'{self} is corrupt: {index} frames were decoded and others failed. Copy it again.')

    def _iter_packet_times(self) -> Iterator[float]:
        """Yield the timestamp of each video packet in seconds, in decoding order, without decoding it."""
        capture, failure_count = self._open_capture(), 0
        capture.set(cv2.CAP_PROP_FORMAT, -1)
        while failure_count < _MAX_CONSECUTIVE_READ_FAILURES:
            failure_count = 0 if capture.grab() else failure_count + 1
            if not failure_count:
                yield capture.get(cv2.CAP_PROP_POS_MSEC) / 1000

    def _open_capture(self) -> cv2.VideoCapture:
        if not os.path.isfile(self.path):
            raise DataError(f'There is no video at {self}. Check the path.')
        # FFmpeg never interprets an absolute path as a URL.
        capture = cv2.VideoCapture(str(Path(self.path).absolute()), cv2.CAP_FFMPEG)
        if not capture.isOpened():
            raise DataError(f'{self} cannot be read as a video. Copy it again, or convert it to H.264.')
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture
