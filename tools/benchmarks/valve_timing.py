"""Measure how punctually valve commands leave, the frame rates and the memory, while inference loads the CPU.

The real command reads two 720p H.264 cameras over RTSP and a GNSS receiver, writes the as-applied record, and switches
the reference receiver over a serial line. All of these are simulated on this machine, and share its cores.
"""

import argparse
import json
import math
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import yaml
from harness import describe_processor
from simulated_devices import RtspCamera, encode_h264, render_strip, run_gnss_receiver, run_serial_receiver

from mmagri.io.tables import format_table
from mmagri.synthetic.field import Field
from mmagri.synthetic.rendering import PIXEL_M

WIDTH_PX, HEIGHT_PX, FRAME_RATE, STEP_PX = 1280, 720, 30, 32
SPEED_M_S = STEP_PX * PIXEL_M * FRAME_RATE
CLIP_FRAME_COUNT = 90
MEMORY_SAMPLE_COUNT = 10


def encode_clip() -> list[bytes]:
    """Return the access units of a generated drive, at the bit rate of a typical network camera."""
    strip = render_strip(Field.from_seed(0, 0), WIDTH_PX, HEIGHT_PX + CLIP_FRAME_COUNT * STEP_PX)
    images = (strip[index * STEP_PX :][:HEIGHT_PX] for index in range(CLIP_FRAME_COUNT, 0, -1))
    return encode_h264(images, FRAME_RATE, preset='veryfast', profile='main', maxrate='4M', bufsize='4M')


def build_rig(urls: list[str], gnss_device: str, valve_device: str, directory: Path) -> dict[str, Any]:
    """Return a 4.8 m boom whose two views overlap by 0.16 m."""
    fov_deg = math.degrees(2 * math.atan(WIDTH_PX * PIXEL_M / 2 / 2.0))
    return dict(
        camera=dict(height_m=2.0, fov_deg=fov_deg, offset_m=1.5),
        cameras=[dict(source=url, right_m=right_m) for url, right_m in zip(urls, (-1.2, 1.2), strict=True)],
        nozzles=dict(count=48, spacing_m=0.1, open_delay_s=0.02, close_delay_s=0.01, fall_s=0.04),
        speed_m_s=SPEED_M_S,
        camera_delay_s=0.04,
        speed_source=dict(type='nmea', device=gnss_device),
        output=dict(type='serial', device=valve_device),
        record=dict(directory=str(directory / 'records')),
    )


def run_benchmark(
    model: str, spray_options: list[str], duration_s: float, rig_changes: dict[str, Any]
) -> dict[str, Any]:
    """Spray for ``duration_s`` from the first pulse, and return the command's result with the samples taken."""
    clip, switch_count = encode_clip(), 0

    def count_switch(*_: object) -> None:
        nonlocal switch_count
        switch_count += 1

    def get_access_unit(index: int) -> bytes:
        return clip[index % CLIP_FRAME_COUNT]

    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        urls = [stack.enter_context(RtspCamera(get_access_unit, FRAME_RATE)).url for _ in range(2)]
        gnss_device = stack.enter_context(run_gnss_receiver(rig_changes.get('speed_m_s', SPEED_M_S)))
        rig = build_rig(urls, gnss_device, stack.enter_context(run_serial_receiver(count_switch)), directory)
        (directory / 'rig.yaml').write_text(yaml.safe_dump(rig | rig_changes))
        command = [sys.executable, '-m', 'mmagri', 'spray', model, '--rig', str(directory / 'rig.yaml'), '--json']
        process = stack.enter_context(psutil.Popen([*command, *spray_options], stdout=subprocess.PIPE))
        stack.callback(lambda: process.kill() if process.poll() is None else None)
        deadline_s = time.monotonic() + 120
        while not switch_count:
            if process.poll() is not None or time.monotonic() > deadline_s:
                sys.exit(
                    'No valve opened. Name a --target that the model finds in the generated field, or lower --score.'
                )
            time.sleep(0.1)
        processes, samples = [process, *process.children()], []
        is_real_time = os.sched_getscheduler(processes[-1].pid) == os.SCHED_FIFO
        psutil.cpu_percent()
        for index in range(1, MEMORY_SAMPLE_COUNT + 1):
            time.sleep(duration_s / MEMORY_SAMPLE_COUNT)
            memory_mb = [round(member.memory_info().rss / 1e6, 1) for member in processes]
            samples.append([round(index * duration_s / MEMORY_SAMPLE_COUNT, 1), *memory_mb, psutil.cpu_percent()])
        process.send_signal(signal.SIGINT)
        result = json.loads(process.communicate()[0])
    return result | dict(samples=samples, received_switches=switch_count, real_time_priority=is_real_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog='Other options, such as --target, go to the command.')
    parser.add_argument('model', help='An export, such as Sprout in INT8 at 384 by 640 px.')
    parser.add_argument('--duration', type=float, default=600, help='Seconds. Default: %(default)s.')
    parser.add_argument('--rig-changes', type=yaml.safe_load, default={}, help='YAML, such as "{stale_s: 2}".')
    arguments, spray_options = parser.parse_known_args()
    result = run_benchmark(arguments.model, spray_options, arguments.duration, arguments.rig_changes)
    lateness, samples = result['lateness_ms'], np.array(result['samples'])
    growth_mb = samples[-1, 1:-1].sum() - samples[1, 1:-1].sum()
    print(
        f'{arguments.duration:g} s on {describe_processor()}; real-time priority: {result["real_time_priority"]}\n'
        f'Lateness of {2 * result["pulses"]} commands, ms: p50 {lateness["p50"]}, p99 {lateness["p99"]}, '
        f'max {lateness["max"]}\n'
        f'Switches at the receiver: {result["received_switches"]}. Safety stops: {result["safety_stops"]}\n'
        f'Frames per second: {result["frame_rates"]}, at {result["model_ms"]} ms in the model and '
        f'{result["control_ms"]} ms after it\n'
        f'Memory growth from {samples[1, 0]:g} s to the end: {growth_mb:+.1f} MB\n'
    )
    print(format_table(['time s', 'sprayer MB', 'timing process MB', 'machine CPU %'], result['samples']))


if __name__ == '__main__':
    main()
