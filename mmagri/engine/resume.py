"""Check that a resumed run is the run that its work dir recorded."""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from mmagri.config.nested_dicts import flatten_dict
from mmagri.config.schema import Settings
from mmagri.core.errors import ConfigError, TrainingError
from mmagri.engine.run_record import RunRecord, read_teacher_checksum
from mmagri.engine.work_dir import choose_work_dir
from mmagri.io.run_files import LAST_FILE, RUN_FILE

# The data and the teacher may move, since their content is compared, and the run may continue on another machine.
_UNCOMPARED_SETTINGS = ('data', 'unlabeled', 'teacher', 'default_data', 'machine')
# The machine settings that affect the weights.
_RESTORED_MACHINE_SETTINGS = ('precision', 'micro_batch')


def _flatten_settings(values: dict[str, Any]) -> dict[str, Any]:
    compared_values = {key: value for key, value in values.items() if key not in _UNCOMPARED_SETTINGS}
    return dict(flatten_dict(json.loads(json.dumps(compared_values))))  # tuples become lists, as in run.json


def resolve_resume(
    settings: Settings, work_dir: str | os.PathLike[str] | None, resume: bool
) -> tuple[str | os.PathLike[str] | None, bool]:
    """Return the work dir and whether to resume, from the arguments and the config's own keys.

    As in MMEngine, ``resume = True`` starts a new run if there is none, and ``load_from`` may name the run to continue.

    Args:
        settings: The config.
        work_dir: The ``--work-dir`` argument.
        resume: The ``--resume`` argument.
    """
    work_dir = work_dir or settings.work_dir
    if resume or not settings.resume:
        return work_dir, resume
    if (checkpoint_path := Path(settings.load_from or '')).name == LAST_FILE:
        if work_dir and Path(work_dir).resolve() != checkpoint_path.parent.resolve():
            raise ConfigError(
                f'resume=True continues the run of load_from in {checkpoint_path.parent}, but the work dir is '
                f'{work_dir}. Omit the work dir, or set resume=False to start a new run from those weights.'
            )
        return checkpoint_path.parent, True
    if work_dir is None:
        with suppress(TrainingError):
            work_dir = choose_work_dir(None, settings.name, resume=True)
    return work_dir, work_dir is not None and Path(work_dir, RUN_FILE).is_file()


def validate_resume(
    record: RunRecord, settings: Settings, data_fingerprint: str, weights: str | None, work_dir: Path
) -> None:
    """Raise TrainingError, listing every difference between the recorded run and the requested one.

    Args:
        record: The recorded run.
        settings: The requested settings.
        data_fingerprint: The fingerprint of the dataset as it is now.
        weights: The ``--weights`` argument, which may be omitted on resume.
        work_dir: The run's directory.
    """
    recorded, requested = _flatten_settings(record.settings), _flatten_settings(settings.to_dict())
    differences = [
        f'{key} was {recorded.get(key)!r} and is now {requested.get(key)!r}'
        for key in sorted(recorded.keys() | requested.keys())
        if recorded.get(key) != requested.get(key)
    ]
    if data_fingerprint != record.data_fingerprint:
        sources = [
            ' and '.join(values[key] for key in ('data', 'unlabeled') if key in values)
            for values in (settings.to_dict(), record.settings)
        ]
        differences.append(f'the images or labels in {sources[0]} differ from those that it read from {sources[1]}')
    if read_teacher_checksum(settings) != record.teacher_checksum:
        differences.append(f'--teacher is not the checkpoint that it read from {record.settings.get("teacher")}')
    if weights not in (None, record.weights):
        differences.append(f'--weights was {record.weights} and is now {weights}')
    if differences:
        raise TrainingError(
            f'The run in {work_dir} cannot be resumed: {"; ".join(differences)}. Repeat its command with --resume, '
            f'or start a new run from it with --weights {work_dir / LAST_FILE}.'
        )


def restore_machine_settings(record: RunRecord, settings: Settings) -> Settings:
    """Return ``settings`` with the precision and micro-batch size of ``record``, where they are ``auto``."""
    recorded_values = {name: record.settings['machine'][name] for name in _RESTORED_MACHINE_SETTINGS}
    return settings.replace_values(machine=settings.machine.fill_auto(recorded_values))
