"""From a decoded frame to boxes at one input size: every export of several models of both programs, interleaved."""

from pathlib import Path

import cv2
import numpy as np
from accuracy import build_peer_unit
from exports import export_run, find_trained_run, list_formats
from harness import LARGE_PX, SMALL_PX, Benchmark, read_source
from latency import export_peer_variants, time_interleaved
from suite import PeerSettings
from timing import MIN_CALL_COUNT
from units import read_local_result, run_unit

from mmagri.annotations.reader import read_dataset
from mmagri.io.images import read_image, write_image
from mmagri.io.tables import format_table

FRAMES = (640, 480), (1920, 1080)
_PEER_MODELS = 'yolov8s', 'yolo26n'
_BRIEFLY_TRAINED_CONFIGS = 'esppd_s_quick', 'yolo_ev_s_quick'


def write_frames(data: Path, directory: Path) -> list[str]:
    """Write one validation image, resized to each of ``FRAMES``, and return the paths."""
    image, paths = read_image(read_dataset(data).get_split('val')[0].path), []
    for width, height in FRAMES:
        paths.append(str(directory / f'{width}x{height}.png'))
        write_image(Path(paths[-1]), cv2.resize(image, (width, height)))
    return paths


def _train_briefly(bench: Benchmark, config: str) -> Path:
    command = 'train', config, f'--data={bench.get_data_path()}', '--epochs=1', '--img-size=128'
    key = command, read_source('config', 'models')
    return bench.run_cached(config, key, lambda directory: bench.run_mmagri(*command, f'--work-dir={directory}'))[0]


def measure_frame_times(bench: Benchmark, directory: Path) -> str:
    """Return the tables of median frame times. A peer that is not yet trained first gets its accuracy unit."""
    dataset_name = bench.suite.reference_dataset
    work_dir, run = find_trained_run(bench, dataset_name)
    peer_detectors = []
    for peer in (PeerSettings(model=model, img_size=SMALL_PX) for model in _PEER_MODELS):
        unit = build_peer_unit(bench, dataset_name, peer)
        record = read_local_result(bench, unit) or run_unit(bench, unit)
        weights = bench.directory / unit.name / 'run' / 'weights' / record['weights']
        variants = export_peer_variants(bench, dataset_name, peer, weights, LARGE_PX)
        peer_detectors += [((f'Ultralytics {peer.model}', name), settings) for name, settings in variants]
    formats = list_formats(bench)
    work_dirs = {run['settings']['label']: work_dir} | {
        name: _train_briefly(bench, name) for name in _BRIEFLY_TRAINED_CONFIGS
    }
    our_exports = {
        (model, name): export_run(bench, path, f'--img-size={LARGE_PX}', **settings)[0]
        for model, path in work_dirs.items()
        for name, settings in formats.items()
    }

    peer_keys, detectors = zip(*peer_detectors, strict=True)
    frames = write_frames(bench.get_data_path(), directory)
    times = time_interleaved(bench, detectors, list(our_exports.values()), frames, min_call_count=MIN_CALL_COUNT)
    best_ms: dict[str, dict[str, np.ndarray]] = {}
    for (model, name), ms in zip([*peer_keys, *our_exports], np.vstack(times), strict=True):
        model_ms = best_ms.setdefault(model, {})
        model_ms[name] = np.minimum(model_ms.get(name, ms), ms)  # the peer's faster head, with NMS or without
    tables = []
    for column, (width, height) in enumerate(FRAMES):
        rows = [
            [model, *(f'{ms[name][column]:.1f}' if name in ms else '-' for name in formats)]
            for model, ms in best_ms.items()
        ]
        tables.append(format_table([f'{width}x{height} frame, ms', *formats], rows, 'markdown'))
    return '\n\n'.join(tables)
