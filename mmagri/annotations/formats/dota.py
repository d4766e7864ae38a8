"""DOTA text files: header lines, then four corners in pixels, a class name and a difficult flag per row."""

import re

from mmagri.annotations.formats.label_files import find_directories, find_label_files, iter_rows
from mmagri.annotations.formats.yolo_classes import find_class_names
from mmagri.annotations.parsing.documents import LabelError
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape

_HEADER = r'[ \t]*["\']?(imagesource|gsd|acquisition dates?)["\']?[ \t]*:'
_ROW = r'[ \t]*([-+\d.][-+\d.e]*[ \t]+){8}(?!(nan|inf)\b)[^\W\d]'
DOTA_LINE = re.compile(f'^({_HEADER}|{_ROW})', re.IGNORECASE | re.MULTILINE)
_HEADER_LINE = re.compile(_HEADER, re.IGNORECASE)
_DIFFICULT_FLAGS = ('1', '2')  # the development kit writes 2 for an object that a tile border cuts


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every directory in ``file_index`` that is named ``labelTxt`` or has DOTA lines."""
    # DOTA-v2.0 keeps the header lines in a directory of their own.
    directories = [path for path in find_directories(file_index, DOTA_LINE, 'labeltxt') if path.name != 'meta']
    if not directories:
        return None
    parsed, layout = find_label_files(file_index, directories)
    label_paths = {record.label_path for record in parsed.records if record.label_path}
    if label_paths and not any(path.parent in directories for path in label_paths):
        return None  # the dataset config selects the YOLO labels that were converted from these
    for record in parsed.records:
        if record.label_path and record.image_path:
            with parsed.collect_errors(record.label_path):
                for row in iter_rows(parsed, record.label_path):
                    parse_dota_row(record, row)
    class_lists = [layout.names] if layout.names else find_class_names(parsed, directories).values()
    parsed.class_lists += [[names[class_id] for class_id in sorted(names)] for names in class_lists if names]
    return parsed


def parse_dota_row(record: ImageRecord, row: str) -> None:
    """Add the object in ``row`` to ``record``, unless it is a header line."""
    record.is_normalized, fields = False, row.split()
    if _HEADER_LINE.match(row):
        return
    if len(fields) < 9:
        raise LabelError(f'has {len(fields)} values, expected x and y of four corners and a class name. Correct it.')
    flag = fields.pop() if len(fields) > 9 and fields[-1] in ('0', *_DIFFICULT_FLAGS) else '0'
    if len(fields) > 9 and re.fullmatch(r'[-+\d.]+', fields[-1]):
        raise LabelError(f'the difficult flag must be 0, 1 or 2, got {fields[-1]!r:.40}. Correct it.')
    shape = Shape.from_points(fields[0:8:2], fields[1:8:2], is_polygon=True)
    record.add_object(' '.join(fields[8:]), shape, flag in _DIFFICULT_FLAGS)
