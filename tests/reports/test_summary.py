import json
import sys

import pytest

import mmagri
from mmagri.core.errors import MissingPackageError
from mmagri.reports.summary import format_evaluation_result, score_and_report
from mmagri.structures.dataset import Dataset
from tests.evaluation.builders import CLASSES, build_detections, build_image

BOX = [10, 10, 60, 60]
DATASET = Dataset('/field', 'yolo', CLASSES, (build_image([BOX]),), leaked_images=('a.jpg', 'other.jpg'))


def test_result_has_released_json_keys():
    result = score_and_report(DATASET, 'val', [build_detections([BOX], [0.5])], 'model', threshold=(None, 'evaluated'))
    metrics = dict(precision=1, recall=1, mAP50=1, mAP50_95=1)
    assert json.loads(json.dumps(result)) == metrics | dict(
        mAP50_95_small=None,
        mAP50_95_medium=1,
        mAP50_95_large=None,
        tile_size=None,
        score_threshold=0.25,
        images=1,
        labels=1,
        per_class=dict(crop=dict(labels=1, **metrics), weed=dict(labels=0, **dict.fromkeys(metrics))),
        data='/field',
        split='val',
        generated=False,
        leaked_images=1,
        problems=0,
        threshold_source='evaluated',
    )
    assert result.per_class['crop'].mAP50 == 1


def test_console_text_lists_every_class_and_leakage():
    result = score_and_report(DATASET, 'val', [build_detections([BOX])], 'model', threshold=(0.4, 'model'))
    lines = format_evaluation_result(result).splitlines()
    assert "at score 0.400, the model's own threshold" in lines[5]
    assert lines[0] == 'The val split of /field:'
    assert [line.split() for line in lines[3:5]] == [['crop', '1', *['1.000'] * 4], ['weed', '0', *'----']]
    assert lines[-1].startswith('1 of these images have a near-duplicate')


def test_only_report_requires_matplotlib(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, 'matplotlib', None)
    assert score_and_report(DATASET, 'all', [build_detections([BOX])], 'model', threshold=(0.4, 'model')).mAP50 == 1
    with pytest.raises(MissingPackageError, match='pip install matplotlib'):
        mmagri.test(data=tmp_path / 'unread', predictions=tmp_path / 'unread.json', out=tmp_path / 'report')
