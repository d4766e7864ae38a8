"""Groups of images that must stay in one split: by directory, by date, or from a file."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from mmagri.annotations.parsing.documents import LabelError
from mmagri.annotations.parsing.paths import infer_split, normalize_file_name, split_path
from mmagri.annotations.parsing.tables import read_table
from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.io.images import is_image, read_header
from mmagri.structures.dataset import AnnotatedImage

_DATE = re.compile(r'(?<![\da-f])((?:19|20)\d\d)([-_:.]?)(0[1-9]|1[0-2])\2(0[1-9]|[12]\d|3[01])(?:\d{6,9})?(?![\da-f])')
_GROUP_COLUMNS = ('group', 'scene', 'plot', 'field')
_IMAGE_COLUMNS = ('image', 'file', 'filename', 'name', 'photo')
_INTEGER = re.compile(r'(\d+)(?:[.,]0+)?')
_MAX_PATH_DEPTH = 8  # the directories that can distinguish images with one file name


def group_by_directory(images: Sequence[AnnotatedImage]) -> dict[str, str]:
    """Return the directory of each of ``images`` by name. ``train/plot1`` and ``val/plot1`` are the same group."""
    return {
        image.name: '/'.join(
            name for name in (image.origin or image.name).split('/')[:-1] if not (name.isalpha() and infer_split(name))
        )
        for image in images
    }


def group_by_date(images: Sequence[AnnotatedImage]) -> dict[str, str]:
    """Return the capture date of each of ``images`` by name, from EXIF or else from its path."""
    matches = {
        image.name: _DATE.search(read_header(image.path).capture_time) or _DATE.search(image.origin or image.name)
        for image in images
    }
    if undated_names := [name for name, match in matches.items() if not match]:
        raise DataError(
            f'{len(undated_names)} of {len(images)} images, such as {undated_names[0]}, have no date in their EXIF '
            'data or path (as 20240531 or 2024-05-31). Pass a CSV file with --groups instead.'
        )
    return {name: '-'.join(match.group(1, 3, 4)) for name, match in matches.items() if match}


GROUPINGS = {'folder': group_by_directory, 'date': group_by_date}  # the choices of --by


def read_groups(images: Sequence[AnnotatedImage], path: Path) -> dict[str, str]:
    """Return the group of each of ``images`` by name, from the CSV file ``path`` with image and group columns."""
    try:
        table = read_table(path)
    except LabelError as error:
        raise DataError(f'{path} {error}') from error
    match_images = _build_image_matcher(images)
    width = max(len(cells) for _, cells in (table.first_row, *table.rows))
    rows = [(line_number, cells + [''] * (width - len(cells))) for line_number, cells in (table.first_row, *table.rows)]
    columns = [column for column in range(width) if any(cells[column] for _, cells in rows)]
    header = dict(enumerate(table.header))

    def rank_image_column(column: int) -> tuple[int, bool]:
        """A column of row numbers also matches images that are named by number."""
        names = {name for _, cells in rows for name in match_images(cells[column])}
        return len(names), any(is_image(Path(cells[column])) for _, cells in rows) or header.get(
            column
        ) in _IMAGE_COLUMNS

    image_column = max(columns, key=rank_image_column, default=0)
    group_columns = [column for column in columns if column != image_column]
    for titles in (('group',), _GROUP_COLUMNS):
        group_columns = [column for column in group_columns if header.get(column) in titles] or group_columns
    if len(group_columns) != 1:
        raise DataError(
            f"{path} needs an image column and either one other column or one named 'group', got {table.first_row[1]}."
        )
    groups: dict[str, str] = {}
    unmatched_rows = []
    for line_number, cells in rows:
        group, names = _normalize_cell(cells[group_columns[0]]), match_images(cells[image_column])
        if names and not group:  # a spreadsheet saves merged cells this way
            raise DataError(
                f'{path} has no group for {names[0]} on line {line_number}. Fill in the cell or remove the row.'
            )
        if not names and cells[image_column] and line_number != table.first_row[0]:
            unmatched_rows.append(f'{cells[image_column]!r} on line {line_number}')
        for name in names:
            if groups.setdefault(name, group) != group:
                raise DataError(
                    f'{path} assigns {name} to both {groups[name]!r} and {group!r}. Remove one of the rows.'
                )
    if not groups:
        raise DataError(f'{path} matches none of the images. Use image names such as {images[0].name}.')
    if missing_names := [image.name for image in images if image.name not in groups]:
        message = f'{path} has no group for {len(missing_names)} images, such as {missing_names[0]}'
        if unmatched_rows:
            raise DataError(f'{message}, and {unmatched_rows[0]} matches no image. Correct or remove that row.')
        logger.warning(f'{message}; each is its own group.')
    return groups


def _normalize_cell(text: str) -> str:
    """Normalize case and spacing, and integers as a spreadsheet rewrites them: ``007`` and ``7.0`` equal ``7``."""
    text = normalize_file_name(' '.join(text.split()))
    return (match[1].lstrip('0') or '0') if (match := _INTEGER.fullmatch(text)) else text


def _build_image_matcher(images: Sequence[AnnotatedImage]) -> Callable[[str], list[str]]:
    """Return a function from a cell to the names of the ``images`` that share the longest path suffix with it."""

    def list_keys(reference: str) -> list[tuple[str, ...]]:
        *parents, file_name = map(normalize_file_name, split_path(reference) or ('',))
        stem = PurePosixPath(file_name).stem if is_image(Path(file_name)) else file_name
        spellings = file_name, stem, _normalize_cell(stem)
        starts = range(max(0, len(parents) - _MAX_PATH_DEPTH), len(parents) + 1)
        return [(str(rank), *parents[start:], spelling) for start in starts for rank, spelling in enumerate(spellings)]

    names_by_key = defaultdict(list)
    for image in images:
        for key in list_keys(image.name):
            names_by_key[key].append(image.name)
    return cache(lambda cell: next((names_by_key[key] for key in list_keys(cell) if key in names_by_key), []))
