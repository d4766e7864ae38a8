"""Shorten a run so that the whole command ends within a time budget."""

import math
import time
from typing import Any

from mmengine.dist import broadcast_object_list, master_only
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmagri.core.logging import logger
from mmagri.core.progress import format_duration

_STEP_INTERVAL = 5
_FIXED_FINISH_S = 6  # checkpoints, plots and the exit
_INFERENCE_PER_TRAINING_COST = 0.4  # per pixel, with the post-processing
_DECODE_S_PER_PIXEL = 1.5e-8
_MAX_OVERHEAD_FRACTION = 0.8  # of the budget


@HOOKS.register_module()
class TimeBudgetHook(Hook):
    """Keep the loop's step count at what fits in the remaining time, so that the learning rate decays to its end.

    The step time is a moving average, so the run follows changes in the machine's load.

    Args:
        budget_s: The duration of the command, in seconds. A resumed run continues with what is left of it.
        start_time_s: The ``time.time()`` at which the command started.
        scored_steps: The input pixels of the images that are scored at the end, in units of one step's pixels.
        scored_pixels: The pixels of their files.
    """

    def __init__(self, budget_s: float, start_time_s: float, scored_steps: float, scored_pixels: int) -> None:
        self.budget_s, self.start_time_s = budget_s, start_time_s
        self.scored_steps, self.scored_pixels = scored_steps, scored_pixels
        self._step_s, self._interval_start_s, self._interval_count = 0.0, 0.0, 0
        self._restored_step_count: int | None = None
        self._scoring_factor = 1.0
        self._startup_s, self._finish_s, self._is_shortened = 0.0, 0.0, False

    def before_train(self, runner: Any) -> None:
        self._interval_start_s = time.time()
        if runner.train_loop.val_interval:  # the last epoch is validated, and then the final scoring runs
            val_pixels = sum(image.width * image.height for image in runner.val_dataloader.dataset.images)
            self._scoring_factor = 1 + val_pixels / self.scored_pixels
        if self._restored_step_count is not None:
            runner.train_loop.limit_steps(self._restored_step_count)

    def before_train_epoch(self, runner: Any) -> None:
        runner.train_dataloader.sampler.epoch_scale = runner.train_loop.planned_epochs / runner.max_epochs

    def exclude_duration(self, runner: Any, duration_s: float) -> None:
        """Keep work that another hook has just done out of the step time."""
        self._interval_start_s += duration_s

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        completed_count = runner.iter + 1
        if completed_count % _STEP_INTERVAL or completed_count >= runner.max_iters:
            return
        if not self._interval_count and self._restored_step_count is None:
            self._startup_s = self._interval_start_s - self.start_time_s
        now_s, self._interval_count = time.time(), self._interval_count + 1
        # This averages about the last third of the run, and soon forgets the slow first steps.
        weight = 3 / (self._interval_count + 2)
        self._step_s += weight * ((now_s - self._interval_start_s) / _STEP_INTERVAL - self._step_s)
        self._interval_start_s = now_s
        finish_s = _FIXED_FINISH_S + self.scored_pixels * _DECODE_S_PER_PIXEL
        finish_s += self._scoring_factor * self.scored_steps * _INFERENCE_PER_TRAINING_COST * self._step_s
        remaining_s = self.start_time_s + self.budget_s - finish_s - now_s
        # The first estimates are too high to end a run by, unless its time is up.
        min_count = _STEP_INTERVAL + 1 if self._interval_count < 4 and now_s < self.start_time_s + self.budget_s else 0
        step_counts = [completed_count + max(min_count, math.floor(remaining_s / self._step_s))]
        broadcast_object_list(step_counts)
        runner.train_loop.limit_steps(step_counts[0])
        self._finish_s, self._is_shortened = finish_s, runner.max_iters == step_counts[0]

    @master_only
    def after_train(self, runner: Any) -> None:
        if self._startup_s + self._finish_s > _MAX_OVERHEAD_FRACTION * self.budget_s and self._is_shortened:
            logger.warning(
                f'--time-budget {format_duration(self.budget_s)} left time for only {runner.iter} steps: startup '
                f'took {format_duration(self._startup_s)}, and scoring takes about {format_duration(self._finish_s)}. '
                'Raise --time-budget.'
            )

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint['time_budget'] = dict(elapsed_s=time.time() - self.start_time_s, step_count=runner.max_iters)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.start_time_s -= checkpoint['time_budget']['elapsed_s']
        self._restored_step_count = checkpoint['time_budget']['step_count']
