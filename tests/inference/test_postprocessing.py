import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms, box_convert

from mmagri.inference.postprocessing import Postprocessor
from mmagri.structures.model_info import ModelInfo

# Two boxes with an IoU of 0.6, and one far away.
OUTPUT = np.float32([[20, 25, 90], [20, 20, 90], [20, 20, 10], [10, 10, 10], [0.9, 0.7, 0.1], [0.8, 0.2, 0.3]])


def build_info(max_detections=300, class_count=2):
    return ModelInfo('m', tuple('abc'[:class_count]), (128, 128), 32, max_detections=max_detections)


@pytest.mark.parametrize(
    ('postprocessor', 'scores'),
    [
        (Postprocessor(True, 99, 0.5), [0.9, 0.8, 0.3]),
        (Postprocessor(True, 99, 0.7), [0.9, 0.8, 0.7, 0.3]),
        (Postprocessor(True, 99, None), [0.9, 0.8, 0.7, 0.3]),
        (Postprocessor(False, 99, 0.5), [0.9, 0.3]),
        (Postprocessor(True, 99, 0.7, class_agnostic=True), [0.9, 0.7, 0.3]),
        (Postprocessor(True, 3, 0.5), [0.9, 0.8]),
    ],
)
def test_postprocessing_of_worked_examples(postprocessor, scores):
    detections = postprocessor.select_detections(OUTPUT, 0.25, build_info())
    assert detections.scores.tolist() == pytest.approx(scores)
    assert (detections.boxes_xyxy[0].tolist(), detections.names[0]) == ([10, 15, 30, 25], 'a')


@pytest.mark.parametrize('multi_label', [True, False])
def test_no_score_above_the_threshold_gives_no_boxes(multi_label):
    assert Postprocessor(multi_label, 99, 0.5).select_detections(OUTPUT, 0.95, build_info()).boxes_xyxy.shape == (0, 4)


def test_inverted_box_suppresses_nothing():
    output = np.float32([[20, 90], [20, 90], [-30, 10], [30, 10], [0.9, 0.8]])
    assert len(Postprocessor(True, 99, 0.5).select_detections(output, 0.25, build_info(class_count=1))) == 2


@given(st.integers(0, 999), st.integers(1, 3), st.integers(1, 120), st.sampled_from([0.1, 0.45, 0.7]))
def test_nms_agrees_with_torchvision(seed, class_count, max_detections, iou):
    rng = np.random.default_rng(seed)
    scores = rng.permutation(class_count * 200).reshape(class_count, 200) / (class_count * 200)
    output = np.float32([*rng.uniform(-20, 60, (2, 200)), *rng.uniform(10, 60, (2, 200)), *scores])
    labels, anchors = (torch.from_numpy(indices) for indices in np.nonzero(output[4:] >= 0.2))
    boxes = box_convert(torch.from_numpy(output[:4].T), 'cxcywh', 'xyxy')[anchors]
    expected_indices = batched_nms(boxes + 100, torch.from_numpy(output[4:])[labels, anchors], labels, iou)[
        :max_detections
    ]
    detections = Postprocessor(True, 9999, iou).select_detections(output, 0.2, build_info(max_detections, class_count))
    assert detections.labels.tolist() == labels[expected_indices].tolist()
    np.testing.assert_allclose(detections.boxes_xyxy, boxes[expected_indices], atol=1e-4)
