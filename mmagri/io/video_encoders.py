"""Video encoders whose output web browsers play. Each raises ``OSError`` if the file cannot be written."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from mmagri.core.logging import logger

_H264_OPTIONS = {'preset': 'superfast', 'crf': '20', 'bf': '0'}  # without B-frames, timestamps start at 0
_VP9_OPTIONS = {'deadline': 'realtime', 'cpu-used': '8', 'crf': '30', 'b': '0'}
# FFmpeg converts with the BT.601 matrix. Unless all three are stated, Chromium assumes BT.709 for large frames.
_COLOR_OPTIONS = {'colorspace': 'smpte170m', 'color_primaries': 'bt709', 'color_trc': 'iec61966-2-1'}
_FALLBACK_BITS_PER_PIXEL = 0.1


class VideoEncoder(Protocol):
    """An open video file. The constructor takes its path, frames per second and (width, height)."""

    def encode_frame(self, image: np.ndarray) -> None:
        """Append an (H, W, 3) uint8 BGR image."""

    def close(self) -> None:
        """Write the buffered frames and the index."""


class PyAvEncoder:
    """Writes H.264, or VP9 to a ``.webm`` file."""

    def __init__(self, path: Path, fps: float, size: tuple[int, int]) -> None:
        import av

        suffix = path.suffix.lower()
        codec, options = ('libvpx-vp9', _VP9_OPTIONS) if suffix == '.webm' else ('libx264', _H264_OPTIONS)
        with _convert_av_errors():
            self._container = av.open(str(path), 'w', options={'movflags': 'faststart'} if suffix == '.mp4' else {})
            self._stream: Any = self._container.add_stream(
                codec,
                Fraction(fps).limit_denominator(1001),
                options | _COLOR_OPTIONS,
                width=size[0],
                height=size[1],
                pix_fmt='yuv420p',
            )

    def encode_frame(self, image: np.ndarray) -> None:
        import av

        with _convert_av_errors():
            self._container.mux(self._stream.encode(av.VideoFrame.from_ndarray(image, 'bgr24')))

    def close(self) -> None:
        with _convert_av_errors(), self._container:
            self._container.mux(self._stream.encode())


class OpenCvEncoder:
    """Writes VP9, slowly: OpenCV's wheels have no H.264 encoder, and no way to select a faster VP9 mode."""

    def __init__(self, path: Path, fps: float, size: tuple[int, int]) -> None:
        settings = [cv2.VIDEOWRITER_PROP_BITRATE, round(_FALLBACK_BITS_PER_PIXEL * size[0] * size[1] * fps)]
        codec = cv2.VideoWriter.fourcc(*('vp09' if path.suffix.lower() == '.mp4' else 'VP90'))
        self._writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, round(fps, 2), size, settings)
        if not self._writer.isOpened():
            raise OSError(f'OpenCV cannot open {path}')

    def encode_frame(self, image: np.ndarray) -> None:
        if not self._writer.write(image):
            raise OSError('OpenCV cannot write a frame')

    def close(self) -> None:
        self._writer.release()


def open_video_encoder(path: Path, fps: float, size: tuple[int, int]) -> VideoEncoder:
    """Open the fastest encoder that is installed. The edge requirements omit PyAV, which takes over 100 MB.

    Args:
        path: An absolute path, whose suffix selects the container.
        fps: Frames per second.
        size: (width, height) in pixels, both even.
    """
    if importlib.util.find_spec('av'):
        return PyAvEncoder(path, fps, size)
    logger.warning('Encoding video without the av package is about 15 times slower. Install it: pip install av')
    return OpenCvEncoder(path, fps, size)


@contextmanager
def _convert_av_errors() -> Iterator[None]:
    import av

    try:
        yield
    except (av.FFmpegError, ValueError, RuntimeError) as error:  # also an unknown container, or use after a failure
        raise OSError(str(error)) from error
