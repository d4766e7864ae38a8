"""Format tables as text, Markdown, CSV or LaTeX, with cell content escaped."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Sequence

TABLE_FORMATS = ('text', 'markdown', 'csv', 'latex')
_NUMBER = re.compile(r'[-+]?[\d,]*\.?\d+(e[-+]?\d+)?%?')
_GREEK_NAMES = {  # LaTeX has no command for a letter that looks like a Latin one
    letter: unicodedata.name(letter).split()[-1].replace('LAMDA', 'LAMBDA')
    for letter in 'αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ'
}
_LATEX = str.maketrans(
    {symbol: f'\\{symbol}' for symbol in '&%$#_{}'}
    | {'\\': r'\textbackslash{}', '~': r'\textasciitilde{}', '^': r'\textasciicircum{}', '±': r'$\pm$'}
    | {'<': r'\textless{}', '>': r'\textgreater{}', '|': r'\textbar{}'}
    | {'†': r'\dag{}', '≤': r'$\le$', '≥': r'$\ge$', '≈': r'$\approx$', '\N{MINUS SIGN}': '$-$'}
    | {letter: f'$\\{name.title() if letter.isupper() else name.lower()}$' for letter, name in _GREEK_NAMES.items()}
)


def escape_csv_cell(value: object) -> str:
    """Return ``value`` as text that a spreadsheet does not evaluate as a formula."""
    text = str(value)
    is_formula = text.lstrip().startswith(('=', '+', '-', '@')) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def escape_markdown(text: str) -> str:
    """Escape Markdown syntax in ``text``, and join its lines."""
    return re.sub(r'([\\`*\[\]<>|&~$]|\b_|_\b)', r'\\\1', ' '.join(text.splitlines()))


def find_numeric_columns(cells: Sequence[Sequence[str]]) -> list[bool]:
    """Return, for each column of ``cells``, whether every row after the header is numeric or empty."""
    return [all(_NUMBER.match(cell) or cell in ('', '-') for cell in column[1:]) for column in zip(*cells, strict=True)]


def format_latex_table(
    cells: Sequence[Sequence[str]], bold_cells: Collection[tuple[int, int]] = (), notes: Sequence[str] = ()
) -> str:
    """Format a ``tabular`` environment with the rules of the booktabs package.

    Args:
        cells: The header, then the rows.
        bold_cells: The (row, column) indices in ``cells`` to set in bold.
        notes: Lines to print below the table.
    """
    numeric_columns, lines = find_numeric_columns(cells), []
    for row_index, row in enumerate(cells):
        texts = []
        for column_index, cell in enumerate(row):
            text = ' '.join(cell.splitlines()).translate(_LATEX)
            text = re.sub(r'(?<![\w.])-(?=\d)', '$-$', text) if numeric_columns[column_index] else text
            texts.append(rf'\textbf{{{text}}}' if (row_index, column_index) in bold_cells else text)
        line = ' & '.join(texts) + r' \\'
        lines.append(f'{{}}{line}' if line.lstrip().startswith(('[', '*')) else line)  # not a command's argument
    begin = r'\begin{tabular}{' + ''.join('r' if is_numeric else 'l' for is_numeric in numeric_columns) + '}'
    note_lines = [
        rf'\multicolumn{{{len(cells[0])}}}{{l}}{{\footnotesize {note.translate(_LATEX)}}} \\' for note in notes
    ]
    return '\n'.join(
        [begin, r'\toprule', lines[0], r'\midrule', *lines[1:], r'\bottomrule', *note_lines, r'\end{tabular}']
    )


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]], style: str = 'text') -> str:
    """Format a table. Numeric columns are right-aligned.

    Args:
        header: The column names.
        rows: The cells, which are converted with ``str``.
        style: One of ``TABLE_FORMATS``.
    """
    cells = [[' '.join(str(cell).splitlines()) for cell in row] for row in (header, *rows)]
    if style == 'csv':
        buffer = io.StringIO()
        csv.writer(buffer, lineterminator='\n').writerows([escape_csv_cell(cell) for cell in row] for row in cells)
        return buffer.getvalue().rstrip('\n')
    if style == 'latex':
        return format_latex_table(cells)
    numeric_columns = find_numeric_columns(cells)
    if style == 'markdown':
        cells = [[escape_markdown(cell) for cell in row] for row in cells]
        cells.insert(1, ['---:' if is_numeric else '---' for is_numeric in numeric_columns])
        return '\n'.join(f'| {" | ".join(row)} |' for row in cells)
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return '\n'.join(
        '  '.join(
            cell.rjust(width) if is_numeric else cell.ljust(width)
            for cell, width, is_numeric in zip(row, widths, numeric_columns, strict=True)
        ).rstrip()
        for row in cells
    )
