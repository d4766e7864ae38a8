import http.server
import itertools
import threading
import time
from contextlib import closing

import cv2
import numpy as np
import pytest

from mmagri.core.errors import DataError
from mmagri.io.frame_sources import open_frame_source
from mmagri.io.live_frames import ClockAligner, align_images
from tools.benchmarks.simulated_devices import RtspCamera, encode_h264


def build_image(level):
    return np.full((48, 64, 3), level, np.uint8)


@pytest.mark.parametrize('drift', [-1e-4, 1e-4])
def test_alignment_ignores_jitter_and_follows_a_drifting_clock(drift):
    aligner, delays_s = ClockAligner(), np.random.default_rng(0).exponential(0.02, 36_000)
    errors_s = [
        aligner.align_timestamp(77 + index / 10 * (1 + drift), index / 10 + delay_s) - index / 10
        for index, delay_s in enumerate(delays_s.tolist())
    ]
    assert max(map(abs, errors_s[300:])) < 0.01


def test_buffered_images_are_skipped(monkeypatch):
    timestamps_s = np.arange(40) / 10
    monkeypatch.setattr(time, 'monotonic', iter(100 + np.maximum(timestamps_s, 2 + timestamps_s / 100)).__next__)
    actual = list(align_images(zip(timestamps_s, range(40), strict=True), 'camera'))
    monkeypatch.undo()
    assert actual[0][1] in (23, 24) and all(time_s == pytest.approx(100 + index / 10) for time_s, index in actual)


@pytest.mark.parametrize(
    ('items', 'message'),
    [
        (((index * 33_000_000, build_image(0)) for index in range(9)), 'must be in seconds'),
        ([build_image(0)], r'must yield \(time_s.*uint8 \(48, 64, 3\)'),
        ([(0, np.zeros((4, 4, 4), np.uint8))], r'uint8 \(4, 4, 4\)'),
        ([(1, build_image(0)), (0, build_image(0))], 'must increase'),
    ],
)
def test_invalid_iterator_is_rejected(items, message):
    with pytest.raises(DataError, match=message):
        list(open_frame_source(iter(items)))


@pytest.mark.parametrize(
    ('source', 'expected'),
    [
        ('rtsp://admin:p@ss@camera:554/stream?token=1', 'rtsp://camera:554'),
        ('http://[::1]:80/user=admin_password=secret', 'http://[::1]:80'),
        ('rtsp://admin:12/34@camera/stream', 'rtsp://...'),
        ('http://camera/video?password=a@b', 'http://...'),
        ('rtsp:/admin:secret@camera', 'rtsp://camera'),
        ('rtspsrc user-pw=secret ! decodebin ! appsink', 'the GStreamer pipeline'),
        ('/dev/v4l/by-id/left', 'camera /dev/v4l/by-id/left'),
    ],
)
def test_name_of_a_live_source_has_no_password(source, expected):
    source = open_frame_source(source)
    assert source.is_live and str(source) == expected and 'secret' not in repr(source)


def test_rtsp_stream_is_joined_between_key_frames_and_a_wrong_password_is_not_quoted():
    units = encode_h264((build_image(8 * index) for index in range(30)), key_frame_interval=30)
    with RtspCamera(lambda index: units[index % 30], 30) as camera:
        with closing(iter(open_frame_source(camera.url))) as stream:
            first, *others = itertools.islice(stream, 4)
        for frame in others:
            step_count = round((frame.image.mean() - first.image.mean()) / 8)
            assert (frame.index - first.index - step_count) % 30 == 0
            assert frame.time_s - first.time_s == pytest.approx((frame.index - first.index) / 30, abs=0.1)
        with pytest.raises(DataError, match=r'rtsp://127\.0\.0\.1.*401') as error:
            next(iter(open_frame_source(camera.url.replace(camera.password, 'Sesame43'))))
        assert 'Sesame' not in str(error.value) and error.value.__context__ is None


class MjpegHandler(http.server.BaseHTTPRequestHandler):
    """Each connection has its own gray level. The first stalls, and the second ends."""

    def do_GET(self):
        number = next(self.server.connection_numbers)
        jpeg = cv2.imencode('.jpg', build_image(50 * number))[1].tobytes()
        part = b'--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n' % (len(jpeg), jpeg)
        self.send_response(200)
        self.send_header('Content-Type', 'multipart/x-mixed-replace; boundary=frame')
        if self.path == '/recording':
            self.send_header('Content-Length', str(20 * len(part)))
        self.end_headers()
        try:
            for _ in range(20 if self.path == '/recording' else 1000):
                if number in self.server.seen_numbers:
                    return self.rfile.read(1) if number == 1 else None
                self.wfile.write(part)
                time.sleep(0.01)
        except ConnectionError:
            return

    def log_message(self, *_):
        pass


@pytest.fixture
def mjpeg_server():
    with http.server.ThreadingHTTPServer(('127.0.0.1', 0), MjpegHandler) as server:
        server.connection_numbers, server.seen_numbers = itertools.count(1), set()
        server.url = f'http://127.0.0.1:{server.server_port}'
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


def test_http_stream_reconnects_after_a_stall_and_after_its_end(mjpeg_server, monkeypatch):
    monkeypatch.setattr('mmagri.io.network_streams._READ_TIMEOUT_S', 0.5)
    times_s = []
    for frame in open_frame_source(f'{mjpeg_server.url}/video'):
        times_s.append(frame.time_s)
        mjpeg_server.seen_numbers.add(round(frame.image.mean() / 50))
        if len(mjpeg_server.seen_numbers) == 3:
            break
    assert times_s == sorted(times_s) and times_s[-1] > 1.5


def test_recording_behind_a_url_is_not_taken_as_live(mjpeg_server):
    with pytest.raises(DataError, match='is a recording'):
        next(iter(open_frame_source(f'{mjpeg_server.url}/recording')))


def test_gstreamer_pipeline_is_restarted(monkeypatch):
    class OneFrameCapture:
        def __init__(self, pipeline, backend, timeouts):
            opened.append((pipeline, backend))
            self.grab, self.retrieve = iter([True, False]).__next__, lambda: (True, build_image(len(opened)))
            self.isOpened = self.release = lambda: True

    opened, pipeline = [], 'libcamerasrc ! videoconvert ! appsink'
    monkeypatch.setattr(cv2.videoio_registry, 'hasBackend', lambda backend: False)
    with pytest.raises(DataError, match='without GStreamer'):
        next(iter(open_frame_source(pipeline)))
    with pytest.raises(DataError, match='must not read a file'):
        next(iter(open_frame_source('filesrc location=drive.mp4 ! decodebin ! appsink')))
    monkeypatch.setattr(cv2.videoio_registry, 'hasBackend', lambda backend: True)
    monkeypatch.setattr(cv2, 'VideoCapture', OneFrameCapture)
    with closing(iter(open_frame_source(pipeline))) as frames:
        assert next(frames).image.max() < next(frames).image.max() and opened[0] == (pipeline, cv2.CAP_GSTREAMER)
