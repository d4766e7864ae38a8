"""The runner of every model family."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from mmengine.dist import master_only
from mmengine.hooks import EMAHook as StockEMAHook
from mmengine.hooks import LoggerHook, ParamSchedulerHook
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import OptimWrapper
from mmyolo.registry import RUNNERS
from torch import Tensor, nn

from mmagri.checkpoint.format import Checkpoint, load_checkpoint, load_data_source
from mmagri.checkpoint.weight_transfer import load_weights
from mmagri.compat.config_text import format_config
from mmagri.compat.runner import IsolatedRunner
from mmagri.core.arguments import normalize_value
from mmagri.core.errors import TrainingError
from mmagri.engine.hooks.ema import EMAHook
from mmagri.engine.hooks.lr_schedule import WarmupDecayHook
from mmagri.engine.optimizers.constructor import build_task_optimizer
from mmagri.engine.tasks import DistillationTask, TrainingTask
from mmagri.evaluation.held_out import build_data_source
from mmagri.io.files import write_atomically
from mmagri.io.run_files import CONFIG_FILE, LAST_FILE
from mmagri.structures.model_info import DataSource, ModelInfo


def _validate_hook_state(value: Any, key: str) -> None:
    """Raise TrainingError unless ``torch.load(weights_only=True)`` can restore ``value``."""
    if isinstance(value, dict | list | tuple) and type(value).__module__ in ('builtins', 'collections'):
        for item in value.items() if isinstance(value, dict) else value:
            _validate_hook_state(item, key)
    elif not (value is None or isinstance(value, Tensor) or type(value) in (bool, int, float, str)):
        raise TrainingError(
            f'A hook stored a value of type {type(value).__name__} in checkpoint[{key!r}], which could not be resumed. '
            'In before_save_checkpoint, store only tensors, None, bool, int, float, str, list, tuple and dict.'
        )


@RUNNERS.register_module(name='AgriRunner')
class TaskRunner(IsolatedRunner):
    """Trains a :class:`TrainingTask` on any device, with pickle-free checkpoints and exact resumes.

    ``model`` is always the unwrapped detector. The training step wraps the task for distributed training.
    """

    _has_loaded: bool
    _inherited_data: DataSource | None = None  # of the initial weights or the resumed checkpoint

    @property
    def task(self) -> TrainingTask:
        """The training task."""
        return self.train_loop.step.task

    @cached_property
    def model_info(self) -> ModelInfo:
        """The model's metadata from the config, without the training data and the score threshold."""
        return ModelInfo.from_dict(self.cfg.model_info.to_dict())

    @cached_property
    def data_source(self) -> DataSource:
        """The training data, including the images that trained the initial weights or the teacher."""
        teacher_data = self.task.teacher_info.data if isinstance(self.task, DistillationTask) else None
        return build_data_source(self.train_dataloader.dataset.annotations, self._inherited_data, teacher_data)

    def dump_config(self) -> None:
        """Write the expanded config to the work dir's ``config.py``."""
        if self.rank == 0:
            with write_atomically(Path(self.work_dir, CONFIG_FILE)) as temporary_path:
                temporary_path.write_text(format_config(self.cfg), encoding='utf-8')

    def wrap_model(self, model_wrapper_cfg: Any, model: nn.Module) -> nn.Module:
        """Move ``model`` to the config's ``device``, in the ``channels_last`` layout."""
        return revert_sync_batchnorm(model).to(torch.device(self.cfg.device)).to(memory_format=torch.channels_last)

    def build_optim_wrapper(self, optim_wrapper: Any) -> OptimWrapper:
        """Build the optimizer over the whole task, and not only over its detector."""
        return build_task_optimizer(self.task, optim_wrapper) if isinstance(optim_wrapper, dict) else optim_wrapper

    def build_param_scheduler(self, scheduler: Any) -> Any:
        """Build the schedulers, without their warning that the wrapper has not stepped: the step bypasses it."""
        schedulers = super().build_param_scheduler(scheduler)
        self.optim_wrapper._global_step = 0
        return schedulers

    def register_hooks(self, default_hooks: Any = None, custom_hooks: Any = None) -> None:
        """Register the hooks. A custom schedule, EMA or logger replaces the default one."""
        super().register_hooks(default_hooks)
        defaults = list(self.hooks)
        self.register_custom_hooks(custom_hooks or [])
        for custom_hook in [hook for hook in self.hooks if hook not in defaults]:
            if type(custom_hook).__name__ == 'CheckInvalidLossHook':  # it takes tensors, and the step does its check
                self.hooks.remove(custom_hook)
            for hook in defaults:
                if isinstance(custom_hook, StockEMAHook) and isinstance(hook, EMAHook):
                    hook.max_decay = 0  # it still warms up BatchNorm's momentum
                for custom_type, default_type in (ParamSchedulerHook, WarmupDecayHook), (LoggerHook, LoggerHook):
                    if isinstance(custom_hook, custom_type) and isinstance(hook, default_type) and hook in self.hooks:
                        self.hooks.remove(hook)

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *args: Any, meta: Any = None, **kwargs: Any) -> None:
        """Write the deployed weights in mmagri's format. MMEngine's ``CheckpointHook`` calls this."""
        epoch = (meta or {}).get('epoch', self.epoch + 1)
        replace(self.create_checkpoint(), epoch=epoch, training=None).save(Path(out_dir, filename))

    def create_checkpoint(self) -> Checkpoint:
        """Return the state after a completed epoch, including what hooks add in ``before_save_checkpoint``."""
        self.train_loop.check_losses()  # a hook may save between two of the step's own checks
        state: dict[str, Any] = dict(
            state_dict=dict(self.task.get_deployed_model().state_dict()),
            meta=dict(epoch=self.epoch, iter=self.iter),
            weights=dict(self.model.state_dict()),
            task={key: value for key, value in self.task.state_dict().items() if not key.startswith('model.')},
            optimizer=self.optim_wrapper.optimizer.state_dict(),
            scaler=self.train_loop.step.scaler.state_dict(),
        )
        # Stock hooks and schedulers compute NumPy scalars, which the safe loader does not restore.
        state['optimizer']['param_groups'] = normalize_value(state['optimizer']['param_groups'])
        if self.param_schedulers:
            state['param_schedulers'] = [
                normalize_value({key: value for key, value in scheduler.state_dict().items() if not callable(value)})
                for scheduler in self.param_schedulers
            ]
        self.call_hook('before_save_checkpoint', checkpoint=state)
        for key in state.keys() - {'state_dict', 'weights', 'task', 'optimizer', 'scaler'}:
            _validate_hook_state(state[key], key)
        state_dict = state.pop('state_dict')
        info = self._create_model_info(state.get('history', []))
        return Checkpoint(info, self.cfg.model.to_dict(), state_dict, self.epoch, state)

    def _create_model_info(self, history: list[dict[str, float]]) -> ModelInfo:
        validation_map50 = next((row['mAP50'] for row in reversed(history) if 'mAP50' in row), None)
        info = replace(self.model_info, data=self.data_source, validation_map50=validation_map50)
        thresholds = [row['score_threshold'] for row in history if row.get('recall')]
        return replace(info, score_threshold=thresholds[-1]) if thresholds else info

    def load_or_resume(self) -> None:
        """Resume training from ``last.pth``, or load only weights. Calls after the first have no effect."""
        if self._has_loaded:
            return
        last_path = Path(self.work_dir, LAST_FILE)
        if self._resume and isinstance(self.optim_wrapper, OptimWrapper):  # val() and test() build no optimizer
            self._restore_checkpoint(load_checkpoint(last_path))
        elif self._load_from or self._resume:
            weights_path = self._load_from or str(last_path)
            load_weights(self.model, self.cfg.model.to_dict(), self.cfg.model_info.classes, weights_path)
            self._inherited_data = load_data_source(weights_path)
        self._has_loaded = True

    def _restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.train_loop.set_epoch(checkpoint.epoch)
        self._inherited_data = checkpoint.info.data
        # Release 0.2.0 stored neither task nor meta.
        state: dict[str, Any] = dict(
            task={}, meta=dict(epoch=self.epoch, iter=self.iter), state_dict=checkpoint.state_dict
        )
        state |= checkpoint.training or {}
        self.task.load_state_dict({f'model.{key}': value for key, value in state['weights'].items()} | state['task'])
        self.optim_wrapper.optimizer.load_state_dict(state['optimizer'])
        for scheduler, scheduler_state in zip(
            self.param_schedulers or (), state.get('param_schedulers', ()), strict=True
        ):
            scheduler.load_state_dict(scheduler_state)
        if state['scaler']:  # empty unless the precision was float16
            self.train_loop.step.scaler.load_state_dict(state['scaler'])
        self.call_hook('after_load_checkpoint', checkpoint=state)
