"""Write scenes.yaml and random.yaml, the two splits behind mmagri's figures, for a download of CropWeed.

CropWeed is "Crop and weed detection data with bounding boxes" by Ravirajsinh Dabhi and Dhaval Makwana:
https://www.kaggle.com/datasets/ravirajsinh45/crop-and-weed-detection-data-with-bounding-boxes

Each split has 1,040 training and 260 validation images. scenes.yaml keeps the augmented copies of one scene together.
random.yaml is the papers' protocol, and 257 of its validation images show a scene that is also in train.
"""

import argparse
import csv
import os
import sys
from collections import defaultdict
from pathlib import Path

import yaml

from mmagri.core.errors import DataError, MmagriError
from mmagri.io.files import stage_output_directory

SPLITS_FILE = Path(__file__).with_name('cropweed_splits.csv')
PROTOCOLS = 'scenes', 'random'
CLASSES = 'crop', 'weed'


def find_images(directory: Path, names: list[str]) -> dict[str, Path]:
    """Return the path of each of ``names`` relative to ``directory``, which must contain it once, at any depth."""
    paths_by_name = defaultdict(list)
    for path in sorted(directory.rglob('*.jpeg')):
        paths_by_name[path.name].append(path.relative_to(directory))
    if missing_names := [name for name in names if name not in paths_by_name]:
        raise DataError(
            f"{directory} lacks {len(missing_names)} of CropWeed's {len(names)} images, such as {missing_names[0]}. "
            'Unpack the whole download into it.'
        )
    if copies := next((paths_by_name[name] for name in names if len(paths_by_name[name]) > 1), None):
        raise DataError(f'{directory} has both {copies[0]} and {copies[1]}. Keep one copy of the dataset in it.')
    return {name: paths_by_name[name][0] for name in names}


def write_splits(directory: Path, output_directory: Path) -> None:
    """Write each protocol's YAML and image lists, with relative paths to the images in ``directory``.

    Raises:
        DataError: If an image is missing or duplicated.
    """
    rows = list(csv.DictReader(SPLITS_FILE.read_text('utf-8').splitlines()))
    image_paths = find_images(directory, [row['file'] for row in rows])
    prefix = Path(os.path.relpath(directory.resolve(), output_directory.resolve()))
    with stage_output_directory(output_directory) as staging_directory:
        for protocol in PROTOCOLS:
            list_names = {split: f'{protocol}_{split}.txt' for split in ('train', 'val')}
            for split, list_name in list_names.items():
                paths = [prefix / image_paths[row['file']] for row in rows if row[protocol] == split]
                (staging_directory / list_name).write_text(''.join(f'./{path.as_posix()}\n' for path in paths), 'utf-8')
            config = {**list_names, 'names': dict(enumerate(CLASSES))}
            (staging_directory / f'{protocol}.yaml').write_text(yaml.safe_dump(config, sort_keys=False), 'utf-8')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument('directory', type=Path, help='the unpacked download, such as data/cropweed')
    parser.add_argument('--out', type=Path, help='a new directory; by default DIRECTORY_splits')
    args = parser.parse_args()
    output_directory = args.out or Path(f'{os.path.abspath(args.directory)}_splits')
    try:
        write_splits(args.directory, output_directory)
    except (MmagriError, OSError) as error:
        sys.exit(f'error: {error}')
    print(f'Wrote {output_directory / "scenes.yaml"} and {output_directory / "random.yaml"}.')


if __name__ == '__main__':
    main()
