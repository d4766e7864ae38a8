"""Summarize the contents of a dataset."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from mmagri.annotations.validation.checks import count_boxes_per_class
from mmagri.annotations.validation.problems import format_problems
from mmagri.io.tables import format_table
from mmagri.structures.boxes import box_area
from mmagri.structures.dataset import Dataset, Problem
from mmagri.structures.results.datasets import (
    BoxSizePercentiles,
    DatasetProblem,
    DatasetSummary,
    DensestImage,
    SplitCounts,
)

_PERCENTILES = {'min': 0, 'p5': 5, 'median': 50, 'p95': 95, 'max': 100}
_INPUT_SIZE_PX, _TINY_SIZE_PX = 640, 8


def summarize_dataset(dataset: Dataset) -> DatasetSummary:
    """Return the counts by split and class, the box sizes and the problems of ``dataset``."""

    def count_split(split: str) -> SplitCounts:
        images = dataset.get_split(split)
        per_class = dict(zip(dataset.classes, count_boxes_per_class(images, dataset.classes).tolist(), strict=True))
        return SplitCounts(images=len(images), boxes=sum(per_class.values()), per_class=per_class)

    totals = count_split('all')
    box_size_px = densest_image = tiny_count = None
    if totals.boxes:
        sizes = [np.sqrt(box_area(image.boxes_xyxy)) for image in dataset.images]
        percentiles = np.percentile(np.concatenate(sizes), list(_PERCENTILES.values())).astype(float).round(1)
        box_size_px = BoxSizePercentiles(**dict(zip(_PERCENTILES, percentiles.tolist(), strict=True)))
        tiny_count = sum(
            int((size * _INPUT_SIZE_PX / max(image.width, image.height) < _TINY_SIZE_PX).sum())
            for size, image in zip(sizes, dataset.images, strict=True)
        )
        densest = max(dataset.images, key=lambda image: len(image.labels))
        densest_image = DensestImage(file=densest.name, boxes=len(densest.labels))
    return DatasetSummary(
        data=dataset.source,
        format=dataset.format,
        generated=dataset.generated,
        **totals,
        splits={split: count_split(split) for split in dataset.splits},
        background_images=sum(not len(image.labels) for image in dataset.images),
        ignored_boxes=sum(int(image.ignored.sum()) for image in dataset.images),
        box_size_px=box_size_px,
        densest_image=densest_image,
        tiny_boxes=tiny_count,
        unlabeled_classes=dict(Counter(name for image in dataset.images for name in image.unlabeled_classes)) or None,
        problems=[DatasetProblem(**vars(problem)) for problem in dataset.problems],
    )


def format_dataset_summary(summary: Mapping[str, Any]) -> str:
    """Format ``summary``, a :class:`DatasetSummary` or its JSON, for the console."""
    description = 'a generated field' if summary['generated'] else f'{summary["format"]} labels'
    sections = [f'{summary["data"]}: {description}{"" if summary["splits"] or not summary["images"] else ", no split"}']
    if summary['images']:
        columns = summary['splits'] | {'all': summary}
        rows = [[name, *(counts['per_class'][name] for counts in columns.values())] for name in summary['per_class']]
        rows += [[f'({key})', *(counts[key] for counts in columns.values())] for key in ('boxes', 'images')]
        sections.append(format_table(['class', *columns], rows))
    if size := summary['box_size_px']:
        densest = summary['densest_image']
        lines = [
            f'Box size: median {size["median"]:.0f} px; 90% from {size["p5"]:.0f} to {size["p95"]:.0f} px',
            f'Densest image: {densest["file"]}, with {densest["boxes"]} boxes',
        ]
        titles = {
            'tiny_boxes': f'Boxes under {_TINY_SIZE_PX} px at an input size of {_INPUT_SIZE_PX}',
            'background_images': 'Images without boxes',
            'ignored_boxes': 'Crowd or difficult boxes, which scoring ignores',
        }
        lines += [
            f'Images in which {name} is not labeled, and is not background: {count}'
            for name, count in summary.get('unlabeled_classes', {}).items()
        ]
        sections.append(
            '\n'.join(lines + [f'{title}: {summary[key]}' for key, title in titles.items() if summary[key]])
        )
    return '\n\n'.join(sections + format_problems(Problem(**problem) for problem in summary['problems']))
