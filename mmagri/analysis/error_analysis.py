"""Analyze one or two models: errors by type, heat maps, robustness to corruptions, and the difference in mAP."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.evaluation.corruptions import evaluate_corruptions
from mmagri.evaluation.diagnosis import diagnose_collapse
from mmagri.evaluation.error_types import ERROR_TYPES, classify_errors, filter_by_score
from mmagri.evaluation.held_out import load_evaluation_split, mark_leaked_images
from mmagri.evaluation.metrics import evaluate_detections
from mmagri.evaluation.predictions import get_required_long_edge, predict_images, validate_score_threshold
from mmagri.evaluation.significance import (
    MAP_METRICS,
    assign_scene_ids,
    compute_jackknife_scores,
    compute_paired_difference,
)
from mmagri.inference.predictor import Predictor
from mmagri.inference.vegetation import relabel_as_vegetation
from mmagri.io.files import find_unused_path, open_output_directory, validate_output_directory, write_json
from mmagri.io.images import read_image
from mmagri.io.tables import format_table
from mmagri.reports.analysis_report import ModelOverlays, write_analysis_report
from mmagri.reports.image_grid import GRID_COLUMN_COUNT, select_example_indices
from mmagri.reports.run_report import list_dataset_warnings
from mmagri.reports.summary import validate_model_for_dataset
from mmagri.reports.tables import build_corruptions_table, build_errors_table, describe_difference
from mmagri.structures.classes import ClassSelection
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.results.evaluation import AnalysisResult, MetricDifference, ModelAnalysis

_MAX_CORRUPTED_PIXELS = 50e6


def analyze_errors(
    models: Sequence[tuple[str, Predictor]],
    *,
    data: str | os.PathLike[str] | None = None,
    split: str | None = None,
    label_format: str | None = None,
    class_selection: ClassSelection | None = None,
    score: float | None = None,
    condition_images: int | None = 0,
    out: str | os.PathLike[str] | None = None,
) -> AnalysisResult:
    """Analyze the models, and write ``report.html`` and ``analysis.json``.

    Args:
        models: The path and predictor of one or two models.
        data: The dataset; by default the first model's training data.
        split: The split to evaluate; by default ``test``, else ``val``, else ``all``.
        label_format: The annotation format, if the directory contains several.
        class_selection: The user's ``--class-map`` and ``--classes``.
        score: The score threshold for precision, recall, errors and heat maps; by default each model's own.
        condition_images: The maximum number of images to evaluate under corruptions; None selects 100, or fewer if
            they are corrupted at full resolution and exceed 50 megapixels in total.
        out: A new output directory; by default under ``work_dirs/``.
    """
    validate_score_threshold(score)
    if condition_images and condition_images < 0:
        raise ConfigError(f'--condition-images must not be negative, got {condition_images}.')
    directory = (
        find_unused_path(Path('work_dirs', 'analysis'))
        if out is None
        else validate_output_directory(out, allow_incomplete=True)
    )
    infos = [predictor.info for _, predictor in models]
    dataset, split = load_evaluation_split(infos[0].data, data, split, label_format, class_selection)
    for info in infos[1:]:
        dataset = mark_leaked_images(dataset, split, info.data)
    dataset = relabel_as_vegetation(dataset, infos[0])
    for info in infos:
        validate_model_for_dataset(info, dataset, split)
    warnings = list_dataset_warnings(dataset, split)
    if infos[0].data != infos[-1].data and not all(info.data and info.data.train_descriptors for info in infos):
        warnings.append('The models have different training data or splits. Check that neither used these images.')
    names = [info.name for info in infos]
    if len(set(names)) < len(names):
        names = [f'{letter}: {Path(path).name}' for letter, (path, _) in zip('AB', models, strict=True)]

    images, classes, long_edge = dataset.get_split(split), dataset.classes, get_required_long_edge(*infos)
    if condition_images is None:
        pixel_count = np.mean([image.width * image.height for image in images])
        condition_images = 100 if long_edge else int(np.clip(_MAX_CORRUPTED_PIXELS / pixel_count, 4, 100))
    sample = images
    if len(images) > condition_images:
        sample = tuple(images[index] for index in select_example_indices(images, condition_images))
    analyses, overlays, predictions_by_model = [], [], []
    for name, (path, predictor) in zip(names, models, strict=True):
        logger.info(f'Running {name} on {len(images)} images')
        predictions_by_model.append(predictions := predict_images(predictor, images))
        threshold = predictor.info.score_threshold if score is None else score
        class_thresholds = predictor.info.class_thresholds if score is None else None
        evaluation = evaluate_detections(images, classes, predictions, threshold, class_thresholds)
        filtered = filter_by_score(images, classes, predictions, evaluation.thresholds)
        errors = list(map(classify_errors, images, filtered, strict=True))
        counts = [Counter(error.error_type for error in image_errors) for image_errors in errors]
        order = sorted(range(len(images)), key=lambda index: -counts[index].total())
        analyses.append(
            ModelAnalysis(
                **evaluation.to_result(),
                name=name,
                model=path,
                tile_size=predictor.info.tile_size,
                error_threshold=threshold,
                errors={error_type: sum(count[error_type] for count in counts) for error_type in ERROR_TYPES},
                errors_by_image={images[index].name: dict(counts[index]) for index in order if counts[index]},
                conditions=evaluate_corruptions(predictor, sample, classes, long_edge) if sample else None,
            )
        )
        if diagnosis := diagnose_collapse(images, predictions, analyses[-1].mAP50, predictor.info):
            warnings.append(f'{name}: {diagnosis}')
        overlays.append(ModelOverlays(name, filtered, errors, _compute_heat_maps(predictor, images, score)))

    result = AnalysisResult(
        data=dataset.source,
        split=split,
        images=len(images),
        leaked_images=dataset.count_leaked_images(images),
        tile_size=infos[0].tile_size,
        caveats=warnings,
        models=analyses,
        difference=_compare_models(analyses, predictions_by_model, images, classes) if len(models) == 2 else None,
        condition_images=len(sample) or None,
        report=str(directory / 'report.html'),
    )
    with open_output_directory(directory):
        write_analysis_report(result, overlays, images, classes, long_edge)
        write_json(directory / 'analysis.json', result)
    return result


def _compute_heat_maps(predictor: Any, images: Sequence[AnnotatedImage], score: float | None) -> dict[int, np.ndarray]:
    """Return the heat maps of example images, by index. An export has no gradients, and torch may be absent."""
    if not hasattr(predictor, 'run_network'):
        return {}
    from mmagri.analysis.heat_maps import heat_map

    long_edge, white_level = get_required_long_edge(predictor.info), predictor.info.white_level
    return {
        index: heat_map(predictor, read_image(images[index].path, long_edge, white_level), score)
        for index in select_example_indices(images, GRID_COLUMN_COUNT)
    }


def _compare_models(
    analyses: Sequence[ModelAnalysis],
    predictions_by_model: Sequence[Sequence[Detections]],
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
) -> dict[str, MetricDifference]:
    """Return the second model's mAP minus the first model's, for each of ``MAP_METRICS``."""
    scene_ids = assign_scene_ids(images)
    jackknives = [compute_jackknife_scores(images, classes, item, scene_ids) for item in predictions_by_model]
    differences = {
        key: compute_paired_difference(
            np.diff([analysis[key] for analysis in analyses]), np.diff([item[key] for item in jackknives], axis=0)
        )
        for key in MAP_METRICS
    }
    return {key: MetricDifference(**asdict(difference)) for key, difference in differences.items()}


def format_analysis_result(result: AnalysisResult) -> str:
    """Format ``result`` for the console."""
    sections = [
        format_table(*build_errors_table(result)),
        '\n'.join(describe_difference(result)),
        format_table(*build_corruptions_table(result)) if result.condition_images else '',
        '\n'.join([*result.caveats, f'Report: {result.report}']),
    ]
    return '\n\n'.join(filter(None, sections))
