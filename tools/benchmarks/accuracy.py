"""Time to accuracy: what mmagri reaches beside what the peer does, all scored on whole images by mmagri's evaluator."""

import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from harness import CORES, Benchmark, Record
from suite import PeerSettings
from units import Unit
from yolo_datasets import copy_dataset

from mmagri.annotations.reader import read_dataset
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.evaluation.predictions import write_predictions
from mmagri.io.run_files import HISTORY_FILE, read_run_file
from mmagri.io.tables import format_table
from mmagri.structures.dataset import Dataset
from mmagri.structures.detections import Detections

SLICERS = 'SAHI IOS', 'SAHI IOU', 'built-in'
_SLICE_TO_TILE_RATIO = 2  # the network is fully convolutional, and larger slices have fewer seams
_SCORE_KEYS = 'mAP50', 'mAP50_95', 'precision', 'recall', 'per_class'
_USAGE_KEYS = 'wall_seconds', 'cpu_seconds'


def select_keys(record: Record, *keys: str) -> Record:
    """Return the entries of ``record`` under ``keys``."""
    return {key: record[key] for key in keys}


def get_score(scores: Record, score_class: str | None, metric: str = 'mAP50_95') -> float:
    """Return ``metric`` of ``score_class``, or its mean over the classes if that is None."""
    return (scores['per_class'][score_class] if score_class else scores)[metric]


def describe_dataset(dataset: Dataset) -> Record:
    """Return the image counts and the median width and height, which reveal a resized or partial copy."""
    sizes = np.median([(image.width, image.height) for image in dataset.images], axis=0).astype(int).tolist()
    return {f'{split}_images': len(dataset.get_split(split)) for split in dataset.splits} | dict(median_size=sizes)


def get_slice_settings(peer: PeerSettings) -> Record:
    """Return the input size and slice size with which a peer that was trained on tiles predicts at its own scale."""
    assert peer.tile_size is not None
    return dict(img_size=_SLICE_TO_TILE_RATIO * peer.img_size, slice_size=_SLICE_TO_TILE_RATIO * peer.tile_size)


def list_nms_settings(model: str) -> list[bool | None]:
    """Return the values of the peer's ``nms`` argument to try. False selects YOLO26's NMS-free head."""
    return [None, False] if model.startswith('yolo26') else [None]


def convert_peer_rows(rows_by_stem: dict[str, list[list[float]]], dataset: Dataset) -> list[Detections]:
    """Return the detections of each validation image, from rows of x1, y1, x2, y2, score and label by its index."""
    detections = []
    for index in range(len(dataset.get_split('val'))):
        rows = np.array(rows_by_stem.get(str(index), []), np.float32).reshape(-1, 6)
        rows = rows[np.argsort(-rows[:, 4], kind='stable')]
        detections.append(Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64), dataset.classes))
    return detections


def _predict_variants(
    bench: Benchmark, peer: PeerSettings, data: Path, weights: Path
) -> Iterator[tuple[Record, Record]]:
    """Yield the settings and the output of each way in which the peer can predict."""
    if peer.tile_size:
        job = dict(weights=weights, directory=data.parent / 'images' / 'val', threads=CORES) | get_slice_settings(peer)
        for slicer in SLICERS:
            yield dict(slicer=slicer), bench.run_peer('predict_sliced', **job, slicer=slicer)
        return
    job = dict(weights=weights, data=data, img_size=peer.img_size, directory=weights.parents[1])
    for nms in list_nms_settings(peer.model):
        validation = bench.run_peer('validate_model', **job, nms=nms)
        yield dict(nms=nms, own_mAP50_95=validation['own_mAP50_95']), validation


def score_peer(
    bench: Benchmark, dataset_name: str, peer: PeerSettings, directory: Path, weight_names: Sequence[str]
) -> Record:
    """Return the scores of the best of ``weight_names`` and of the ways to predict, and save its predictions."""
    dataset, data = read_dataset(bench.get_data_path(dataset_name)), copy_dataset(bench, dataset_name)
    images, score_class = dataset.get_split('val'), bench.suite.datasets[dataset_name].score_class
    variants: list[Record] = []
    best: Record = {}
    for name in weight_names:
        for variant, output in _predict_variants(bench, peer, data, directory / 'run' / 'weights' / name):
            detections = convert_peer_rows(output['rows'], dataset)
            scores = select_keys(evaluate_detections(images, dataset.classes, detections).to_result(), *_SCORE_KEYS)
            variants.append(dict(weights=name) | variant | dict(mAP50_95=get_score(scores, score_class)))
            if not best or variants[-1]['mAP50_95'] > get_score(best, score_class):
                best = scores | dict(weights=name, versions=output['versions'])
                write_predictions(directory / 'predictions.json', images, detections)
    return dict(best, variants=variants, data=describe_dataset(dataset))


def train_peer(bench: Benchmark, directory: Path, **settings: object) -> Record:
    """Train the peer in ``directory``, on all cores. ``settings`` are the arguments of ``peer.train_model``."""
    threads = None if bench.gpu else CORES
    return bench.run_peer(
        'train_model', threads=threads, workers=min(CORES, 8), project=directory, name='run', **settings
    )


def _measure_peer(bench: Benchmark, dataset_name: str, peer: PeerSettings, settings: Record, directory: Path) -> Record:
    data = copy_dataset(bench, dataset_name, peer.tile_size)
    run = train_peer(bench, directory, model=f'{peer.model}.yaml', data=data, imgsz=peer.img_size, **settings)
    weight_names = ['last.pt', 'best.pt'] if settings.get('val', True) else ['last.pt']
    scores = score_peer(bench, dataset_name, peer, directory, weight_names)
    return dict(epochs=len(run['epochs'])) | select_keys(run, 'optimizer', *_USAGE_KEYS) | scores


def train_config(bench: Benchmark, data: Path, config: str, arguments: Sequence[str], directory: Path) -> Record:
    """Run ``mmagri train`` in ``directory``, with an empty cache, and return its times and scores."""
    work_dir = directory / 'run'
    run = bench.run_mmagri('train', config, f'--data={data}', f'--work-dir={work_dir}', *arguments, cold_cache=True)
    return (
        dict(epochs=len(read_run_file(work_dir, HISTORY_FILE)), data=describe_dataset(read_dataset(data)))
        | select_keys(run, 'machine', 'split', *_USAGE_KEYS, *_SCORE_KEYS)
        | {key: run[key] for key in ('plan', 'class_thresholds', 'unlabeled_images') if key in run}
    )


def build_peer_unit(bench: Benchmark, dataset_name: str, peer: PeerSettings) -> Unit:
    """Return the unit that trains ``peer`` for the suite's ``peer_minutes``."""
    suite = bench.suite
    train_settings = suite.peer_settings | peer.settings | dict(time=suite.peer_minutes / 60)
    label = f'Ultralytics {peer.model}, {peer.img_size} px' + (f', {peer.tile_size} px tiles' if peer.tile_size else '')
    name = f'{peer.model}_{peer.img_size}' + (f'_tiles{peer.tile_size}' if peer.tile_size else '')
    settings = dict(
        label=label, is_peer=True, train=train_settings, score_class=suite.datasets[dataset_name].score_class
    )
    measure = partial(_measure_peer, bench, dataset_name, peer, train_settings)
    return Unit(f'accuracy/{dataset_name}/{name}', dataset_name, settings, measure)


def list_config_units(bench: Benchmark, dataset_name: str) -> list[Unit]:
    """Return a unit for each seed of each of the suite's ``runs``."""
    units, score_class = [], bench.suite.datasets[dataset_name].score_class
    data = bench.get_data_path(dataset_name)
    for name, run in bench.suite.runs.items():
        for seed in run.seeds:
            label = ' '.join([run.config, *run.arguments])
            settings = dict(label=label, is_peer=False, seed=seed, score_class=score_class)
            measure = partial(train_config, bench, data, run.config, [*run.arguments, f'--seed={seed}'])
            units.append(Unit(f'accuracy/{dataset_name}/{name}_seed{seed}', dataset_name, settings, measure))
    return units


def list_units(bench: Benchmark) -> list[Unit]:
    """Return the peer's and mmagri's units on every dataset."""
    return [
        unit
        for name, dataset in bench.suite.datasets.items()
        for unit in [*(build_peer_unit(bench, name, peer) for peer in dataset.peers), *list_config_units(bench, name)]
    ]


def group_records(records: Sequence[Record], *keys: str) -> dict[tuple, list[Record]]:
    """Group ``records`` by their dataset and by ``keys`` of their settings."""
    groups = defaultdict(list)
    for record in records:
        groups[(record['dataset'], *(record['settings'][key] for key in keys))].append(record)
    return groups


def format_run_cells(runs: Sequence[Record], score_class: str | None) -> list[str]:
    """Return the mean epochs, minutes, busy cores, mAP50 and mAP50-95 of ``runs``, the last with each seed's value."""
    scores = [get_score(run, score_class) for run in runs]
    seed_scores = f' ({", ".join(f"{score:.3f}" for score in scores)})' if len(runs) > 1 else ''
    return [
        f'{statistics.mean(run["epochs"] for run in runs):.0f}',
        f'{statistics.mean(run["wall_seconds"] for run in runs) / 60:.1f}',
        f'{statistics.mean(run["cpu_seconds"] / run["wall_seconds"] for run in runs):.2f}',
        f'{statistics.mean(get_score(run, score_class, "mAP50") for run in runs):.3f}',
        f'{statistics.mean(scores):.3f}{seed_scores}',
    ]


def format_tables(records: list[Record], directory: Path) -> str:
    """Return the table of scores, and that of mmagri's precision and recall by class at its default thresholds."""
    rows, class_rows = [], []
    for (dataset_name, score_class), dataset_runs in group_records(records, 'score_class').items():
        peer_scores = [get_score(run, score_class) for run in dataset_runs if run['settings']['is_peer']]
        title = f'{dataset_name}, class {score_class}' if score_class else dataset_name
        groups = group_records(dataset_runs, 'is_peer', 'label')
        for _, is_peer, label in sorted(groups, key=lambda key: (not key[1], key[2])):
            runs = groups[dataset_name, is_peer, label]
            score = statistics.mean(get_score(run, score_class) for run in runs)
            lead = f'{score - max(peer_scores):+.3f}' if peer_scores and not is_peer else '-'
            rows.append([title, label, *format_run_cells(runs, score_class), lead])
            for name, metrics in () if is_peer else runs[0]['per_class'].items():
                if metrics['labels']:
                    keys = 'mAP50_95', 'precision', 'recall'
                    means = [statistics.mean(run['per_class'][name][key] for run in runs) for key in keys]
                    class_rows.append([dataset_name, label, name, *(f'{mean:.3f}' for mean in means)])
    header = ['Dataset', 'Model', 'Epochs', 'Minutes', 'Cores busy', 'mAP50', 'mAP50-95', 'Over the best peer']
    tables = [format_table(header, rows, 'markdown')]
    if class_rows:
        tables.append(
            format_table(['Dataset', 'Model', 'Class', 'AP50-95', 'Precision', 'Recall'], class_rows, 'markdown')
        )
    return '\n\n'.join(tables)
