"""``first_step.py FILE ARGUMENT...`` runs an mmagri command, and writes its first optimizer step's time to FILE."""

import sys
import time
from pathlib import Path

from mmagri.cli import run_and_exit

if __name__ == '__main__':
    from torch.optim.optimizer import register_optimizer_step_post_hook  # after mmagri has configured OpenMP

    timestamp_file = Path(sys.argv.pop(1))

    def record_first_step(*_: object) -> None:
        if not timestamp_file.exists():
            timestamp_file.write_text(str(time.time()))

    register_optimizer_step_post_hook(record_first_step)
    run_and_exit()
