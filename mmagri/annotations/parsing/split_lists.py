"""Text files that list the images of each split: VOC's ``ImageSets/Main/val.txt`` and Darknet's ``train.txt``."""

import re
from dataclasses import replace
from pathlib import Path

from mmagri.annotations.parsing.documents import read_lines
from mmagri.annotations.parsing.paths import infer_split
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations

_LIST_STEM = re.compile(r'(train|trainval|training|val|valid|validation|test)(_?(list|\d+))?', re.IGNORECASE)
_TRAILING_COLUMN = re.compile(r'\s+(\S+\.xml|-?[01])$')  # PaddleDetection's label file, or VOC's presence flag


def apply_split_lists(parsed: ParsedAnnotations) -> None:
    """Set the split of each record in ``parsed`` from the list files, if any. Unlisted records then have no split."""
    file_index = parsed.file_index
    label_paths = {record.label_path for record in parsed.records}
    list_paths = [
        path
        for path in file_index.list_label_files('.txt')
        if _LIST_STEM.fullmatch(path.stem)
        and path not in label_paths
        and (path.parent.name == 'Main' or path.parent.parent.name != 'ImageSets')
    ]
    for path in [path for path in list_paths if path.stem.lower() == 'trainval']:
        if path.with_name('train.txt') in list_paths and path.with_name('val.txt') in list_paths:
            list_paths.remove(path)
    splits_by_image: dict[Path | None, list[str | None]] = {}
    missing_images = []
    for path in list_paths if parsed.records else ():
        with parsed.collect_errors(path):
            lines = [
                line if file_index.find_images(line) else _TRAILING_COLUMN.sub('', line) for line in read_lines(path)
            ]
            origin = path.parents[2] / path.name if path.parent.name == 'Main' else path
            for line, images in zip(
                lines, file_index.resolve_references([(line, origin) for line in lines]), strict=True
            ):
                for image in images:
                    splits_by_image.setdefault(image, []).append(infer_split(path.stem))
                if not images:
                    missing_images.append((path, line))
    if not splits_by_image:
        return
    for path, line in missing_images:
        parsed.add_problem('no_image', path, f'lists {line!r}, which was not found.')
    parsed.has_split_lists = True
    labeled_images = {record.image_path for record in parsed.records}
    parsed.records += [
        ImageRecord(image.name, None, image_path=image)
        for image in splits_by_image
        if image and image not in labeled_images
    ]
    parsed.records = [
        replace(record, split=split, objects=list(record.objects))
        for record in parsed.records
        for split in splits_by_image.get(record.image_path, [None])
    ]
