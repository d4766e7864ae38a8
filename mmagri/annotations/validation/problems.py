"""Format a dataset's problems, grouped by kind."""

from collections import defaultdict
from collections.abc import Iterable

from mmagri.core.errors import DataError
from mmagri.structures.dataset import Dataset, Problem

_MAX_LISTED_FILES = 10
# The heading for each Problem.kind. The keys are part of the JSON output.
_HEADINGS = {
    'bad_image': 'Images that cannot be read',
    'bad_label': 'Label files that cannot be read',
    'bad_geometry': 'Invalid polygons or keypoints, dropped from their boxes',
    'wrong_size': 'Images whose size differs from the size in their labels',
    'ambiguous_image': 'Labels that match several images',
    'two_labels': 'Images with conflicting labels',
    'no_images': 'No images',
    'no_boxes': 'No boxes',
    'no_side': 'Splits that were not found',
    'misspelt_class': 'Probably misspelled class names',
    'class_attribute': 'Shapes with several attributes',
    'no_names': 'No class names',
    'no_label': 'Images without labels, used as background',
    'no_image': 'Labels without an image, skipped',
    'no_class': 'Shapes without a class, skipped',
    'no_area': 'Shapes with zero area, dropped',
    'outside': 'Boxes outside their image, dropped',
    'duplicate_box': 'Duplicate boxes, dropped',
    'unlisted': 'Excluded images',
    'both_sides': 'Images listed in two splits',
    'labelled_twice': 'Images with several annotations, of which one is used',
    'turned': 'Boxes transformed to the EXIF-oriented image',
    'elsewhere': 'Paths outside the dataset directory',
    'unread_file': 'Other files that cannot be read, ignored',
    'untrained_class': 'Classes without training boxes',
    'near_copy': 'Held-out images with a near-duplicate in another split, which can inflate their score',
    'model_labelled': 'Images marked as model-labelled, which must not be scored unless a person has checked them',
    'merged_copy': 'Images that several sources have, written once',
    'moved': 'Images moved to another split, so that the sources do not leak',
    'too_few': 'Too few images for training',
}


def format_problems(problems: Iterable[Problem]) -> list[str]:
    """Return one paragraph for each kind in ``problems``, fatal problems first."""
    groups = defaultdict(list)
    for problem in sorted(problems, key=lambda problem: not problem.fatal):
        groups[problem.kind, problem.fatal].append(problem)
    paragraphs = []
    for (kind, _), group in groups.items():
        lines = [f'{_HEADINGS.get(kind, kind)} ({len(group)}):']
        lines += [f'  {problem.file}: {problem.message}' for problem in group[:_MAX_LISTED_FILES]]
        if len(group) > _MAX_LISTED_FILES:
            lines.append(f'  and {len(group) - _MAX_LISTED_FILES} more; `mmagri check` writes the full list.')
        paragraphs.append('\n'.join(lines))
    return paragraphs


def raise_for_fatal_problems(dataset: Dataset) -> None:
    """Raise a DataError that lists the fatal problems of ``dataset``, if it has any."""
    if paragraphs := format_problems(problem for problem in dataset.problems if problem.fatal):
        raise DataError('\n'.join([f'{dataset.source} failed validation.', *paragraphs]))
