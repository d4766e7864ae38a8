"""``mmagri check``: run every validation that training runs, without stopping at the first error."""

import hashlib
import os
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from mmagri.annotations.duplicates.scanner import ImageScanner, NamePair
from mmagri.annotations.reader import read_dataset
from mmagri.annotations.summary import summarize_dataset
from mmagri.annotations.training_plan import choose_step_count, choose_tile_size, describe_scale
from mmagri.annotations.validation.checks import check_boxes, check_images, check_leaks, get_corrupt_names, has_boxes
from mmagri.annotations.validation.contact_sheet import MAX_TILES, render_contact_sheet, select_samples
from mmagri.io.files import (
    get_cache_directory,
    open_output_directory,
    validate_output_directory,
    write_atomically,
)
from mmagri.io.images import write_image
from mmagri.io.tables import format_table
from mmagri.structures.classes import ClassSelection
from mmagri.structures.dataset import Dataset
from mmagri.structures.results.datasets import CheckResult, SuspectedError, TrainingPlan

_DEFAULT_IMG_SIZE, _DEFAULT_MAX_STEPS = 256, 6000  # those of sprout_quick, which cannot be loaded without MMEngine

type Reviewer = Callable[[Dataset, Path], tuple[list[SuspectedError], list[Path]]]
"""Takes a dataset and a report directory, and returns the suspected label errors and the files that it wrote."""


def inspect_dataset(
    data: str | os.PathLike[str],
    format: str | None,
    out: str | os.PathLike[str] | None,
    class_selection: ClassSelection,
    review: Reviewer | None = None,
) -> CheckResult:
    """Validate a dataset, and write its contact sheets and its problem table.

    Args:
        data: See :func:`read_dataset`.
        format: See :func:`read_dataset`.
        out: A new or empty output directory. If None, the files are written to the cache.
        class_selection: See :func:`read_dataset`.
        review: Compares the labels with a model.
    """
    output_directory = None if out is None else validate_output_directory(out, data, allow_incomplete=True)
    dataset = check_boxes(read_dataset(data, format, class_selection), for_training=True)
    pairs: list[NamePair] = []
    if not dataset.generated:
        scanner = ImageScanner(dataset.images)
        dataset, pairs = check_leaks(check_images(dataset, scanner), scanner)
    source_digest = hashlib.sha256(os.fsencode(dataset.source)).hexdigest()[:12]
    with open_output_directory(output_directory) if output_directory else nullcontext():
        report_directory = output_directory or get_cache_directory('reports') / source_digest
        paths = _write_reports(dataset, pairs, report_directory)
        suspected_errors, review_paths = review(dataset, report_directory) if review else (None, [])
    return CheckResult(
        **summarize_dataset(dataset),
        ok=not any(problem.fatal for problem in dataset.problems),
        leaked_images=len(dataset.leaked_images),
        near_copies=[list(pair) for pair in pairs],
        files=[str(path) for path in (*paths, *review_paths)],
        plan=_describe_default_plan(dataset),
        suspected_errors=suspected_errors,
    )


def _describe_default_plan(dataset: Dataset) -> TrainingPlan | None:
    images = dataset.get_split('train' if 'train' in dataset.splits else 'all')
    if not has_boxes(images):
        return None
    tile_size, step_count = choose_tile_size(images, _DEFAULT_IMG_SIZE), choose_step_count(images, _DEFAULT_MAX_STEPS)
    return TrainingPlan(
        img_size=_DEFAULT_IMG_SIZE,
        tile_size=tile_size,
        scale=tile_size and _DEFAULT_IMG_SIZE / tile_size,
        steps=step_count,
        reason=f'{describe_scale(images, _DEFAULT_IMG_SIZE, tile_size)} About {step_count:,} steps.',
    )


def _write_reports(dataset: Dataset, pairs: list[NamePair], output_directory: Path) -> list[Path]:
    corrupt_names = get_corrupt_names(dataset)
    valid_images = {image.name: image for image in dataset.images if image.name not in corrupt_names}
    sampled_pairs = pairs[:: max(1, 2 * len(pairs) // MAX_TILES)][: MAX_TILES // 2]
    sheets = {
        output_directory / 'samples.png': select_samples(list(valid_images.values())) if valid_images else [],
        output_directory / 'near_copies.png': [valid_images[name] for pair in sampled_pairs for name in pair],
    }
    table_path = output_directory / 'problems.csv'
    for path in (*sheets, table_path):  # the cache may have stale files from a previous check
        path.unlink(missing_ok=True)
    for path, images in sheets.items():
        if images:
            write_image(path, render_contact_sheet(images, dataset.classes))
    if dataset.problems:
        rows = [
            [problem.file, problem.kind, 'yes' if problem.fatal else 'no', problem.message]
            for problem in dataset.problems
        ]
        with write_atomically(table_path) as temporary_path:
            text = format_table(['file', 'kind', 'stops training', 'message'], rows, 'csv')
            temporary_path.write_text(text + '\n', encoding='utf-8-sig', errors='replace')
    return [path for path in (*sheets, table_path) if path.exists()]
