"""The training loop."""

import math
import random
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, cast

import numpy as np
import torch
from mmengine.dist import broadcast
from mmengine.runner import EpochBasedTrainLoop
from mmyolo.registry import LOOPS
from torch import nn

from mmagri.compat.message_hub import limit_scalar_history
from mmagri.core.errors import TrainingError
from mmagri.core.logging import logger
from mmagri.core.progress import track_progress
from mmagri.datasets.batch import Batch
from mmagri.engine.hooks.run_record import RunRecordHook
from mmagri.engine.runner.step import TrainStep
from mmagri.evaluation.diagnosis import TrainingEvidence, describe_small_objects, diagnose_divergence
from mmagri.structures.dataset import AnnotatedImage

_MAX_SCALAR_HISTORY = 10_000


@LOOPS.register_module(name='AgriTrainLoop')
class TrainLoop(EpochBasedTrainLoop):
    """Runs :class:`TrainStep`, and reseeds the global generators at each step so that a resume restores none.

    After each epoch and its validation, it calls ``after_whole_epoch(runner)`` on the hooks that define it.

    Args:
        runner: The runner.
        dataloader: The training loader, or its config.
        max_epochs: The number of epochs.
        val_interval: Epochs between validations. The last epoch is also validated. None disables validation.
        step: The keyword arguments of :class:`TrainStep`, except for ``model``.
    """

    def __init__(
        self, runner: Any, dataloader: Any, max_epochs: int, val_interval: int | None, step: dict[str, Any]
    ) -> None:
        super().__init__(runner, dataloader, max_epochs, val_interval=val_interval)
        self.planned_epochs, self._epoch_start_iter = max_epochs, 0
        self.step = TrainStep(runner.model, **step)

    @property
    def _images(self) -> Sequence[AnnotatedImage]:
        return self.dataloader.dataset.images

    def set_epoch(self, epoch: int) -> None:
        """Continue after ``epoch`` completed epochs."""
        self._epoch, self._iter = epoch, epoch * len(self.dataloader)

    def limit_steps(self, step_count: int) -> None:
        """End the run after ``step_count`` steps in total, or as configured if that is sooner."""
        self._max_iters = min(step_count, self.planned_epochs * len(self.dataloader))
        self._max_epochs = math.ceil(self._max_iters / len(self.dataloader))

    def run_epoch(self) -> None:
        self.runner.call_hook('before_train_epoch')
        self.step.loss_log.reset()
        self._epoch_start_iter = self.iter
        for index, data_batch in enumerate(self.dataloader):
            self.run_iter(index, data_batch)
            if self.iter >= self.max_iters:
                break
        self.check_losses()
        self.runner.call_hook('after_train_epoch')
        self._epoch += 1

    def run(self) -> nn.Module:
        self.runner.call_hook('before_train')
        if self.runner.rank == 0 and (warning := describe_small_objects(self._images, self.runner.model_info)):
            logger.warning(warning)
        if self.val_interval and self.epoch >= self.val_interval:  # a resume: hard negative mining uses this precision
            self._set_validation_precision()
        # A time budget can raise max_iters above the value that a resume has restored.
        steps = range(self.iter, self.planned_epochs * len(self.dataloader))
        progress = cast(Generator, track_progress(steps, 'Training step', lambda: self.max_iters - steps.start))
        with closing(progress) as self._progress:
            while self.epoch < self.max_epochs and not self.stop_training:
                self.step.task.train()
                self.run_epoch()
                if self.val_interval and (self.epoch % self.val_interval == 0 or self.epoch == self.max_epochs):
                    self._run_validation()
                self.runner.call_hook('after_whole_epoch')
        self.runner.call_hook('after_train')
        return self.runner.model

    def _run_validation(self) -> None:
        for buffer in self.step.task.buffers():  # each process has its own BatchNorm statistics
            broadcast(buffer)
        self._set_validation_precision()
        self.runner.val_loop.run()

    def _set_validation_precision(self) -> None:
        # The last epoch uses float32, like the deployed model. So does a float16 run, in which unconverged BatchNorm
        # statistics can overflow.
        use_bfloat16 = self.step.precision == 'bfloat16' and self.epoch < self.max_epochs
        self.runner.val_loop.precision = 'bfloat16' if use_bfloat16 else 'float32'

    def _diagnose_divergence(self, step_count: int) -> str:
        history = [row for hook in self.runner.hooks if isinstance(hook, RunRecordHook) for row in hook.history]
        lr = self.runner.cfg.optim_wrapper.optimizer.get('lr')
        training = TrainingEvidence(history, step_count, lr, self.step.precision)
        return diagnose_divergence(self._images, self.runner.model_info, training)

    @contextmanager
    def _report_divergence(self) -> Iterator[None]:
        try:
            yield
        except FloatingPointError as error:
            step_number = self._epoch_start_iter + self.step.loss_log.checked_count + 1
            status = f'The checkpoint of epoch {self.epoch} is kept' if self.epoch else 'No epoch had finished'
            raise TrainingError(
                f'Training diverged at step {step_number} (epoch {self.epoch + 1}): {error}. {status}. '
                f'Likely cause: {self._diagnose_divergence(step_number - 1)}'
            ) from error

    def check_losses(self) -> None:
        """Raise TrainingError if any step so far had a loss or a gradient that is not finite."""
        with self._report_divergence():
            self.step.loss_log.read()

    def run_iter(self, idx: int, data_batch: Batch) -> None:
        next(self._progress)
        seed = int(np.random.SeedSequence([self.runner.seed, self.iter, self.runner.rank]).generate_state(1)[0])
        for set_seed in (random.seed, np.random.seed, torch.manual_seed):
            set_seed(seed)
        self.runner.call_hook('before_train_iter', batch_idx=idx, data_batch=data_batch)
        with self._report_divergence():
            losses = self.step(data_batch, self.runner.optim_wrapper.optimizer)
        self.runner.call_hook('after_train_iter', batch_idx=idx, data_batch=data_batch, outputs=losses)
        self._iter += 1
        limit_scalar_history(self.runner.message_hub, _MAX_SCALAR_HISTORY)
