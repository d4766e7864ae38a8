"""Evaluation."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from mmagri.core.arguments import normalize_arguments
from mmagri.core.errors import ConfigError
from mmagri.core.packages import import_optional
from mmagri.structures.results.evaluation import EvaluationResult


@normalize_arguments
def test(
    model: str | os.PathLike[str] | None = None,
    data: str | os.PathLike[str] | None = None,
    *,
    split: str | None = None,
    predictions: str | os.PathLike[str] | None = None,
    score: float | None = None,
    img_size: int | Sequence[int] | None = None,
    tile: int | str | None = 'auto',
    format: str | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    config: str | os.PathLike[str] | None = None,
    cfg_options: Mapping[str, Any] | None = None,
    out: str | os.PathLike[str] | None = None,
) -> EvaluationResult:
    """Score a model, or a file of predictions, on one split of a dataset.

    Args:
        model: A checkpoint, a work dir, an export, or ``vegetation``.
        data: A dataset directory, dataset YAML or annotation file; by default the model's training dataset.
        split: ``train``, ``val``, ``test`` or ``all``; by default test if it exists, then val, then all.
        predictions: Score these instead of a model: a file of ``mmagri predict --json``, a COCO results file, or a
            directory of YOLO text files with confidences.
        score: The score threshold of precision and recall; by default the model's own for each class. A
            predictions file has none, so it uses the best F1 outside the test split, or else 0.25.
        img_size: A checkpoint's input size in pixels; by default its training size. In Python, also (height, width).
        tile: ``auto`` for the model's own scale, ``off`` to resize each whole image to the input size, or the number
            of image pixels that correspond to the edge of a training input.
        format: The label format. Required only where a directory has two formats that disagree.
        class_map: Rename the dataset's classes, as ``OLD=NEW``. Classes with the same new name become one.
        classes: Score only these classes, named as after the renaming.
        config: The checkpoint's config. It is trusted and may build any registered module. It is checked against
            the weights, and its ``test_cfg`` is used.
        cfg_options: Overrides by dotted key, such as ``model.test_cfg.nms.iou_threshold=0.5``.
        out: A new directory for the report and the predictions.
    """
    from mmagri.apis import load_model
    from mmagri.core.packages import require_training_stack
    from mmagri.evaluation.held_out import load_evaluation_split
    from mmagri.evaluation.predictions import (
        predict_images,
        read_predictions,
        select_file_threshold,
        validate_score_threshold,
    )
    from mmagri.inference.export_format import find_export
    from mmagri.inference.vegetation import relabel_as_vegetation
    from mmagri.io.files import stage_output_directory, validate_output_directory
    from mmagri.reports.summary import score_and_report, validate_model_for_dataset
    from mmagri.structures.classes import ClassSelection

    if (model is None) == (predictions is None) or (
        model is None and (img_size or config or cfg_options or tile not in (None, 'auto'))
    ):
        raise ConfigError(
            'Pass either a model, or --predictions with --data and without --img-size, --tile or --cfg-options.'
        )
    validate_score_threshold(score)
    class_selection = ClassSelection.parse(class_map, classes)
    if out is not None:
        import_optional('matplotlib', 'The report of --out')
    output_directory = None if out is None else validate_output_directory(out)
    if model is None:
        dataset, split = load_evaluation_split(None, data, split, format, class_selection)
        title = os.fspath(predictions or '')
        detections = read_predictions(Path(title), dataset.get_split(split), dataset.classes, dataset)
        info, threshold = (
            None,
            select_file_threshold(Path(title), dataset, split) if score is None else (score, 'argument'),
        )
    else:
        if config or cfg_options:
            if find_export(Path(model)):
                raise ConfigError(
                    f'{model} is an export, whose settings are fixed. Omit the config and --cfg-options, or '
                    'pass its checkpoint.'
                )
            require_training_stack('Testing with a config or --cfg-options')
            from mmagri.engine.predictor import build_configured_predictor

            predictor = load_model(build_configured_predictor(model, config, cfg_options or {}, img_size), tile=tile)
        else:
            predictor = load_model(model, img_size, tile=tile)
        dataset, split = load_evaluation_split(predictor.info.data, data, split, format, class_selection)
        dataset = relabel_as_vegetation(dataset, predictor.info)
        validate_model_for_dataset(predictor.info, dataset, split)
        title, detections = predictor.info.name, predict_images(predictor, dataset.get_split(split))
        info = predictor.info
        threshold = (info.score_threshold, 'model') if score is None else (score, 'argument')
    with stage_output_directory(output_directory) if output_directory else nullcontext() as staging_directory:
        return score_and_report(dataset, split, detections, title, staging_directory, threshold=threshold, info=info)


test.__test__ = False  # type: ignore[attr-defined]  # keeps pytest from collecting it
