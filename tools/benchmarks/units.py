"""Units: the benchmark's separately selectable runs, each with one stored JSON result."""

import json
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock
from harness import ROOT, Benchmark, Record, describe_processor

import mmagri
from mmagri.io.files import write_json


@dataclass(frozen=True)
class Unit:
    """One run.

    Attributes:
        name: A relative path that starts with the part's name.
        dataset: The key of its dataset in the suite.
        settings: What was requested. A stored result is valid only for equal settings.
        measure: Takes the unit's work directory, and returns the measurements. They must contain no path.
        resumable: Whether ``measure`` continues from the files of an interrupted call. A timed run restarts.
    """

    name: str
    dataset: str
    settings: Record
    measure: Callable[[Path], Record]
    resumable: bool = False


def _get_commit() -> str:
    if commit := os.environ.get('MMAGRI_BENCH_COMMIT'):  # for a copy of the source without its repository
        return commit

    def run_git(*arguments: str) -> str:
        return subprocess.run(['git', *arguments], cwd=ROOT, capture_output=True, text=True).stdout.strip()

    is_dirty = bool(run_git('status', '--porcelain', '--', '*.py'))  # results and tables do not count
    return (run_git('rev-parse', '--short', 'HEAD') or 'unknown') + ('-dirty' if is_dirty else '')


def _read_if_matching(path: Path, unit: Unit) -> Record | None:
    record = json.loads(path.read_text('utf-8')) if path.exists() else None
    return record if record and record['settings'] == unit.settings else None


def read_result(bench: Benchmark, unit: Unit) -> Record | None:
    """Return the stored result of ``unit`` on this processor, or None if there is none for its settings."""
    return _read_if_matching(bench.results_directory / f'{unit.name}.json', unit)


def read_local_result(bench: Benchmark, unit: Unit) -> Record | None:
    """Return the result of ``unit`` only if its work directory, with its weights, is on this machine."""
    return _read_if_matching(bench.directory / f'{unit.name}.json', unit)


def run_unit(bench: Benchmark, unit: Unit) -> Record:
    """Run ``unit`` and store its result, which replaces an earlier one."""
    directory = bench.directory / unit.name
    local_path, started_path = Path(f'{directory}.json'), Path(f'{directory}.started')
    with FileLock(f'{directory}.lock'):
        print(f'Running {unit.name}', file=sys.stderr, flush=True)
        is_resumed = unit.resumable and _read_if_matching(started_path, unit) is not None
        if not is_resumed:
            local_path.unlink(missing_ok=True)
            shutil.rmtree(directory, ignore_errors=True)
            write_json(started_path, dict(settings=unit.settings))
        directory.mkdir(parents=True, exist_ok=True)
        record = dict(
            unit=unit.name,
            dataset=unit.dataset,
            settings=unit.settings,
            processor=describe_processor(bench.gpu),
            commit=_get_commit(),
            started=datetime.now(UTC).isoformat(timespec='seconds'),
            resumed=is_resumed,
        )
        measurements = unit.measure(directory)
        versions = dict(python=platform.python_version(), mmagri=mmagri.__version__, torch=version('torch'))
        record |= measurements | dict(versions=versions | measurements.get('versions', {}))
        record = json.loads(json.dumps(record), parse_float=lambda text: float(f'{float(text):.6g}'))
        record['settings'] = unit.settings
        for path in (bench.results_directory / f'{unit.name}.json', local_path):
            write_json(path, record)
        started_path.unlink()
    return record


def read_part_results(results_root: Path, part: str) -> dict[Path, list[Record]]:
    """Return the stored results of ``part``, sorted by unit name, for each processor's directory that has any."""
    results = {
        directory: [json.loads(path.read_text('utf-8')) for path in sorted((directory / part).rglob('*.json'))]
        for directory in sorted(results_root.glob('*/'))
    }
    return {directory: records for directory, records in results.items() if records}
