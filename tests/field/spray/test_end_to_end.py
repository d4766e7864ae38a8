"""The real command between an RTSP camera, a GNSS receiver on a serial port and the reference receiver."""

import json
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from itertools import pairwise
from types import SimpleNamespace

import cv2
import numpy as np
import onnx
import onnx.parser
import psutil
import pytest
import yaml

from mmagri.field.samples import CAMERA_OFFSET_M
from mmagri.field.spray.intervals import has_overlap, merge_intervals, subtract_intervals
from mmagri.inference.export_format import METADATA_KEY, ExportMetadata
from mmagri.inference.postprocessing import Postprocessor
from mmagri.structures.model_info import ModelInfo
from mmagri.synthetic.field import Field
from mmagri.synthetic.survey import get_plant_boxes
from tests.field.spray.conftest import ValveLog, wait_until
from tools.benchmarks.simulated_devices import (
    RtspCamera,
    encode_h264,
    render_strip,
    run_gnss_receiver,
    run_serial_receiver,
)

SIZE_PX, PIXEL_M, STEP_PX, FRAME_RATE = 160, 0.008, 10, 10
VIEW_M, STEP_M = SIZE_PX * PIXEL_M, STEP_PX * PIXEL_M
SPEED_M_S = STEP_M * FRAME_RATE
DRIVE_FRAME_COUNT, LOOP_FRAME_COUNT = 120, 20
NO_PLANTS_CODE, FULL_FRAME_WEED_CODE = 254, 255
MARGIN_M, STALE_S, GNSS_TIMEOUT_S, OUTPUT_TIMEOUT_S = 0.06, 1.0, 1.0, 0.4
SLACK_S = 0.25  # for the scheduling of the processes on a busy machine


def write_lookup_model(path, plants_m):
    """Write an export that reads the code in a frame's top row, and returns the true boxes of that frame."""
    table = np.zeros((256, 6, 128), np.float32)
    table[FULL_FRAME_WEED_CODE, :, 0] = SIZE_PX / 2, SIZE_PX / 2, SIZE_PX, SIZE_PX, 0, 0.9
    for index in range(DRIVE_FRAME_COUNT):
        rows = []
        for label, (west, south, east, north) in enumerate(plants_m[name].T for name in ('crop', 'weed')):
            top_m = index * STEP_M + VIEW_M
            corners_m = np.c_[west + VIEW_M / 2, top_m - north, east + VIEW_M / 2, top_m - south]
            for x1, y1, x2, y2 in (corners_m / PIXEL_M).clip(0, SIZE_PX):
                if x1 < x2 and y1 < y2:
                    rows.append([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, 0.9 * (label == 0), 0.9 * label])
        table[index, :, : len(rows)] = np.transpose(rows)
    model = onnx.parser.parse_model(f"""
        <ir_version: 9, opset_import: ["": 17]>
        lookup (float[1, 3, {SIZE_PX}, {SIZE_PX}] images) => (float[1, 6, 128] output)
        <int64[3] starts = {{0, 4, 4}}, int64[3] ends = {{1, 5, 64}}, int64[3] axes = {{1, 2, 3}},
         int64[3] steps = {{1, 1, 8}}, float[8] weights = {{1, 2, 4, 8, 16, 32, 64, 128}}, int64[1] shape = {{1}}>
        {{
            samples = Slice(images, starts, ends, axes, steps)
            bits = Round(samples)
            code = MatMul(bits, weights)
            flat_code = Reshape(code, shape)
            index = Cast<to = 7>(flat_code)
            output = Gather(table, index)
        }}""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(table, 'table'))
    info = ModelInfo('lookup', ('crop', 'weed'), (SIZE_PX, SIZE_PX), 32, score_threshold=0.5)
    model.metadata_props.add(
        key=METADATA_KEY,
        value=ExportMetadata(info, Postprocessor(nms_iou=0.99, multi_label=False, candidates=300)).to_yaml(),
    )
    onnx.save(model, path)


def encode_frames(strip, codes):
    def draw_frame(index, code):
        image = strip[len(strip) - SIZE_PX - index * STEP_PX :][:SIZE_PX].copy()
        image[:8, :64] = np.repeat(code >> np.arange(8) & 1, 8)[:, None] * 255
        return image

    return encode_h264((draw_frame(*item) for item in enumerate(codes)), key_frame_interval=1)


@pytest.fixture
def sprayer(rig, tmp_path):
    """Until ``drive_start_index`` is set, the camera shows no plants; after the drive, it shows one endless weed."""
    field, length_m = Field.from_seed(7, 0), DRIVE_FRAME_COUNT * STEP_M + VIEW_M
    strip = cv2.resize(render_strip(field, 640, round(length_m / 0.002)), None, None, 0.25, 0.25, cv2.INTER_AREA)
    state = SimpleNamespace(drive_start_index=None, is_gnss_online=True, valves=ValveLog(), directory=tmp_path)
    state.plants_m = get_plant_boxes(field, (-0.7, -0.2, 0.7, length_m + 0.2))
    write_lookup_model(tmp_path / 'model.onnx', state.plants_m)
    drive = encode_frames(strip, range(DRIVE_FRAME_COUNT))
    before, after = (encode_frames(strip, [code] * LOOP_FRAME_COUNT) for code in (NO_PLANTS_CODE, FULL_FRAME_WEED_CODE))

    def get_access_unit(index):
        if state.drive_start_index is None or index < state.drive_start_index:
            return before[index % LOOP_FRAME_COUNT]
        drive_index = index - state.drive_start_index
        return drive[drive_index] if drive_index < DRIVE_FRAME_COUNT else after[index % LOOP_FRAME_COUNT]

    with ExitStack() as stack:
        state.camera = stack.enter_context(RtspCamera(get_access_unit, FRAME_RATE))
        gnss_device = stack.enter_context(run_gnss_receiver(SPEED_M_S, lambda: state.is_gnss_online))
        valve_device = stack.enter_context(run_serial_receiver(state.valves.add_switch))
        rig['nozzles']['max_open_s'] = 100
        rig |= dict(speed_m_s=SPEED_M_S, margin_m=MARGIN_M, stale_s=STALE_S)
        rig['camera_delay_s'] = 1 / FRAME_RATE  # FFmpeg's H.264 parser holds each frame until the next begins
        rig['speed_source'] = dict(type='nmea', device=gnss_device, timeout_s=GNSS_TIMEOUT_S)
        rig['output'] = dict(type='serial', device=valve_device, timeout_s=OUTPUT_TIMEOUT_S)
        rig['record'] = dict(directory=str(tmp_path / 'records'))
        (tmp_path / 'rig.yaml').write_text(yaml.safe_dump(rig))
        arguments = [tmp_path / 'model.onnx', state.camera.url, '--rig', tmp_path / 'rig.yaml']
        command = [sys.executable, '-m', 'mmagri', 'spray', *arguments, '--target', 'weed', '--protect', 'crop']
        log = stack.enter_context((tmp_path / 'log.txt').open('w'))
        state.process = stack.enter_context(psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT))
        state.processes = [state.process]
        stack.callback(lambda: print((tmp_path / 'log.txt').read_text()))
        stack.callback(send_signal, state.processes, 'kill')
        yield state


def send_signal(processes, method):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            getattr(process, method)()


def read_record(directory):
    with suppress(StopIteration, ValueError):  # it may be missing, or in the middle of an update
        return json.loads(next(directory.glob('records/*.geojson')).read_bytes())


def assert_drive_was_sprayed(switches, plants_m, start_s):
    sprayed = [[] for _ in range(12)]
    for nozzle, intervals in enumerate(sprayed):
        edges_m = [
            (time_s + (0.06 if is_open else 0.05) - start_s) * SPEED_M_S + VIEW_M / 2 - CAMERA_OFFSET_M
            for time_s, index, is_open in switches
            if index == nozzle
        ]
        intervals += list(pairwise([*edges_m, np.inf]))[::2]
    first_m, last_m = 0.6, DRIVE_FRAME_COUNT * STEP_M - MARGIN_M
    crop, weeds = (boxes[(boxes[:, 1] > first_m) & (boxes[:, 3] < last_m)] for boxes in plants_m.values())
    lefts_m, blocked = np.arange(12) / 10 - 0.6, plants_m['crop'] + np.multiply([-1, -2, 1, 2], MARGIN_M)

    def find_lanes(box):
        return np.flatnonzero((lefts_m < box[2]) & (lefts_m + 0.1 > box[0]))

    def is_beside_crop(weed):
        return any(
            {*find_lanes(weed)} & {*find_lanes(box)} and box[1] < weed[3] and weed[1] < box[3] for box in blocked
        )

    targets = [weed for weed in weeds if len(find_lanes(weed)) and not is_beside_crop(weed)]
    is_covered = [
        not any(subtract_intervals([box[1::2]], sprayed[lane]) for lane in find_lanes(box)) for box in targets
    ]
    hit_count = sum(any(has_overlap(sprayed[lane], *box[1::2]) for lane in find_lanes(box)) for box in crop)
    print(f'{sum(is_covered)} of {len(targets)} targets covered ({len(weeds)} weeds); {hit_count} of {len(crop)} hit')
    assert len(targets) >= 90 and len(crop) >= 20
    assert np.mean(is_covered) >= 0.99 and hit_count == 0
    padded_weeds = plants_m['weed'] + np.multiply([-1.2, -2, 1.2, 2], MARGIN_M)
    for lane, intervals in enumerate(sprayed):  # nothing but weeds is sprayed
        allowed = merge_intervals(tuple(box[1::2]) for box in padded_weeds if lane in find_lanes(box))
        assert not subtract_intervals(merge_intervals(intervals), merge_intervals([*allowed, (last_m, np.inf)]))


def test_drive_is_sprayed_and_every_fault_closes_the_valves(sprayer):
    camera, valves = sprayer.camera, sprayer.valves
    wait_until(
        lambda: sprayer.process.poll() or (read_record(sprayer.directory) or {}).get('totals', {}).get('distance_m'), 90
    )
    assert sprayer.process.poll() is None
    sprayer.processes += sprayer.process.children()
    sprayer.drive_start_index = round((time.monotonic() - camera.start_s) * FRAME_RATE) + 3
    start_s = camera.start_s + sprayer.drive_start_index / FRAME_RATE
    time.sleep(start_s + DRIVE_FRAME_COUNT / FRAME_RATE + 0.5 - time.monotonic())
    assert_drive_was_sprayed(list(valves.switches), sprayer.plants_m, start_s)

    def assert_valves_close(name, timeout_s, cause_fault):
        wait_until(lambda: len(valves.get_open_nozzles()) == 12)
        elapsed_s, switch_count = valves.measure_closing(cause_fault), len(valves.switches)
        print(f'{name}: closed after {elapsed_s:.3f} s')
        time.sleep(0.3)
        assert elapsed_s <= timeout_s + SLACK_S and len(valves.switches) == switch_count, name

    assert_valves_close('stream lost', STALE_S, lambda: setattr(camera, 'is_online', False))
    camera.is_online = True
    assert_valves_close('GNSS lost', GNSS_TIMEOUT_S, lambda: setattr(sprayer, 'is_gnss_online', False))
    sprayer.is_gnss_online = True
    assert_valves_close('sprayer stopped', STALE_S, sprayer.process.suspend)
    sprayer.process.resume()
    assert_valves_close('Ctrl-Z', STALE_S / 3, lambda: sprayer.process.send_signal(signal.SIGTSTP))
    wait_until(lambda: sprayer.process.status() == psutil.STATUS_STOPPED)
    sprayer.process.resume()
    assert_valves_close('all stopped', OUTPUT_TIMEOUT_S, lambda: send_signal(sprayer.processes[::-1], 'suspend'))
    time.sleep(STALE_S - 0.3)
    send_signal(sprayer.processes, 'resume')
    assert_valves_close('all killed', OUTPUT_TIMEOUT_S, lambda: send_signal(sprayer.processes[::-1], 'kill'))
    record, log = read_record(sprayer.directory), (sprayer.directory / 'log.txt').read_text()
    assert record['status'] == 'running' and record['totals']['pulses'] >= 20
    assert sum(feature['geometry'] is not None for feature in record['features']) >= 20
    assert 'Reconnected to rtsp://127.0.0.1' in log and camera.password not in log and 'Traceback' not in log
