"""mmagri's half of the timed loops: ``mmagri_jobs.py JOB JSON`` prints JSON last. Exports run without torch."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Any

from timing import measure_latencies_in_turns, measure_latencies_ms, wait_for_turn

import mmagri
from mmagri.io.run_files import HISTORY_FILE, read_run_file


def time_frames(models: list[str], frames: list[str], min_call_count: int) -> dict[str, Any]:
    """For each model, milliseconds on each frame."""
    return dict(ms=[measure_latencies_ms(mmagri.load_model(path), frames, min_call_count) for path in models])


def time_gpu_frames(weights: str, frames: list[str], img_size: int, score: float, turn_count: int) -> dict[str, Any]:
    """Milliseconds by turn, precision and frame. A checkpoint predicts in one precision."""
    detect = partial(mmagri.load_model(weights, img_size), score=score)
    return dict(ms=measure_latencies_in_turns([detect], frames, turn_count))


def train_model(config: str, work_dir: str, turn_epochs: list[int], **settings: Any) -> dict[str, Any]:
    """Train with mosaic and validation in every epoch, and call ``wait_for_turn`` after each of ``turn_epochs``."""
    import mmagri.compat

    # isort: split
    from mmengine.hooks import Hook
    from mmyolo.registry import HOOKS

    @HOOKS.register_module()
    class TurnHook(Hook):
        priority = 'LOWEST'  # after RunRecordHook has timed the epoch and saved the checkpoint

        def after_whole_epoch(self, runner: Any) -> None:
            if runner.epoch in turn_epochs:
                wait_for_turn()

    options = {'augment.plain_epochs': 0, 'schedule.val_interval': 1, 'custom_hooks': [dict(type='TurnHook')]}
    result = mmagri.train(config, work_dir=work_dir, cfg_options=options, **settings)
    return dict(epochs=read_run_file(Path(work_dir), HISTORY_FILE), machine=result and result.machine)


if __name__ == '__main__':
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
