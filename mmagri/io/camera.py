"""Live cameras that OpenCV reads: local devices and GStreamer pipelines."""

import re
import time
from collections.abc import Generator
from dataclasses import dataclass, field

import cv2

from mmagri.core.errors import DataError
from mmagri.io.live_frames import TimestampedImage, iter_latest_frames, iter_reconnecting_frames, number_frames
from mmagri.io.video import Frame

_CAMERA_TIMEOUT_S = 10.0
_OPEN_TIMEOUT_MS, _READ_TIMEOUT_MS = 10_000, 2000


@dataclass(frozen=True)
class CameraSource:
    """The latest frames of a local camera.

    A thread drains the driver's buffers, so a slow consumer skips frames and never receives a stale one. A camera
    that disconnects is not reopened, because its index may then belong to another camera.

    Attributes:
        index: OpenCV's device index, or the path of a Video4Linux device.
        frame_size: The (width, height) to request, or None for the driver's default. Any other size is an error.
    """

    index: int | str
    frame_size: tuple[int, int] | None = None
    is_live = True
    frame_rate = None
    frame_count = None

    def __str__(self) -> str:
        return f'camera {self.index}'

    def __iter__(self) -> Generator[Frame]:
        is_path = isinstance(self.index, str)
        capture = cv2.VideoCapture(self.index, cv2.CAP_V4L2) if is_path else cv2.VideoCapture(self.index)
        if not capture.isOpened():
            raise DataError(f'Camera {self.index} cannot be opened. Check that it is connected and not in use.')
        if self.frame_size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self.frame_size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self.frame_size[1])
        for frame in iter_latest_frames(number_frames(_read_images(capture)), _CAMERA_TIMEOUT_S):
            if self.frame_size not in (None, actual_size := frame.image.shape[1::-1]):
                raise DataError(
                    f'Camera {self.index} delivers frames of (width, height) {actual_size}, but camera.image_size '
                    f'is {self.frame_size}. State a size that it supports, with the field of view at that size.'
                )
            yield frame
        raise DataError(f'Camera {self.index} stopped sending frames. Check its cable and power.')


@dataclass(frozen=True)
class GStreamerSource:
    """The latest frames of a live GStreamer pipeline, which is restarted if it stops.

    Attributes:
        pipeline: Its description, which ends in an ``appsink``. It may contain a password, so it is never printed.
    """

    pipeline: str = field(repr=False)
    is_live = True
    frame_rate = None
    frame_count = None

    def __str__(self) -> str:
        return 'the GStreamer pipeline'

    def __iter__(self) -> Generator[Frame]:
        if re.search(r'filesrc\b|\bfile://', self.pipeline):
            raise DataError('A GStreamer pipeline counts as live, so it must not read a file. Pass the file itself.')
        if not cv2.videoio_registry.hasBackend(cv2.CAP_GSTREAMER):
            raise DataError(
                'This OpenCV was built without GStreamer, as its wheels are. Install a build that has it, or pass an '
                'RTSP or HTTP URL, a camera index or, in Python, an iterator of frames.'
            )
        return iter_reconnecting_frames(self._read_pipeline, str(self))

    def _read_pipeline(self) -> Generator[TimestampedImage]:
        timeouts = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, _OPEN_TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, _READ_TIMEOUT_MS]
        capture = cv2.VideoCapture(self.pipeline, cv2.CAP_GSTREAMER, timeouts)
        if not capture.isOpened():
            raise DataError('The GStreamer pipeline does not start. It must deliver BGR frames to an appsink.')
        return _read_images(capture)


def _read_images(capture: cv2.VideoCapture) -> Generator[TimestampedImage]:
    """Yield each image with its arrival time, then release ``capture``."""
    try:
        while capture.grab():
            received_s = time.monotonic()
            if (image := capture.retrieve()[1]) is not None:
                yield received_s, image
    finally:
        capture.release()
