"""Accuracy with few labels: from scratch, from the field weights, with unlabeled images, and with a teacher."""

import statistics
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from accuracy import format_run_cells, get_score, group_records, train_config
from harness import Benchmark, Record
from suite import FewLabelRunSettings
from units import Unit

from mmagri.annotations.reader import read_dataset
from mmagri.annotations.writer import write_dataset
from mmagri.core.errors import MmagriError
from mmagri.io.run_files import MODEL_FILE
from mmagri.io.tables import format_table
from mmagri.structures.dataset import AnnotatedImage, Dataset


def shuffle_training_images(dataset: Dataset, draw: int) -> list[AnnotatedImage]:
    """Return the training images in the order of ``draw``. The first ones keep their labels."""
    images = dataset.get_split('train')
    return [images[index] for index in np.random.default_rng(draw).permutation(len(images))]


def _measure_run(bench: Benchmark, dataset_name: str, run: FewLabelRunSettings, draw: int, directory: Path) -> Record:
    dataset, count = read_dataset(bench.get_data_path(dataset_name)), bench.suite.few_labels.image_count
    images, arguments = shuffle_training_images(dataset, draw), [f'--seed={draw}']
    if run.teacher:
        if not (teacher := directory.with_name(f'{run.teacher}_draw{draw}') / 'run' / MODEL_FILE).is_file():
            raise MmagriError(f'Its teacher, {teacher}, does not exist. Run that unit first, with --again.')
        arguments.append(f'--teacher={teacher}')
    if run.unlabeled:
        (unlabeled_directory := directory / 'unlabeled').mkdir()
        for image in images[count:]:
            (unlabeled_directory / image.name.replace('/', '_')).symlink_to(image.path)
        arguments.append(f'--unlabeled={unlabeled_directory}')
    subset = replace(dataset, images=(*images[:count], *dataset.get_split('val')))
    write_dataset(subset, 'coco', directory / 'data', True)
    return train_config(bench, directory / 'data', run.config, arguments, directory)


def list_units(bench: Benchmark) -> list[Unit]:
    """Return a unit for each dataset, draw and run."""
    few_labels, units = bench.suite.few_labels, []
    for dataset_name, dataset in bench.suite.datasets.items():
        score_class = dataset.score_class
        for draw, (name, run) in product(few_labels.draws, few_labels.runs.items()):
            if dataset_name in run.datasets:
                label = run.config + ' --unlabeled' * run.unlabeled + ' --teacher' * bool(run.teacher)
                settings = dict(label=label, draw=draw, image_count=few_labels.image_count, score_class=score_class)
                measure = partial(_measure_run, bench, dataset_name, run, draw)
                units.append(Unit(f'few_labels/{dataset_name}/{name}_draw{draw}', dataset_name, settings, measure))
    return units


def format_tables(records: list[Record], directory: Path) -> str:
    """Return the table of scores. A gain is over the run with the shortest label, on the draws that both have."""
    rows = []
    for (dataset_name, score_class), dataset_runs in group_records(records, 'score_class').items():
        groups = {label: runs for (_, label), runs in sorted(group_records(dataset_runs, 'label').items())}
        baseline_runs = groups[min(groups, key=len)]
        baseline_scores = {run['settings']['draw']: get_score(run, score_class) for run in baseline_runs}
        for label, runs in sorted(groups.items(), key=lambda item: len(item[0])):
            gains = [
                get_score(run, score_class) - baseline_scores[draw]
                for run in runs
                if (draw := run['settings']['draw']) in baseline_scores
            ]
            gain = f'{statistics.mean(gains):+.3f}' if gains and runs is not baseline_runs else '-'
            _, minutes, _, *scores = format_run_cells(runs, score_class)
            rows.append([dataset_name, label, len(runs), minutes, *scores, gain])
    return format_table(['Dataset', 'Model', 'Draws', 'Minutes', 'mAP50', 'mAP50-95', 'Gain'], rows, 'markdown')
