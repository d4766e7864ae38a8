from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import stats

from mmagri.evaluation.metrics import evaluate_detections
from mmagri.evaluation.significance import assign_scene_ids, compute_jackknife_scores, compute_paired_difference
from mmagri.io.images import read_image, write_image
from mmagri.synthetic import load_generated_dataset
from tests.evaluation.builders import CLASSES, sample_detections, sample_images


def compute_mean_difference(by_scene):
    """Return the difference in a metric that is the arithmetic mean of ``by_scene``, shape (seeds, scenes)."""
    jackknife = (by_scene.sum(axis=1, keepdims=True) - by_scene) / (by_scene.shape[1] - 1)
    return compute_paired_difference(by_scene.mean(axis=1), jackknife)


def test_jackknife_matches_evaluation_without_the_scene():
    rng = np.random.default_rng(0)
    images = sample_images(rng, 12)
    predictions, scene_ids = [sample_detections(rng, image) for image in images], np.arange(12) // 3
    jackknife = compute_jackknife_scores(images, CLASSES, predictions, scene_ids)
    for scene_id in range(4):
        indices = np.flatnonzero(scene_ids != scene_id)
        evaluation = evaluate_detections([images[i] for i in indices], CLASSES, [predictions[i] for i in indices])
        assert jackknife['mAP50'][scene_id] == pytest.approx(evaluation.mAP50, abs=1e-6)
        assert jackknife['mAP50_95'][scene_id] == pytest.approx(evaluation.mAP50_95, abs=1e-6)


def test_one_scene_gives_no_interval():
    rng = np.random.default_rng(0)
    images = sample_images(rng, 3)
    jackknife = compute_jackknife_scores(
        images, CLASSES, [sample_detections(rng, image) for image in images], np.zeros(3)
    )
    difference = compute_paired_difference(np.array([0.3, 0.3]), np.array([jackknife['mAP50']] * 2))
    assert (difference.low, difference.high, difference.verdict) == (None, None, 'too few scenes')


def test_near_duplicates_have_one_scene_id(tmp_path):
    first, second = load_generated_dataset('generated:train=0,val=2,test=0').images
    write_image(tmp_path / 'copy.jpg', cv2.flip(read_image(first.path), 1))
    images = [first, second, replace(first, path=tmp_path / 'copy.jpg', name='copy')]
    assert assign_scene_ids(images).tolist() == [0, 1, 0]


def test_zero_difference_is_not_significant():
    difference = compute_mean_difference(np.zeros((3, 20)))
    assert (difference.mean, difference.low, difference.high, difference.verdict) == (0, 0, 0, 'within noise')


@pytest.mark.parametrize('varying', ['seeds', 'scenes'])
def test_single_variance_component_gives_t_interval(varying):
    gains = np.array([0.01, 0.04, 0.02, 0.05])
    by_scene = np.tile(gains, (5, 1))
    difference = compute_mean_difference(by_scene.T if varying == 'seeds' else by_scene)
    assert (difference.low, difference.high) == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())


@pytest.mark.parametrize(
    ('seed_sd', 'scene_sd', 'interaction_sd'), [(0.01, 0.07, 0.05), (0.02, 0, 0.05), (0, 0.1, 0.05)]
)
def test_interval_coverage_is_near_95_percent(seed_sd, scene_sd, interaction_sd):
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(1000):
        noise = rng.normal(0, seed_sd, (3, 1)) + rng.normal(0, scene_sd, 50) + rng.normal(0, interaction_sd, (3, 50))
        difference = compute_mean_difference(0.02 + noise)
        covered_count += difference.low <= 0.02 <= difference.high
    assert 920 <= covered_count <= 985


@pytest.mark.parametrize(
    ('gain', 'seeds', 'verdict'),
    [(0.1, 3, 'better'), (-0.1, 3, 'worse'), (0.1, 1, 'needs more seeds'), (0, 1, 'within noise')],
)
def test_verdict_depends_on_sign_and_seed_count(gain, seeds, verdict):
    assert compute_mean_difference(gain + np.random.default_rng(0).normal(0, 0.05, (seeds, 50))).verdict == verdict


def test_difference_from_one_scene_is_not_significant():
    by_scene = np.zeros((5, 30))
    by_scene[:, 0] = 0.9
    assert compute_mean_difference(by_scene).verdict == 'within noise'
