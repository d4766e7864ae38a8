import cv2
import numpy as np
import pytest

import mmagri

TINY_CONFIG = """
_base_ = 'mmagri::esppd/esppd_yolov8s_300e.py'
epochs = 3
batch_size = 4
img_size = 64
model = dict(
    backbone=dict(widen_factor=0.125),
    neck=dict(widen_factor=0.125),
    bbox_head=dict(head_module=dict(widen_factor=0.125)),
)
optimizer = dict(_delete_=True, type='AdamW', lr=0.004)
augment = dict(mixup=0.3, plain_epochs=1)
"""


def write_squares(directory, image_count_by_split, names=('red', 'blue'), seed=0):
    """Write a YOLO dataset of 96x72 images, each with a red and a blue square. ``names`` orders the class ids."""
    rng = np.random.default_rng(seed)
    for split, image_count in image_count_by_split.items():
        for subdirectory in ('images', 'labels'):
            (directory / subdirectory / split).mkdir(parents=True, exist_ok=True)
        for index in range(image_count):
            image = cv2.resize(rng.integers(60, 140, (9, 12, 3), np.uint8), (96, 72))
            rows = []
            for color, left in zip(rng.permutation(['red', 'blue']), (0, 48), strict=True):
                size = int(rng.integers(28, 44))
                x, y = left + int(rng.integers(48 - size)), int(rng.integers(72 - size))
                image[y : y + size, x : x + size] = (0, 0, 255) if color == 'red' else (255, 0, 0)
                rows.append(f'{names.index(color)} {(x + size / 2) / 96} {(y + size / 2) / 72} {size / 96} {size / 72}')
            cv2.imwrite(str(directory / 'images' / split / f'{split}{index}.png'), image)
            (directory / 'labels' / split / f'{split}{index}.txt').write_text('\n'.join(rows))
    split_lines = ''.join(f'{split}: images/{split}\n' for split in image_count_by_split)
    (directory / 'data.yaml').write_text(f'{split_lines}names: {list(names)}\n')
    return directory


@pytest.fixture(scope='session')
def squares():
    """:func:`write_squares`."""
    return write_squares


@pytest.fixture(scope='session')
def tiny_config(tmp_path_factory):
    path = tmp_path_factory.mktemp('config') / 'tiny.py'
    path.write_text(TINY_CONFIG)
    return path


@pytest.fixture(scope='session')
def cpu_config(tmp_path_factory):
    """``tiny_config`` on the CPU, for tests that compare weights bitwise: CUDA kernels are not deterministic."""
    path = tmp_path_factory.mktemp('cpu_config') / 'tiny.py'
    path.write_text(f"{TINY_CONFIG}machine = dict(device='cpu')\n")
    return path


@pytest.fixture(scope='session')
def data(tmp_path_factory):
    return write_squares(tmp_path_factory.mktemp('squares'), dict(train=8, val=5))


@pytest.fixture(scope='session')
def short_run(tmp_path_factory, cpu_config, data):
    """The result of a run of six steps on ``data``."""
    return mmagri.train(cpu_config, data, work_dir=tmp_path_factory.mktemp('short'))


@pytest.fixture(scope='session')
def converged_run(tmp_path_factory, tiny_config):
    """The result of a run of 180 steps, which learns both classes."""
    directory = write_squares(tmp_path_factory.mktemp('squares'), dict(train=240, val=12))
    options = {'augment.mosaic': 0, 'augment.mixup': 0, 'augment.scale': 0.1}
    return mmagri.train(tiny_config, directory, work_dir=tmp_path_factory.mktemp('converged'), cfg_options=options)
