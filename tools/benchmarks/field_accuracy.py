"""Run spray and count with a model of the generated field, and compare them with the ground ground_truth."""

import argparse
import csv
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

import mmagri
from mmagri.field.spray.intervals import Intervals, merge_intervals, subtract_intervals
from mmagri.field.spray.rig import Nozzles
from mmagri.field.spray.rig_file import read_rig
from mmagri.inference.export_predictor import ExportPredictor
from mmagri.io.frame_sources import VideoFileSource
from mmagri.io.tables import format_table


class TimedBackend:
    """Accumulates the CPU time of an export's network."""

    def __init__(self, backend: Any) -> None:
        self._backend, self.metadata, self.seconds = backend, backend.metadata, 0.0

    def __call__(self, image: np.ndarray) -> np.ndarray:
        start = time.thread_time()
        output = self._backend(image)
        self.seconds += time.thread_time() - start
        return output


def compute_sprayed_intervals(commands: list[dict[str, Any]], nozzles: Nozzles, speed_log: Path) -> list[Intervals]:
    """Return the ground intervals that each nozzle sprays, by the true speed."""
    times_s, speeds_m_s = np.loadtxt(speed_log, delimiter=',', skiprows=1).T
    distances_m = np.r_[0, np.cumsum((speeds_m_s[1:] + speeds_m_s[:-1]) / 2 * np.diff(times_s))]
    lanes: list[Intervals] = [[] for _ in range(nozzles.count)]
    opened_m = {}
    for command in commands:
        lane, opens = command['nozzle'], command['action'] == 'open'
        delay_s = nozzles.fall_s + (nozzles.open_delay_s if opens else nozzles.close_delay_s)
        position_m = float(np.interp(command['time_s'] + delay_s, times_s, distances_m))
        if opens:
            opened_m[lane] = position_m
        elif lane in opened_m:
            lanes[lane].append((opened_m.pop(lane), position_m))
    return [merge_intervals(lane) for lane in lanes]


def measure_field(model: ExportPredictor, seed: int, directory: Path) -> dict[str, Any]:
    """Return the table row of the field with this ``seed``."""
    ground_truth = mmagri.generate(directory, seed=seed)
    video, rig, speed_log = directory / 'drive.mp4', directory / 'rig.yaml', directory / 'speed.csv'
    nozzles, backend = read_rig(rig).nozzles, model.backend
    model.backend = timed = TimedBackend(backend)
    start = time.thread_time()
    sprayed = mmagri.spray(model, video, rig, target='crop', speed=speed_log)
    rest_s, model.backend = time.thread_time() - start - timed.seconds, backend
    start = time.process_time()
    frames = sum(1 for _ in VideoFileSource(video))
    decode_s = time.process_time() - start

    counted = mmagri.count(model, video, rig=rig)
    sprayed_intervals = compute_sprayed_intervals(sprayed['commands'], nozzles, speed_log)
    rows = csv.reader((directory / 'drive_truth.csv').read_text().splitlines())
    plants = np.array([row[1:] for row in rows if row[0] == 'crop'], float)
    passed = plants[(plants[:, 1] > 0.2) & (plants[:, 3] < counted['distance'] - 0.1)]  # from view to under the boom
    covered = [
        not any(subtract_intervals([(near, far)], sprayed_intervals[n]) for n in nozzles.find_lanes(a, b))
        for a, near, b, far in passed
    ]
    on_mosaic = mmagri.count(model, directory / 'mosaic.tif', tile=640)
    return {
        'targets': len(covered),
        'covered': sum(covered),
        'pulses': sprayed['pulses'],
        'late': sprayed['late'],
        'drive: plants': ground_truth['drive']['crop'],
        'counted': counted['count'],
        'in rows': counted['rows']['plants_in_rows'],
        'mosaic: plants': ground_truth['mosaic']['crop'],
        'detected': on_mosaic['count'],
        'of them in rows': on_mosaic['rows']['plants_in_rows'],
        'rest ms': round(1000 * rest_s / frames, 2),
        'decode ms': round(1000 * decode_s / frames, 2),
    }


def main() -> None:
    """Print a row for each seed. `rest ms` is spray's CPU time a frame, less the network and the decoding thread."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('export', type=Path, help='an export of a model that was trained on the generated field')
    parser.add_argument('--seeds', type=int, nargs='+', default=[1, 2, 3, 4, 5])
    args = parser.parse_args()
    model, results = ExportPredictor(args.export), []
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as directory:
            results.append({'seed': seed} | measure_field(model, seed, Path(directory)))
    print(format_table(list(results[0]), [list(result.values()) for result in results]))


if __name__ == '__main__':
    main()
