"""Recognize the output directory of ``mmagri predict``, whose ``pictures`` have the predicted boxes drawn on them."""

import os
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from mmagri.annotations.parsing.documents import LabelError, read_lines

OVERLAY_DIRECTORY = 'pictures'
_RESULT_FILES = frozenset({'predictions.json', 'predictions.csv'})
_YOLO_ENTRIES = frozenset({'labels', 'classes.txt'})
_PREDICTED_ROW = re.compile(r'\d+( \d\.\d{6}){4}')
_SAMPLE_FILE_COUNT = 20


def is_prediction_directory(directory: str | Path) -> bool:
    """Return whether ``directory`` has a result file of ``mmagri predict``, and nothing that it did not write."""
    return _has_result_file(directory) and _list_names(directory) <= {OVERLAY_DIRECTORY, *_RESULT_FILES, *_YOLO_ENTRIES}


def is_in_overlay_directory(directory: Path) -> bool:
    """Return whether ``directory`` is, or is below, the ``pictures`` of ``mmagri predict``."""
    return OVERLAY_DIRECTORY in directory.parts and any(
        path.name == OVERLAY_DIRECTORY and (_has_result_file(path.parent) or _has_predicted_rows(path.parent))
        for path in (directory, *directory.parents)
    )


def _has_result_file(directory: str | Path) -> bool:
    return any(os.path.isfile(f'{directory}/{name}') for name in _RESULT_FILES)


def _list_names(directory: str | Path) -> set[str]:
    return {name for name in os.listdir(directory) if not name.startswith('.')}


def _has_predicted_rows(directory: Path) -> bool:
    """Recognize ``--save pictures labels``, which has no result file, by its file names and number format."""
    if not _list_names(directory) >= _YOLO_ENTRIES or (directory / 'labels/classes.txt').exists():
        return False
    paths = list(islice((directory / OVERLAY_DIRECTORY).rglob('*.jpg'), _SAMPLE_FILE_COUNT))
    with suppress(LabelError):  # an image without a label file
        return bool(paths) and all(
            _PREDICTED_ROW.fullmatch(line)
            for path in paths
            for line in read_lines(
                directory / 'labels' / path.relative_to(directory / OVERLAY_DIRECTORY).with_suffix('.txt')
            )
        )
    return False
