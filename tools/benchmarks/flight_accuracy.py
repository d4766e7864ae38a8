"""Count rendered drone flights with a model of the generated field, and compare with the ground truth."""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyproj
from harness import monitor_peak_memory

from mmagri.field.samples import MOSAIC_CRS, write_flight
from mmagri.io.tables import format_table
from mmagri.synthetic.flight import FlightPlan


def measure_flight(export: Path, plan: FlightPlan, seed: int, tile: str, directory: Path) -> dict[str, Any]:
    """Return the table row of one flight. Time and memory are those of the ``count`` command."""
    expected_count = write_flight(directory, seed, plan)['crop']
    arguments: list[str | Path] = [
        'count',
        export,
        directory / 'flight',
        '--tile',
        tile,
        '--out',
        directory / 'out',
        '--json',
    ]
    start_s = sum(os.times()[2:4])
    with (directory / 'result.json').open('w') as output:
        peak_bytes = monitor_peak_memory(subprocess.Popen([sys.executable, '-m', 'mmagri', *arguments], stdout=output))
    cpu_s, result = sum(os.times()[2:4]) - start_s, json.loads((directory / 'result.json').read_text())
    return {
        'seed': seed,
        'images': result['images'],
        'plants': expected_count,
        'counted': result['count'],
        'error': f'{result["count"] / expected_count - 1:+.1%}',
        'stated m': result['position_error_m'],
        'offset m': round(measure_offset_m(directory), 2),
        'CPU s': round(cpu_s, 1),
        'peak MB': peak_bytes // 2**20,
    }


def measure_offset_m(directory: Path) -> float:
    """Return the distance between the centroids of the counted and of the true crop plants."""
    counted, actual = (
        list(csv.reader((directory / name).read_text().splitlines())) for name in ('out/plants.csv', 'flight_truth.csv')
    )
    longitude, latitude = np.array([row[2:4] for row in counted[1:]], float).mean(axis=0)
    boxes_m = np.array([row[1:] for row in actual if row[0] == 'crop'], float)
    return float(np.linalg.norm(pyproj.Proj(MOSAIC_CRS)(longitude, latitude) - boxes_m.reshape(-1, 2).mean(axis=0)))


def main() -> None:
    """Print a row for each seed."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('export', type=Path, help='an export of a model that was trained on the generated field')
    parser.add_argument('--seeds', type=int, nargs='+', default=[1, 2, 3])
    parser.add_argument('--passes', type=int, default=3, help='each has one image more than there are passes')
    parser.add_argument('--tile', default='1.28m')
    parser.add_argument('--full-size', action='store_true', help='images of 20 megapixels instead of 0.5')
    args = parser.parse_args()
    plan, results = FlightPlan(args.passes, args.passes + 1), []
    plan = replace(plan, size=(5472, 3648), pixel_m=0.002) if args.full_size else plan
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as directory:
            results.append(measure_flight(args.export, plan, seed, args.tile, Path(directory)))
    print(format_table(list(results[0]), [list(result.values()) for result in results]))


if __name__ == '__main__':
    main()
