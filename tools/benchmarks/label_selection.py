"""Whether `mmagri prelabel --select` chooses better images to label than chance.

    python tools/benchmarks/label_selection.py DATA --out DIR [--config sprout_quick] [--epochs N]

Each draw trains on 50 random training images. It then adds the true labels of 50 images that the model selects, or of
50 random ones, and trains from scratch again. All runs are scored on the val split. Finished runs in DIR are reused.
"""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from few_labels import shuffle_training_images

import mmagri
from mmagri.annotations.preparation import prepare_dataset
from mmagri.annotations.writer import write_dataset
from mmagri.io.files import write_json
from mmagri.io.tables import format_table
from mmagri.structures.dataset import AnnotatedImage, Dataset


def train_subset(
    dataset: Dataset, images: Sequence[AnnotatedImage], directory: Path, seed: int, arguments: argparse.Namespace
) -> float:
    """Train on ``images`` in ``directory``, and return the mAP50-95 on the val split of ``dataset``."""
    if not (directory / 'data').exists():
        write_dataset(replace(dataset, images=(*images, *dataset.get_split('val'))), 'coco', directory / 'data', True)
    if not (result_path := directory / 'run/results.json').exists():
        options = dict(epochs=arguments.epochs, seed=seed, resume=(directory / 'run/last.pth').exists())
        mmagri.train(arguments.config, directory / 'data', work_dir=directory / 'run', **options)
    return json.loads(result_path.read_bytes())['mAP50_95']


def run_draw(dataset: Dataset, seed: int, arguments: argparse.Namespace) -> list[float]:
    """Return the scores of the initial labels, with random images added, and with selected images added."""
    directory, shuffled = arguments.out / f'draw{seed}', shuffle_training_images(dataset, seed)
    initial, pool = shuffled[: arguments.count], shuffled[arguments.count :]
    scores = [train_subset(dataset, initial, directory / 'initial', seed, arguments)]
    if not (selection_path := directory / 'selection.json').exists():
        paths = sorted(image.path for image in pool)
        result = mmagri.prelabel(
            directory / 'initial/run', paths, 'cvat', directory / 'prelabels', select=arguments.count, link=True
        )
        write_json(selection_path, result.files)
    selected_paths = set(map(Path, json.loads(selection_path.read_bytes())))
    additions = {
        'random': pool[: arguments.count],
        'selected': [image for image in pool if image.path in selected_paths],
    }
    return scores + [
        train_subset(dataset, initial + images, directory / name, seed, arguments) for name, images in additions.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data')
    parser.add_argument('--out', type=Path, required=True)
    parser.add_argument('--config', default='sprout_quick')
    parser.add_argument('--epochs', type=int, help="By default the config's.")
    parser.add_argument('--count', type=int, default=50, help='The images of each round.')
    parser.add_argument('--draws', type=int, default=3)
    arguments = parser.parse_args()
    dataset = prepare_dataset(arguments.data)
    scores = np.array([run_draw(dataset, seed, arguments) for seed in range(arguments.draws)])
    rows = [
        [name, f'{initial:.3f}', f'{random:.3f}', f'{selected:.3f}', f'{selected - random:+.3f}']
        for name, (initial, random, selected) in [*enumerate(scores), ('mean', scores.mean(axis=0))]
    ]
    print(format_table(['Draw', 'Initial', 'With random', 'With selected', 'Difference'], rows, 'markdown'))


if __name__ == '__main__':
    main()
