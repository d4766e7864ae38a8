"""The HTML report of a training run or of ``mmagri test --out``."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

from mmagri.evaluation.error_types import compute_confusion_matrix, filter_by_score
from mmagri.evaluation.metrics import Evaluation
from mmagri.reports.document import ReportDocument
from mmagri.reports.image_grid import GRID_COLUMN_COUNT, save_comparison, select_example_indices
from mmagri.reports.plots import History, plot_confusion_matrix, plot_precision_recall, plot_training
from mmagri.reports.tables import (
    GENERATED_DATA_WARNING,
    Table,
    build_metrics_table,
    describe_map_by_size,
    describe_threshold,
)
from mmagri.structures.dataset import Dataset
from mmagri.structures.detections import Detections
from mmagri.structures.results.evaluation import EvaluationResult

_MAX_LISTED_FILES = 5


def list_dataset_warnings(dataset: Dataset, split: str) -> list[str]:
    """Return the warnings that must accompany any metric measured on ``split`` of ``dataset``."""
    images = dataset.get_split(split)
    warnings = [GENERATED_DATA_WARNING] if dataset.generated else []
    if train_count := sum(image.split == 'train' for image in images):
        warnings.append(
            f'{train_count} of the {len(images)} evaluated images are training images, which inflates the metrics.'
        )
    if leaked_count := dataset.count_leaked_images(images):
        warnings.append(
            f'{leaked_count} of the {len(images)} evaluated images have a near-duplicate among the training images, '
            'which can inflate the metrics. "mmagri split" creates a split without such leakage.'
        )
    return warnings


def write_run_report(
    output_directory: Path,
    title: str,
    dataset: Dataset,
    result: EvaluationResult,
    predictions: Sequence[Detections],
    evaluation: Evaluation,
    history: History,
) -> Path:
    """Write ``report.html``, with its plots in ``plots/`` and its images in ``pictures/``, and return its path.

    Args:
        output_directory: The directory to write to.
        title: The model's name.
        dataset: The dataset.
        result: The result for one split of ``dataset``.
        predictions: The detections of each image in that split.
        evaluation: The evaluation of ``predictions``.
        history: The training history; empty to omit the training curves.
    """
    split = result.split
    images, classes = dataset.get_split(split), dataset.classes
    predictions = filter_by_score(images, classes, predictions, evaluation.thresholds)
    document = ReportDocument(title, output_directory)
    origin = ', which mmagri created' if dataset.split_made else ''
    document.add_paragraph(
        f'Evaluated on the {len(images)} images of the {split} split{origin}. Data: {dataset.source}'
    )
    for warning in filter(None, [result.diagnosis, *list_dataset_warnings(dataset, split)]):
        document.add_warning(warning)

    document.add_heading('Metrics')
    document.add_table(*build_metrics_table(result))
    document.add_paragraph(' '.join(['mAP follows COCO.', describe_threshold(result), *describe_map_by_size(result)]))
    plot_precision_recall(path := output_directory / 'plots' / 'precision_recall.png', evaluation)
    document.add_image(path, 'Precision, recall and F1 at IoU 0.5.')
    matrix = compute_confusion_matrix(images, len(classes), predictions)
    plot_confusion_matrix(path := output_directory / 'plots' / 'confusion.png', matrix, classes)
    document.add_image(path, 'Confusion matrix at the threshold of P and R, and IoU 0.5. Each box counts once.')

    if history:
        document.add_heading('Training')
        plot_training(path := output_directory / 'plots' / 'training.png', history)
        document.add_image(path, 'Loss and validation mAP by epoch.')

    document.add_heading('Sample predictions')
    sample_indices = select_example_indices(images, 2 * GRID_COLUMN_COUNT)
    for grid_number, indices in enumerate(batched(sample_indices, GRID_COLUMN_COUNT, strict=False), 1):
        path, samples = output_directory / 'pictures' / f'samples_{grid_number}.jpg', [images[i] for i in indices]
        save_comparison(path, samples, classes, [('Detections', [predictions[i] for i in indices])])
        document.add_image(path, ', '.join(image.name for image in samples))

    if dataset.problems:
        document.add_heading('Annotation problems')
        document.add_table(*_build_problems_table(dataset))
        document.add_paragraph('"mmagri check" lists every problem.')
    return document.save_html()


def _build_problems_table(dataset: Dataset) -> Table:
    problems_by_kind = defaultdict(list)
    for problem in dataset.problems:
        problems_by_kind[problem.kind].append(problem)
    rows = []
    for kind, problems in problems_by_kind.items():
        files = list(dict.fromkeys(problem.file for problem in problems))
        suffix = f' and {len(files) - _MAX_LISTED_FILES} more' if len(files) > _MAX_LISTED_FILES else ''
        rows.append([kind, len(problems), ', '.join(files[:_MAX_LISTED_FILES]) + suffix, problems[0].message])
    return ['Type', 'Count', 'Files', 'Example'], rows
