from dataclasses import replace

import numpy as np
import pytest

from mmagri.evaluation.diagnosis import TrainingEvidence, diagnose_collapse, diagnose_divergence
from mmagri.structures.model_info import ModelInfo
from tests.evaluation.builders import CLASSES, build_detections, build_image, copy_ground_truth, sample_boxes

INFO = ModelInfo('model', CLASSES, (256, 256), 32)
IMAGES = [build_image(sample_boxes(np.random.default_rng(seed), 3)) for seed in range(6)]
SMALL_OBJECT_IMAGES = [build_image([[0, 0, 40, 40]], size=(5120, 3000))]
HISTORY = [dict(loss=9, mAP50=0), dict(loss=8, mAP50=0)]
TRAINING = TrainingEvidence(HISTORY, step_count=1000, lr=0.004, precision='float32')
CAUSES = ('tile_size', 'too few steps', 'too high', 'too low', 'machine.precision', 'test split')


def list_causes(diagnosis):
    return [cause for cause in CAUSES if cause in diagnosis]


@pytest.mark.parametrize(
    ('changes', 'expected'),
    [
        ({}, []),
        (dict(step_count=20), ['too few steps']),
        (dict(history=[dict(loss=2), dict(loss=50)]), ['too high']),
        (dict(history=[dict(loss=2, mAP50=0.6), dict(loss=2, mAP50=0.01)]), ['too high']),
        (dict(lr=1e-7), ['too low']),
        (dict(precision='float16'), ['machine.precision']),
        (dict(history=[dict(loss=2, mAP50=0.8)]), ['test split']),
    ],
)
def test_cause_of_zero_map_follows_evidence(changes, expected):
    predictions = [build_detections([])] * len(IMAGES)
    assert list_causes(diagnose_collapse(IMAGES, predictions, 0, INFO, replace(TRAINING, **changes))) == expected


def test_small_objects_name_tile_size_and_not_learning_rate():
    collapse = diagnose_collapse(SMALL_OBJECT_IMAGES, [build_detections([])], 0, INFO, TRAINING)
    for diagnosis in (collapse, diagnose_divergence(SMALL_OBJECT_IMAGES, INFO, TRAINING)):
        assert 'img_size=256: the median box of 40 px is scaled to 2.0 px' in diagnosis
        assert '--tile 416' in diagnosis and 'optimizer.lr' not in diagnosis
    assert list_causes(diagnose_divergence(SMALL_OBJECT_IMAGES, replace(INFO, tile_size=416), TRAINING)) == ['too high']


def test_constant_boxes_are_collapse_unless_ground_truth_is_constant():
    predictions = [copy_ground_truth(IMAGES[0])] * len(IMAGES)
    diagnosis = diagnose_collapse(IMAGES, predictions, 0.2, INFO, TRAINING)
    assert 'same boxes for every image' in diagnosis and list_causes(diagnosis) == ['too high']
    assert diagnose_collapse(IMAGES[:1] * 6, predictions, 0.2, INFO, TRAINING) is None
    assert diagnose_collapse(IMAGES, list(map(copy_ground_truth, IMAGES)), 0.2, INFO, TRAINING) is None


@pytest.mark.parametrize(
    ('validation_map50', 'expected'),
    [(0.01, ['undertrained']), (0.8, ['mmagri check']), (None, ['undertrained', 'mmagri check'])],
)
def test_cause_without_run_follows_stored_validation_score(validation_map50, expected):
    info = replace(INFO, validation_map50=validation_map50)
    diagnosis = diagnose_collapse(IMAGES, [build_detections([])] * len(IMAGES), 0, info)
    assert [cause for cause in ('undertrained', 'mmagri check') if cause in diagnosis] == expected
