"""The learning rate schedule."""

import math
from typing import Any

from mmengine.hooks import Hook
from mmyolo.registry import HOOKS


@HOOKS.register_module()
class WarmupDecayHook(Hook):
    """Set the learning rate as a function of the step index, so that a resume has no state to restore.

    Args:
        warmup_steps: The number of steps over which the rate rises linearly from zero.
        decay: ``linear``, ``cosine`` or ``constant``.
        final_lr_ratio: The rate of the last step, as a fraction of the optimizer's ``lr``.
    """

    priority = 'HIGHEST'

    def __init__(self, warmup_steps: int, decay: str, final_lr_ratio: float) -> None:
        self.warmup_steps, self.decay, self.final_lr_ratio = warmup_steps, decay, final_lr_ratio

    def compute_lr_factor(self, step: int, step_count: int) -> float:
        """Return the factor on the optimizer's ``lr`` at the zero-based ``step`` of ``step_count`` steps."""
        progress = step / max(1, step_count - 1)
        decay = {'linear': 1 - progress, 'cosine': (1 + math.cos(math.pi * progress)) / 2, 'constant': 1}[self.decay]
        warmup_steps = min(self.warmup_steps, math.ceil(step_count / 5))  # a time budget shortens the run
        return min(1, (step + 1) / (warmup_steps + 1)) * (self.final_lr_ratio + (1 - self.final_lr_ratio) * decay)

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        optimizer = runner.optim_wrapper.optimizer
        lr = optimizer.defaults['lr'] * self.compute_lr_factor(runner.iter, runner.max_iters)
        for group in optimizer.param_groups:
            group['lr'] = lr * group['lr_mult']
