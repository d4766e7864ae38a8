import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmagri.core.errors import DataError
from mmagri.evaluation.metrics import METRICS, evaluate_detections
from tests.evaluation.builders import (
    CLASSES,
    build_detections,
    build_image,
    copy_ground_truth,
    sample_boxes,
    sample_detections,
    sample_images,
)

A, B, C = [10, 10, 60, 60], [100, 100, 160, 150], [200, 20, 260, 90]


def list_metrics(evaluation):
    return [getattr(evaluation, key) for key in METRICS]


def compute_reference_map(images, predictions, max_detections=100, area_index=0):
    def to_xywh(box):
        return [float(value) for value in (*box[:2], *(box[2:] - box[:2]))]

    annotations = [
        dict(
            image_id=index,
            category_id=int(label),
            bbox=to_xywh(box),
            area=np.prod(to_xywh(box)[2:]),
            iscrowd=int(ignored),
        )
        for index, image in enumerate(images)
        for box, label, ignored in zip(image.boxes_xyxy, image.labels, image.ignored, strict=True)
    ]
    coco_gt = COCO()
    coco_gt.dataset = dict(
        info={},
        images=[dict(id=index) for index in range(len(images))],
        categories=[dict(id=0), dict(id=1)],
        annotations=[dict(annotation, id=index) for index, annotation in enumerate(annotations, 1)],
    )
    coco_gt.createIndex()
    results = [
        dict(image_id=index, category_id=int(label), bbox=to_xywh(box), score=float(score))
        for index, detections in enumerate(predictions)
        for box, label, score in zip(detections.boxes_xyxy, detections.labels, detections.scores, strict=True)
    ]
    coco = COCOeval(coco_gt, coco_gt.loadRes(results), 'bbox')
    coco.params.maxDets = [max_detections]
    coco.evaluate()
    coco.accumulate()
    precision = coco.eval['precision'][..., area_index, 0]  # (IoU thresholds, recalls, classes)
    precision = precision[..., precision[0, 0] >= 0]
    return precision[0].mean(), precision.mean()


@given(st.integers(0, 10**6))
def test_perfect_predictions_score_one(seed):
    images = sample_images(np.random.default_rng(seed), 4, ignored_probability=0.3)
    assert list_metrics(evaluate_detections(images, CLASSES, [copy_ground_truth(image) for image in images])) == [
        1,
        1,
        1,
        1,
    ]


def test_perfect_predictions_of_3000_boxes_in_one_image_score_one():
    corners = np.stack(np.meshgrid(np.arange(60), np.arange(50)), axis=-1).reshape(-1, 2) * 12
    image = build_image(np.hstack([corners, corners + 10]), size=(720, 600))
    assert list_metrics(evaluate_detections([image], CLASSES, [copy_ground_truth(image)])) == [1, 1, 1, 1]


@pytest.mark.parametrize(('seed', 'false_positive_count'), [(0, 0), (1, 5), (2, 30), (3, 260)])
def test_noisy_predictions_agree_with_pycocotools(seed, false_positive_count):
    rng = np.random.default_rng(seed)
    images = sample_images(rng, 20)
    predictions = [sample_detections(rng, image, false_positive_count=false_positive_count) for image in images]
    evaluation = evaluate_detections(images, CLASSES, predictions)
    assert 0.1 < evaluation.mAP50_95 < evaluation.mAP50 < 0.95
    assert (evaluation.mAP50, evaluation.mAP50_95) == pytest.approx(
        compute_reference_map(images, predictions), abs=1e-6
    )


@pytest.mark.parametrize(
    'extra',
    [[], [B], [B, B], [[105, 105, 120, 120], [130, 120, 150, 140]]],
    ids=['undetected', 'once', 'twice', 'crowd'],
)
def test_ignored_box_is_neither_false_negative_nor_false_positive(extra):
    detections = build_detections([A, *extra], [0.5] + [0.9] * len(extra))
    assert list_metrics(evaluate_detections([build_image([A, B], ignored=[False, True])], CLASSES, [detections])) == [
        1,
        1,
        1,
        1,
    ]


@pytest.mark.parametrize('seed', range(3))
def test_map_by_object_size_agrees_with_pycocotools(seed):
    rng, images = np.random.default_rng(seed), []
    for _ in range(12):  # overlapping boxes, with edges near both limits
        corners, edges = rng.uniform(0, 60, (10, 2)), rng.choice([32, 96], (10, 1)) * rng.uniform(0.8, 1.2, (10, 2))
        images.append(build_image(np.hstack([corners, corners + edges]), np.arange(10) % 2, rng.random(10) < 0.1))
    predictions = [sample_detections(rng, image) for image in images]
    result = evaluate_detections(images, CLASSES, predictions).to_result()
    expected = [compute_reference_map(images, predictions, area_index=index)[1] for index in (1, 2, 3)]
    assert [result.mAP50_95_small, result.mAP50_95_medium, result.mAP50_95_large] == pytest.approx(expected, abs=1e-6)


def test_half_recall_gives_51_of_101_recall_points():
    assert list_metrics(evaluate_detections([build_image([A, B])], CLASSES, [build_detections([A])])) == pytest.approx(
        [1, 0.5, 51 / 101, 51 / 101]
    )


def test_precision_and_recall_are_measured_at_maximum_f1():
    background = [300, 200, 340, 240]  # F1 by rank: 1/2, 2/5, 2/3, 4/7, 1/2, 4/9, 3/5
    detections = build_detections(
        [A, background, B, background, background, background, C], [0.9, 0.8, 0.7, 0.5, 0.4, 0.3, 0.2]
    )
    evaluation = evaluate_detections([build_image([A, B, C])], CLASSES, [detections])
    assert (evaluation.precision, evaluation.recall, evaluation.score_threshold) == pytest.approx((2 / 3, 2 / 3, 0.6))


def test_no_detections_give_zero_metrics_without_log_output(caplog):
    assert list_metrics(evaluate_detections([build_image([A])], CLASSES, [build_detections([])])) == [0, 0, 0, 0]
    assert not caplog.records


def test_class_without_boxes_is_listed_and_not_averaged():
    evaluation = evaluate_detections([build_image([A], [1])], CLASSES, [build_detections([A, B], labels=[1, 0])])
    assert list_metrics(evaluation) == [1, 1, 1, 1]
    assert json.loads(json.dumps(evaluation.to_result()))['per_class']['crop'] == dict.fromkeys(METRICS) | {'labels': 0}


def test_classes_are_matched_by_name():
    detections = build_detections([A, B, C], labels=[2, 0, 1], classes=('Weed', 'stone', 'CROP'))
    assert list_metrics(evaluate_detections([build_image([A, B], [0, 1])], CLASSES, [detections])) == [1, 1, 1, 1]


def test_rejects_class_unknown_to_model():
    with pytest.raises(DataError, match="did you mean 'weeds'"):
        evaluate_detections([build_image([A], [1])], CLASSES, [build_detections([A], classes=('crop', 'weeds'))])


@pytest.mark.parametrize('images', [[], [build_image([])], [build_image([A], ignored=[True])]])
def test_rejects_split_without_boxes(images):
    with pytest.raises(DataError, match='no ground-truth boxes'):
        evaluate_detections(images, CLASSES, [build_detections([A])] * len(images))


@pytest.mark.parametrize(('gt_count', 'limit'), [(1, 100), (60, 120)])
def test_detection_limit_applies_to_average_precision_only(gt_count, limit):
    def evaluate_last_rank(rank):
        detections = build_detections([B] * (rank - 1) + [A], np.linspace(0.9, 0.5, rank))
        return evaluate_detections([build_image([A] * gt_count)], CLASSES, [detections], 0.25)

    within_limit, beyond_limit = evaluate_last_rank(limit), evaluate_last_rank(limit + 1)
    assert within_limit.mAP50 > 0 == beyond_limit.mAP50
    assert (beyond_limit.precision, beyond_limit.recall) == pytest.approx((1 / (limit + 1), 1 / gt_count))


def test_precision_and_recall_use_given_threshold():
    detections = build_detections([A, C, B], [0.9, 0.6, 0.3])
    evaluation = evaluate_detections([build_image([A, B])], CLASSES, [detections], 0.5)
    assert (evaluation.precision, evaluation.recall, evaluation.score_threshold) == (0.5, 0.5, 0.5)


def test_dense_image_agrees_with_pycocotools():
    rng = np.random.default_rng(0)
    image = build_image(sample_boxes(rng, 300), np.arange(300) % 2, rng.random(300) < 0.05)
    predictions = [sample_detections(rng, image, false_positive_count=50)]
    evaluation = evaluate_detections([image], CLASSES, predictions)
    expected = compute_reference_map([image], predictions, max_detections=600)
    assert (evaluation.mAP50, evaluation.mAP50_95) == pytest.approx(expected, abs=1e-6)


def test_detection_of_a_class_that_is_unlabeled_in_its_image_is_not_a_false_positive():
    images = [build_image([A, B], [0, 1]), replace(build_image([A], [0]), unlabeled_classes=('weed',))]
    assert evaluate_detections(images, CLASSES, [build_detections([A, B], labels=[0, 1])] * 2).precision == 1
