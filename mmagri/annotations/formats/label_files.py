"""Pair images with per-image text files, for the YOLO, DOTA and KITTI formats."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

from mmagri.annotations.formats.yolo_layout import YoloLayout, list_label_directories, read_layout
from mmagri.annotations.parsing.documents import LabelError, read_text
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.paths import normalize_file_name
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.split_lists import apply_split_lists
from mmagri.io.images import is_image

# Deliberately permissive: an invalid label file must be detected so that it is reported.
_LABEL_ROW = re.compile(r'\s*([^\s,;:]+([ \t,;\xa0]+[-+.\d][^\s,;]*){4}|\d+[ \t,;]+\d?\.\d)')
_NON_LABEL_FILE = re.compile(
    r'readme|licen[cs]e|(_annotations|classes|labels|train|val|valid|test|trainval)\.txt', re.IGNORECASE
)
_NUMBER_FIELD = re.compile(r'(?<![^\s,;])[-+]?\.?\d')
_CORNER_COLUMN = re.compile(r'x_?(1|min)', re.IGNORECASE)
_MAX_TITLE_LINES = 3  # DOTA has up to three header lines


def iter_rows(parsed: ParsedAnnotations, path: Path) -> Iterator[str]:
    """Yield the rows of the label file ``path`` without comments and title, and set ``parsed.location`` to each."""
    lines = enumerate(read_text(path).splitlines(), 1)
    rows = [(line_number, row) for line_number, line in lines if (row := line.partition('#')[0].strip())]
    has_title = len(rows) > 1 and _is_title(rows[0][1]) and not _is_title(rows[-1][1])
    for line_number, row in rows[has_title:]:
        parsed.location = f'line {line_number}'
        yield row


def _is_title(row: str) -> bool:
    """A header that names corners is not skipped, because it contradicts the columns of a YOLO row."""
    return row[0].isalpha() and len(_NUMBER_FIELD.findall(row)) < 3 and not _CORNER_COLUMN.search(row)


def find_directories(file_index: FileIndex, line_pattern: re.Pattern[str], name: str) -> list[Path]:
    """Claim and return the label directories of a format.

    Args:
        file_index: The files of the dataset.
        line_pattern: Matches a line that only this format has.
        name: The lowercase name that the format gives its label directories.
    """
    directories = [
        directory
        for directory, samples in file_index.text_samples.items()
        if any(map(line_pattern.search, samples)) or (directory.name.lower() == name and not _has_fractions(samples))
    ]
    file_index.claimed_directories.update(directories)
    return directories


def _has_fractions(samples: list[str]) -> bool:
    return any(re.match(r'\d+(\s+[01]?\.\d+){4}', sample) for sample in samples)


def find_label_files(
    file_index: FileIndex, directories: Collection[Path] | None = None
) -> tuple[ParsedAnnotations, YoloLayout]:
    """Return a record without objects for each image of a dataset config, or else for each label file, and the config.

    Args:
        file_index: The files of the dataset.
        directories: See :func:`discover_records`.
    """
    parsed = ParsedAnnotations(file_index)
    layout = read_layout(parsed)
    if any(layout.images_by_split.values()):
        parsed.is_complete = True
        parsed.records = _create_layout_records(parsed, layout, directories)
    else:
        if file_index.annotation_file and (layout.names or parsed.problems):  # a dataset config without usable paths
            parsed.file_index = FileIndex(file_index.root)
        parsed.add_records(discover_records(parsed.file_index, directories))
        apply_split_lists(parsed)
    return parsed, layout


def discover_records(file_index: FileIndex, directories: Collection[Path] | None = None) -> list[ImageRecord]:
    """Create a record for each label file.

    Args:
        file_index: The files of the dataset.
        directories: The label directories. By default, every unclaimed directory that contains rows of numbers.
    """
    paths_by_directory = defaultdict(list)
    for path in file_index.list_label_files('.txt'):
        if file_index.find_images(path.stem) or not _NON_LABEL_FILE.match(path.name):
            paths_by_directory[path.parent].append(path)
    records = []
    for directory, paths in paths_by_directory.items():
        paired_paths = [path for path in paths if file_index.find_images(path.stem)]
        expects_labels = 'labels' in directory.parts[-2:] or not any(path.stat().st_size for path in paired_paths)
        if (
            directory in directories
            if directories is not None
            else directory not in file_index.claimed_directories
            and ((paired_paths and expects_labels) or any(map(_has_label_rows, paired_paths or paths[:20])))
        ):
            records += [
                ImageRecord(path.stem, path, split=file_index.get_split(path))
                for path in paths
                if file_index.find_images(path.stem) or _has_label_rows(path)
            ]
    return records


def _has_label_rows(path: Path) -> bool:
    try:
        lines = [line for line in read_text(path)[:2000].splitlines() if line.strip() and not line.startswith('#')]
    except LabelError:
        return False
    return any(_LABEL_ROW.match(line[:300]) for line in lines[: _MAX_TITLE_LINES + 1])


def _create_layout_records(
    parsed: ParsedAnnotations, layout: YoloLayout, directories: Collection[Path] | None
) -> list[ImageRecord]:
    """Pair each image of ``layout`` with its label file, in the parallel ``labels`` directory or its own."""
    labels_by_directory: dict[Path, dict[str, Path]] = {}
    list_directories = cache(list_label_directories)

    def find_label_file(image: Path) -> Path | None:
        for directory in list_directories(image.parent):
            if directory not in labels_by_directory:
                paths = sorted(directory.iterdir()) if directory.is_dir() else ()
                labels_by_directory[directory] = {
                    normalize_file_name(path.stem): path for path in paths if path.suffix.lower() == '.txt'
                }
            labels = labels_by_directory[directory]
            if path := labels.get(normalize_file_name(image.stem)) or labels.get(normalize_file_name(image.name)):
                exact_path = path.with_name(f'{image.stem}.txt')
                return exact_path if exact_path != path and exact_path.is_file() else path
        return None

    records = [
        ImageRecord(image.name, find_label_file(image), split=split, image_path=image)
        for split, images in layout.images_by_split.items()
        for image in images
    ]
    if not any(record.label_path for record in records):  # the labels are not in the Ultralytics location
        discovered = ParsedAnnotations(FileIndex(parsed.file_index.root))
        discovered.add_records(discover_records(discovered.file_index, directories))
        parsed.problems += discovered.problems
        label_paths = {record.image_path: record.label_path for record in discovered.records}
        for record in records:
            record.label_path = label_paths.get(record.image_path)
    listed_images = {record.image_path for record in records}
    used_labels = {record.label_path for record in records}
    for directory in sorted({image.parent for image in listed_images if image}):
        for image in filter(is_image, sorted(directory.iterdir())):
            if image not in listed_images:
                used_labels.add(find_label_file(image))
                parsed.add_problem('unlisted', image, 'is not in any split list.')
    orphans = [path for labels in labels_by_directory.values() for path in labels.values() if path not in used_labels]
    return records + [
        ImageRecord(path.stem, path) for path in orphans if _has_label_rows(path) and not path.name.startswith('.')
    ]
