"""The tables and messages that the console and the HTML reports share. This module does not import matplotlib."""

from collections.abc import Mapping
from typing import Any

from mmagri.evaluation.corruptions import CORRUPTIONS, SEVERITIES
from mmagri.evaluation.error_types import ERROR_TYPES
from mmagri.evaluation.metrics import AREA_RANGES, METRICS
from mmagri.evaluation.significance import Difference
from mmagri.structures.results.evaluation import AnalysisResult

type Table = tuple[list[str], list[list[Any]]]
"""A header and its rows."""

GENERATED_DATA_WARNING = 'The data is generated, so its metrics do not measure accuracy on real crops.'
_THRESHOLD_DESCRIPTIONS = {  # by ThresholdSource
    'model': "the model's own threshold, selected on its validation split",
    'argument': 'as set by --score',
    'val': 'which maximizes F1 on the val split',
    'default': 'a fixed threshold; set another with --score, or add the val split to a predictions file',
    'evaluated': 'which maximizes F1 on these same images',
}


def describe_threshold(result: Mapping[str, Any]) -> str:
    """Return the sentence that states the score threshold of an :class:`EvaluationResult`, and its source."""
    description = _THRESHOLD_DESCRIPTIONS[result['threshold_source']]
    if result.get('class_thresholds'):
        return "P and R are at the model's own threshold for each class, selected on its validation split."
    return f'P and R are at score {result["score_threshold"]:.3f}, {description}.'


def describe_map_by_size(result: Mapping[str, Any]) -> list[str]:
    """Return the sentence with the mAP by object size; none for a result that an older release stored."""
    values = [f'{size} {value:.3f}' for size in AREA_RANGES if (value := result.get(f'mAP50_95_{size}')) is not None]
    return [f'mAP50-95 by object size (limits at 32 and 96 px): {", ".join(values)}.'] if values else []


def build_metrics_table(metrics: Mapping[str, Any]) -> Table:
    """Return the rows of a :class:`DetectionMetrics`: the mean over the classes, then each class."""
    header, rows = (
        ['Class', 'Boxes', *METRICS.values()],
        [
            [name, values['labels'], *(_format_fraction(values[key]) for key in METRICS)]
            for name, values in [('all', metrics), *metrics['per_class'].items()]
        ],
    )
    if thresholds := metrics.get('class_thresholds'):
        header.append('Threshold')
        for row, threshold in zip(rows, [None, *map(thresholds.get, metrics['per_class'])], strict=True):
            row.append(_format_fraction(threshold))
    return header, rows


def _format_fraction(value: float | None) -> str:
    return '-' if value is None else f'{value:.3f}'


def build_errors_table(result: AnalysisResult) -> Table:
    """Return the metrics and error counts, with one column for each model."""
    models, titles = result.models, METRICS | {f'mAP50_95_{size}': f'mAP50-95 {size}' for size in AREA_RANGES}
    thresholds = [model.class_thresholds or dict.fromkeys(model.per_class, model.error_threshold) for model in models]
    threshold_rows = [['Threshold', *(f'{model.error_threshold:.3f}' for model in models)]]
    if any(model.class_thresholds for model in models):
        threshold_rows = [
            [f'Threshold of {name}', *(f'{item[name]:.3f}' for item in thresholds)] for name in thresholds[0]
        ]
    return ['', *(model.name for model in models)], [
        *([title, *(_format_fraction(model[key]) for model in models)] for key, title in titles.items()),
        *threshold_rows,
        ['Ground-truth boxes', *(model.labels for model in models)],
        *([title, *(model.errors[key] for model in models)] for key, (title, _) in ERROR_TYPES.items()),
    ]


def build_corruptions_table(result: AnalysisResult) -> Table:
    """Return the mAP50 at each severity, with one row for each corruption and model."""
    return ['mAP50 with', 'Model', *SEVERITIES], [
        [corruption, model.name, *(f'{metrics.mAP50:.3f}' for metrics in model.conditions[corruption].values())]
        for corruption in CORRUPTIONS
        for model in result.models
        if model.conditions
    ]


def describe_difference(result: AnalysisResult) -> list[str]:
    """Return the sentences that compare two models; none for a single model."""
    if result.difference is None:
        return []
    first_name, second_name = (model.name for model in result.models)
    values = ', '.join(f'{METRICS[key]} {Difference(**item).to_text()}' for key, item in result.difference.items())
    return [
        f'{second_name} minus {first_name}, in percentage points, with 95% intervals over scenes: {values}.',
        'This compares two sets of weights. To compare their configs over seeds, use "mmagri study".',
    ]
