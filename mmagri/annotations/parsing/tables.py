"""Read CSV files as spreadsheets save them: any common delimiter, title rows above the header, empty rows."""

import csv
import io
import re
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from mmagri.annotations.parsing.documents import MAX_FILE_BYTES, LabelError, read_text
from mmagri.io.images import is_image

_DELIMITERS = '\t;,|'  # in order of priority: a comma may be a decimal separator
_SAMPLE_ROW_COUNT, _SAMPLE_LENGTH = 12, 1 << 20
_FIELD_LIMIT_LOCK = threading.Lock()


@dataclass(frozen=True)
class Table:
    """A parsed CSV file.

    Attributes:
        first_row: Line number and cells of the first row below any title. It may be a header or data.
        rows: Line number and cells of each later non-empty row.
        delimiter: The cell delimiter.
    """

    first_row: tuple[int, list[str]]
    rows: list[tuple[int, list[str]]]
    delimiter: str

    @property
    def header(self) -> list[str]:
        """The cells of ``first_row``, reduced to lowercase letters and digits, without a bracketed unit."""
        return [re.sub(r'\(.*\)|\[.*\]|[\W_]', '', cell).lower() for cell in self.first_row[1]]


def read_table(path: Path) -> Table:
    """Read the CSV file ``path``. The table starts at the first row with over 60% of the maximum cell count."""
    text = read_text(path)
    try:
        with _raise_field_limit():
            delimiter = max(_DELIMITERS, key=lambda candidate: _count_aligned_rows(text[:_SAMPLE_LENGTH], candidate))
            reader = _create_reader(text, delimiter)
            rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader if _count_cells(cells)]
    except csv.Error as error:
        raise LabelError(f'is not valid CSV ({error}). Correct it.') from error
    if not rows:
        return Table((1, []), [], delimiter)
    min_count = 0.6 * max(_count_cells(cells) for _, cells in rows[:_SAMPLE_ROW_COUNT])
    # In a table without a header, a row with only an image name is a background image, not a title.
    start = next(
        index for index, (_, cells) in enumerate(rows) if _count_cells(cells) > min_count or is_image(Path(cells[0]))
    )
    return Table(rows[start], [row for row in rows[start + 1 :] if row[1] != rows[start][1]], delimiter)


@contextmanager
def _raise_field_limit() -> Iterator[None]:
    """Allow a cell to hold all the shapes of an image. The limit is process-wide, so it is restored."""
    with _FIELD_LIMIT_LOCK:
        previous_limit = csv.field_size_limit(MAX_FILE_BYTES)
        try:
            yield
        finally:
            csv.field_size_limit(previous_limit)


def _count_aligned_rows(text: str, delimiter: str) -> int:
    """Count the first rows that ``delimiter`` divides into the most common number of cells, if that is above one."""
    counts = Counter[int]()
    with suppress(csv.Error):
        rows = islice(filter(_count_cells, _create_reader(text, delimiter)), _SAMPLE_ROW_COUNT)
        counts.update(len(cells) for cells in rows if len(cells) > 1)
    return max(counts.values(), default=0)


def _create_reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=''), delimiter=delimiter, skipinitialspace=True)


def _count_cells(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
