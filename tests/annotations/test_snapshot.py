import json
import shutil

import numpy as np
import pytest

from mmagri.annotations.preparation import prepare_dataset, prepare_for_scoring
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.snapshot import compute_fingerprint, load_snapshot, save_snapshot
from mmagri.core.errors import DataError
from tests.annotations.exports import (
    IMAGE,
    build_yolo_files,
    render_soil,
)
from tests.annotations.queries import get_assignment, list_objects

ROW = '0 .5 .5 .2 .2'


def test_snapshot_round_trips_and_rejects_other_version(create_dataset, tmp_path):
    dataset = prepare_dataset(create_dataset(build_yolo_files(5) | {'images/empty.jpg': IMAGE}))
    save_snapshot(dataset, path := tmp_path / 'labels.json')
    loaded = load_snapshot(path)
    assert (list_objects(loaded), get_assignment(loaded), loaded.problems) == (
        list_objects(dataset),
        get_assignment(dataset),
        dataset.problems,
    )
    assert loaded.split_made and compute_fingerprint(loaded) == compute_fingerprint(dataset)
    path.write_text(json.dumps(json.loads(path.read_text()) | {'snapshot_version': 2}))
    with pytest.raises(DataError, match='format version 2'):
        load_snapshot(path)


def test_fingerprint_depends_on_contents_but_not_location(create_dataset, tmp_path):
    files = build_yolo_files(3)
    root = create_dataset(files)
    changes = [{}, {'images/0.jpg': render_soil(9, 128, 128)}, {'images/0.txt': ROW}, {'classes.txt': 'weed\ncrop'}]
    fingerprints = [compute_fingerprint(prepare_for_scoring(create_dataset(files | change))) for change in changes]
    assert len(set(fingerprints)) == 4
    assert compute_fingerprint(prepare_for_scoring(shutil.copytree(root, tmp_path / 'moved'))) == fingerprints[0]


def test_fingerprint_matches_release_0_2_and_ignores_polygons(create_dataset):
    # At a coordinate of 0, float64 rounding errors survive the conversion to float32.
    rows = ''.join(f'0 0 0 .{index}3 0 .17 .{index}7\n' for index in range(10, 40))
    files = {'a.bmp': np.zeros((97, 211, 3), np.uint8), 'a.txt': rows, 'classes.txt': 'crop\nweed'}
    dataset = read_dataset(create_dataset(files))
    assert dataset.images[0].instances.polygons is not None
    assert compute_fingerprint(dataset) == '0fc19b449b6e6e8a3eb9774a354ac0cf02e6044c79ad36a31906999c46842a51'
