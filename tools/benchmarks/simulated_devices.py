"""A network camera, a GNSS receiver and a valve controller on this machine, for the valve benchmark and the tests."""

import base64
import json
import os
import re
import select
import socket
import socketserver
import struct
import subprocess
import sys
import threading
import time
import tty
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from itertools import count
from operator import xor
from typing import Any

import av
import cv2
import numpy as np

from mmagri.field.spray.processes import request_real_time_priority
from mmagri.synthetic.field import Field
from mmagri.synthetic.rendering import MAX_RENDER_SIZE_PX, render_scene

_RTP_CLOCK_HZ, _RTP_PAYLOAD_TYPE, _MAX_RTP_PAYLOAD_BYTES = 90_000, 96, 1400
_SDP = f"""\
v=0
o=- 0 0 IN IP4 127.0.0.1
s=camera
c=IN IP4 127.0.0.1
t=0 0
m=video 0 RTP/AVP {_RTP_PAYLOAD_TYPE}
a=rtpmap:{_RTP_PAYLOAD_TYPE} H264/{_RTP_CLOCK_HZ}
a=fmtp:{_RTP_PAYLOAD_TYPE} packetization-mode=1
a=control:video
"""
_METERS_PER_LATITUDE_MINUTE = 1854.45  # at 52 degrees north


def render_strip(field: Field, width_px: int, length_px: int) -> np.ndarray:
    """Return the (length_px, width_px, 3) image of the ground that is centered on x = 0 and runs north from y = 0."""
    tiles = [
        [
            render_scene(
                field, left, top, min(MAX_RENDER_SIZE_PX, width_px // 2 - left), min(MAX_RENDER_SIZE_PX, -top)
            ).image
            for left in range(-width_px // 2, width_px // 2, MAX_RENDER_SIZE_PX)
        ]
        for top in range(-length_px, 0, MAX_RENDER_SIZE_PX)
    ]
    return cv2.vconcat([cv2.hconcat(row) for row in tiles])


def encode_h264(images: Iterable[np.ndarray], key_frame_interval: int, **options: str) -> list[bytes]:
    """Return one Annex B access unit per BGR image. ``options`` are those of libx264, at 30 frames a second."""
    encoder: Any = av.CodecContext.create('libx264', 'w')
    encoder.pix_fmt, encoder.gop_size, encoder.thread_count, encoder.framerate = 'yuv420p', key_frame_interval, 1, 30
    encoder.options = {'preset': 'ultrafast', 'tune': 'zerolatency'} | options
    packets: list[av.Packet] = []
    for image in images:
        if not packets:
            encoder.height, encoder.width = image.shape[:2]
        packets += encoder.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(image), 'bgr24'))
    return list(map(bytes, packets))


def _split_rtp_payloads(access_unit: bytes) -> Iterator[bytes]:
    """Yield single NAL units and FU-A fragments, as in RFC 6184."""
    for unit in filter(None, (part.rstrip(b'\0') for part in access_unit.split(b'\0\0\1'))):
        if len(unit) <= _MAX_RTP_PAYLOAD_BYTES:
            yield unit
            continue
        for start in range(1, len(unit), _MAX_RTP_PAYLOAD_BYTES):
            end = start + _MAX_RTP_PAYLOAD_BYTES
            flags = (start == 1) << 7 | (end >= len(unit)) << 6
            yield bytes([unit[0] & 0xE0 | 28, flags | unit[0] & 0x1F]) + unit[start:end]


class RtspCamera(socketserver.ThreadingTCPServer):
    """An RTSP server on an ephemeral loopback port that streams H.264 over TCP, with basic authentication.

    Args:
        get_access_unit: Returns the encoded frame with an index. Frame ``i`` is sent at ``start_s + i / frame_rate``.
        frame_rate: Frames per second.

    Attributes:
        url: The address, with the password.
        start_s: The ``time.monotonic()`` value of frame 0.
        is_online: While it is False, connections are closed.
    """

    daemon_threads, password = True, 'Sesame42'

    def __init__(self, get_access_unit: Callable[[int], bytes], frame_rate: float) -> None:
        super().__init__(('127.0.0.1', 0), socketserver.BaseRequestHandler)
        self._get_access_unit, self._frame_rate = get_access_unit, frame_rate
        self.url = f'rtsp://admin:{self.password}@127.0.0.1:{self.server_address[1]}/stream'
        self.start_s, self.is_online = time.monotonic(), True
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_close(self) -> None:
        self.is_online = False
        self.shutdown()
        super().server_close()

    def finish_request(self, request: Any, client_address: Any) -> None:
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while self.is_online and (message := request.recv(4096).decode()):
                if self._answer_request(request, message):
                    return self._stream_frames(request)

    def _answer_request(self, connection: socket.socket, message: str) -> bool:
        """Return whether the client has asked to play."""
        method, status, body = message.split()[0], '200 OK', ''
        headers = [*re.findall(r'CSeq: \d+', message), 'Session: 1']
        if base64.b64encode(f'admin:{self.password}'.encode()).decode() not in message:
            method, status = '', '401 Unauthorized'
            headers.append('WWW-Authenticate: Basic realm="camera"')
        elif method == 'DESCRIBE':
            body = _SDP
            headers += ['Content-Type: application/sdp', f'Content-Length: {len(body)}']
        elif method == 'SETUP':
            headers.append('Transport: RTP/AVP/TCP;unicast;interleaved=0-1')
        connection.sendall('\r\n'.join([f'RTSP/1.0 {status}', *headers, '', body]).encode())
        return method == 'PLAY'

    def _stream_frames(self, connection: socket.socket) -> None:
        sequences = count()
        for index in count(int((time.monotonic() - self.start_s) * self._frame_rate) + 1):
            payloads, packets = list(_split_rtp_payloads(self._get_access_unit(index))), []
            timestamp = round(index * _RTP_CLOCK_HZ / self._frame_rate) % 2**32
            for number, payload in enumerate(payloads, 1):
                marked_type = (number == len(payloads)) << 7 | _RTP_PAYLOAD_TYPE
                header = struct.pack('>BBHII', 0x80, marked_type, next(sequences) % 2**16, timestamp, 1)
                packets += [struct.pack('>cBH', b'$', 0, len(header) + len(payload)), header, payload]
            time.sleep(max(0, self.start_s + index / self._frame_rate - time.monotonic()))
            if not self.is_online:
                return
            connection.sendall(b''.join(packets))


def format_sentence(body: str) -> bytes:
    """Return the NMEA sentence with ``body`` between its ``$`` and its checksum."""
    return f'${body}*{reduce(xor, body.encode()):02X}\r\n'.encode()


def format_rmc(time_s: float, speed_m_s: float, north_m: float = 0, course_deg: float = 0, status: str = 'A') -> bytes:
    """Return an RMC sentence for ``time_s`` after midnight, at ``north_m`` from 52 N 13 E."""
    clock = f'{int(time_s // 3600) % 24:02}{int(time_s // 60) % 60:02}{time_s % 60:05.2f}'
    position = f'52{north_m / _METERS_PER_LATITUDE_MINUTE:010.7f},N,01300.0000000,E'
    return format_sentence(f'GNRMC,{clock},{status},{position},{speed_m_s * 3600 / 1852:.4f},{course_deg},010626,,,A')


@contextmanager
def open_terminal() -> Iterator[tuple[int, str]]:
    """Yield the controlling descriptor of a raw pseudo-terminal, and the path of the device at its other end."""
    controller, device = os.openpty()
    with open(controller, 'rb', 0), open(device, 'rb', 0):
        tty.setraw(device)
        yield controller, os.ttyname(device)


@contextmanager
def repeat_in_thread(run_step: Callable[[], object]) -> Iterator[None]:
    """Call ``run_step``, which must wait briefly, until the block ends. Like a device, it does not wait for a CPU."""
    stop_event = threading.Event()

    def run_steps() -> None:
        request_real_time_priority()
        while not stop_event.is_set():
            run_step()

    (thread := threading.Thread(target=run_steps, daemon=True)).start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


@contextmanager
def run_gnss_receiver(speed_m_s: float, is_online: Callable[[], bool] = lambda: True) -> Iterator[str]:
    """Yield a serial device that reports a drive to the north, ten times a second while ``is_online()``."""
    start_s = time.monotonic()

    def send_sentence() -> None:
        time.sleep(0.1)
        with suppress(BlockingIOError):
            if is_online():
                os.write(controller, format_rmc(time_s := time.monotonic() - start_s, speed_m_s, time_s * speed_m_s))

    with open_terminal() as (controller, device):
        os.set_blocking(controller, False)
        with repeat_in_thread(send_sentence):
            yield device


@contextmanager
def run_serial_receiver(on_switch: Callable[[float, int, bool], object]) -> Iterator[str]:
    """Yield a serial device with the reference receiver's process at the far end of the line.

    Args:
        on_switch: Called with the ``time.monotonic()`` value, the nozzle and whether it is open.
    """

    def forward_bytes() -> None:
        if select.select([near_end], [], [], 0.05)[0]:
            os.write(far_end, os.read(near_end, 4096))

    def read_switches(lines: Iterable[bytes]) -> None:
        for record in map(json.loads, lines):
            on_switch(record['time_s'], record['nozzle'], record['action'] == 'open')

    with ExitStack() as stack:
        (near_end, device), (far_end, far_device) = (stack.enter_context(open_terminal()) for _ in range(2))
        command = [sys.executable, '-m', 'mmagri.field.spray.receiver', '--serial', far_device]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        (reader := threading.Thread(target=read_switches, args=(process.stdout,))).start()
        stack.callback(reader.join)
        stack.callback(process.terminate)
        if not process.stderr or not (line := process.stderr.readline()).startswith(b'Waiting'):
            raise RuntimeError(f'The receiver did not start: {line!r}')
        stack.enter_context(repeat_in_thread(forward_bytes))
        yield device
