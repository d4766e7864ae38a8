"""The video frame type, video file names and the video writer."""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple, Self

import cv2
import numpy as np

from mmagri.core.errors import DataError
from mmagri.io.files import write_atomically
from mmagri.io.video_containers import is_truncated
from mmagri.io.video_encoders import VideoEncoder, open_video_encoder

DEFAULT_FRAME_RATE = 25  # FFmpeg's
RAW_STREAM_SUFFIXES = frozenset({'.264', '.265', '.h264', '.h265', '.hevc', '.mjpeg', '.mjpg'})
VIDEO_SUFFIXES = RAW_STREAM_SUFFIXES | frozenset(
    {'.3gp', '.asf', '.avi', '.flv', '.m2ts', '.m4v', '.mkv', '.mov', '.mp4', '.mpeg', '.mpg', '.mts', '.ts'}
    | {'.webm', '.wmv'}
)


class Frame(NamedTuple):
    """One image of a video or camera.

    Attributes:
        index: Zero-based frame index. Dropped camera frames leave gaps.
        time_s: The container's timestamp or the capture time, relative to the first frame.
        image: (H, W, 3) uint8 BGR, in display orientation.
    """

    index: int  # type: ignore[assignment]
    time_s: float
    image: np.ndarray


def is_video(path: Path) -> bool:
    """Return whether ``path`` has a video suffix and is not a hidden file."""
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.name.startswith('.')


class VideoWriter:
    """Context manager that writes a video that browsers play. Frames written before an exception stay playable.

    The file appears when the block exits. If it cannot be written completely, as on a full disk, ``DataError`` is
    raised and no file is left.

    Args:
        path: The output file. It is created with the first frame, whose size all later frames are resized to.
        fps: Frames per second; None for ``DEFAULT_FRAME_RATE``.
    """

    def __init__(self, path: str | os.PathLike[str], fps: float | None) -> None:
        self._path, self._fps = Path(os.path.expanduser(path)), fps or DEFAULT_FRAME_RATE
        self._encoder: VideoEncoder | None = None
        self._write_error: OSError | None = None
        self._size = 0, 0
        self._frame_count = 0
        self._staging = ExitStack()

    def write(self, image: np.ndarray, time_s: float | None = None) -> None:
        """Append an image.

        Args:
            image: (H, W, 3) uint8 BGR.
            time_s: If set, the image is repeated or dropped so that the video ends at this time.
        """
        # The codecs require even dimensions.
        image = cv2.copyMakeBorder(image, 0, image.shape[0] % 2, 0, image.shape[1] % 2, cv2.BORDER_REPLICATE)
        try:
            if self._encoder is None:
                self._staging_path = self._staging.enter_context(write_atomically(self._path)).absolute()
                self._size = image.shape[1], image.shape[0]
                self._encoder = open_video_encoder(self._staging_path, self._fps, self._size)
            if image.shape[1::-1] != self._size:
                image = cv2.resize(image, self._size)
            for _ in range(1 if time_s is None else round(time_s * self._fps) + 1 - self._frame_count):
                self._encoder.encode_frame(image)
                self._frame_count += 1
        except OSError as error:
            self._write_error = error
            raise self._build_error() from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._staging:
            try:
                if self._encoder is not None:
                    self._encoder.close()
            except OSError as error:
                self._write_error = error
            if self._write_error or (self._encoder is not None and not self._is_complete()):
                raise self._build_error() from self._write_error

    def _is_complete(self) -> bool:
        """OpenCV does not report a failure to write the buffered frames or the index."""
        is_readable = cv2.VideoCapture(str(self._staging_path), cv2.CAP_FFMPEG).grab()
        return is_readable and not is_truncated(self._staging_path, require_sizes=True)

    def _build_error(self) -> DataError:
        return DataError(
            f'The video {self._path} cannot be written. It must be an .mp4, .webm, .mkv or .avi file in a writable '
            'directory with free disk space.'
        )
