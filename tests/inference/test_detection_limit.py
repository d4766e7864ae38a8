from types import SimpleNamespace

import numpy as np
import pytest

from mmagri.inference import export_predictor
from mmagri.inference.postprocessing import Postprocessor
from mmagri.structures.model_info import ModelInfo

IMAGE = np.zeros((64, 64, 3), np.uint8)


class ConstantNetwork:
    """Eight disjoint weeds with score 0.9. The last anchor is also a crop with score 0.6."""

    def __init__(self, postprocessor):
        info = ModelInfo('constant', ('crop', 'weed'), (64, 64), 32, max_detections=3)
        self.metadata = SimpleNamespace(info=info, selection=postprocessor)

    def __call__(self, image):
        return np.float32([[8 * index + 4, 4, 4, 4, 0.6 * (index == 7), 0.9] for index in range(8)]).T


def build_predictor(monkeypatch, postprocessor):
    export_format = SimpleNamespace(backend=f'{__name__}:ConstantNetwork')
    monkeypatch.setattr(export_predictor, 'detect_export_format', lambda _: export_format)
    return export_predictor.ExportPredictor(postprocessor)


@pytest.mark.parametrize(('multi_label', 'class_agnostic'), [(False, False), (True, True)])
def test_export_keeps_every_box_and_separates_classes(monkeypatch, multi_label, class_agnostic):
    predictor = build_predictor(monkeypatch, Postprocessor(multi_label, 5, 0.7, class_agnostic))
    assert predictor.without_detection_limit()(IMAGE).names == ['weed'] * 8
    assert predictor.without_detection_limit(separate_classes=True)(IMAGE).names == ['weed'] * 8 + ['crop']
    assert len(predictor(IMAGE)) == 3


def test_query_count_remains_the_limit_of_an_nms_free_export(monkeypatch):
    assert build_predictor(monkeypatch, Postprocessor(True, 3, None)).without_detection_limit().info.max_detections == 8
