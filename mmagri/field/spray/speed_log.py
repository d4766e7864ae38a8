"""Parse a CSV speed log as loggers and spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Iterator, Mapping
from itertools import islice, zip_longest
from pathlib import Path

from mmagri.annotations.parsing.documents import LabelError, read_text
from mmagri.core.errors import DataError

_MAX_LOG_BYTES = 64 << 20
_MAX_TITLE_ROW_COUNT = 50
_MAX_HEADER_CELL_LENGTH = 100
# For each column, the factor to SI units by unit. A unit is spelled in lowercase without separators: km/h is kmh.
_UNIT_FACTORS: dict[str, dict[str, float]] = {
    'time': {'s': 1, 'sec': 1, 'seconds': 1, 'ms': 0.001},
    'speed': {
        'ms': 1,
        'mps': 1,
        'kmh': 1 / 3.6,
        'kph': 1 / 3.6,
        'mph': 0.44704,
        'kn': 1852 / 3600,
        'knots': 1852 / 3600,
    },
}
_NUMBER = re.compile(r'[-+]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)([eE][-+]?[0-9]+)?')
_GROUPED_THOUSANDS = re.compile(r'[1-9][0-9]{0,2},[0-9]{3}')

type _Row = tuple[int, list[str]]


def read_speed_log(path: Path) -> tuple[list[float], list[float]]:
    """Return the strictly increasing times in seconds and the speeds in m/s that ``path`` contains.

    Raises:
        DataError: If the file is invalid or ambiguous. The message names the line.
    """
    try:
        header, rows = _find_table(read_text(path, _MAX_LOG_BYTES))
        times_s, speeds_m_s = (_parse_column(name, header, rows) for name in _UNIT_FACTORS)
        for (line_number, _), previous_s, time_s in zip(rows[1:], times_s, times_s[1:], strict=False):
            if time_s <= previous_s:
                raise ValueError(f'line {line_number}: time_s must increase, got {time_s:g} after {previous_s:g}.')
    except (LabelError, ValueError, csv.Error) as error:
        raise DataError(f'Speed log {path}: {error}') from error
    return times_s, speeds_m_s


def _iter_rows(text: str, delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(io.StringIO(text, newline=''), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            yield reader.line_num, stripped


def _find_table(text: str) -> tuple[list[str], list[_Row]]:
    """Return the header and the data rows. The header selects the delimiter, since decimal commas can outnumber it."""
    for delimiter in ',;\t|':
        title_rows = [cells for _, cells in islice(_iter_rows(text, delimiter), _MAX_TITLE_ROW_COUNT)]
        for index, names in enumerate(title_rows):
            header_rows = [names]
            if index + 1 < len(title_rows) and _is_unit_row(title_rows[index + 1]):
                header_rows.append(title_rows[index + 1])
            columns = zip_longest(*header_rows, fillvalue='')
            header = [f'{name} ({units[0]})' if any(units) else name for name, *units in columns]
            if all(any(_parse_unit(name, cell) for cell in header) for name in _UNIT_FACTORS):
                data_rows = islice(_iter_rows(text, delimiter), index + 1, None)
                return header, [row for row in data_rows if row[1] not in header_rows]
    raise ValueError(
        'no header names a time and a speed column with their units. Use time_s,speed_m_s, or units such as '
        '"time (ms)" and "speed (km/h)".'
    )


def _is_unit_row(cells: list[str]) -> bool:
    """Return whether ``cells`` is a second header row, in which loggers state the unit of each column."""
    return any(_parse_unit('time', f'time ({cell})') for cell in cells)


def _parse_unit(name: str, cell: str) -> float | None:
    """Return the factor to SI units if ``cell`` heads the column ``name`` and states one unit, else None."""
    prefix, *suffixes = (
        re.sub(r'[\W_]', '', part) for part in re.split(r'[(\[]', cell[:_MAX_HEADER_CELL_LENGTH].lower())
    )
    unit_factors: Mapping[str, float] = _UNIT_FACTORS[name]
    factors = {unit_factors.get(unit) for unit in (prefix.removeprefix(name), *suffixes) if unit}
    return factors.pop() if prefix.startswith(name) and len(factors) == 1 else None


def _parse_column(name: str, header: list[str], rows: list[_Row]) -> list[float]:
    (index, factor), *others = (
        (index, factor) for index, cell in enumerate(header) if (factor := _parse_unit(name, cell))
    )
    if others:
        raise ValueError(f'{header[index]!r} and {header[others[0][0]]!r} are both {name} columns. Remove one.')
    column_count = max(index for index, cell in enumerate(header, 1) if cell)
    values, comma_cells, has_point = [], [], False
    for line_number, cells in rows:
        if any(cells[column_count:]):
            raise ValueError(
                f'line {line_number} has more cells than the header. With decimal commas, separate cells by semicolons.'
            )
        cell = cells[index].replace('\N{MINUS SIGN}', '-') if index < len(cells) else ''
        if not _NUMBER.fullmatch(cell) or not math.isfinite(value := float(cell.replace(',', '.'))):
            raise ValueError(f'line {line_number}: {header[index]} must be a finite number, got {cell!r:.40}.')
        values.append(value * factor)
        has_point |= '.' in cell
        if ',' in cell:
            comma_cells.append((line_number, cell))
    # No speed reaches a thousand, but a time can.
    may_be_thousands = name == 'time' and all(_GROUPED_THOUSANDS.fullmatch(cell) for _, cell in comma_cells)
    if comma_cells and (has_point or may_be_thousands):
        line_number, cell = comma_cells[0]
        raise ValueError(f'line {line_number}: the comma in {cell!r:.40} is ambiguous. Use decimal points only.')
    return values
