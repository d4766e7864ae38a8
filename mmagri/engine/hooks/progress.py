"""Report the loss from the first step, and warn early about a run that a CPU would need days for."""

import math
import statistics
import time
from itertools import pairwise
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmagri.core.logging import logger
from mmagri.core.progress import format_duration

_LOG_INTERVAL_S = 60
_TIMED_STEP_COUNT = 3  # after the first, which allocates memory and selects kernels
_MAX_CPU_DURATION_S = 12 * 3600


@HOOKS.register_module()
class ProgressHook(Hook):
    """Log the loss of the first step, and again whenever an epoch has run for a minute without a line.

    Args:
        warn_if_slow: Warn once if the first steps on a CPU predict a run of more than 12 hours.
    """

    def __init__(self, warn_if_slow: bool = True) -> None:
        self.warn_if_slow = warn_if_slow
        self._last_log_s = -math.inf
        self._step_end_times_s: list[float] = []

    def after_train_epoch(self, runner: Any) -> None:
        self._last_log_s = time.monotonic()  # the epoch's own line follows

    @master_only
    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if (now_s := time.monotonic()) - self._last_log_s >= _LOG_INTERVAL_S:
            self._last_log_s = now_s
            logger.info(f'Step {runner.iter + 1}/{runner.max_iters}  loss {outputs["loss"]:.3f}')
        if self.warn_if_slow and runner.cfg.device == 'cpu':
            self._step_end_times_s.append(now_s)
            if len(self._step_end_times_s) > _TIMED_STEP_COUNT:
                self.warn_if_slow = False
                self._check_duration(runner.max_iters - runner.iter - 1)

    def _check_duration(self, remaining_step_count: int) -> None:
        step_s = statistics.median(end_s - start_s for start_s, end_s in pairwise(self._step_end_times_s))
        if step_s * remaining_step_count > _MAX_CPU_DURATION_S:
            logger.warning(
                f'At {step_s:.1f} s per step, this run needs about {format_duration(step_s * remaining_step_count)} '
                'on this CPU. For a result sooner, add --recipe quick --img-size 256, train sprout_quick, or add '
                '--time-budget 1h.'
            )
