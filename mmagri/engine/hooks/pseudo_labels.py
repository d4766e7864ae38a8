"""Self-training: add the unlabeled images to the training set, with the boxes that a teacher finds in them."""

import time
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmagri.annotations.snapshot import load_snapshot
from mmagri.core.logging import logger
from mmagri.engine.predictor import CheckpointPredictor
from mmagri.labeling.unlabeled import count_inputs, predict_pseudo_labels
from mmagri.structures.instances import Instances

_ROUND_COUNT = 3
_SUPERVISED_FRACTION = 1 / 3  # of a run that is its own teacher
# An image has four views, and inference costs a third of training, so labeling adds at most a quarter to a run.
MAX_LABELED_PER_TRAINED_INPUT = 3 / 16


@HOOKS.register_module()
class PseudoLabelHook(Hook):
    """Label unlabeled images in three rounds, each of which takes the next images that the run has time for.

    Without a fixed teacher, each round replaces the images and boxes of the previous one. After each round it calls
    ``exclude_duration(runner, duration_s)`` on the hooks that define it.

    Args:
        snapshot: The path of the run's ``unlabeled.json``.
        teacher: The checkpoint that labels the images. None selects the run's own EMA, after a third of the steps.
        is_timed: Whether a time budget sets the step count, which is then unknown before the first epoch.
    """

    priority = 'LOW'  # after the hooks that build the data loader again

    def __init__(self, snapshot: str, teacher: str | None = None, is_timed: bool = False) -> None:
        self.snapshot_path, self.teacher_path, self.is_timed = Path(snapshot), teacher, is_timed
        self._round_count, self._next_index = 0, 0
        self._box_rows = np.zeros((0, 6))  # the image's index, x1, y1, x2, y2 and the label
        self._updated_loader = None

    def before_train(self, runner: Any) -> None:
        self._images = load_snapshot(self.snapshot_path).images
        if len(self._box_rows):  # after a resume, hard negative mining precedes before_train_epoch
            self._update_dataset(runner)

    def before_train_epoch(self, runner: Any) -> None:
        start_fraction = 0 if self.teacher_path else _SUPERVISED_FRACTION
        progress = (runner.iter / runner.max_iters - start_fraction) / (1 - start_fraction)
        if _ROUND_COUNT * progress >= self._round_count and (runner.iter or not self.is_timed):
            start_time_s, self._round_count = time.time(), int(_ROUND_COUNT * progress) + 1
            self._run_round(runner)
            runner.call_hook('exclude_duration', duration_s=time.time() - start_time_s)
        if self._updated_loader is not runner.train_dataloader:
            self._update_dataset(runner)

    def after_train(self, runner: Any) -> None:
        if not self._round_count:
            logger.warning('The run was too short to use --unlabeled. Raise --epochs, or --time-budget if it has one.')

    def _run_round(self, runner: Any) -> None:
        trained_count = runner.max_iters * runner.train_dataloader.sampler.batch_size
        input_count = count_inputs(self._images, runner.model_info.tile_size)
        image_fraction = min(1, MAX_LABELED_PER_TRAINED_INPUT * trained_count / _ROUND_COUNT / input_count)
        indices = self._next_index + np.arange(max(1, int(image_fraction * len(self._images))))
        indices = indices[indices < len(self._images)] if self.teacher_path else indices % len(self._images)
        if len(indices):
            rows = [self._label_images(runner, indices) if runner.rank == 0 else self._box_rows]
            broadcast_object_list(rows)
            self._box_rows = np.vstack([self._box_rows, *rows]) if self.teacher_path else rows[0]
            self._next_index, self._updated_loader = self._next_index + len(indices), None

    def _label_images(self, runner: Any, indices: np.ndarray) -> np.ndarray:
        checkpoint = self.teacher_path or runner.create_checkpoint().with_trusted_cfg(runner.cfg.model.to_dict())
        predictor = CheckpointPredictor(checkpoint, device=runner.cfg.device)
        images, annotations = [self._images[index] for index in indices], runner.train_dataloader.dataset.annotations
        labels = predict_pseudo_labels(predictor, images, annotations.get_split('train'), annotations.classes)
        logger.info(f'The teacher found {sum(map(len, labels)):,} objects in {len(images):,} unlabeled images.')
        return np.vstack(
            [
                np.column_stack([np.full(len(instances), index), instances.boxes_xyxy, instances.labels])
                for index, instances in zip(indices, labels, strict=True)
            ]
        )

    def _update_dataset(self, runner: Any) -> None:
        """Train on the images that have a box. In the others, the teacher has probably missed the plants."""
        images = []
        for index, image_rows in groupby(self._box_rows, itemgetter(0)):
            rows = np.array(list(image_rows))
            instances = Instances(
                rows[:, 1:5].astype(np.float32), rows[:, 5].astype(np.int64), np.zeros(len(rows), bool)
            )
            images.append(replace(self._images[int(index)], instances=instances))
        runner.train_dataloader.dataset.set_pseudo_labeled_images(images)
        runner.train_dataloader.sampler.index_images()
        self._updated_loader = runner.train_dataloader

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint['pseudo_labels'] = torch.from_numpy(self._box_rows), self._round_count, self._next_index

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        rows, self._round_count, self._next_index = checkpoint['pseudo_labels']
        self._box_rows = rows.numpy()
