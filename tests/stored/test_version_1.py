"""Files of format version 1, as mmagri 0.1.0 wrote them, still open whole. Never write them again.

``results.json`` and ``scores.csv`` are from ``mmagri study study.yaml``. ``thin.pth`` is the result of its row
``long`` with seed 0, and ``thin.onnx`` the export of that. ``photo.png`` is one of its validation images, reduced,
and ``detections.json`` is what the checkpoint detected in it.
"""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

import mmagri
from mmagri.structures.model_info import DataSource
from mmagri.studies.report import write_report
from mmagri.studies.results import load_results
from mmagri.studies.tables import summarize_results

STORED = Path(__file__).with_name('v1')


def read_rows(path):
    return list(csv.DictReader(path.read_text('utf-8').splitlines()))


@pytest.mark.parametrize('name', ['thin.pth', 'thin.onnx'])
def test_model_gives_its_recorded_detections(name):
    recorded = json.loads((STORED / 'detections.json').read_text())
    model = mmagri.load_model(STORED / name)
    assert (model.info.classes, model.info.input_size) == (('crop',), (96, 96))
    assert model.info.data == DataSource('generated:train=16,val=4,test=0', 'yolo')
    assert model.info.score_threshold == recorded['score_threshold']

    detections = model(STORED / 'photo.png', recorded['down_to_score'])
    assert detections.names == [record['class'] for record in recorded['detections']] != []
    np.testing.assert_allclose(
        detections.boxes_xyxy, [record['box_xyxy'] for record in recorded['detections']], atol=0.05
    )
    np.testing.assert_allclose(detections.scores, [record['score'] for record in recorded['detections']], atol=5e-4)


def test_study_results_give_their_recorded_scores_and_a_whole_report(tmp_path):
    results = load_results(STORED)
    assert 'Longer training helps' in write_report(results, tmp_path).read_text('utf-8')
    for stored_row, row in zip(read_rows(STORED / 'scores.csv'), read_rows(tmp_path / 'scores.csv'), strict=True):
        assert stored_row.items() <= row.items()
    assert all(row['fps'] > 0 and row['params'] > 0 for row in summarize_results(results)['rows'])
