"""Limit a run with a time budget to the training images that it has time to decode."""

import time
from typing import Any

import numpy as np
from mmengine.dist import broadcast_object_list
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmagri.core.logging import logger
from mmagri.core.progress import track_progress

_MAX_DECODING_FRACTION = 0.2  # of the time that is left when training starts
_CHUNK_SIZE = 32


@HOOKS.register_module()
class ImageBudgetHook(Hook):
    """Fill the image cache before the first step, and exclude the images that do not fit in a fifth of the time.

    No step then waits for a decoder, so the first steps predict the time of the others. An image that an earlier run
    has cached takes no time.

    Args:
        end_time_s: The ``time.time()`` at which the budget ends.
    """

    priority = 'LOW'  # after the hooks that build the data loader again

    def __init__(self, end_time_s: float) -> None:
        self.end_time_s = end_time_s
        self._excluded_indices: list[int] | None = None

    def before_train(self, runner: Any) -> None:
        start_time_s = time.time()
        if runner.rank == 0:
            _ = runner.data_source  # the first checkpoint needs these descriptors, which may decode every image
        if self._excluded_indices is None:
            self._excluded_indices = self._fill_cache(runner)
        runner.call_hook('exclude_duration', duration_s=time.time() - start_time_s)
        self.before_train_epoch(runner)  # after a resume, hard negative mining precedes this hook
        if self._excluded_indices:
            image_count = runner.train_dataloader.dataset.labeled_image_count
            logger.info(
                f'The time budget allows decoding {image_count - len(self._excluded_indices):,} of the '
                f'{image_count:,} training images. The run trains on those.'
            )

    def _fill_cache(self, runner: Any) -> list[int]:
        """Return the indices of the images to exclude."""
        dataset, indices = runner.train_dataloader.dataset, runner.train_dataloader.sampler.shuffle_pool().tolist()
        deadline_s = (now_s := time.time()) + _MAX_DECODING_FRACTION * (self.end_time_s - now_s)
        for start in track_progress(range(0, len(indices), _CHUNK_SIZE), 'Decoding batches'):
            has_timed_out = [start > 0 and time.time() > deadline_s]
            broadcast_object_list(has_timed_out)
            if has_timed_out[0]:
                return np.delete(np.arange(len(dataset)), indices[:start]).tolist()
            dataset.cache_images(indices[start : start + _CHUNK_SIZE][runner.rank :: runner.world_size])
        return []

    def before_train_epoch(self, runner: Any) -> None:
        if runner.train_dataloader.dataset.excluded_indices != self._excluded_indices:
            runner.train_dataloader.dataset.exclude_images(self._excluded_indices)
            runner.train_dataloader.sampler.index_images()

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint['image_budget'] = self._excluded_indices

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self._excluded_indices = checkpoint.get('image_budget', [])
