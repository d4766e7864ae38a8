"""A study's tables in LaTeX, with booktabs rules and the best value of each column in bold."""

from collections.abc import Callable, Collection, Iterable, Mapping

from mmagri.evaluation.metrics import METRICS
from mmagri.io.tables import format_latex_table
from mmagri.reports.tables import Table
from mmagri.studies import tables
from mmagri.studies.results import SPRAY_SCORES, StoredResults

type _Selector = Callable[[Iterable[float]], float]

PREVIEW_DOCUMENT = r"""\documentclass{article}
\usepackage[landscape, margin=15mm]{geometry}
\usepackage{booktabs}
\setlength{\parindent}{0pt}
\setlength{\parskip}{2em}
\begin{document}
\input{tables}
\end{document}
"""
_SELECTOR_BY_TITLE: dict[str, _Selector] = {
    **dict.fromkeys([*METRICS.values(), SPRAY_SCORES['coverage'], 'Frames/s'], max),
    **dict.fromkeys([SPRAY_SCORES['area_sprayed'], SPRAY_SCORES['protected_hit']], min),
    **dict.fromkeys(['Parameters', 'GFLOPs', 'Size (MB)', 'Memory (GB)', 'Training (min)'], min),
}


def _find_best_cells(cells: Mapping[tuple[int, int], str], select_best: _Selector) -> set[tuple[int, int]]:
    """Compare the leading numbers as they are printed, so that equal cells are all bold. A single value is not."""
    values = {index: float(cell.split()[0].replace(',', '')) for index, cell in cells.items() if cell != '-'}
    best_value = select_best(values.values()) if len(values) > 1 else None
    return {index for index, value in values.items() if value == best_value}


def _find_best_in_columns(
    table: Table, selectors: Mapping[int, _Selector], excluded_rows: Collection[int] = ()
) -> set[tuple[int, int]]:
    """Return (row, column) indices, in which the header is row 0."""
    rows = {index: row for index, row in enumerate(table[1], 1) if index not in excluded_rows}
    return {
        cell
        for column, select_best in selectors.items()
        for cell in _find_best_cells({(index, column): row[column] for index, row in rows.items()}, select_best)
    }


def _get_selectors(table: Table) -> dict[int, _Selector]:
    return {column: _SELECTOR_BY_TITLE[title] for column, title in enumerate(table[0]) if title in _SELECTOR_BY_TITLE}


def format_latex_tables(results: StoredResults) -> list[str]:
    """Return one ``tabular`` environment for each table of ``results`` that has rows."""
    scores, costs = tables.build_scores_table(results), tables.build_costs_table(results)
    folds, cross = tables.build_folds_table(results), tables.build_cross_table(results)
    # The mean of a row that lacks a fold is over other images.
    partial_rows = [
        index
        for index, row in enumerate(results.rows, 1)
        if results.folds and len(results.compute_fold_means(row, 'mAP50')) < results.fold_count
    ]
    score_columns = range(len(folds[0]) - len(results.rows), len(folds[0]))
    best_in_folds = {
        cell
        for index, row in enumerate(folds[1], 1)
        for cell in _find_best_cells({(index, column): row[column] for column in score_columns}, max)
    }
    bold_cells_by_table = [
        ('Scores', scores, _find_best_in_columns(scores, _get_selectors(scores), partial_rows)),
        ('mAP50-95 on each fold', folds, best_in_folds),
        ('Differences', tables.build_differences_table(results), set()),
        ('Across datasets', cross, _find_best_in_columns(cross, dict.fromkeys(range(2, len(cross[0])), max))),
        ('Costs', costs, _find_best_in_columns(costs, _get_selectors(costs))),
    ]
    tabulars = []
    for title, (header, rows), bold_cells in bold_cells_by_table:
        has_mark = any(cell.endswith(tables.EXTERNAL_MARK) for row in (header, *rows) for cell in row)
        notes = tables.list_external_notes(results) if has_mark else []
        tabulars += [f'% {title}\n{format_latex_table([header, *rows], bold_cells, notes)}'] if rows else []
    return tabulars
