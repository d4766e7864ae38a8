"""The per-epoch outputs of a run: checkpoints, a row of ``history.json`` and a log line."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.dist import master_only
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmagri.core.logging import logger
from mmagri.core.progress import format_duration
from mmagri.io.files import write_json
from mmagri.io.run_files import BEST_FILE, HISTORY_FILE, LAST_FILE


@HOOKS.register_module()
class RunRecordHook(Hook):
    """Write ``last.pth`` and ``history.json`` after every epoch.

    Args:
        keep_best: Also write the epoch with the highest validation mAP50-95 to ``best.pth``. Enable this only if the
            reported score comes from a separate test split.
    """

    priority = 'VERY_LOW'

    def __init__(self, keep_best: bool) -> None:
        self.keep_best = keep_best
        self.history: list[dict[str, float]] = []

    def before_train_epoch(self, runner: Any) -> None:
        self._start_time = time.monotonic()
        self._metrics: dict[str, float] = {}

    def before_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None) -> None:
        self._lr = float(runner.optim_wrapper.optimizer.param_groups[0]['lr'])

    def after_train_epoch(self, runner: Any) -> None:
        self._train_seconds = time.monotonic() - self._start_time

    def after_val_epoch(self, runner: Any, metrics: dict[str, float] | None = None) -> None:
        self._metrics = dict(metrics or {})

    def before_save_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        checkpoint['history'] = self.history

    def after_load_checkpoint(self, runner: Any, checkpoint: dict[str, Any]) -> None:
        self.history = checkpoint['history']

    @master_only
    def after_whole_epoch(self, runner: Any) -> None:
        """Append the epoch to the history, write the files and log the progress."""
        losses = runner.train_loop.step.loss_log.compute_means()
        durations = dict(train_seconds=self._train_seconds, seconds=time.monotonic() - self._start_time)
        previous_best = max((row.get('mAP50_95', -1) for row in self.history), default=-1)
        self.history.append(dict(epoch=runner.epoch, **losses, lr=self._lr, **durations, **self._metrics))

        work_dir, checkpoint = Path(runner.work_dir), runner.create_checkpoint()
        if self.keep_best and self._metrics and self._metrics['mAP50_95'] >= previous_best:
            replace(checkpoint, training=None).save(work_dir / BEST_FILE)
        checkpoint.save(work_dir / LAST_FILE)
        write_json(work_dir / HISTORY_FILE, self.history)

        recent_seconds = [row['seconds'] for row in self.history[-5:]]
        remaining = format_duration(sum(recent_seconds) / len(recent_seconds) * (runner.max_epochs - runner.epoch))
        scores = '  mAP50 {mAP50:.3f}  mAP50-95 {mAP50_95:.3f}'.format(**self._metrics) if self._metrics else ''
        logger.info(f'Epoch {runner.epoch}/{runner.max_epochs}  loss {losses["loss"]:.3f}{scores}  {remaining} left')
