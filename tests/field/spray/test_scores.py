from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mmagri
from mmagri.field.spray.scores import format_spray_scores, score_spray
from mmagri.field.targets import Targets
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.instances import Instances
from mmagri.synthetic import load_generated_dataset

CLASSES = ('Weed', 'Crop')  # the model has the reverse order
TARGETS = Targets(('weed',), ('crop',), 0.5, 0.5)


def make_image(width, height, weeds=(), crop=()):
    labels = np.repeat([0, 1], [len(weeds), len(crop)])
    boxes = np.array([*weeds, *crop], np.float32).reshape(-1, 4)
    return AnnotatedImage(Path('a.jpg'), 'a.jpg', width, height, Instances(boxes, labels, np.zeros(len(labels), bool)))


def make_detections(weeds=(), crop=()):
    labels = np.repeat([1, 0], [len(weeds), len(crop)])
    return Detections(
        np.array([*weeds, *crop], np.float32).reshape(-1, 4), np.ones(len(labels)), labels, ('crop', 'weed')
    )


def test_worked_example_sprays_3_52_percent_and_misses_weed_that_crosses_a_lane():
    image = make_image(1920, 1080, weeds=[(540, 250, 600, 300), (395, 0, 665, 270), (394, 10, 500, 20)])
    score = score_spray([image], CLASSES, [make_detections([(500, 100, 560, 160)])], TARGETS, nozzle_count=4)
    assert round(score.area_sprayed, 4) == 0.0352 == round(1 - score.chemical_saved, 4)
    assert (score.coverage, score.protected_hit) == (1 / 3, None)


def test_margin_covers_weed_with_undersized_detection():
    images, boxes = [make_image(100, 100, weeds=[(20, 20, 60, 60)])], [make_detections([(24, 24, 56, 56)])]
    scores = [score_spray(images, CLASSES, boxes, TARGETS, 10, margin) for margin in (0, 0.04)]
    assert [(score.coverage, score.area_sprayed) for score in scores] == [(0, 0.128), (1, 0.16)]


def test_area_is_summed_over_images_before_dividing():
    score = score_spray(
        [make_image(10, 10), make_image(30, 30)],
        CLASSES,
        [make_detections([(0, 0, 10, 10)]), make_detections()],
        TARGETS,
        1,
    )
    assert (score.area_sprayed, score.coverage) == (0.1, None)


box_lists = st.lists(
    st.tuples(st.integers(0, 14), st.integers(0, 28), st.integers(1, 5), st.integers(1, 12)).map(
        lambda box: (2 * box[0], box[1], 2 * (box[0] + box[2]), box[1] + box[3])
    ),
    max_size=5,
)


@given(box_lists, box_lists, box_lists, box_lists, st.sampled_from([1, 2, 4, 10]))
def test_scores_match_rasterized_reference(weeds, crop, detected_weeds, detected_crop, nozzles):
    lane_width, is_sprayed = 40 // nozzles, np.zeros((40, 40), bool)
    for detected_boxes, value in (detected_weeds, True), (detected_crop, False):
        for x1, y1, x2, y2 in detected_boxes:
            padding = max(0, lane_width - (x2 - x1)) // 2 * value
            is_sprayed[
                y1 // lane_width * lane_width : ((y2 - 1) // lane_width + 1) * lane_width,
                max(0, x1 - padding) : x2 + padding,
            ] = value
    score = score_spray(
        [make_image(40, 40, weeds, crop)], CLASSES, [make_detections(detected_weeds, detected_crop)], TARGETS, nozzles
    )
    assert score.area_sprayed == pytest.approx(is_sprayed.mean())
    assert score.coverage == (np.mean([is_sprayed[y1:y2, x1:x2].all() for x1, y1, x2, y2 in weeds]) if weeds else None)
    assert score.protected_hit == (
        np.mean([is_sprayed[y1:y2, x1:x2].any() for x1, y1, x2, y2 in crop]) if crop else None
    )


def test_finds_highest_threshold_for_coverage_or_reports_it_unattainable(scripted):
    data = 'generated:train=0,val=0,test=1'
    gt_boxes = load_generated_dataset(data).images[0].boxes_xyxy
    model = scripted([])

    def sweep_thresholds(detection_count, coverage):
        scores = 0.9005 - 0.05 * np.arange(detection_count)
        model.predict_batch = lambda images, _: [
            Detections(
                gt_boxes[:detection_count] * len(images[0]) / 640,
                scores,
                np.zeros(detection_count, int),
                ('crop', 'weed'),
            )
        ]
        return mmagri.spray_scores(model, data, target='crop', nozzles=[64], coverage=coverage)

    (best,) = sweep_thresholds(len(gt_boxes), 3 / len(gt_boxes))['for_wanted_coverage']
    assert best['reached'] and best['score'] == 0.8
    (best,) = (result := sweep_thresholds(3, 0.9))['for_wanted_coverage']
    assert not best['reached'] and best['score'] == 0.8 and 'maximum coverage' in format_spray_scores(result)


@pytest.mark.parametrize(('score', 'expected_protect_score'), [(None, 0.4), (0.8, 0.4), (0.1, 0.1)])
def test_protected_class_never_needs_a_higher_score_than_targets(score, expected_protect_score):
    assert Targets.from_names('weed', 'crop', ['crop', 'weed'], 0.4, score).protect_score == expected_protect_score


@pytest.mark.parametrize(('score', 'expected'), [(None, [0, 1, 0, 1]), (0.45, [0, 1, 1, 0])])
def test_each_class_has_its_own_threshold_unless_a_score_is_given(score, expected):
    thresholds = {'crop': 0.4, 'weed': 0.6, 'thistle': 0.2}
    targets = Targets.from_names(['weed', 'thistle'], 'crop', list(thresholds), thresholds, score)
    scores, labels = np.array([0.1, 0.41, 0.5, 0.3]), np.array([0, 0, 1, 2])
    detections = Detections(np.tile([0.0, 0, 1, 1], (4, 1)), scores, labels, tuple(thresholds))
    assert np.logical_or(*targets.compute_masks(detections)).tolist() == expected
