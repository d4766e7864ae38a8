"""The generated dataset, cached as a YOLO directory."""

import re
import tempfile
from pathlib import Path

import cv2
import numpy as np

from mmagri.core.errors import DataError
from mmagri.core.progress import track_progress
from mmagri.io.files import get_cache_directory
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances
from mmagri.synthetic.field import Field
from mmagri.synthetic.hash_rng import HashRng
from mmagri.synthetic.rendering import Scene, render_scene

CLASSES = ('crop',)
IMAGE_SIZE_PX = 640
_RENDERER_VERSION = 1  # increment it whenever a pixel or a box changes
_SPLITS = ('train', 'val', 'test')
_DEFAULTS = {'train': 480, 'val': 60, 'test': 60, 'seed': 0}
_MAX_VALUES = {'train': 100_000, 'val': 100_000, 'test': 100_000, 'seed': 2**32 - 1}


def is_generated(data: str) -> bool:
    """Whether ``data`` names a generated field and not a path."""
    return data.partition(':')[0] == 'generated'


def render_dataset_image(seed: int, split: str, index: int) -> Scene:
    """Render image ``index`` of ``split``. Each shows its own field, which no other image, drive or mosaic shows."""
    field = Field.from_seed((seed * 4 + 1 + _SPLITS.index(split)) * 2**20 + index + 2**56)
    left, top = HashRng.from_coordinates(field.seed, -1, np.arange(2)).draw_uniform(0, 2000).astype(int).tolist()
    return render_scene(field, left, top, IMAGE_SIZE_PX, IMAGE_SIZE_PX)


def load_generated_dataset(data: str) -> Dataset:
    """Load ``data``, which is ``generated`` or ``generated:train=N,val=N,test=N,seed=N``. First use renders it."""
    settings = _parse_settings(data)
    name = '-'.join(f'{key}{value}' for key, value in settings.items())
    directory = get_cache_directory('generated').resolve() / f'v{_RENDERER_VERSION}-{name}'
    image_keys = [(split, index) for split in _SPLITS for index in range(settings[split])]
    if not directory.is_dir():
        _write_dataset(directory, settings['seed'], image_keys)
    return Dataset(
        data, 'yolo', CLASSES, tuple(_read_annotated_image(directory, *key) for key in image_keys), generated=True
    )


def _parse_settings(data: str) -> dict[str, int]:
    settings = dict(_DEFAULTS)
    for setting in filter(None, data.partition(':')[2].split(',')):
        match = re.fullmatch(r'\s*(train|val|test|seed)=([0-9]{1,10})\s*', setting)
        if not match or int(match[2]) > _MAX_VALUES[match[1]]:
            raise DataError(
                f'{data!r}: cannot use {setting!r}. Write generated:train=N,val=N,test=N,seed=N with any of these '
                f'keys, at most {_MAX_VALUES["train"]:,} images per split and a seed below 2**32.'
            )
        settings[match[1]] = int(match[2])
    if not any(settings[split] for split in _SPLITS):
        raise DataError(f'{data!r} has no images. Set train, val or test to at least 1.')
    return settings


def _get_file_names(split: str, index: int) -> tuple[str, str]:
    return f'images/{split}/{split}_{index:05}.jpg', f'labels/{split}/{split}_{index:05}.txt'


def _write_dataset(directory: Path, seed: int, image_keys: list[tuple[str, int]]) -> None:
    """Render into a temporary directory, and rename it to ``directory`` once it is complete."""
    with tempfile.TemporaryDirectory(prefix='.partial-', dir=directory.parent) as scratch:
        staged_directory = Path(scratch) / directory.name
        for split, index in track_progress(image_keys, 'Rendering the generated field'):
            scene = render_dataset_image(seed, split, index)
            image_file, label_file = (staged_directory / name for name in _get_file_names(split, index))
            for file in image_file, label_file:
                file.parent.mkdir(parents=True, exist_ok=True)
            image_file.write_bytes(cv2.imencode('.jpg', scene.image, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes())
            low, high = scene.boxes_xyxy[:, :2], scene.boxes_xyxy[:, 2:]
            np.savetxt(label_file, np.c_[(low + high) / 2, high - low] / IMAGE_SIZE_PX, '0 %.6f %.6f %.6f %.6f')
        split_lines = ''.join(f'{split}: images/{split}\n' for split in _SPLITS if (split, 0) in image_keys)
        (staged_directory / 'data.yaml').write_text(f'{split_lines}names: [{", ".join(CLASSES)}]\n')
        try:
            staged_directory.rename(directory)
        except OSError:
            if not directory.is_dir():  # otherwise another process has just rendered the same images
                raise


def _read_annotated_image(directory: Path, split: str, index: int) -> AnnotatedImage:
    name, label_name = _get_file_names(split, index)
    rows = np.array((directory / label_name).read_text().split(), float).reshape(-1, 5) * IMAGE_SIZE_PX
    boxes = np.c_[rows[:, 1:3] - rows[:, 3:] / 2, rows[:, 1:3] + rows[:, 3:] / 2].round().astype(np.float32) + 0
    labels, ignored = np.zeros(len(boxes), np.int64), np.zeros(len(boxes), bool)
    return AnnotatedImage(
        directory / name, name, IMAGE_SIZE_PX, IMAGE_SIZE_PX, Instances(boxes, labels, ignored), split
    )
