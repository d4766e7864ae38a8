"""Videos are written and read back by PyAV, which shares no code with the reader under test."""

import os
import queue
import re
import shutil
import subprocess
import sys
import threading
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from mmagri.core.errors import DataError
from mmagri.io.frame_sources import CameraSource, FrameSource, VideoFileSource, open_frame_source
from mmagri.io.video import VideoWriter, is_video
from tests.io.limits import limit_file_size


def build_marked_image(level=0):
    image = np.full((48, 64, 3), level, np.uint8)
    image[:16, :16] = 0, 0, 255
    return image


def write_video(path, times_ms, rotation=0, codec='libx264', **options):
    with av.open(str(path), 'w', options=options) as container:
        stream = container.add_stream(codec, rate=25, width=64, height=48)
        stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for index, time_ms in enumerate(times_ms):
            frame = av.VideoFrame.from_ndarray(build_marked_image(index * 7 % 200), format='bgr24')
            frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize('suffix', ['.mp4', '.mkv', '.ts'])
def test_frame_times_are_container_timestamps(tmp_path, suffix):
    times_ms = [0, 40, 80, 200, 230, 260, 700, 740, 750, 1000]
    frames = list(VideoFileSource(write_video(tmp_path / f'my drive [é] %d{suffix}', times_ms)))
    assert [frame.index for frame in frames] == list(range(10))
    assert [frame.time_s * 1000 for frame in frames] == pytest.approx(times_ms, abs=0.1)


@pytest.mark.parametrize('degrees', [0, 90, 180, -90])
def test_display_rotation_is_applied(tmp_path, degrees):
    image = next(iter(VideoFileSource(write_video(tmp_path / 'phone.mp4', [0, 40], rotation=degrees)))).image
    expected = np.rot90(build_marked_image(), degrees // 90)
    assert image.shape == expected.shape
    assert np.abs(image.astype(int) - expected).mean() < 4


@pytest.mark.parametrize('suffix', ['.mp4', '.mkv', '.avi'])
def test_truncated_video_yields_frames_then_raises(tmp_path, suffix):
    path = write_video(tmp_path / f'cut{suffix}', range(0, 8000, 40), codec='mpeg4', movflags='faststart')
    assert len(list(VideoFileSource(path))) == 200
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames = []
    with pytest.raises(DataError, match=f'cut{suffix} is truncated'):
        frames.extend(VideoFileSource(path))
    assert 0 < len(frames) <= 200  # an AVI file may lose only its trailing index


def test_corrupt_packets_lose_only_their_frames(tmp_path):
    path = write_video(tmp_path / 'corrupt.mp4', range(0, 8000, 40))
    content = bytearray(path.read_bytes())
    middle = content.rindex(b'moov') // 2
    content[middle : middle + 200] = b'\xff' * 200
    path.write_bytes(content)
    frames = []
    with pytest.raises(DataError, match='is corrupt'):
        frames.extend(VideoFileSource(path))
    assert 100 < len(frames) < 200
    assert frames[-1].time_s == pytest.approx(7.96)


def test_trimmed_video_is_not_reported_as_truncated(tmp_path):
    path = write_video(tmp_path / 'trimmed.mp4', range(-2000, 1000, 40))  # an edit list hides negative timestamps
    assert (VideoFileSource(path).frame_count, len(list(VideoFileSource(path)))) == (75, 25)


@pytest.mark.parametrize('content', [None, b'', b'not a video' * 99])
def test_unreadable_video_error_names_the_file(tmp_path, content):
    if content is not None:
        (tmp_path / 'bad.mp4').write_bytes(content)
    with pytest.raises(DataError, match=r'bad\.mp4'):
        list(VideoFileSource(tmp_path / 'bad.mp4'))


@pytest.mark.parametrize(('name', 'codec'), [('a.h264', 'libx264'), ('a.hevc', 'libx265')])
@pytest.mark.parametrize('declared_rate', [10, 1000])  # 1000 is a time base
def test_raw_stream_has_its_declared_frame_rate(tmp_path, capsys, name, codec, declared_rate):
    with av.open(str(tmp_path / name), 'w') as container:
        stream = container.add_stream(codec, rate=declared_rate, width=64, height=48)
        for _ in range(4):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(build_marked_image(), format='bgr24')))
        container.mux(stream.encode())
    source, has_timing = VideoFileSource(tmp_path / name), declared_rate == 10
    assert is_video(source.path) and (source.frame_rate, source.frame_count) == (10 if has_timing else None, None)
    assert [frame.time_s for frame in source] == pytest.approx(np.arange(4) / (10 if has_timing else 25))
    assert ('assumes 25 frames/s' in capsys.readouterr().err) != has_timing


@pytest.mark.parametrize('suffix', ['.ts', '.mkv'])
def test_frame_rate_follows_timestamps_that_contradict_the_declared_rate(tmp_path, suffix):
    times_ms = [0, 90, 200, 310, 400, 500, 9000, 9100]  # 10 frames/s with one pause; 25 is declared
    assert VideoFileSource(write_video(tmp_path / f'a{suffix}', times_ms)).frame_rate == pytest.approx(10, abs=0.2)


def test_long_run_of_audio_packets_is_not_corruption(tmp_path):
    with av.open(str(tmp_path / 'a.mkv'), 'w') as container:
        video = container.add_stream('ffv1', rate=25, width=64, height=48)
        audio = container.add_stream('pcm_s16le', rate=8000, layout='mono')
        for pts in 0, 1, 2, 1500:
            frame = av.VideoFrame.from_ndarray(build_marked_image(), format='bgr24')
            frame.pts = pts
            container.mux(video.encode(frame))
            for index in range(5000 if pts == 2 else 0):  # OpenCV stops searching after 4096 packets
                samples = av.AudioFrame.from_ndarray(np.zeros((1, 80), np.int16), 's16', 'mono')
                samples.sample_rate, samples.pts = 8000, 800 + 80 * index
                container.mux(audio.encode(samples))
    assert [frame.time_s for frame in VideoFileSource(tmp_path / 'a.mkv')] == pytest.approx([0, 0.04, 0.08, 60])


@pytest.fixture(params=['pyav', 'opencv'])
def encoder_name(request, monkeypatch):
    if request.param == 'opencv':
        monkeypatch.setitem(sys.modules, 'av', None)
    return request.param


def write_color_video(path):
    with VideoWriter(path, 10) as writer:
        for _ in range(5):
            writer.write(np.full((720, 128, 3), (40, 180, 90), np.uint8))
    return path


@pytest.mark.parametrize('suffix', ['.mp4', '.webm'])
def test_written_video_has_a_codec_that_browsers_play(tmp_path, suffix, encoder_name):
    with av.open(str(write_color_video(tmp_path / f'a{suffix}'))) as container:
        formats = [frame.format.name for frame in container.decode(video=0)]
        codec = container.streams.video[0].cctx.codec.canonical_name
    assert (codec, formats) == ('h264' if (suffix, encoder_name) == ('.mp4', 'pyav') else 'vp9', ['yuv420p'] * 5)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which('chromium'), reason='needs chromium')
@pytest.mark.parametrize('suffix', ['.mp4', '.webm'])
def test_chromium_decodes_a_written_video(tmp_path, suffix, encoder_name):
    write_color_video(tmp_path / f'a{suffix}')
    (
        tmp_path / 'page.html'
    ).write_text(f"""<video preload="auto" src="a{suffix}" onerror="document.title = 'error'" onloadeddata="
        const context = new OffscreenCanvas(1, 1).getContext('2d');
        context.drawImage(this, 0, 0);
        document.title = context.getImageData(0, 0, 1, 1).data.slice(0, 3).join(' ')"></video>""")
    flags = '--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync'
    flags += ' --disable-component-update --allow-file-access-from-files --dump-dom'
    flags += ' --no-sandbox' if hasattr(os, 'geteuid') and os.geteuid() == 0 else ''
    command = ['chromium', *flags.split(), f'--user-data-dir={tmp_path / "profile"}', (tmp_path / 'page.html').as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    color_rgb = list(map(int, re.findall('<title>(.*)</title>', page)[0].split()))
    assert color_rgb == pytest.approx([90, 180, 40], abs=5 if encoder_name == 'pyav' else 25)  # OpenCV tags no matrix


def test_unknown_video_suffix_raises_and_leaves_no_file(tmp_path, encoder_name):
    with pytest.raises(DataError, match=r'must be an \.mp4'):
        write_color_video(tmp_path / 'a.video')
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize('suffix', ['.mp4', '.avi', '.mkv'])
def test_failed_video_write_raises_and_leaves_no_file(tmp_path, suffix, encoder_name):
    images, path = np.random.default_rng(0).integers(0, 255, (12, 48, 64, 3), np.uint8), tmp_path / f'a{suffix}'

    def write_images():
        with VideoWriter(path, 10) as writer:
            for image in images:
                writer.write(image)

    write_images()
    file_size = path.stat().st_size
    path.unlink()
    for limit in 0, file_size // 10, file_size // 2, file_size - 300, file_size - 1:
        with pytest.raises(DataError, match=f'a{suffix} cannot be written'), limit_file_size(limit):
            write_images()
        assert not list(tmp_path.iterdir())


def test_written_video_keeps_odd_sizes_rate_and_order(tmp_path):
    with VideoWriter(tmp_path / 'new' / 'out.mp4', 30000 / 1001) as writer:
        for level in (20, 120, 220):
            writer.write(np.full((47, 63, 3), level, np.uint8))
    with av.open(str(tmp_path / 'new' / 'out.mp4')) as container:
        images = [frame.to_ndarray(format='bgr24') for frame in container.decode(video=0)]
    assert [image.mean() for image in images] == pytest.approx([20, 120, 220], abs=5)
    assert images[0].shape == (48, 64, 3)
    assert VideoFileSource(tmp_path / 'new' / 'out.mp4').frame_rate == pytest.approx(29.97, abs=0.01)


def test_timestamped_images_are_repeated_or_dropped_to_match_the_frame_rate(tmp_path):
    with VideoWriter(tmp_path / 'out.mp4', 10) as writer:
        for level, time_s in [(20, 0), (60, 0.01), (120, 0.3), (220, 0.4)]:
            writer.write(np.full((48, 64, 3), level, np.uint8), time_s)
    levels = [frame.image.mean() for frame in VideoFileSource(tmp_path / 'out.mp4')]
    assert levels == pytest.approx([20, 120, 120, 120, 220], abs=5)


class BufferedCamera:
    """A fake cv2.VideoCapture that returns its oldest buffered frame first, as a driver does."""

    def __init__(self):
        self.buffer, self.grab_calls, self.released = queue.Queue(), threading.Semaphore(0), threading.Event()
        self.release = self.released.set

    def isOpened(self):
        return True

    def grab(self):
        self.grab_calls.release()
        self.level = self.buffer.get()
        return self.level is not None

    def retrieve(self):
        return True, np.full((4, 4, 3), self.level, np.uint8)


def test_camera_yields_latest_frame_and_raises_on_disconnect(monkeypatch):
    camera = BufferedCamera()
    monkeypatch.setattr(cv2, 'VideoCapture', lambda index: camera)
    frames = iter(CameraSource(0))
    camera.buffer.put(0)
    assert next(frames).index == 0
    for level in range(1, 10):
        camera.buffer.put(level)
    assert all(camera.grab_calls.acquire(timeout=30) for _ in range(11))  # 10 frames consumed; the 11th call blocks
    latest_frame = next(frames)
    assert (latest_frame.index, latest_frame.image[0, 0, 0]) == (9, 9)
    camera.buffer.put(None)
    with pytest.raises(DataError, match='Camera 0 stopped'):
        next(frames)
    assert camera.released.is_set()


def test_open_frame_source_dispatches_on_the_argument(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / '7').touch()
    assert open_frame_source(1) == open_frame_source('1') == CameraSource(1)
    sources = [open_frame_source(name) for name in (7, '7', 'drive.mp4')]
    assert [(str(source), source.is_live) for source in sources] == [
        ('camera 7', True),
        ('7', False),
        ('drive.mp4', False),
    ]
    assert all(isinstance(source, FrameSource) and open_frame_source(source) is source for source in sources)
