"""Evaluate a split and summarize the result, for ``mmagri train`` and ``mmagri test``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mmagri.core.logging import logger
from mmagri.evaluation.diagnosis import TrainingEvidence, diagnose_collapse
from mmagri.evaluation.matching import prepare_detections
from mmagri.evaluation.metrics import DEFAULT_SCORE_THRESHOLD, evaluate_detections
from mmagri.evaluation.predictions import write_predictions
from mmagri.io.tables import format_table
from mmagri.reports.tables import GENERATED_DATA_WARNING, build_metrics_table, describe_map_by_size, describe_threshold
from mmagri.structures.dataset import Dataset
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo
from mmagri.structures.results.evaluation import EvaluationResult, ThresholdSource


def describe_dataset(dataset: Dataset) -> str:
    """Return a log line with the source, split sizes and classes of ``dataset``."""
    split_sizes = ', '.join(f'{len(dataset.get_split(split))} {split}' for split in dataset.splits)
    line = f'Data: {dataset.source} ({split_sizes} images; classes: {", ".join(dataset.classes)}).'
    return f'{line} {GENERATED_DATA_WARNING}' if dataset.generated else line


def validate_model_for_dataset(info: ModelInfo, dataset: Dataset, split: str) -> None:
    """Check a model's classes before inference.

    Args:
        info: The model's metadata.
        dataset: The dataset.
        split: The split to evaluate.

    Raises:
        DataError: If the split has boxes of a class that the model lacks.
    """
    images = dataset.get_split(split)
    prepare_detections(images, dataset.classes, [Detections.empty(info.classes)] * len(images))


def score_and_report(
    dataset: Dataset,
    split: str,
    predictions: Sequence[Detections],
    title: str,
    output_directory: Path | None = None,
    *,
    threshold: tuple[float | None, ThresholdSource],
    info: ModelInfo | None = None,
    training: TrainingEvidence | None = None,
) -> EvaluationResult:
    """Evaluate one split and optionally write its report.

    Args:
        dataset: The dataset.
        split: The split to evaluate.
        predictions: The detections of each image in ``split``.
        title: The report's title.
        output_directory: The directory for ``predictions.json`` and the report; None writes no file.
        threshold: The score threshold of precision and recall, as for :func:`evaluate_detections`, and its source.
        info: The metadata of the model, for the diagnosis of a collapse; None for a predictions file.
        training: The run that has just produced the model, for that diagnosis and the report's training curves.
    """
    images = dataset.get_split(split)
    if info and threshold == (DEFAULT_SCORE_THRESHOLD, 'model') and info.data is None:  # such as another tool's model
        threshold = DEFAULT_SCORE_THRESHOLD, 'default'
    class_thresholds = info.class_thresholds if info and threshold[1] == 'model' else None
    evaluation = evaluate_detections(images, dataset.classes, predictions, threshold[0], class_thresholds)
    result = EvaluationResult(
        **evaluation.to_result(),
        data=dataset.source,
        split=split,
        generated=dataset.generated,
        leaked_images=dataset.count_leaked_images(images),
        problems=len(dataset.problems),
        threshold_source=threshold[1],
        tile_size=info.tile_size if info else None,
        diagnosis=diagnose_collapse(images, predictions, evaluation.mAP50, info, training) if info else None,
    )
    if result.diagnosis:
        logger.warning(result.diagnosis)
    if output_directory is not None:
        from mmagri.reports.run_report import write_run_report  # matplotlib is optional in the edge install

        write_predictions(output_directory / 'predictions.json', images, predictions)
        history = training.history if training else ()
        write_run_report(output_directory, title, dataset, result, predictions, evaluation, history)
    return result


def format_evaluation_result(result: Mapping[str, Any]) -> str:
    """Format an :class:`EvaluationResult`, or its JSON object, for the console."""
    subject = 'All images' if result['split'] == 'all' else f'The {result["split"]} split'
    lines = [
        f'{subject} of {result["data"]}:',
        format_table(*build_metrics_table(result)),
        f'{result["images"]} images. {describe_threshold(result)}',
        *describe_map_by_size(result),
    ]
    if result['generated']:
        lines.append(GENERATED_DATA_WARNING)
    if leaked_count := result['leaked_images']:
        lines.append(f'{leaked_count} of these images have a near-duplicate in train, which can inflate the metrics.')
    return '\n'.join(lines)
