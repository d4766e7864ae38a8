"""Train the weights of sprout_field_quick, and write them to configs/sprout/sprout_field.pth.

    python tools/pretrain_sprout.py DATA --work-dir DIR

DATA contains the datasets that configs/sprout/README.md credits. Only their training splits are trained on. The command
continues an interrupted call, and takes about 80 minutes on one core.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import Any

import mmagri
from mmagri.checkpoint.format import load_checkpoint
from mmagri.io.run_files import MODEL_FILE, RUN_FILE

DATASETS = 'soy_weeds', 'weed_seedlings', 'sticky_traps'
JOINT_OPTIONS = {'plan.max_steps': 2400, 'plan.min_epochs': 20, 'schedule.val_interval': 1000}
OUTPUT_PATH = Path(__file__).resolve().parents[1] / 'configs/sprout/sprout_field.pth'


def train_unless_finished(data: Path, work_dir: Path, **arguments: Any) -> None:
    """Run ``sprout_quick`` to its end in ``work_dir``, unless it has finished there."""
    if not (work_dir / MODEL_FILE).exists():
        mmagri.train('sprout_quick', data, work_dir=work_dir, resume=(work_dir / RUN_FILE).exists(), **arguments)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument('data', type=Path)
    parser.add_argument('--work-dir', type=Path, default=Path('work_dirs/sprout_field'))
    arguments = parser.parse_args()
    sources = [arguments.data / name / 'data.yaml' for name in DATASETS]
    first_run, merged, joint_run = (arguments.work_dir / name for name in (DATASETS[0], 'merged', 'joint'))
    train_unless_finished(sources[0], first_run)
    if not merged.exists():
        mmagri.merge(sources, out=merged, link=True)
    train_unless_finished(merged, joint_run, weights=first_run, cfg_options=JOINT_OPTIONS)
    checkpoint = load_checkpoint(joint_run)
    state_dict = {key: value.half() if value.ndim > 1 else value for key, value in checkpoint.state_dict.items()}
    replace(checkpoint, state_dict=state_dict).save(OUTPUT_PATH)


if __name__ == '__main__':
    main()
