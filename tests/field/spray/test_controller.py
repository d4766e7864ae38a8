import itertools
import json
import os
import re
import signal
import subprocess
import sys
import threading
from typing import ClassVar

import cv2
import numpy as np
import pytest
import yaml

import mmagri
from mmagri.cli import main
from mmagri.core.errors import ConfigError, DataError
from mmagri.field.samples import CAMERA_OFFSET_M
from mmagri.field.spray.intervals import merge_intervals, subtract_intervals
from mmagri.field.spray.outputs import OUTPUT_TYPES, MemoryOutput, OutputSettings
from mmagri.io.frame_sources import VideoFileSource
from mmagri.io.video import Frame
from mmagri.synthetic.survey import get_plant_boxes
from tests.field.conftest import MockCamera, build_noise_image

FULL_FRAME_WEED = [0, 0, 64, 64, 1]


def is_all_closed(commands, reason):
    actual = [(command.nozzle, command.action, command.reason) for command in commands[-12:]]
    return actual == [(nozzle, 'close', reason) for nozzle in range(12)]


def test_gt_boxes_cover_every_target_on_time_at_varying_speed(drive, rig, scripted):
    truth = drive.ground_truth
    result = mmagri.spray(scripted(drive.gt_boxes), drive.video_path, rig, target='Crop', speed=drive.speed_log_path)
    assert result.late == result['safety_stops'] == 0
    assert json.loads(json.dumps(result)) == result
    sprayed, opened_m = [[] for _ in range(12)], {}
    for command in result.commands:
        landing_s = command.time_s + 0.04 + (0.02 if command.action == 'open' else 0.01)
        position_m = np.interp(landing_s, truth.times_s, truth.distances_m) - CAMERA_OFFSET_M
        if command.action == 'open':
            opened_m[command.nozzle] = position_m
        elif command.nozzle in opened_m:
            sprayed[command.nozzle].append((opened_m.pop(command.nozzle), position_m))
    plants = get_plant_boxes(truth.field, (-0.6, -0.45, 0.6, truth.distances_m[-1] - 1))['crop']
    assert len(plants) > 30 and not opened_m and result.pulses == sum(map(len, sprayed))
    stop_m = np.interp(3, truth.times_s, truth.distances_m) - CAMERA_OFFSET_M
    standstill = stop_m - 0.012, stop_m + 0.032  # valves are closed at rest and cannot anticipate the restart
    for west, south, east, north in plants:
        for lane in range(int((west + 0.6) // 0.1), int((east + 0.6) // 0.1) + 1):
            assert not subtract_intervals([(south, north)], merge_intervals([*sprayed[lane], standstill]))
    padded = get_plant_boxes(truth.field, (-0.6, -1, 0.6, 20))['crop'] + (-0.04, -0.04, 0.04, 0.04)
    for lane, left in enumerate(np.arange(12) / 10 - 0.6):
        in_lane = padded[(padded[:, 0] < left + 0.1) & (padded[:, 2] > left)]
        excess = subtract_intervals(merge_intervals(sprayed[lane]), merge_intervals(map(tuple, in_lane[:, 1::2])))
        assert all(end - start < 0.03 for start, end in excess)


class ArraySource:
    """A user's recorded frame source."""

    is_live, frame_rate, frame_count = False, 30, None

    def __iter__(self):
        return (Frame(index, index / 30, build_noise_image(index)) for index in range(15))


class WheelSensor:
    """A user's speed source, which does not inherit from the protocol."""

    max_speed_m_s = None

    def get_speed(self, time_s):
        return 1.0


class RecordingOutput(MemoryOutput):
    """Records the order of all protocol calls."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def send_command(self, command):
        super().send_command(command)
        self.calls.append(command.reason)

    def send_heartbeat(self, time_s):
        self.calls.append('heartbeat')

    def close(self):
        self.calls.append('close')


def test_custom_sources_and_registered_output_drive_a_run(rig, scripted, monkeypatch):
    output, opened_with = RecordingOutput(), []

    class RelaySettings(OutputSettings):
        pins: list[int]
        drives_hardware: ClassVar[bool] = False

        def open_output(self, nozzle_count):
            opened_with.append((self.pins, nozzle_count))
            return output

    monkeypatch.setitem(OUTPUT_TYPES, 'relay', RelaySettings)
    rig['output'] = {'type': 'relay', 'pins': [4, 17]}
    model = scripted([[(33, 30, 35, 34, 1)]])  # 0.76 to 0.84 m ahead, 0.02 to 0.06 m to the right
    result = mmagri.spray(model, ArraySource(), rig, target='weed', speed=WheelSensor())
    assert opened_with == [([4, 17], 12)] and result.frames == 15 and 'commands' not in result
    pulse = [command.time_s for command in output.commands if (command.nozzle, command.reason) == (6, 'target')]
    assert pulse == pytest.approx([0.73 - 0.06, 0.87 - 0.05], abs=1e-3)
    assert output.calls[:12] == ['start'] * 12 and output.calls[-13:] == ['exit'] * 12 + ['close']
    assert output.calls.count('heartbeat') in range(16, 20)  # every 50 ms or so, from 0.05 s to 14 / 30 s plus stale_s


def test_output_argument_overrides_rig_output(rig, scripted, tmp_path):
    rig['output'], output = (
        {'type': 'json_lines', 'path': tmp_path / 'commands.jsonl'},
        MemoryOutput(heartbeat_records=True),
    )
    mmagri.spray(scripted([]), ArraySource(), rig, target='weed', output=output)
    assert is_all_closed(output.commands, 'exit') and not rig['output']['path'].exists()
    mmagri.spray(scripted([]), ArraySource(), rig, target='weed')
    assert list(map(json.loads, rig['output']['path'].read_text().splitlines())) == list(map(vars, output.commands))


@pytest.mark.parametrize(('error', 'reason'), [(RuntimeError(), 'error'), (KeyboardInterrupt(), 'exit')])
def test_exception_closes_all_valves_and_the_output(drive, rig, scripted, error, reason):
    output = RecordingOutput()
    with pytest.raises(type(error)):
        mmagri.spray(scripted([*drive.gt_boxes[:9], error]), drive.video_path, rig, target='crop', output=output)
    assert any(command.action == 'open' for command in output.commands) and is_all_closed(output.commands, reason)
    assert output.calls[-1] == 'close'


@pytest.mark.parametrize(
    ('options', 'message'),
    [
        ({'target': ()}, '--target is required'),
        ({'target': 'weeds'}, "did you mean 'weed'"),
        ({'protect': 'corn'}, '--protect.*corn'),
        ({'protect': 'WEED'}, 'both'),
        ({'speed': 20}, 'maximum speed'),
        ({'speed': float('nan')}, 'above 0'),
        ({'speed': '-'}, 'requires a live source'),
        ({'overlay': __file__}, 'exists'),
        ({'output': MemoryOutput()}, 'mutually exclusive'),
        ({'source': MockCamera(), 'speed': 'speed.csv'}, 'requires a video'),
        ({'source': MockCamera(), 'on_command': None}, 'requires a valve output'),
        ({'source': MockCamera()}, 'requires a speed source'),
        ({'source': MockCamera(max_frames=1), 'speed': 1}, 'after 1 of 6 warm-up frames'),
    ],
)
def test_rejected_run_sends_no_command(rig, scripted, options, message):
    defaults = {'source': ArraySource(), 'target': 'weed', 'on_command': pytest.fail}
    with pytest.raises((ConfigError, DataError), match=message):
        mmagri.spray(scripted([]), rig=rig | {'camera_delay_s': 0}, **defaults | options)


def test_cli_streams_json_lines_and_draws_overlay(drive, rig, scripted, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(mmagri.spray.__globals__, 'load_model', lambda *_, **__: scripted(drive.gt_boxes))
    rig_path, overlay_path = tmp_path / 'rig.yaml', tmp_path / 'overlay.mp4'
    rig_path.write_text(yaml.safe_dump(rig))
    arguments = [drive.video_path, '--rig', rig_path, '--speed', drive.speed_log_path, '--overlay', overlay_path]
    assert main(['spray', 'model', *map(str, arguments), '--target', 'crop']) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert lines[0] == {'time_s': 0, 'nozzle': 0, 'action': 'close', 'reason': 'start'}
    times_s = [line['time_s'] for line in lines]
    assert len(lines) > 100 and times_s == sorted(times_s)
    overlay, original = (
        next(iter(VideoFileSource(path))).image.astype(int) for path in (overlay_path, drive.video_path)
    )
    boxes = drive.gt_boxes[0]
    x, y = np.mean(boxes[np.argsort(boxes[:, 1])[3], :4].reshape(2, 2), axis=0, dtype=int)
    assert overlay[y, x, 0] - original[y, x, 0] > 40 and abs(overlay[300, 50, 0] - original[300, 50, 0]) < 25


@pytest.fixture
def spray_live(rig, scripted):
    def run_sprayer(after_frame, on_command):
        model, slow_rig = scripted(itertools.repeat(FULL_FRAME_WEED)), rig | {'camera_delay_s': 0, 'stale_s': 1.0}
        return mmagri.spray(model, MockCamera(after_frame), slow_rig, target='weed', speed=0.5, on_command=on_command)

    return run_sprayer


def test_valves_close_while_camera_hangs(spray_live):
    commands, stale_event = [], threading.Event()

    def record_command(command):
        commands.append(command)
        if command.reason == 'stale' and command.nozzle == 11:
            stale_event.set()

    def hang_once_open():
        if any(command.action == 'open' for command in commands):
            assert stale_event.wait(20) and is_all_closed(commands, 'stale')
            raise KeyboardInterrupt

    assert spray_live(hang_once_open, record_command).safety_stops == 1
    assert is_all_closed(commands, 'exit')


def test_blocked_output_does_not_block_frames_and_commands_stay_in_order(spray_live):
    commands, blocked_event, release_event, frame_counter = [], threading.Event(), threading.Event(), itertools.count()

    def block_on_open(command):
        if command.action == 'open':
            blocked_event.set()
            assert release_event.wait(20)
        commands.append(command)

    def interrupt_after_three_frames():
        if blocked_event.is_set() and next(frame_counter) == 3:
            threading.Timer(0.05, release_event.set).start()  # the run begins to stop while the output is blocked
            raise KeyboardInterrupt

    spray_live(interrupt_after_three_frames, block_on_open)
    assert release_event.is_set() and commands[12].action == 'open' and is_all_closed(commands, 'exit')
    assert all(command.reason != 'error' for command in commands)


def test_defective_valve_ends_live_run_and_other_valves_close(spray_live):
    is_open = {}

    def switch_valve(command):
        if command.nozzle == 5 and command.reason != 'start':
            raise OSError('relay 5')
        is_open[command.nozzle] = command.action == 'open'

    with pytest.raises(OSError, match='relay 5'):
        spray_live(lambda: None, switch_valve)
    assert len(is_open) == 12 and not any(is_open.values())


LIVE_SCRIPT = f"""
import itertools, sys
import mmagri, mmagri.field.spray.devices
from mmagri.cli import main
from tests.field.conftest import MockCamera, ScriptedPredictor
mmagri.spray.__globals__['load_model'] = lambda *_, **__: ScriptedPredictor(itertools.repeat({FULL_FRAME_WEED}))
mmagri.field.spray.devices.open_frame_source = lambda _: MockCamera()
status = main(['spray', 'model', '0', '--rig', sys.argv[1], '--target', 'weed', '--speed', '-'])
sys.exit(status or 'torch' in sys.modules)
"""


def test_sigtstp_and_sigterm_close_all_valves_and_torch_is_not_imported(rig, tmp_path, pytestconfig):
    (tmp_path / 'rig.yaml').write_text(yaml.safe_dump(rig | {'speed_m_s': 0.5, 'stale_s': 5, 'camera_delay_s': 0}))
    arguments, pipe = [sys.executable, '-c', LIVE_SCRIPT, tmp_path / 'rig.yaml'], subprocess.PIPE
    with subprocess.Popen(arguments, stdin=pipe, stdout=pipe, text=True, cwd=pytestconfig.rootpath) as process:
        process.stdout.readline()
        print(2, file=process.stdin, flush=True)
        assert any('open' in line for line in process.stdout)
        process.send_signal(signal.SIGTSTP)
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        assert any('"nozzle": 11, "action": "close", "reason": "suspended"' in line for line in process.stdout)
        process.send_signal(signal.SIGCONT)
        process.send_signal(signal.SIGTERM)
        commands = [json.loads(line) for line in process.stdout][-12:]
        assert process.wait() == 0
    actual = [(command['nozzle'], command['action'], command['reason']) for command in commands]
    assert actual == [(nozzle, 'close', 'exit') for nozzle in range(12)]


@pytest.mark.parametrize(('nozzle_count', 'expected'), [(12, []), (16, ['[0, 1, 14, 15]'])])  # the view is 1.28 m wide
def test_warns_about_nozzles_outside_the_view(rig, scripted, capsys, nozzle_count, expected):
    rig['nozzles']['count'] = nozzle_count
    mmagri.spray(scripted([]), ArraySource(), rig, target='crop')
    assert re.findall(r'under nozzles (\[.*\])', capsys.readouterr().err) == expected


@pytest.mark.parametrize(('band_m', 'expected'), [(0.1, range(12)), (0.2, range(1, 11)), (0.45, range(2, 10))])
def test_protection_closes_nozzles_whose_band_leaves_the_view(rig, scripted, band_m, expected):
    rig['nozzles']['band_m'] = band_m
    result = mmagri.spray(scripted([[FULL_FRAME_WEED]]), ArraySource(), rig, target='weed', protect='crop')
    assert {command.nozzle for command in result.commands if command.action == 'open'} == set(expected)


def test_protection_rejects_rig_with_no_band_in_view(rig, scripted):
    rig['nozzles']['band_m'] = 1.4
    with pytest.raises(ConfigError, match='whole band'):
        mmagri.spray(scripted([]), ArraySource(), rig, target='weed', protect='crop')


@pytest.mark.parametrize(('protect', 'pulse_count'), [('crop', 0), ((), 12)])
def test_saturated_frame_is_not_sprayed_under_protection(rig, scripted, protect, pulse_count):
    result = mmagri.spray(scripted([[FULL_FRAME_WEED] * 300]), ArraySource(), rig, target='weed', protect=protect)
    assert (result.saturated_frames, result.pulses) == (1, pulse_count)


def test_generated_rig_is_rejected_for_a_live_source(rig, scripted):
    with pytest.raises(ConfigError, match=r'(?s)speed source.*camera_delay_s'):
        mmagri.spray(scripted([]), MockCamera(), rig, target='weed', on_command=pytest.fail)


class FreezingSource(ArraySource):
    """Repeats the frame at 0.2 s for the remainder of 2 s."""

    def __iter__(self):
        return (Frame(index, index / 30, build_noise_image(min(index, 6))) for index in range(60))


@pytest.mark.parametrize('has_records', [False, True])
def test_frozen_frames_close_the_valves_and_stop_the_heartbeat(rig, scripted, has_records):
    rig['heartbeat_records'] = has_records
    result = mmagri.spray(scripted(itertools.repeat(FULL_FRAME_WEED)), FreezingSource(), rig, target='weed', speed=1)
    assert (result.repeated_frames, result.pulses) == (53, 12)
    assert {round(command.time_s, 1) for command in result.commands if command.reason == 'stale'} == {0.7}
    heartbeats_s = [command.time_s for command in result.commands if command.action == 'heartbeat']
    assert 0.64 < max(heartbeats_s) <= 0.7 if has_records else not heartbeats_s


def test_speed_peak_in_a_log_closes_the_valves(rig, scripted, tmp_path):
    (tmp_path / 'speed.csv').write_text('time_s,speed_m_s\n0,2\n0.2,2\n0.21,20')
    model = scripted(itertools.repeat(FULL_FRAME_WEED))
    result = mmagri.spray(model, ArraySource(), rig, target='weed', speed=tmp_path / 'speed.csv')
    assert [command.reason for command in result.commands[-24:]] == ['too fast'] * 12 + ['exit'] * 12


def test_unwritable_overlay_fails_with_all_valves_closed(rig, scripted, tmp_path):
    output, model = MemoryOutput(), scripted(itertools.repeat(FULL_FRAME_WEED))
    with pytest.raises((DataError, ConfigError), match=r'overlay\.unknown'):
        mmagri.spray(model, ArraySource(), rig, target='weed', output=output, overlay=tmp_path / 'overlay.unknown')
    assert {command.action for command in output.commands[-12:]} <= {'close'}


class FixedSizeCapture:
    """A fake cv2.VideoCapture that records its settings and always delivers 64 x 48 pixels."""

    def __init__(self):
        self.settings = {}
        self.set = self.settings.__setitem__
        self.isOpened = self.grab = self.release = lambda: True

    def retrieve(self):
        return True, np.zeros((48, 64, 3), np.uint8)


def test_camera_is_asked_for_the_rig_image_size_and_another_size_is_rejected(rig, scripted, monkeypatch):
    capture = FixedSizeCapture()
    monkeypatch.setattr(cv2, 'VideoCapture', lambda index: capture)
    rig |= {'camera': rig['camera'] | {'image_size': [128, 96]}, 'camera_delay_s': 0}
    with pytest.raises(DataError, match=r'\(64, 48\).*\(128, 96\)'):
        mmagri.spray(scripted([]), 0, rig, target='weed', speed=1, on_command=pytest.fail)
    assert capture.settings == {cv2.CAP_PROP_FRAME_WIDTH: 128, cv2.CAP_PROP_FRAME_HEIGHT: 96}


class SlowSource(ArraySource):
    """Each odd frame differs too little from its predecessor to count as new."""

    def __iter__(self):
        return (Frame(index, index / 30, build_noise_image(index // 2)) for index in range(100))


@pytest.mark.parametrize(('speed_m_s', 'expected_pulse_count'), [(0.3, 0), (2.0, 2)])
def test_repeated_frame_protects_only_near_the_latest_new_frame(rig, scripted, speed_m_s, expected_pulse_count):
    model = scripted([[(33, 30, 35, 34, 1)], [(30, 10, 38, 50, 0)]])
    result = mmagri.spray(model, SlowSource(), rig, target='weed', protect='crop', speed=speed_m_s)
    assert (result.repeated_frames, result.pulses) == (50, expected_pulse_count)


def test_frame_is_saturated_although_some_boxes_were_in_the_padding(rig, scripted):
    model = scripted([[(33, 30, 35, 34, 1)] * (scripted.info.max_detections - 1)])
    result = mmagri.spray(model, ArraySource(), rig, target='weed', protect='crop')
    assert (result.saturated_frames, result.pulses) == (1, 0)


def test_overlay_in_the_home_directory_is_not_overwritten(rig, scripted, tmp_path, monkeypatch):
    monkeypatch.setenv('HOME', str(tmp_path))
    (tmp_path / 'drive.mp4').write_text('recording')
    with pytest.raises(ConfigError, match='exists'):
        mmagri.spray(scripted([]), ArraySource(), rig, target='weed', overlay='~/drive.mp4')
    assert (tmp_path / 'drive.mp4').read_text() == 'recording'


def test_output_path_in_a_missing_directory_names_the_rig_key(rig, scripted, tmp_path):
    rig['output'] = {'type': 'json_lines', 'path': str(tmp_path / 'missing' / 'commands.jsonl')}
    with pytest.raises(ConfigError, match=r'output\.path.*commands\.jsonl'):
        mmagri.spray(scripted([]), ArraySource(), rig, target='weed')
