"""A study's report as Markdown, CSV, LaTeX and HTML, with its curves and its image grid."""

from collections.abc import Sequence
from pathlib import Path

from mmagri.io.tables import format_table
from mmagri.reports.document import ReportDocument, write_text_file
from mmagri.reports.plots import plot_map_curves
from mmagri.reports.tables import Table
from mmagri.studies import tables
from mmagri.studies.latex import PREVIEW_DOCUMENT, format_latex_tables
from mmagri.studies.results import StoredResults

GRID_FILE = 'samples.jpg'
_MAX_LISTED_GROUPS = 20
_CURVE_FILES = 'curves.png', 'curves.pdf'


def describe_protocol(results: StoredResults) -> str:
    """Return one sentence with the profile, the seed count and the evaluated data."""
    if results.folds:
        data = f'the {results.data.images} images of {results.data.name}'
        seeds = f'{results.seeds} seed{"s" * (results.seeds > 1)} for each'
        return f'Profile {results.profile}, {results.fold_count} folds with {seeds}, evaluated on {data}.'
    data = 'the {images} {split} images ({scenes} scenes) of {name}'.format(**dict(results.data))
    return f'Profile {results.profile}, {results.seeds} seed{"s" * (results.seeds > 1)}, evaluated on {data}.'


def _build_document(results: StoredResults, directory: Path) -> ReportDocument:
    document = ReportDocument(results.title, directory)

    def add_section(heading: str, table: Table, explanation: str) -> None:
        if table[1]:
            document.add_heading(heading)
            document.add_table(*table)
            document.add_paragraph(explanation)

    document.add_paragraph(describe_protocol(results))
    for warning in tables.list_warnings(results):
        document.add_warning(warning)
    threshold = "each model's threshold from validation" if results.data.split == 'test' else 'the best F1'
    spread = 'the mean over the seeds ± their standard deviation'
    if results.folds:
        spread = 'the mean over the folds, ± their standard deviation or with its 95% confidence interval'
    add_section(
        'Scores',
        tables.build_scores_table(results),
        ' '.join(
            [f"In percent: {spread}. mAP is COCO's; P and R are at {threshold}.", *tables.list_external_notes(results)]
        ),
    )
    if spray := results.spray:
        target, protect = (', '.join(map(str, names or ['nothing'])) for names in (spray.target, spray.protect))
        nozzles = f'{spray.nozzles} nozzles across an image'
        document.add_paragraph(
            f"Spray scores are for {nozzles}, spraying {target} and protecting {protect}, at each model's threshold."
        )
    for message in tables.describe_missing_runs(results):
        document.add_paragraph(message)
    add_section(
        'Folds',
        tables.build_folds_table(results),
        'Image counts, and mAP50-95 in percent. Val selects the epoch and the threshold, and test is scored.',
    )
    for fold in results.folds or ():
        if 1 < len(fold.groups) <= _MAX_LISTED_GROUPS:
            document.add_paragraph(f'Groups of fold {fold.name}: {", ".join(fold.groups)}.')
    pairing = 'by fold, with a 95% confidence interval over the folds'
    if not results.folds:
        pairing = 'by seed and by scene, with a 95% confidence interval that covers both'
    add_section(
        'Differences',
        tables.build_differences_table(results),
        f'In percentage points, paired {pairing}. A row is '
        'better or worse only if its interval excludes zero. Intervals are not corrected for multiple comparisons: of '
        'twenty rows that equal the baseline, about one will appear to differ.',
    )
    add_section(
        'Training on one dataset and evaluating on another',
        tables.build_cross_table(results),
        'In percent: the mean over the seeds ± their standard deviation. Classes are matched by name.',
    )
    for sentence in tables.describe_cross_columns(results):
        document.add_paragraph(sentence)
    add_section(
        'Claims',
        tables.build_claims_table(results),
        'An open claim is not refuted: these runs cannot distinguish its gain from noise.',
    )
    if any(run.curves for run in results.runs):
        document.add_heading('Curves')
        document.add_image(
            directory / _CURVE_FILES[0], 'Validation mAP by epoch: the mean of the seeds, in a band over their range.'
        )
    hardware = '; '.join(sorted({run.hardware for run in results.runs if run.hardware}))
    add_section(
        'Costs',
        tables.build_costs_table(results),
        "GFLOPs and frames per second are at the row's input size. Size is that of the float32 checkpoint, and memory "
        'is the peak in training. Frames per second are from a decoded image to its boxes, at batch size 1 in float32. '
        f'Training times include the load of other processes. Measured on {hardware}.',
    )
    template = (
        'Training is in {precision}, with at most {micro_batch} images in a forward pass, unless a row sets its own.'
    )
    add_section(
        'Setup', tables.build_setup_table(results), template.format(**dict(results.machine)) if results.machine else ''
    )
    add_section(
        'Published scores',
        tables.build_published_table(results),
        f'On {results.published_on or "other data"}. These cannot be compared with the scores above.',
    )
    return document


def render_text_files(results: StoredResults, directory: Path) -> dict[Path, str]:
    """Return the Markdown, CSV and LaTeX files by path in ``directory``. They contain no dataset image."""
    comments = [f'% {" ".join(line.split())}' for line in (describe_protocol(results), *tables.list_warnings(results))]
    texts = {
        f'{name}.csv': format_table(*table, 'csv') + '\n' for name, table in tables.build_csv_tables(results).items()
    }
    texts['tables.tex'] = '\n\n'.join(['\n'.join(comments), *format_latex_tables(results)]) + '\n'
    texts['report.md'] = _build_document(results, directory).to_markdown()
    return {directory / name: text for name, text in texts.items()}


def write_report(results: StoredResults, directory: Path, grid_image_names: Sequence[str] = ()) -> Path:
    """Write every report file, and return the path of the HTML page.

    Args:
        results: The study's results.
        directory: The output directory.
        grid_image_names: The images shown in ``GRID_FILE``, if ``directory`` has that file.
    """
    curves = {
        row.name: row_curves
        for row in results.rows
        if (row_curves := [dict(run.curves) for run in row.runs if run.curves])
    }
    histories = {
        name: [
            [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)] for columns in runs
        ]
        for name, runs in curves.items()
    }
    for name in _CURVE_FILES:
        if histories:
            plot_map_curves(directory / name, histories)
        else:
            (directory / name).unlink(missing_ok=True)
    (directory / 'cross_dataset.csv').unlink(missing_ok=True)  # an earlier version of the study may have written it
    write_text_file(directory / 'preview.tex', PREVIEW_DOCUMENT)
    for path, text in render_text_files(results, directory).items():
        write_text_file(path, text)
    document = _build_document(results, directory)
    if grid_image_names:
        document.add_heading('Detections of each model on the same images')
        document.add_image(
            directory / GRID_FILE, f"Each row's first seed, at its own threshold: {', '.join(grid_image_names)}"
        )
    return document.save_html()
