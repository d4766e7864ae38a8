"""Build study results with known scores, and small datasets."""

import json

import cv2
import numpy as np

from mmagri.studies.results import StoredResults, StoredRow

SETUP = dict(img_size=256, epochs=2, batch_size=8, optimizer='AdamW at 0.002')
COSTS = dict(params=3_000_000, gflops=1.3, size_mb=12.0, memory_gb=1.0, fps=50.0, seconds=60.0, hardware='a CPU')


def build_row(name, map50_by_seed, **fields):
    runs = [
        COSTS
        | dict(key=f'{name}{seed}', seed=seed, precision=0.5, recall=0.5, mAP50=value, mAP50_95=value / 2)
        | dict(curves=dict(epoch=[1, 2], mAP50=[0.1, value], mAP50_95=[0.05, value / 2]))
        | dict(left_out={key: (value + np.linspace(-0.01, 0.01, 20)).tolist() for key in ('mAP50', 'mAP50_95')})
        | dict(score_threshold=0.3, scoring_key='')
        for seed, value in enumerate(map50_by_seed)
    ]
    defaults = dict(config='yolov8_n_300e', options={}, settings='', published={}, skipped=None, failures={})
    return StoredRow(name=name, runs=runs, **defaults | dict(setup=SETUP) | fields)


def build_results(baseline, *rows, **fields):
    return StoredResults(
        study='example',
        title='A study',
        profile='quick',
        baseline=baseline.name,
        data=dict(name='field/scenes.yaml', split='val', images=60, scenes=20, caveats=[]),
        machine=dict(precision='float32', micro_batch=8),
        rows=[baseline, *rows],
        claims=[dict(says=f'{row.name} wins', row=row.name, over=baseline.name, metric='mAP50') for row in rows],
        published_on=None,
        spray=None,
        **dict(seeds=3) | fields,
    )


def write_dataset(directory, class_by_image, seed=0):
    """Write 64 px images of distinct textures with a full-scale red channel, and one COCO box in each."""
    rng, classes = np.random.default_rng(seed), list(dict.fromkeys(class_by_image.values()))
    labels = dict(
        images=[], annotations=[], categories=[dict(id=index, name=name) for index, name in enumerate(classes)]
    )
    for index, (name, class_name) in enumerate(class_by_image.items()):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = cv2.resize(rng.integers(256, size=(16, 16, 3), dtype=np.uint8), (64, 64))
        pixels[0, 0] = 255
        cv2.imwrite(directory / name, pixels)
        labels['images'].append(dict(id=index, file_name=name, width=64, height=64))
        box = dict(id=index, image_id=index, category_id=classes.index(class_name), bbox=[10, 25, 20, 10])
        labels['annotations'].append(box)
    (directory / 'labels.json').write_text(json.dumps(labels))
    return directory
