"""The ``_300e`` recipes trained to their end, beside Ultralytics with the same hyperparameters."""

import json
import os
import shutil
import statistics
from functools import partial
from pathlib import Path

from accuracy import format_run_cells, group_records, score_peer, train_config, train_peer
from harness import ROOT, Benchmark, Record
from suite import PeerSettings
from units import Unit
from yolo_datasets import copy_dataset

from mmagri.io.files import write_json
from mmagri.io.run_files import HISTORY_FILE, LAST_FILE, read_run_file
from mmagri.io.tables import format_table

_CURVE_KEYS = 'epoch', 'loss', 'mAP50', 'mAP50_95'


def convert_recipe(config: str) -> Record:
    """Return the arguments of Ultralytics' ``train`` that equal the SGD recipe of ``config``."""
    from mmagri.config.loader import load_config

    settings = load_config(config).to_dict()
    optimizer, schedule, augment = settings['optimizer'], settings['schedule'], settings['augment']
    return dict(
        batch=settings['batch_size'],
        nbs=settings['batch_size'],  # at its default of 64, it accumulates gradients over several batches
        optimizer=optimizer['type'],
        lr0=optimizer['lr'],
        momentum=optimizer['momentum'],
        weight_decay=optimizer['weight_decay'],
        warmup_epochs=schedule['warmup_epochs'],
        cos_lr=schedule['decay'] == 'cosine',
        lrf=schedule['final_lr_ratio'],
        mosaic=augment['mosaic'],
        close_mosaic=augment['plain_epochs'],
        scale=augment['scale'],
        translate=augment['shift'],
        fliplr=augment['flip_horizontal'],
        flipud=augment.get('flip_vertical', 0.0),
        **dict(zip(('hsv_h', 'hsv_s', 'hsv_v'), augment['hsv'], strict=True)),
        patience=0,  # no early stopping
    )


def _convert_peer_log(log: list[Record]) -> list[Record]:
    """Return the rows of the peer's ``results.csv`` as a history, whose ``seconds`` are those of one epoch."""
    history, previous_seconds = [], 0.0
    for row in log:
        loss = sum(value for key, value in row.items() if key.startswith('train/'))
        seconds = row['time'] - previous_seconds if row['time'] > previous_seconds else row['time']  # 0 at a resume
        scores = dict(mAP50=row['metrics/mAP50(B)'], mAP50_95=row['metrics/mAP50-95(B)'])
        history.append(dict(epoch=int(row['epoch']), loss=loss, seconds=seconds) | scores)
        previous_seconds = row['time']
    return history


def _summarize_history(history: list[Record]) -> Record:
    curves = {key: [row.get(key) for row in history] for key in _CURVE_KEYS}
    return dict(epochs=len(history), epoch_seconds=sum(row['seconds'] for row in history), curves=curves)


def _measure_peer(bench: Benchmark, model: str, config: str, seed: int, directory: Path) -> Record:
    long_runs, recipe = bench.suite.long_runs, convert_recipe(config)
    run_path, last_path = directory / 'training.json', directory / 'run' / 'weights' / 'last.pt'
    if not run_path.exists():  # the peer refuses to resume a finished run
        job = recipe | dict(data=copy_dataset(bench), imgsz=long_runs.img_size, epochs=long_runs.epochs, seed=seed)
        start = dict(model=last_path, resume=True) if last_path.exists() else dict(model=f'{model}.yaml')
        write_json(run_path, train_peer(bench, directory, **job, **start))
    run, peer = json.loads(run_path.read_text()), PeerSettings(model=model, img_size=long_runs.img_size)
    scores = score_peer(bench, bench.suite.reference_dataset, peer, directory, ['last.pt', 'best.pt'])
    usage = dict(wall_seconds=run['wall_seconds'], cpu_seconds=run['cpu_seconds'], hyperparameters=recipe)
    return usage | scores | _summarize_history(_convert_peer_log(run['log']))


def _measure_config(bench: Benchmark, config: str, seed: int, directory: Path) -> Record:
    long_runs, work_dir = bench.suite.long_runs, directory / 'run'
    arguments = [f'--img-size={long_runs.img_size}', f'--epochs={long_runs.epochs}', f'--seed={seed}']
    if (work_dir / LAST_FILE).exists():
        arguments.append('--resume')
    else:
        shutil.rmtree(work_dir, ignore_errors=True)  # interrupted in its first epoch
    run = train_config(bench, bench.get_data_path(), config, arguments, directory)
    return run | _summarize_history(read_run_file(work_dir, HISTORY_FILE))


def list_units(bench: Benchmark) -> list[Unit]:
    """Return a resumable unit for each model and seed."""
    long_runs, units = bench.suite.long_runs, []
    models = [(config, config, partial(_measure_config, bench, config)) for config in long_runs.configs]
    for model, config in long_runs.peer_models.items():
        models.append((f'ultralytics_{model}', f'Ultralytics {model}', partial(_measure_peer, bench, model, config)))
    for seed in long_runs.seeds:
        for name, label, measure in models:
            settings = dict(label=label, img_size=long_runs.img_size, epochs=long_runs.epochs, seed=seed)
            name = f'long_runs/{long_runs.img_size}px_{long_runs.epochs}e/{name}_seed{seed}'
            units.append(Unit(name, bench.suite.reference_dataset, settings, partial(measure, seed), resumable=True))
    return units


def format_tables(records: list[Record], directory: Path) -> str:
    """Return a table for each input size and epoch count, and plot its curves into ``directory``."""
    from mmagri.reports.plots import plot_map_curves

    blocks = []
    for (dataset_name, img_size, epochs), protocol_runs in group_records(records, 'img_size', 'epochs').items():
        rows, histories = [], {}
        for (_, label), runs in group_records(protocol_runs, 'label').items():
            minutes = statistics.mean(run['epoch_seconds'] for run in runs) / 60  # includes the time before a resume
            rows.append([label, len(runs), f'{minutes:.1f}', *format_run_cells(runs, None)[-2:]])
            histories[label] = [
                [dict(zip(run['curves'], row, strict=True)) for row in zip(*run['curves'].values(), strict=True)]
                for run in runs
            ]
        plot_path = (directory / protocol_runs[0]['unit']).with_name('curves.png')
        plot_map_curves(plot_path, histories)
        header = [f'{dataset_name}, {img_size} px, {epochs} epochs', 'Seeds', 'Minutes', 'mAP50', 'mAP50-95']
        link = Path(os.path.relpath(plot_path, ROOT / 'docs')).as_posix()
        blocks += [format_table(header, rows, 'markdown'), f"![Validation mAP by each program's own evaluator]({link})"]
    return '\n\n'.join(blocks)
