import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.evaluation.error_types import DetectionError, classify_errors, compute_confusion_matrix, filter_by_score
from mmagri.evaluation.matching import count_gt_boxes
from mmagri.evaluation.metrics import evaluate_detections
from tests.evaluation.builders import (
    CLASSES,
    build_detections,
    build_image,
    copy_ground_truth,
    sample_detections,
    sample_images,
)

PLANT, NEIGHBOR, DISTANT = [0, 0, 100, 100], [105, 0, 205, 100], [300, 200, 380, 280]
CASES = {
    'correct': (build_image([PLANT]), build_detections([[3, 3, 98, 104]]), []),
    'missed': (build_image([PLANT, DISTANT]), build_detections([PLANT]), [('missed', (1,), ())]),
    'split': (build_image([PLANT]), build_detections([[0, 0, 45, 100], [55, 0, 100, 100]]), [('split', (0,), (0, 1))]),
    'split with a true positive': (
        build_image([PLANT]),
        build_detections([[0, 0, 60, 100], [60, 0, 100, 100]]),
        [('split', (0,), (0, 1))],
    ),
    'duplicate': (build_image([PLANT]), build_detections([PLANT, [0, 0, 110, 140]]), [('split', (0,), (0, 1))]),
    'merged': (build_image([PLANT, NEIGHBOR]), build_detections([[0, 0, 205, 100]]), [('merged', (0, 1), (0,))]),
    'merged true positive': (
        build_image([PLANT, [60, 0, 160, 100]]),
        build_detections([[0, 0, 160, 100]]),
        [('merged', (0, 1), (0,))],
    ),
    'weed inside a crop box': (
        build_image([PLANT, [10, 10, 30, 30]], [0, 1]),
        build_detections([PLANT]),
        [('missed', (1,), ())],
    ),
    'two true positives and an enclosing box': (
        build_image([PLANT, NEIGHBOR]),
        build_detections([PLANT, NEIGHBOR, [0, 0, 205, 100]]),
        [('false_alarm', (), (2,))],
    ),
    'incomplete': (build_image([PLANT]), build_detections([[0, 0, 40, 100]]), [('incomplete', (0,), (0,))]),
    'incomplete true positive': (
        build_image([PLANT]),
        build_detections([[0, 0, 60, 100]]),
        [('incomplete', (0,), (0,))],
    ),
    'wrong class': (build_image([PLANT]), build_detections([PLANT], labels=[1]), [('wrong_class', (0,), (0,))]),
    'both classes on one plant': (
        build_image([PLANT]),
        build_detections([PLANT] * 2, labels=[1, 0]),
        [('false_alarm', (), (0,))],
    ),
    'false positive': (build_image([]), build_detections([DISTANT]), [('false_alarm', (), (0,))]),
    'ignored': (build_image([PLANT, DISTANT], ignored=[True, True]), build_detections([[0, 0, 40, 40]]), []),
}


@pytest.mark.parametrize(('image', 'detections', 'expected'), CASES.values(), ids=CASES)
def test_errors_are_classified_by_type(image, detections, expected):
    assert classify_errors(image, detections) == [DetectionError(*fields) for fields in expected]


@given(st.integers(0, 10**6))
def test_perfect_detections_have_no_error_and_no_box_is_in_two_errors(seed):
    rng = np.random.default_rng(seed)
    (image,) = sample_images(rng, 1)
    assert classify_errors(image, copy_ground_truth(image)) == []
    errors = classify_errors(image, filter_by_score([image], CLASSES, [sample_detections(rng, image)], 0)[0])
    for field in ('gt_indices', 'detection_indices'):
        indices = [index for error in errors for index in getattr(error, field)]
        assert len(indices) == len(set(indices))


def test_confusion_matrix_counts_duplicate_as_false_positive():
    image = build_image([PLANT, NEIGHBOR, DISTANT], [0, 0, 1])
    detections = build_detections([PLANT, PLANT, NEIGHBOR], labels=[0, 0, 1])
    assert compute_confusion_matrix([image], 2, [detections]).tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_confusion_matrix_reproduces_precision_and_recall():
    rng = np.random.default_rng(0)
    images = sample_images(rng, 30)
    predictions = [sample_detections(rng, image) for image in images]
    evaluation = evaluate_detections(images, CLASSES, predictions)
    matrix = compute_confusion_matrix(
        images, 2, filter_by_score(images, CLASSES, predictions, evaluation.score_threshold)
    )
    assert matrix[:2].sum(axis=1).tolist() == count_gt_boxes(images, 2).sum(axis=0).tolist()
    assert np.mean(matrix.diagonal()[:2] / matrix.sum(axis=1)[:2]) == pytest.approx(evaluation.recall)
    assert np.mean(matrix.diagonal()[:2] / matrix.sum(axis=0)[:2]) == pytest.approx(evaluation.precision)
