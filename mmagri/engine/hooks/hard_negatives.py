"""Hard negative mining: find the model's false positives in the training images, for the window sampler."""

from typing import Any

import numpy as np
import torch
from mmengine.dataset import pseudo_collate
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmagri.structures.boxes import box_iou

_MIN_SCORE = 0.1
_MAX_IOU = 0.1  # with any annotated box
_MAX_COUNT_PER_IMAGE = 50
_MIN_STEP_INTERVAL = 200
# Inference costs a third of training per pixel, so mining adds about 5% to a run.
_MINED_PER_TRAINED_PIXEL = 0.15


@HOOKS.register_module()
class HardNegativeHook(Hook):
    """Between epochs, detect in the next few training images, and replace their entries in the sampler's table."""

    def __init__(self) -> None:
        self.false_positives = np.zeros((0, 4))
        self._mined_step, self._mined_image_count = 0, 0

    def before_train_epoch(self, runner: Any) -> None:
        sampler = runner.train_dataloader.sampler
        dataset, pool = sampler.dataset, sampler.get_pool()
        pool = pool[pool < sampler.labeled_image_count]  # a detection that a pseudo-label lacks may be a true plant
        if (step_count := runner.iter - self._mined_step) >= _MIN_STEP_INTERVAL and len(pool):
            trained_pixels = step_count * sampler.batch_size * dataset.tile_size**2
            image_pixels = np.mean([dataset.images[index].width * dataset.images[index].height for index in pool])
            image_count = min(len(pool), int(_MINED_PER_TRAINED_PIXEL * trained_pixels / image_pixels))
            if image_count:
                indices = pool.take(self._mined_image_count + np.arange(image_count), mode='wrap')
                self._mine_images(runner, indices)
                self._mined_step, self._mined_image_count = runner.iter, self._mined_image_count + image_count
        sampler.false_positives = self.false_positives

    def _mine_images(self, runner: Any, indices: np.ndarray) -> None:
        runner.model.eval()
        rows = [_find_false_positives(runner, index) for index in indices[runner.rank :: runner.world_size].tolist()]
        runner.task.train()
        retained = self.false_positives[~np.isin(self.false_positives[:, 0], indices)]
        self.false_positives = np.concatenate([retained, *(row for rows in all_gather_object(rows) for row in rows)])

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        table = torch.from_numpy(self.false_positives)
        checkpoint['hard_negatives'] = table, self._mined_step, self._mined_image_count

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        table, self._mined_step, self._mined_image_count = checkpoint['hard_negatives']
        self.false_positives = table.numpy()


def _find_false_positives(runner: Any, index: int) -> np.ndarray:
    """Return the (N, 4) image index, center x, center y and score of the false positives in one training image."""
    dataset = runner.train_dataloader.dataset
    sample = runner.val_dataloader.dataset.pipeline(dataset.create_sample(index, np.random.default_rng(0), 0))
    instances = runner.val_loop.predict(pseudo_collate([sample]))[0].pred_instances
    instances = instances[instances.scores >= _MIN_SCORE].cpu().numpy()
    is_false = box_iou(instances.bboxes, dataset.images[index].boxes_xyxy).max(axis=1, initial=0) <= _MAX_IOU
    is_false &= dataset.images[index].get_labeled_mask(dataset.annotations.classes)[instances.labels]
    boxes, scores = instances.bboxes[is_false], instances.scores[is_false]
    rows = np.column_stack([np.full(len(boxes), index), (boxes[:, :2] + boxes[:, 2:]) / 2, scores])
    return rows[np.argsort(-scores, kind='stable')[:_MAX_COUNT_PER_IMAGE]]
