"""Several cameras on one boom, and the choice of sources and outputs."""

import itertools
import json
import os
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import yaml

import mmagri
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError
from mmagri.field.spray.cameras import CameraArray
from mmagri.field.spray.outputs import OUTPUT_TYPES, MemoryOutput, OutputSettings
from mmagri.field.spray.rig_file import read_rig
from mmagri.io.frame_sources import VideoFileSource
from tests.field.conftest import MockCamera, build_noise_image
from tests.field.spray.test_controller import FULL_FRAME_WEED, ArraySource, FreezingSource, is_all_closed


@pytest.fixture
def wide_rig(rig):
    """The views overlap from -0.14 to 0.14 m, and the right camera is 0.2 m further ahead."""
    rig['nozzles']['count'] = 22
    return rig | {'cameras': [{'right_m': -0.5}, {'right_m': 0.5, 'camera': rig['camera'] | {'offset_m': 1.0}}]}


def list_open_times(result):
    return {command.nozzle: command.time_s for command in result.commands if command.action == 'open'}


def test_each_camera_sprays_its_own_nozzles(wide_rig, scripted, tmp_path):
    model, path = scripted([[(34, 30, 35, 34, 1)]] * 2), tmp_path / 'overlay.mp4'  # 0.05 m right of the image center
    result = mmagri.spray(model, [ArraySource(), ArraySource()], wide_rig, target='weed', speed=1, overlay=path)
    assert list_open_times(result) == pytest.approx({6: 0.67, 16: 0.87}, abs=1e-3) and result.frames == 30
    assert next(iter(VideoFileSource(path))).image.shape[1] == 128


def test_one_camera_protects_a_plant_that_another_takes_for_a_target(wide_rig, scripted):
    weed, crop = (59, 30, 60, 34, 1), (9, 40, 10, 44, 0)  # both at 0.05 m right of the boom's center
    for boxes, expected_nozzles in ([[weed], []], {11}), ([[weed], [crop]], set()):
        result = mmagri.spray(scripted(boxes), [ArraySource()] * 2, wide_rig, target='weed', protect='crop', speed=1)
        assert set(list_open_times(result)) == expected_nozzles


def test_one_frozen_camera_closes_all_valves(wide_rig, scripted):
    class LongSource(ArraySource):
        def __iter__(self):
            return (mmagri.Frame(index, index / 30, build_noise_image(index)) for index in range(60))

    model = scripted(itertools.repeat(FULL_FRAME_WEED))
    result = mmagri.spray(model, [LongSource(), FreezingSource()], wide_rig, target='weed', speed=1)
    stale_commands = [command for command in result.commands if command.reason == 'stale']
    assert len(stale_commands) == 22 and stale_commands[0].time_s == pytest.approx(0.7, abs=0.02)
    assert max(list_open_times(result).values()) < 0.7


def test_live_cameras_and_iterators_share_the_model(wide_rig, scripted):
    open_nozzles = set()

    def iter_images():
        for index in range(3000):
            if len(open_nozzles) == 22:
                return
            time.sleep(0.01)
            yield 5000 + time.monotonic(), build_noise_image(index)

    def record_command(command):
        open_nozzles.update([command.nozzle] if command.action == 'open' else [])

    wide_rig |= {'camera_delay_s': 0, 'stale_s': 5}
    model, sources = scripted(itertools.repeat(FULL_FRAME_WEED)), [MockCamera(), iter_images()]
    result = mmagri.spray(model, sources, wide_rig, target='weed', speed=0.5, on_command=record_command)
    assert len(open_nozzles) == 22 and len(result.frame_rates) == 2 and min(result.frame_rates) > 0
    assert 0 <= result.lateness_ms.p50 <= result.lateness_ms.p99 <= result.lateness_ms.max


def test_lateness_includes_a_slow_output(rig, scripted):
    commands = []

    def open_slowly(command):
        commands.append(command.action)
        time.sleep(0.01 * (command.action == 'open'))

    def interrupt_once_open():
        if commands.count('open') == 12:
            raise KeyboardInterrupt

    model, rig = scripted(itertools.repeat(FULL_FRAME_WEED)), rig | {'camera_delay_s': 0, 'stale_s': 5}
    result = mmagri.spray(model, MockCamera(interrupt_once_open), rig, target='weed', speed=1, on_command=open_slowly)
    assert result.lateness_ms.p99 >= 120


@pytest.mark.parametrize(
    ('source', 'message'),
    [
        (None, 'Pass SOURCE'),
        (ArraySource(), r'2 camera\(s\), but 1 source'),
        ([ArraySource(), MockCamera()], 'all live or all recorded'),
        ([MockCamera(), 0], 'requires camera.image_size.*camera 0'),
    ],
)
def test_unsuitable_sources_are_rejected(wide_rig, scripted, source, message):
    with pytest.raises(ConfigError, match=message):
        mmagri.spray(scripted([]), source, wide_rig, target='weed', speed=1, on_command=pytest.fail)


def test_cameras_with_the_same_view_are_rejected(rig):
    with pytest.raises(ConfigError, match='item 1 has the same view'):
        read_rig(rig | {'cameras': [{'source': 0}, {'source': 1}]})


@pytest.mark.parametrize(
    'text',
    [
        'cameras: rtsp://admin:Sesame42@camera/stream',
        'cameras: [http://camera/video?user=admin&password=Sesame42]',
        f'cameras: rtsp://admin:Sesame42{"x" * 80}@camera',
        'cameras: [{source: rtsp://administrator_of_the_left_camera:Sesame42@camera/stream?a}]]',
    ],
)
def test_rig_error_does_not_quote_a_password(rig, tmp_path, text):
    (tmp_path / 'rig.yaml').write_text(yaml.safe_dump(rig) + text)
    with pytest.raises(ConfigError) as error:
        read_rig(tmp_path / 'rig.yaml')
    assert 'Sesame' not in str(error.value) and error.value.__context__ is None


def test_replay_switches_hardware_only_on_request_and_then_in_real_time(rig, scripted, monkeypatch):
    output = MemoryOutput()

    class RelaySettings(OutputSettings):
        def open_output(self, nozzle_count):
            return output

    monkeypatch.setitem(OUTPUT_TYPES, 'relay', RelaySettings)
    rig |= {'output': {'type': 'relay'}, 'stale_s': 5}
    result = mmagri.spray(scripted(itertools.repeat(FULL_FRAME_WEED)), FreezingSource(), rig, target='weed', speed=1)
    assert result.pulses and result.commands and not output.commands
    start_s, model = time.monotonic(), scripted(itertools.repeat(FULL_FRAME_WEED))
    result = mmagri.spray(model, FreezingSource(), rig, target='weed', speed=1, actuate=True)
    assert time.monotonic() - start_s > 1.9 and 'commands' not in result and is_all_closed(output.commands, 'exit')


def test_replay_does_not_open_a_named_pipe(rig, scripted, tmp_path):
    os.mkfifo(tmp_path / 'driver')
    rig['output'] = {'type': 'json_lines', 'path': tmp_path / 'driver'}
    assert not read_rig(rig).output.uses_timing_process and read_rig(rig).output.drives_hardware
    assert mmagri.spray(scripted([]), ArraySource(), rig, target='weed').commands


def test_cli_tests_the_valves_without_a_model(rig, tmp_path, capsys):
    rig['nozzles']['count'] = 2
    (tmp_path / 'rig.yaml').write_text(yaml.safe_dump(rig))
    assert main(['spray', '--test-valves', '--rig', str(tmp_path / 'rig.yaml'), '--pulse-s', '0.05']) == 0
    commands = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert [command['reason'] for command in commands] == ['start'] * 2 + ['test'] * 4 + ['exit'] * 2
    assert commands[3]['time_s'] - commands[2]['time_s'] >= 0.0499


@pytest.mark.parametrize('source', ['admin:Sesame42@camera/stream', 'rtsp//admin:Sesame42@camera'])
def test_url_without_a_scheme_is_rejected_without_its_password(rig, scripted, source):
    with pytest.raises(DataError, match='must be a URL') as error:
        mmagri.spray(scripted([]), None, rig | {'cameras': [{'source': source}]}, target='weed')
    assert 'Sesame' not in str(error.value)


@pytest.mark.parametrize(
    ('durations_s', 'expected_latency_s', 'expected_interval_s'),
    [
        ([2, 0.03, 0.03, 0.9, 0.03, 0.03], 0.03, 0.03),
        ([2, 0.03, 0.9, 0.9, 0.03, 0.03], 0.9, 0.465),
        ([2, 0.02, 0.02, 0.06, 0.02, 0.06], 0.06, 0.04),
    ],
)
def test_warm_up_ignores_only_one_slow_frame(rig, monkeypatch, durations_s, expected_latency_s, expected_interval_s):
    class LiveSource(ArraySource):
        is_live = True

        def __iter__(self):
            for index, time_s in enumerate(itertools.accumulate(durations_s)):
                yield mmagri.Frame(index, time_s, build_noise_image(index))

    clock_values_s = (value_s for duration_s in durations_s for value_s in (0, duration_s))
    clock = SimpleNamespace(perf_counter=lambda: next(clock_values_s), monotonic=time.monotonic)
    monkeypatch.setattr('mmagri.field.spray.cameras.time', clock)
    with closing(CameraArray([LiveSource()], read_rig(rig))) as cameras:
        (setup,) = cameras.start_cameras(lambda image: None)
    assert (setup.rig.processing_s, setup.frame_interval_s) == pytest.approx((expected_latency_s, expected_interval_s))
