import numpy as np
import pytest

from mmagri.evaluation.metrics import evaluate_detections
from tests.evaluation.builders import CLASSES, build_detections, build_image


def evaluate_scores(weed_scores, false_weed_scores, class_thresholds=None, shared=None):
    """Evaluate 40 crops at 0.6 to 0.9, 200 false crops below 0.3, and weeds with the given scores."""
    scores = [*np.linspace(0.6, 0.9, 40), *weed_scores, *np.linspace(0.02, 0.3, 200), *false_weed_scores]
    labels = [0] * 40 + [1] * len(weed_scores) + [0] * 200 + [1] * len(false_weed_scores)
    boxes, gt_count = [(10 * index, 0, 10 * index + 8, 8) for index in range(len(scores))], 40 + len(weed_scores)
    images = [build_image(boxes[:gt_count], labels[:gt_count], size=(10_000, 10))]
    return evaluate_detections(images, CLASSES, [build_detections(boxes, scores, labels)], shared, class_thresholds)


def test_rare_class_with_only_low_scores_is_found_at_its_own_threshold():
    weed_scores, false_scores = [0.06, 0.07, 0.09], np.linspace(0.005, 0.02, 30)
    shared = evaluate_scores(weed_scores, false_scores, shared=0.45)
    thresholds = shared.select_class_thresholds()
    assert 0.02 < thresholds['weed'] < 0.06 and 0.3 < thresholds['crop'] < 0.6
    result = evaluate_scores(weed_scores, false_scores, thresholds).to_result()
    assert shared.recall == 0.5 and (result.precision, result.recall) == (1, 1)
    assert result.class_thresholds == thresholds


def test_threshold_of_a_class_with_one_box_stays_near_the_shared_one():
    evaluation = evaluate_scores([0.97], [0.007])
    assert evaluation.select_class_thresholds()['weed'] == pytest.approx(evaluation.score_threshold, abs=0.02)


def test_class_that_was_not_learned_keeps_the_shared_threshold():
    evaluation = evaluate_scores([0.004], np.linspace(0.005, 0.05, 100))
    assert evaluation.select_class_thresholds()['weed'] == evaluation.score_threshold > 0.3
