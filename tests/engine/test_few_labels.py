"""Training with unlabeled images, with a teacher, and from the field weights."""

import shutil
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import mmagri
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.snapshot import load_snapshot
from mmagri.checkpoint.downloads import resolve_weights
from mmagri.checkpoint.format import load_checkpoint
from mmagri.config.loader import load_config
from mmagri.config.planning import plan_settings
from mmagri.core.errors import ConfigError, DataError, ModelError, TrainingError
from mmagri.datasets.dataset import WindowDataset
from mmagri.engine.hooks import hard_negatives
from mmagri.engine.predictor import CheckpointPredictor
from mmagri.inference.predictor import Predictor
from mmagri.labeling import unlabeled
from mmagri.structures.boxes import box_iou
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.instances import Instances
from tests.engine.run_helpers import call_before_step, have_equal_weights, raise_interrupt, read_json


@pytest.fixture(scope='module')
def pool(tmp_path_factory, squares):
    """A dataset of other images, whose labels are the expected pseudo-labels."""
    return squares(tmp_path_factory.mktemp('pool'), dict(train=6), seed=7)


def test_pseudo_labels_of_a_converged_model_match_the_true_labels(converged_run, pool):
    dataset = read_dataset(pool)
    classes = dataset.classes[::-1]  # classes are matched by name
    results = unlabeled.predict_pseudo_labels(
        CheckpointPredictor(converged_run.checkpoint), dataset.images, dataset.images, classes
    )
    for image, instances in zip(dataset.images, results, strict=True):
        iou = box_iou(image.boxes_xyxy, instances.boxes_xyxy)
        assert iou.shape == (2, 2) and iou.max(axis=1).min() > 0.6
        assert (1 - instances.labels[iou.argmax(axis=1)]).tolist() == image.labels.tolist()


def test_unlabeled_images_exclude_copies_and_corrupt_files(cpu_config, converged_run, data, pool, tmp_path, caplog):
    directory = shutil.copytree(pool / 'images', tmp_path / 'pool')
    shutil.copy(data / 'images/train/train0.png', directory / 'labeled.png')
    cv2.imwrite(directory / 'scored.jpg', cv2.imread(data / 'images/val/val0.png'))
    (directory / 'corrupt.jpg').write_bytes(b'not an image')
    arguments = dict(unlabeled=directory, teacher=converged_run.work_dir, epochs=10, work_dir=tmp_path / 'run')
    result = mmagri.train(cpu_config, data, **arguments, cfg_options={'schedule.val_interval': 10})

    names = {image.path.name for image in load_snapshot(tmp_path / 'run/unlabeled.json').images}
    assert names == {f'train{index}.png' for index in range(6)}
    assert (result.unlabeled_images, result.unlabeled_duplicates) == (6, 1) and 'corrupt.jpg' in caplog.text
    rows, round_count, _ = load_checkpoint(tmp_path / 'run/last.pth').training['pseudo_labels']
    assert round_count == 3 and len(rows) == 2 * len(rows[:, 0].unique()) == 12


@pytest.mark.parametrize('tile', [None, 64])
def test_resume_reproduces_a_run_with_pseudo_labels(cpu_config, data, pool, tmp_path, monkeypatch, tile):
    for name in '_MIN_THRESHOLD', '_MAX_THRESHOLD':  # the untrained model scores low
        monkeypatch.setattr(unlabeled, name, 0.001)
    for name, value in dict(_MIN_STEP_INTERVAL=1, _MINED_PER_TRAINED_PIXEL=2, _MIN_SCORE=0).items():
        monkeypatch.setattr(hard_negatives, name, value)
    options = {'schedule.val_interval': 4, 'model.test_cfg.max_per_img': 20}
    arguments = dict(config=cpu_config, data=data, epochs=4, tile=tile, cfg_options=options, unlabeled=pool / 'images')
    reference = mmagri.train(**arguments, work_dir=tmp_path / 'reference')
    with call_before_step(7, raise_interrupt), pytest.raises(KeyboardInterrupt):
        mmagri.train(**arguments, work_dir=tmp_path / 'resumed')
    with pytest.raises(TrainingError, match='images or labels in'):
        mmagri.train(**arguments | dict(unlabeled=None), work_dir=tmp_path / 'resumed', resume=True)
    moved = shutil.copytree(pool / 'images', tmp_path / 'moved')
    shutil.copy(moved / 'train/train0.png', moved / 'added.png')
    resumed = mmagri.train(**arguments | dict(unlabeled=moved), work_dir=tmp_path / 'resumed', resume=True)

    assert have_equal_weights(reference.checkpoint, resumed.checkpoint)
    assert len(load_checkpoint(tmp_path / 'resumed/last.pth').training['pseudo_labels'][0])


def test_student_learns_the_features_of_another_architecture(converged_run, data, squares, tmp_path):
    # The teacher was trained on these validation images.
    directory = squares(tmp_path / 'data', dict(val=5, train=8))
    arguments = dict(epochs=8, img_size=96, batch_size=4, teacher=converged_run.work_dir, work_dir=tmp_path / 'run')
    result = mmagri.train('sprout_quick', directory, **arguments)

    errors = [row['loss_distill'] for row in read_json(tmp_path / 'run', 'history.json')]
    assert errors[0] == pytest.approx(2 * 6, rel=0.15)  # of two independent standardized maps
    assert errors[-1] < 0.85 * errors[0]
    assert result.leaked_images == 5
    assert {key.split('.')[0] for key in torch.load(result.checkpoint)['state_dict']} == {
        'backbone',
        'neck',
        'bbox_head',
    }


def test_resume_identifies_the_teacher_by_its_content(cpu_config, converged_run, short_run, data, tmp_path):
    arguments = dict(config=cpu_config, data=data, epochs=1, work_dir=tmp_path / 'run')
    teacher = shutil.copy(converged_run.checkpoint, tmp_path / 'teacher.pth')
    mmagri.train(**arguments, teacher=teacher)
    assert mmagri.train(**arguments, teacher=converged_run.work_dir, resume=True).epoch == 1
    shutil.copy(short_run.checkpoint, teacher)
    with pytest.raises(TrainingError, match='--teacher is not the checkpoint'):
        mmagri.train(**arguments, teacher=teacher, resume=True)


def test_dense_image_keeps_all_of_its_pseudo_labels(tmp_path):
    corners = np.mgrid[:1000:40, :1000:40].reshape(2, -1).T.astype(np.float32) + 10
    instances = Instances(np.hstack([corners, corners + 20]), np.zeros(625, np.int64), np.zeros(625, bool))

    class GridPredictor(Predictor):
        """The grid is symmetric, so every view has the same boxes."""

        info = load_checkpoint(resolve_weights('mmagri::sprout/sprout_field.pth')).info
        detect = None

        def __call__(self, image, score):
            return Detections(instances.boxes_xyxy, np.full(625, 0.8), instances.labels, self.info.classes)

    cv2.imwrite(tmp_path / 'a.png', np.zeros((1000, 1000, 3), np.uint8))
    labeled = AnnotatedImage(tmp_path / 'a.png', 'a.png', 1000, 1000, instances)
    images = [replace(labeled, instances=instances[:0])]
    assert (
        len(unlabeled.predict_pseudo_labels(GridPredictor(), images, [labeled], GridPredictor.info.classes)[0]) == 625
    )


def test_invalid_sources_are_rejected_before_the_work_dir_exists(cpu_config, converged_run, data, pool, tmp_path):
    renamed = dict(teacher=converged_run.work_dir, unlabeled=pool / 'images', class_map={'red': 'weed'})
    for error_type, message, arguments in [
        (DataError, 'must be a directory', dict(unlabeled=tmp_path / 'missing')),
        (
            DataError,
            '5 near-duplicates of validation or test images, 8 copies',
            dict(unlabeled=data / 'images', epochs=20),
        ),
        (ModelError, 'no checkpoint', dict(teacher=tmp_path / 'missing')),
        (ConfigError, "lacks the class 'weed'", renamed),
    ]:
        with pytest.raises(error_type, match=message):
            mmagri.train(cpu_config, data, work_dir=tmp_path / 'run', **arguments)
    assert not (tmp_path / 'run').exists()


def test_threshold_follows_the_scores_of_each_class():
    scores = np.array([[0.9, 0.4, 0], [0.6, 0.4, 0], [0.5, 0.1, 0], [0.1, 0, 0]])
    candidates = [unlabeled.Candidates(np.zeros((4, 4)), scores, np.zeros(4))]
    assert unlabeled.select_thresholds(candidates, np.array([3, 2, 50])) == pytest.approx([0.27, 0.18, 0.15])


def test_field_weights_are_small_and_fit_their_config(data, tmp_path, caplog):
    path = resolve_weights(load_config('sprout_field_quick').load_from)
    assert Path(path).stat().st_size < 5e6
    caplog.set_level('INFO')
    mmagri.train('sprout_field_quick', data, epochs=1, img_size=64, work_dir=tmp_path)
    assert 'Loaded 100.0% of the model' in caplog.text


def test_few_boxes_and_unlabeled_images_change_the_plan(data):
    dataset = read_dataset(data)
    default, with_unlabeled, fixed = (
        plan_settings(load_config('sprout_quick', options), dataset)
        for options in ({}, dict(unlabeled='pool'), dict(epochs=5))
    )
    assert (default.augment.scale, fixed.augment.scale) == (0.6, 0.4)
    assert with_unlabeled.sampling.repeats * with_unlabeled.epochs == 2 * default.sampling.repeats * default.epochs


def test_a_third_of_the_mixing_partners_are_labeled(data):
    dataset, rng = WindowDataset('', 'train', [], lazy_init=True), np.random.default_rng(0)
    dataset.annotations = read_dataset(data)
    dataset.set_pseudo_labeled_images(dataset.images * 50)
    indices = np.array([dataset.draw_mixing_index(0, rng) for _ in range(2000)])
    assert (indices < 8).mean() == pytest.approx(1 / 3, abs=0.03)
