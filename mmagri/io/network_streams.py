"""RTSP and HTTP cameras as frame sources."""

import re
import time
from collections.abc import Generator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from mmagri.core.errors import DataError
from mmagri.core.packages import import_optional
from mmagri.io.live_frames import TimestampedImage, align_images, iter_reconnecting_frames
from mmagri.io.video import Frame

_SCHEMES = 'rtsp', 'rtsps', 'http', 'https'
_OPEN_TIMEOUT_S, _READ_TIMEOUT_S = 10.0, 2.0
_MAX_LAG_S = 5.0
_TIMESTAMPED_FORMATS = 'rtsp', 'mpegts', 'flv', 'mov', 'matroska'
_UNTIMESTAMPED_FORMATS = 'mpjpeg', 'mjpeg', 'h264', 'hevc'  # FFmpeg invents timestamps for these, at 25 frames/s
# With UDP, a lost packet would smear the image until the next key frame.
_RTSP_OPTIONS = {'rtsp_transport': 'tcp', 'allowed_media_types': 'video'}
_OPTIONS = {
    'analyzeduration': '200000',  # microseconds
    'fpsprobesize': '0',
    # A playlist is excluded: it is seconds behind the camera, and can name other hosts.
    'format_whitelist': ','.join(_TIMESTAMPED_FORMATS + _UNTIMESTAMPED_FORMATS),
}


def redact_urls(text: str) -> str:
    """Remove from ``text`` whatever may be part of a URL's password, also if the URL is truncated."""
    return re.sub(r'(?<=://)\S+|(?<!\S)\S*(?:@|pass\w*=|pwd?=)\S*', '...', text, flags=re.IGNORECASE)


@dataclass(frozen=True)
class NetworkStreamSource:
    """The latest frames of an RTSP or HTTP stream, which is reopened if it ends or stalls.

    Attributes:
        url: Only its scheme, host and port are ever printed: cameras also take passwords in the path and query.
    """

    url: str = field(repr=False)
    is_live = True
    frame_rate = None
    frame_count = None

    def __str__(self) -> str:
        scheme, _, address = self.url.partition('://')
        # With an unescaped delimiter in the password, no part is known to be the host.
        match = re.fullmatch(r'(?:[^/?#]*@)?([\w.\-]+(?::\d+)?|\[[\w:]+\](?::\d+)?)(?:[/?#][^@]*)?', address)
        return f'{scheme}://{match[1] if match else "..."}'

    def __iter__(self) -> Generator[Frame]:
        if self.url.partition('://')[0] not in _SCHEMES:
            raise DataError(f'{self} is not a supported stream. The URL must start with one of {list(_SCHEMES)}.')
        return iter_reconnecting_frames(self._read_stream, str(self))

    def _read_stream(self) -> Generator[TimestampedImage]:
        av = import_optional('av', 'Reading a network stream')
        options = _OPTIONS | (_RTSP_OPTIONS if self.url.startswith('rtsp') else {})
        try:
            with av.open(self.url, container_options=options, timeout=(_OPEN_TIMEOUT_S, _READ_TIMEOUT_S)) as container:
                if not container.streams.video:
                    raise DataError(f'{self} has no video.')
                if container.duration or (container.size or 0) > 0:
                    raise DataError(f'{self} is a recording, not a live stream. Download it, and pass the file.')
                for capture_s, frame in align_images(self._decode_frames(container), str(self)):
                    if time.monotonic() - capture_s > _MAX_LAG_S:
                        raise DataError(f'{self} is more than {_MAX_LAG_S:g} s behind its timestamps.')
                    yield capture_s, frame
            return
        except av.FFmpegError as error:
            cause = 'timed out' if isinstance(error, av.ExitError) else error.strerror
        # Raised outside the handler, because the original exception contains the URL.
        raise DataError(f'{self} cannot be read: {cause}. Check the URL, the password and the network.')

    def _decode_frames(self, container: Any) -> Generator[TimestampedImage]:
        from av.video.reformatter import VideoReformatter

        stream, reformatter, previous_s = container.streams.video[0], VideoReformatter(), None
        stream.cctx.thread_count = 1  # each further decoding thread delays the frames by one
        has_timestamps = container.format.name.partition(',')[0] in _TIMESTAMPED_FORMATS
        for frame in self._decode_packets(container, stream):
            timestamp_s = frame.time if has_timestamps else time.monotonic()
            if timestamp_s is None or frame.is_corrupt:
                continue
            if previous_s is not None and timestamp_s < previous_s:
                raise DataError(f'The timestamps of {self} went backward.')
            previous_s = timestamp_s
            yield timestamp_s, reformatter.reformat(frame, format='bgr24', threads=1).to_ndarray()

    def _decode_packets(self, container: Any, stream: Any) -> Generator[Any]:
        import av

        decoded_s = time.monotonic()
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):  # as for the packets before the first key frame
                for frame in packet.decode():
                    decoded_s = time.monotonic()
                    yield frame
            if time.monotonic() - decoded_s > _OPEN_TIMEOUT_S:
                raise DataError(f'{self} sent no decodable frame for {_OPEN_TIMEOUT_S:g} s. Shorten its GOP.')
