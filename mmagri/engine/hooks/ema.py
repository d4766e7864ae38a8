"""The exponential moving average (EMA) of the weights, which is what is validated and deployed."""

from typing import Any

import torch
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS
from torch import Tensor, nn


@HOOKS.register_module(name='AveragedWeightsHook')
class EMAHook(Hook):
    """Maintain the EMA of the task's deployed model, and warm up the momentum of BatchNorm's own averages.

    After ``t`` steps the decay is ``t / (t + 9)``, which averages about the last tenth of a run of any length.

    BatchNorm's momentum is at least ``3 / (t + 3)``. For a layer with loaded statistics it rises to that curve from the
    layer's own value, so that one batch does not replace them and a short run still adapts them to new images.

    Args:
        decay: The upper bound of the decay. Zero disables the average.
    """

    def __init__(self, decay: float) -> None:
        self.max_decay = decay
        self.ema_state: dict[str, Tensor] = {}
        self._float_keys: list[str] = []
        self._is_swapped = False
        self._loaded_norm_names: list[str] | None = None

    def before_train(self, runner: Any) -> None:
        self._source_state = runner.task.get_deployed_model().state_dict()
        initial_state = self.ema_state or self._source_state  # a resume has loaded ema_state
        self.ema_state = {
            key: torch.empty_like(value).copy_(initial_state[key]) for key, value in self._source_state.items()
        }
        self._float_keys = [key for key, value in self._source_state.items() if value.is_floating_point()]
        norms = {name: module for name, module in runner.task.named_modules() if isinstance(module, nn.BatchNorm2d)}
        if self._loaded_norm_names is None:  # a resume has restored them
            self._loaded_norm_names = [
                name for name, norm in norms.items() if norm.running_var is not None and norm.running_var.ne(1).any()
            ]
        self._batch_norms = [(norm, norm.momentum, name in self._loaded_norm_names) for name, norm in norms.items()]

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        # At YOLO's momentum of 0.03, the initial running variance of 1 dominates for about 200 steps, during which
        # the model detects nothing in eval mode.
        for batch_norm, momentum, is_loaded in self._batch_norms:
            if momentum:
                max_momentum = momentum * (runner.iter + 1) if is_loaded else 1
                batch_norm.momentum = max(momentum, min(max_momentum, 3 / (runner.iter + 3)))

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        decay = min(self.max_decay, runner.iter / (runner.iter + 9))
        sources = [self._source_state[key] for key in self._float_keys]
        torch._foreach_lerp_([self.ema_state[key] for key in self._float_keys], sources, 1 - decay)

    def swap_weights(self, runner: Any) -> None:
        """Exchange the weights of ``runner.model`` with the EMA. Before training this has no effect."""
        model_state, self._is_swapped = runner.model.state_dict(), not self._is_swapped
        for key in self._float_keys:
            model_value = model_state[key].clone()
            model_state[key].copy_(self.ema_state[key])
            self.ema_state[key].copy_(model_value)

    before_val = after_val = before_test = after_test = swap_weights

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        if self.max_decay and not self._is_swapped:  # a hook may save during validation
            checkpoint['state_dict'] = self.ema_state
        checkpoint['loaded_norm_names'] = self._loaded_norm_names

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.ema_state = checkpoint['state_dict']
        self._loaded_norm_names = checkpoint.get('loaded_norm_names', [])
