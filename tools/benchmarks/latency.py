"""From a decoded whole image to its boxes, on each dataset: the exports of both programs' models, interleaved."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from accuracy import SLICERS, build_peer_unit, get_score, get_slice_settings, list_nms_settings, select_keys
from exports import export_peer_model, export_run, find_trained_run, list_formats
from harness import CORES, ROUND_COUNT, Benchmark, Record
from suite import PeerSettings
from units import Unit, read_local_result
from yolo_datasets import copy_dataset

from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import MmagriError
from mmagri.io.tables import format_table

_MIN_FRAME_COUNT, _MAX_FRAME_COUNT = 2, 6
_MAX_TIMED_PIXELS = 10**7  # the peer takes over a second for a large frame, in each of its variants
_PEER_STRIDE = 32


def fit_input_size(image_size: Sequence[int], long_edge: int) -> list[int]:
    """Return the smallest input (height, width) of the peer for an image of ``image_size`` scaled to ``long_edge``."""
    return [_PEER_STRIDE * math.ceil(length * long_edge / max(image_size) / _PEER_STRIDE) for length in image_size]


def export_peer_variants(
    bench: Benchmark, dataset_name: str, peer: PeerSettings, weights: Path, input_size: int | list[int]
) -> list[tuple[str, Record]]:
    """Export each format with and without NMS, and return its name with each ``peer._build_detector`` setting."""
    data, variants = copy_dataset(bench, dataset_name, peer.tile_size), []
    # SAHI's match metric does not affect the latency.
    slicing: list[Record] = (
        [get_slice_settings(peer) | dict(slicer=name) for name in SLICERS[1:]] if peer.tile_size else [{}]
    )
    for name, settings in list_formats(bench, is_peer=True).items():
        for nms in [None] if settings['format'] == 'ncnn' else list_nms_settings(peer.model):
            path = export_peer_model(bench, weights, data, settings, imgsz=input_size, nms=nms)
            variants += [(name, dict(path=path, img_size=input_size) | options) for options in slicing]
    return variants


def time_interleaved(
    bench: Benchmark, peer_detectors: Sequence[Record], models: Sequence[Path], frames: Sequence[object], **job: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the peer's and mmagri's median milliseconds over the rounds, each of shape (models, frames)."""
    peer_rounds, our_rounds = [], []
    for _ in range(ROUND_COUNT):
        peer_rounds.append(
            bench.run_peer('time_frames', detectors=peer_detectors, frames=frames, threads=CORES, **job)['ms']
        )
        our_rounds.append(bench.run_job('time_frames', models=models, frames=frames, **job)['ms'])
    return np.median(peer_rounds, axis=0), np.median(our_rounds, axis=0)


def _find_best_peer(bench: Benchmark, dataset_name: str) -> tuple[PeerSettings, Record]:
    dataset = bench.suite.datasets[dataset_name]
    units = [(peer, build_peer_unit(bench, dataset_name, peer)) for peer in dataset.peers]
    finished = [(peer, record) for peer, unit in units if (record := read_local_result(bench, unit))]
    if not finished:
        raise MmagriError(
            f'{bench.directory} has no peer for {dataset_name}. Run --again --units {units[0][1].name} first.'
        )
    return max(finished, key=lambda pair: get_score(pair[1], dataset.score_class))


def measure_latency(bench: Benchmark, dataset_name: str, directory: Path) -> Record:
    """Return the mean milliseconds per image of each format, for mmagri's model and the most accurate peer."""
    (work_dir, our_run), (peer, peer_run) = find_trained_run(bench, dataset_name), _find_best_peer(bench, dataset_name)
    images = read_dataset(bench.get_data_path(dataset_name)).get_split('val')
    width, height = peer_run['data']['median_size']
    frame_count = np.clip(_MAX_TIMED_PIXELS // (width * height), _MIN_FRAME_COUNT, _MAX_FRAME_COUNT)
    frames = [image.path for image in images[:: math.ceil(len(images) / frame_count)]]
    input_size = (
        get_slice_settings(peer)['img_size'] if peer.tile_size else fit_input_size((height, width), peer.img_size)
    )
    weights = bench.directory / peer_run['unit'] / 'run' / 'weights' / peer_run['weights']
    variants = export_peer_variants(bench, dataset_name, peer, weights, input_size)
    our_exports = {name: export_run(bench, work_dir, **settings)[0] for name, settings in list_formats(bench).items()}

    detectors = [settings for _, settings in variants]
    peer_ms, our_ms = time_interleaved(bench, detectors, list(our_exports.values()), frames, min_call_count=1)
    peer_variants = [
        dict(format=name, slicer=settings.get('slicer'), ms=ms)
        for (name, settings), ms in zip(variants, peer_ms.mean(axis=1), strict=True)
    ]
    fastest_ms = {name: min(item['ms'] for item in peer_variants if item['format'] == name) for name, _ in variants}

    def describe_model(run: Record, ms: Record) -> Record:
        score = get_score(run, run['settings']['score_class'])
        return select_keys(run, 'unit', 'commit') | dict(label=run['settings']['label'], mAP50_95=score, ms=ms)

    return dict(
        peer=describe_model(peer_run, fastest_ms) | dict(input_size=input_size, variants=peer_variants),
        mmagri=describe_model(our_run, dict(zip(our_exports, our_ms.mean(axis=1), strict=True))),
        frame_count=len(frames),
        versions=peer_run['versions'],
    )


def list_units(bench: Benchmark) -> list[Unit]:
    """Return one unit for each dataset."""
    return [
        Unit(f'latency/{name}', name, dict(formats=bench.suite.formats), partial(measure_latency, bench, name))
        for name in bench.suite.datasets
    ]


def format_tables(records: list[Record], directory: Path) -> str:
    """Return the table of milliseconds, with the ratio of the two programs' fastest exports."""
    formats = list(dict.fromkeys(name for record in records for name in record['mmagri']['ms']))
    rows = []
    for record in records:
        for model in record['peer'], record['mmagri']:
            cells = [f'{model["ms"][name]:.1f}' if name in model['ms'] else '-' for name in formats]
            speedup = min(record['peer']['ms'].values()) / min(model['ms'].values())
            rows.append([record['dataset'], model['label'], f'{model["mAP50_95"]:.3f}', *cells, f'{speedup:.2f}x'])
    header = ['Dataset', 'Model', "Checkpoint's mAP50-95", *(f'{name}, ms' for name in formats), 'Frame rate']
    return format_table(header, rows, 'markdown')
