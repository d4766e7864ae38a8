import importlib
import json
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import ConfigError, MmagriError
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.io.images import read_image, write_image

SCRIPT_DIRECTORY = Path(__file__).parents[2] / 'tools' / 'benchmarks'


@pytest.fixture(scope='module')
def import_script():
    """The scripts import one another by name."""
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(SCRIPT_DIRECTORY)
        yield importlib.import_module


@pytest.fixture
def bench(import_script, tmp_path):
    """A benchmark whose reference dataset has a white 10 px square for each box, and no peer."""
    for split, stem, origins in (
        ('train', 'a', [(20, 10), (95, 60), (199, 30)]),
        ('val', 'b', [(5, 5)]),
        ('val', 'c', [(40, 70)]),
    ):
        pixels = np.zeros((100, 300, 3), np.uint8)
        for x, y in origins:
            pixels[y : y + 10, x : x + 10] = 255
        write_image(path := tmp_path / 'field' / split / f'{stem}.png', pixels)
        path.with_suffix('.txt').write_text(
            ''.join(f'0 {(x + 5) / 300} {(y + 5) / 100} {1 / 30} 0.1\n' for x, y in origins)
        )
    (tmp_path / 'field/data.yaml').write_text('{train: train, val: val, names: [plant]}')
    overrides = ['datasets={field: {data: field/data.yaml, peers: []}}', 'reference_dataset=field']
    suite = import_script('suite').load_suite(SCRIPT_DIRECTORY / 'suite.yaml', overrides)
    (tmp_path / 'work').mkdir()
    harness = import_script('harness')
    return harness.Benchmark(suite, Path(sys.executable), tmp_path, tmp_path / 'work', tmp_path / 'results/cpu')


def test_misspelled_override_is_rejected(import_script):
    with pytest.raises(ConfigError, match=r'long_runs\.epoch: Extra inputs'):
        import_script('suite').load_suite(SCRIPT_DIRECTORY / 'suite.yaml', ['long_runs.epoch=3'])


def test_tile_labels_match_tile_pixels(import_script, bench):
    tiles = read_dataset(import_script('yolo_datasets').copy_dataset(bench, tile_size=100)).get_split('train')
    boxes = [tile.boxes_xyxy.round().astype(int).tolist() for tile in tiles]
    # The second square is split in halves. The tenth of the third square that is in the middle tile has no label.
    assert boxes == [[[20, 10, 30, 20], [95, 60, 100, 70]], [[0, 60, 5, 70]], [[0, 30, 9, 40]]]
    for tile, tile_boxes in zip(tiles, boxes, strict=True):
        assert all(read_image(tile.path)[top:bottom, left:right].all() for left, top, right, bottom in tile_boxes)


def test_ground_truth_of_the_peer_copy_scores_one_on_the_original(import_script, bench):
    original, copy = (
        read_dataset(bench.get_data_path()),
        read_dataset(import_script('yolo_datasets').copy_dataset(bench)),
    )
    rows = {image.path.stem: [[*box, 0.9, 0] for box in image.boxes_xyxy] for image in copy.get_split('val')}
    detections = import_script('accuracy').convert_peer_rows(rows, original)
    assert evaluate_detections(original.get_split('val'), original.classes, detections).mAP50_95 == pytest.approx(1)


@pytest.mark.parametrize('resumable', [False, True])
def test_only_a_resumable_unit_keeps_the_files_of_an_interrupted_run(import_script, bench, resumable):
    def measure(directory):
        calls.append((directory / 'checkpoint').exists())
        (directory / 'checkpoint').touch()
        if len(calls) == 1:
            raise MmagriError('interrupted')
        return dict(score=0.5)

    calls, run_units = [], import_script('bench').run_units
    unit = import_script('units').Unit('part/unit', 'field', dict(epochs=1), measure, resumable)
    assert run_units(bench, [unit], again=False) == ['part/unit']
    assert not bench.results_directory.exists()
    for _ in range(2):  # the second call finds the result
        assert run_units(bench, [unit], again=False) == []
    record = json.loads((bench.results_directory / 'part/unit.json').read_text())
    assert (calls, record['score'], record['resumed']) == ([False, resumable], 0.5, resumable)

    run_units(bench, [unit], again=True)
    run_units(bench, [replace(unit, settings=dict(epochs=2))], again=False)
    assert calls[2:] == [False, False]


def test_accuracy_table_compares_the_mean_over_seeds_with_the_best_peer(import_script, tmp_path):
    def build_record(label, score, is_peer):
        per_class = dict(weed=dict(labels=9, mAP50=0.6, mAP50_95=score, precision=0.5, recall=0.4))
        settings = dict(label=label, is_peer=is_peer, score_class='weed')
        return dict(dataset='field', settings=settings, per_class=per_class, epochs=9, wall_seconds=90, cpu_seconds=180)

    runs = ('ours', 0.3, False), ('ours', 0.4, False), ('small', 0.2, True), ('large', 0.25, True)
    table = import_script('accuracy').format_tables([build_record(*run) for run in runs], tmp_path)
    assert '| field, class weed | ours | 9 | 1.5 | 2.00 | 0.600 | 0.350 (0.300, 0.400) | +0.100 |' in table


def test_peer_gets_the_hyperparameters_of_the_recipe(import_script):
    recipe = import_script('long_runs').convert_recipe('esppd_yolov8s_300e')
    expected = dict(batch=32, nbs=32, optimizer='SGD', momentum=0.936, weight_decay=0.0006, close_mosaic=10, hsv_s=0.7)
    assert {key: recipe[key] for key in expected} == expected
