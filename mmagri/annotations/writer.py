"""Write a dataset, with its images, in a registered label format."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from mmagri.annotations.formats import FORMATS, FileNames, import_format
from mmagri.annotations.image_metadata import generate_metadata_file
from mmagri.annotations.parsing.paths import normalize_file_name
from mmagri.annotations.reader import SourceDetails
from mmagri.core.logging import logger
from mmagri.core.progress import track_progress
from mmagri.io.files import (
    stage_output_directory,
)
from mmagri.io.tables import format_table
from mmagri.structures.dataset import AnnotatedImage, Dataset

GROUPS_FILE_NAME = 'groups.csv'
_FIELD_DESCRIPTIONS = {'ignored': 'crowd or difficult boxes', 'polygons': 'polygons', 'keypoints': 'keypoints'}


def write_dataset(
    dataset: Dataset,
    format: str,
    output_directory: Path,
    link: bool = False,
    details: SourceDetails | None = None,
    group_by_name: Mapping[str, str] | None = None,
) -> None:
    """Write a self-contained copy of ``dataset``, and log what ``format`` cannot store.

    Args:
        dataset: The dataset.
        format: One of ``WRITABLE_FORMATS``.
        output_directory: A new or empty directory. Its contents appear only when they are complete.
        link: Create symbolic links to the images instead of copies.
        details: What the source's labels hold besides ``dataset``.
        group_by_name: The group of some or all images, which is written to ``groups.csv``.
    """
    details = details or SourceDetails()
    if details.reduced_shape_count:
        logger.warning(
            f'{details.reduced_shape_count} masks, ellipses, cuboids or polygons with holes are written as their '
            'bounding box or outer polygon.'
        )
    for field_name, description in _FIELD_DESCRIPTIONS.items():
        if field_name not in FORMATS[format].written_fields and (count := _count_objects_with(dataset, field_name)):
            logger.warning(
                f'{format} cannot store {description}, so {count} objects lose them. Use --to coco to keep them.'
            )
    schemas = [details.keypoint_schemas] if 'keypoints' in FORMATS[format].written_fields else []
    file_names = assign_file_names(dataset.images)
    files = [*import_format(format).generate_files(dataset, file_names, *schemas)]
    files += generate_metadata_file(dataset, file_names)
    if group_by_name:
        # The leading ./ keeps a file name from being escaped as a spreadsheet formula.
        rows = [[f'./{file_names[name]}', group] for name, group in group_by_name.items()]
        files.append((GROUPS_FILE_NAME, format_table(['image', 'group'], rows, 'csv') + '\n'))
    write_files(files, output_directory, link)


def write_files(
    files: Sequence[tuple[str, str | Path | Callable[[Path], None]]], output_directory: Path, link: bool
) -> None:
    """Write ``files``: relative paths, each with its text, the file to copy, or a function that writes it.

    See :func:`write_dataset` for the other arguments.
    """
    with stage_output_directory(output_directory) as staging_directory:
        for name, content in track_progress(files, 'Writing files'):
            path = staging_directory / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content, encoding='utf-8', newline='\n')
            elif callable(content):
                content(path)
            elif link:
                path.symlink_to(content)
            else:
                shutil.copyfile(content, path)


def _count_objects_with(dataset: Dataset, field_name: str) -> int:
    """Count the objects whose value of the ``Instances`` field ``field_name`` is true or non-empty."""
    arrays = (getattr(image.instances, field_name) for image in dataset.images)
    return sum(
        bool(len(value) if array.dtype == object else value) for array in arrays if array is not None for value in array
    )


def assign_file_names(images: Sequence[AnnotatedImage]) -> FileNames:
    """Keep each file name, but prefix its directories if its stem is taken, because label files are matched by stem."""
    file_names, used_stems = {}, {'classes'}
    for image in images:
        path = PurePosixPath(image.name)
        qualified_stem = '_'.join(component for component in (*path.parent.parts, path.stem) if component != '..')
        stem, attempt = ' '.join(path.stem.split()), 1
        while normalize_file_name(stem) in used_stems or not stem:
            stem, attempt = qualified_stem if attempt == 1 else f'{qualified_stem}_{attempt}', attempt + 1
        used_stems.add(normalize_file_name(stem))
        file_names[image.name] = PurePosixPath(stem + path.suffix)
    return file_names
