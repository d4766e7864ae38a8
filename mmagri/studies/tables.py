"""The tables of a study. Scores are in percent for display, and are fractions in JSON and CSV."""

import statistics
from dataclasses import asdict
from itertools import product
from typing import Any

from mmagri.evaluation.metrics import METRICS
from mmagri.evaluation.significance import MAP_METRICS, Difference
from mmagri.io.tables import format_table
from mmagri.reports.tables import Table
from mmagri.structures.results.studies import (
    BaselineDifference,
    ClaimOutcome,
    CrossDatasetScore,
    ScoreInterval,
    StudyFold,
    StudyMachine,
    StudyRow,
    StudySummary,
)
from mmagri.studies.fold_statistics import compute_fold_interval
from mmagri.studies.results import SPRAY_SCORES, CrossScore, ExternalSource, StoredResults, StoredRow, TrainingSetup

EXTERNAL_MARK = '†'
_COST_KEYS = ('params', 'gflops', 'size_mb', 'memory_gb', 'fps', 'seconds')
_OUTCOME_BY_VERDICT = {'better': 'supported', 'worse': 'contradicted'}
_PHRASE_BY_STORED_PHRASE = {  # a results.json of release 0.2 stores its warnings in these words
    'scored images have a near copy': 'evaluated images have a near-duplicate',
    'so the scores can be too high': 'which can inflate the metrics',
    'makes a split without copies': 'creates a split without such leakage',
}


def format_status(row: StoredRow, run_count: int) -> str:
    """Describe how many of the ``run_count`` requested runs of ``row`` have finished or failed."""
    if len(row.runs) == run_count:
        return str(run_count)
    if not row.runs:
        return 'failed' if row.failures else 'not run'
    return f'{len(row.runs)} of {run_count}' + (f', {len(row.failures)} failed' if row.failures else '')


def format_row_name(row: StoredRow) -> str:
    """Return the row's name, with ``EXTERNAL_MARK`` if the study does not train it."""
    return row.name + EXTERNAL_MARK * bool(row.external)


def list_external_notes(results: StoredResults) -> list[str]:
    """Return the footnote of ``EXTERNAL_MARK``, if a row has the mark."""
    count_by_name = {row.name: row.external.leaked_images for row in results.rows if row.external}
    known_counts = [f'{count} for {name}' for name, count in count_by_name.items() if count is not None]
    leaks = 'Leaks are unknown.'
    if known_counts:
        leaks = f'Leaked images: {", ".join(known_counts)}{"; otherwise unknown" * (None in count_by_name.values())}.'
    return [f'{EXTERNAL_MARK} Not trained by this study. {leaks}'] if count_by_name else []


def format_mean_and_sd(values: list[float]) -> str:
    """Format fractions in percent: their mean, and their standard deviation if there are several."""
    if not values:
        return '-'
    deviation = f' ± {100 * statistics.stdev(values):.1f}' if len(values) > 1 else ''
    return f'{100 * statistics.fmean(values):.1f}{deviation}'


def _get_score_titles(results: StoredResults) -> dict[str, str]:
    return METRICS | {
        key: title for key, title in SPRAY_SCORES.items() if any(row.get_values(key) for row in results.rows)
    }


def _aggregate_costs(row: StoredRow) -> dict[str, Any]:
    """Take the median over the seeds; for memory the maximum, because a resumed run may not reach its peak."""
    return {
        key: (max if key == 'memory_gb' else statistics.median_low)(values) if (values := row.get_values(key)) else None
        for key in _COST_KEYS
    }


def _compare_with_baseline(results: StoredResults, row: StoredRow, metric: str) -> Difference | None:
    return None if row.name == results.baseline else results.compute_difference(row.name, results.baseline, metric)


def _describe_outcome(gain: Difference | None) -> str:
    return _OUTCOME_BY_VERDICT.get(gain.verdict, f'open: {gain.verdict}') if gain else 'not run'


def _compute_interval(results: StoredResults, row: StoredRow, key: str) -> ScoreInterval | None:
    """Return the interval over the folds, clipped to the range of a score; None without two finished folds."""
    if not results.folds or len(values := results.list_samples(row, key)) < 2:
        return None
    _, low, high = compute_fold_interval(values, results.fold_count)
    return ScoreInterval(low=max(0.0, low or 0.0), high=min(1.0, high or 0.0))


def _format_score(results: StoredResults, row: StoredRow, key: str) -> str:
    values = results.list_samples(row, key)
    if key in MAP_METRICS and (interval := _compute_interval(results, row, key)):
        return f'{100 * statistics.fmean(values):.1f} ({100 * interval.low:.1f} to {100 * interval.high:.1f})'
    return format_mean_and_sd(values)


def build_scores_table(results: StoredResults) -> Table:
    """Return each row's mean and standard deviation over the seeds or folds. Over folds, mAP has its interval."""
    titles = _get_score_titles(results)
    return ['Model', 'Runs' if results.folds else 'Seeds', *titles.values()], [
        [
            format_row_name(row),
            format_status(row, results.count_expected_runs(row)),
            *(_format_score(results, row, key) for key in titles),
        ]
        for row in results.rows
    ]


def build_folds_table(results: StoredResults) -> Table:
    """Return each fold's image counts, and the mAP50-95 of every row on it."""
    means = [results.compute_fold_means(row, 'mAP50_95') for row in results.rows]
    return ['Fold', 'Train', 'Val', 'Test', *map(format_row_name, results.rows)], [
        [
            fold.name,
            *map(str, (fold.train_images, fold.val_images, fold.test_images)),
            *(f'{100 * values[index]:.1f}' if index in values else '-' for values in means),
        ]
        for index, fold in enumerate(results.folds or ())
    ]


def _group_cross_scores(results: StoredResults) -> dict[tuple[str, str | None], dict[str, list[CrossScore]]]:
    """Return the scores of the seeds by row name and training dataset, and then by evaluated dataset."""
    groups: dict[tuple[str, str | None], dict[str, list[CrossScore]]] = {}
    for score in results.cross.scores if results.cross else ():
        groups.setdefault((score.row, score.trained_on), {}).setdefault(score.evaluated_on, []).append(score)
    return groups


def build_cross_table(results: StoredResults) -> Table:
    """Return the mAP50-95 and mAP50 on every dataset, with one row for each study row and training dataset."""
    names = [column.name for column in results.cross.columns] if results.cross else []
    return ['Model', 'Trained on', *(f'{name} {METRICS[key]}' for name in names for key in MAP_METRICS)], [
        [
            format_row_name(results.get_row(row_name)),
            trained_on or 'unknown',
            *(
                format_mean_and_sd([getattr(score, key) for score in scores.get(name, ())])
                for name in names
                for key in MAP_METRICS
            ),
        ]
        for (row_name, trained_on), scores in _group_cross_scores(results).items()
    ]


def describe_cross_columns(results: StoredResults) -> list[str]:
    """Return one sentence on the images and classes of each dataset in the cross-dataset table."""
    return [
        f'{column.name}: {column.images} images of {"all splits" if column.split == "all" else column.split}, with the '
        f'classes {", ".join(column.classes)}.'
        + f' Not in every training dataset, and omitted: {", ".join(column.omitted_classes)}.'
        * bool(column.omitted_classes)
        + f' Excluded as near-duplicates of training images of another dataset: {column.excluded_images}.'
        for column in (results.cross.columns if results.cross else ())
    ]


def _summarize_cross_scores(results: StoredResults) -> list[CrossDatasetScore] | None:
    records = []
    columns = {column.name: column for column in results.cross.columns} if results.cross else {}
    for (row_name, trained_on), scores_by_dataset in _group_cross_scores(results).items():
        for name, scores in scores_by_dataset.items():
            fields: dict[str, Any] = {}
            for key in MAP_METRICS:
                fields |= _summarize_values(key, [getattr(score, key) for score in scores])
            column = columns[name]
            fields |= dict(images=column.images, excluded_images=column.excluded_images, classes=column.classes)
            records.append(
                CrossDatasetScore(row=row_name, trained_on=trained_on, evaluated_on=name, seeds=len(scores), **fields)
            )
    return records if results.cross else None


def _summarize_values(key: str, values: list[float]) -> dict[str, float | None]:
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return {key: statistics.fmean(values) if values else None, f'{key}_sd': deviation}


def build_differences_table(results: StoredResults) -> Table:
    """Return the difference from the baseline of each row that has a finished seed in common with it."""
    header = [
        f'Difference from {format_row_name(results.get_row(results.baseline))}',
        *(cell for key in MAP_METRICS for cell in (METRICS[key], 'Verdict')),
    ]
    return header, [
        [format_row_name(row), *(cell for gain in gains for cell in (gain.to_text(), gain.verdict))]
        for row in results.rows
        if (gains := list(filter(None, (_compare_with_baseline(results, row, key) for key in MAP_METRICS))))
    ]


def build_costs_table(results: StoredResults) -> Table:
    """Return the size, memory use and speed of each trained row that has a finished run."""
    header = ['Model', 'Parameters', 'GFLOPs', 'Size (MB)', 'Memory (GB)', 'Frames/s', 'Training (min)']
    format_specs = dict(params=',', gflops='.1f', size_mb='.1f', memory_gb='.1f', fps='.1f')
    costs_by_name = {row.name: _aggregate_costs(row) for row in results.rows if row.runs and not row.external}
    return header, [
        [
            name,
            *('-' if costs[key] is None else format(costs[key], spec) for key, spec in format_specs.items()),
            f'{costs["seconds"] / 60:.1f}',
        ]
        for name, costs in costs_by_name.items()
    ]


def build_claims_table(results: StoredResults) -> Table:
    """Return each claim with its published gain, its measured gain and its outcome."""
    rows = []
    for claim in results.claims:
        score, reference = (results.get_row(name).published.get(claim.metric) for name in (claim.row, claim.over))
        published_gain = '-' if score is None or reference is None else f'{score - reference:+.1f}'
        gain = results.compute_difference(claim.row, claim.over, claim.metric)
        rows.append(
            [
                claim.says,
                METRICS[claim.metric],
                published_gain,
                gain.to_text() if gain else '-',
                _describe_outcome(gain),
            ]
        )
    return ['Claim', 'Metric', 'Published gain', 'Measured gain', 'Outcome'], rows


def build_setup_table(results: StoredResults) -> Table:
    """Return each row's config and main training settings."""
    keys = list(TrainingSetup.model_fields)
    if not any(row.setup and row.setup.tile_size for row in results.rows):
        keys.remove('tile_size')
    rows = [
        [format_row_name(row), row.config, *(str(getattr(row.setup, key, None) or '-') for key in keys)]
        for row in results.rows
    ]
    return ['Model', 'Config', *['Size (px)', 'Epochs', 'Batch size', 'Optimizer', 'Tile (px)'][: len(keys)]], rows


def build_published_table(results: StoredResults) -> Table:
    """Return the scores that the paper reports."""
    keys = [key for key in MAP_METRICS if any(key in row.published for row in results.rows)]
    rows = [[row.name, *(str(row.published.get(key, '-')) for key in keys)] for row in results.rows if row.published]
    return ['Model', *(f'Published {METRICS[key]}' for key in keys)], rows


def describe_missing_runs(results: StoredResults) -> list[str]:
    """Return one sentence for each skipped row and each failed run."""
    return [f'{row.name} was not run: {row.skipped}' for row in results.rows if row.skipped] + [
        f'{row.name} failed with seed {seed}: {message}'
        for row in results.rows
        for seed, message in row.failures.items()
    ]


def _update_wording(warning: str) -> str:
    for stored_phrase, phrase in _PHRASE_BY_STORED_PHRASE.items():
        warning = warning.replace(stored_phrase, phrase)
    return warning


def _list_external_warnings(name: str, source: ExternalSource) -> list[str]:
    if source.leaked_images is None:
        leaks = 'Its training images are unknown, so leaks are unknown: its scores may be inflated.'
    else:
        leaks = f'It was trained on {source.leaked_images} of the evaluated images.'
    return [f'{name} was not trained by this study. {leaks}', *filter(None, [source.warning])]


def list_warnings(results: StoredResults) -> list[str]:
    """Return the warnings that must accompany the scores."""
    warnings = [_update_wording(warning) for warning in results.data.caveats]
    for column in results.cross.columns if results.cross else ():
        warnings += [f'{column.name}: {warning}' for warning in column.caveats if warning not in warnings]
    for row in results.rows:
        warnings += _list_external_warnings(row.name, row.external) if row.external else []
    setup = next(filter(None, (row.setup for row in (results.get_row(results.baseline), *results.rows))), None)
    if results.profile == 'quick' and setup:
        warnings.append(
            f'These are short runs: {setup.epochs} epochs at {setup.img_size} px. They show which model converges '
            'faster, which need not be the one that scores higher after full training.'
        )
    if results.seeds == 1 and not results.folds:
        warnings.append('With one seed, intervals cover only the variation over scenes, so the rows cannot be ranked.')
    return warnings


def _summarize_row(results: StoredResults, row: StoredRow) -> StudyRow:
    fields = _aggregate_costs(row)
    for key in _get_score_titles(results):
        fields |= _summarize_values(key, results.list_samples(row, key))
    for key in MAP_METRICS:
        gain = _compare_with_baseline(results, row, key)
        fields[f'{key}_difference'] = gain and BaselineDifference(**asdict(gain), verdict=gain.verdict)
    if results.folds:
        fields |= {f'{key}_interval': _compute_interval(results, row, key) for key in MAP_METRICS}
    if row.external:
        fields |= dict(external=row.external.kind, leaked_images=row.external.leaked_images)
    run_count = results.count_expected_runs(row)
    status = 'done' if len(row.runs) == run_count else format_status(row, run_count)
    summary = StudyRow(
        name=row.name, config=row.config, seeds=len(row.runs), status=status, failures=row.failures, **fields
    )
    summary.update(fields)  # a measured spray score has its keys in every row, even where the value is None
    return summary


def summarize_results(results: StoredResults) -> StudySummary:
    """Return the values of all tables as one record."""
    gains = [results.compute_difference(claim.row, claim.over, claim.metric) for claim in results.claims]
    return StudySummary(
        study=results.study,
        profile=results.profile,
        seeds=results.seeds,
        baseline=results.baseline,
        machine=StudyMachine(**dict(results.machine or {})),
        data=results.data.name,
        rows=[_summarize_row(results, row) for row in results.rows],
        claims=[
            ClaimOutcome(**dict(claim), outcome=_describe_outcome(gain))
            for claim, gain in zip(results.claims, gains, strict=True)
        ],
        caveats=list_warnings(results),
        folds=_summarize_folds(results),
        cross_dataset=_summarize_cross_scores(results),
    )


def _summarize_folds(results: StoredResults) -> list[StudyFold] | None:
    def get_scores(key: str, index: int) -> dict[str, float | None]:
        return {row.name: results.compute_fold_means(row, key).get(index) for row in results.rows}

    return [
        StudyFold(**dict(fold), mAP50=get_scores('mAP50', index), mAP50_95=get_scores('mAP50_95', index))
        for index, fold in enumerate(results.folds or ())
    ] or None


def build_csv_tables(results: StoredResults) -> dict[str, Table]:
    """Return the tables by file stem. Only ``costs`` varies with the machine's load."""
    score_keys = [name for key in _get_score_titles(results) for name in (key, f'{key}_sd')]
    score_rows, cost_rows = [], []
    summary, has_external_rows = summarize_results(results), any(row.external for row in results.rows)
    for row in summary.rows:
        cells = {key: row[key] for key in ('name', 'config', 'status', 'seeds', *score_keys)}
        for key in MAP_METRICS:
            gain = row[f'{key}_difference'] or {}
            cells |= {f'{key}_difference_{field}': gain.get(field) for field in ('mean', 'low', 'high', 'verdict')}
        for key, bound in product(MAP_METRICS if results.folds else (), ('low', 'high')):
            cells[f'{key}_{bound}'] = (row[f'{key}_interval'] or {}).get(bound)
        if has_external_rows:
            leak_count = 'unknown' if row.external and row.leaked_images is None else row.leaked_images
            cells |= {'external': row.external, 'leaked_images': leak_count}
        score_rows.append(cells)
        cost_rows.append({key: row[key] for key in ('name', *_COST_KEYS)})
    cross_rows = [record | {'classes': ', '.join(record.classes)} for record in summary.cross_dataset or ()]
    return {
        name: (list(rows[0]), [list(map(_format_csv_cell, row.values())) for row in rows])
        for name, rows in (('scores', score_rows), ('costs', cost_rows), ('cross_dataset', cross_rows))
        if rows
    }


def _format_csv_cell(value: Any) -> str:
    return '' if value is None else str(round(value, 5) if isinstance(value, float) else value)


def format_study_result(results: StoredResults) -> str:
    """Format the title, the tables and the warnings for the console."""
    builders = (
        build_scores_table,
        build_folds_table,
        build_differences_table,
        build_cross_table,
        build_claims_table,
        build_costs_table,
    )
    tables = [format_table(header, rows) for header, rows in (build_table(results) for build_table in builders) if rows]
    messages = '\n'.join(
        list_external_notes(results)
        + describe_cross_columns(results)
        + describe_missing_runs(results)
        + list_warnings(results)
    )
    return '\n\n'.join(filter(None, [results.title, *tables, messages]))
