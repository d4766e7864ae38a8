"""The names of the files in a training run's work dir."""

import json
from pathlib import Path
from typing import Any

from mmagri.core.errors import TrainingError

RUN_FILE = 'run.json'
SETTINGS_FILE = 'settings.json'
CONFIG_FILE = 'config.py'
LABELS_FILE = 'labels.json'
UNLABELED_FILE = 'unlabeled.json'
HISTORY_FILE = 'history.json'
LAST_FILE = 'last.pth'
BEST_FILE = 'best.pth'
MODEL_FILE = 'model.pth'
RESULTS_FILE = 'results.json'


def read_run_file(work_dir: Path, file_name: str) -> Any:
    """Parse the JSON file ``file_name`` in ``work_dir``, or raise TrainingError if it is corrupt."""
    try:
        return json.loads((work_dir / file_name).read_bytes())
    except ValueError as error:
        raise TrainingError(f'{work_dir / file_name} is corrupt ({error}). Restore it, or start a new run.') from error
