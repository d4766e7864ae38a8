"""The HTML report of ``mmagri analyze``."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mmagri.evaluation.corruptions import CORRUPTIONS, SEVERITIES, read_corrupted_image
from mmagri.evaluation.error_types import ERROR_TYPES, DetectionError
from mmagri.reports.document import ReportDocument
from mmagri.reports.image_grid import GRID_COLUMN_COUNT, Thumbnail, read_thumbnails, save_grid, select_example_indices
from mmagri.reports.plots import plot_corruptions
from mmagri.reports.tables import build_corruptions_table, build_errors_table, describe_difference
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections
from mmagri.structures.results.evaluation import AnalysisResult


@dataclass(frozen=True, eq=False)
class ModelOverlays:
    """What the report draws for one model.

    Attributes:
        name: The model's name.
        predictions: The detections of each image at the error threshold.
        errors: The errors of each image, which index ``predictions``.
        heat_maps: The heat maps of example images, by image index; empty for an export.
    """

    name: str
    predictions: list[Detections]
    errors: list[list[DetectionError]]
    heat_maps: dict[int, np.ndarray]


def write_analysis_report(
    result: AnalysisResult,
    models: Sequence[ModelOverlays],
    images: Sequence[AnnotatedImage],
    classes: Sequence[str],
    long_edge: int | None,
) -> None:
    """Write the page at ``result.report``, with its plots in ``plots/`` and its images in ``pictures/``.

    Args:
        result: The analysis.
        models: The overlays of each of ``result.models``.
        images: The evaluated images.
        classes: The dataset's class names.
        long_edge: The resolution at which corruptions were applied, as in :func:`read_corrupted_image`.
    """
    title = f'Analysis of {" and ".join(model.name for model in models)}'
    document = ReportDocument(title, Path(result.report).parent)
    document.add_paragraph(f'Evaluated on the {result.images} images of the {result.split} split. Data: {result.data}')
    for warning in result.caveats:
        document.add_warning(warning)
    document.add_heading('Metrics and errors')
    document.add_table(*build_errors_table(result))
    for sentence in describe_difference(result):
        document.add_paragraph(sentence)
    document.add_paragraph('P, R, errors and heat maps use these thresholds. Each box counts in one error type.')
    _add_error_examples(document, models, images, classes)
    _add_heat_maps(document, models, images)
    if result.condition_images:
        _add_corruptions(document, result, images[select_example_indices(images, 1)[0]], long_edge)
    document.save_html()


def _add_error_examples(
    document: ReportDocument, models: Sequence[ModelOverlays], images: Sequence[AnnotatedImage], classes: Sequence[str]
) -> None:
    for error_type, (title, definition) in ERROR_TYPES.items():
        errors_by_model = [
            [[error for error in errors if error.error_type == error_type] for errors in model.errors]
            for model in models
        ]
        counts = np.sum([list(map(len, errors_by_image)) for errors_by_image in errors_by_model], axis=0)
        indices = [index for index in np.argsort(-counts, kind='stable')[:GRID_COLUMN_COUNT] if counts[index]]
        if not indices:
            continue
        thumbnails = dict(zip(indices, read_thumbnails([images[index] for index in indices]), strict=True))
        rows = [('Ground truth', [thumbnail.draw_ground_truth(classes) for thumbnail in thumbnails.values()])]
        for model, errors in zip(models, errors_by_model, strict=True):
            rows.append((model.name, [thumbnails[i].draw_errors(model.predictions[i], errors[i]) for i in indices]))
        save_grid(path := document.directory / 'pictures' / f'{error_type}.jpg', rows)
        document.add_heading(title)
        document.add_paragraph(
            f'{definition} These images have the most errors of this type. Only the boxes involved are drawn, with '
            'ground truth in white.'
        )
        document.add_image(path, ', '.join(images[index].name for index in indices))


def _add_heat_maps(document: ReportDocument, models: Sequence[ModelOverlays], images: Sequence[AnnotatedImage]) -> None:
    document.add_heading('Heat maps')
    rows = []
    for model in models:
        if model.heat_maps:
            thumbnails = read_thumbnails([images[index] for index in model.heat_maps])
            rows.append(
                (model.name, list(map(Thumbnail.draw_heat_map, thumbnails, model.heat_maps.values(), strict=True)))
            )
        else:
            document.add_paragraph(
                f'{model.name} is an export, which has no gradients. Analyze its checkpoint for heat maps.'
            )
    if rows:
        save_grid(path := document.directory / 'pictures' / 'heat_maps.jpg', rows)
        document.add_image(path, 'Grad-CAM of the detection scores, from blue (0) to red (1). Ground truth is white.')


def _add_corruptions(
    document: ReportDocument, result: AnalysisResult, example: AnnotatedImage, long_edge: int | None
) -> None:
    document.add_heading('Robustness to corruptions')
    document.add_paragraph(
        f'Simulated on {result.condition_images} of the images. This measures sensitivity and does not replace a '
        'field trial.'
    )
    document.add_table(*build_corruptions_table(result))
    plot_corruptions(path := document.directory / 'plots' / 'conditions.png', result.models)
    document.add_image(path, 'mAP50 by severity.')
    letterbox = read_thumbnails([example])[0].letterbox
    rows = [
        (
            f'{corruption}: {", ".join(SEVERITIES)}',
            [
                letterbox.apply(read_corrupted_image(example, long_edge, corruption, severity))
                for severity in SEVERITIES
            ],
        )
        for corruption in CORRUPTIONS
    ]
    save_grid(path := document.directory / 'pictures' / 'conditions.jpg', rows)
    document.add_image(path, f'{example.name} with each corruption and severity.')
