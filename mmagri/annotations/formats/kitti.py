"""KITTI object labels: one text file per image, with a class name and 14 numbers per row, and optionally a score."""

import re
from pathlib import Path

from mmagri.annotations.formats.label_files import discover_records, find_directories, iter_rows
from mmagri.annotations.parsing.documents import LabelError, parse_number
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape
from mmagri.annotations.parsing.split_lists import apply_split_lists

_VALUE_COUNT = 14
_NUMBER = re.compile(r'[-+]?[\d.,]+(e[-+]?\d+)?', re.IGNORECASE)
_ROW = re.compile(r'^[ \t]*[^\W\d][^\n:]{0,80}?([ \t]+[-+\d][-+\d.,e]*){14}', re.MULTILINE)


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every directory in ``file_index`` that is named ``label_2`` or has KITTI rows."""
    if not (directories := find_directories(file_index, _ROW, 'label_2')):
        return None
    parsed = ParsedAnnotations(file_index)
    parsed.add_records(discover_records(file_index, directories))
    regions_by_record = []
    for record in parsed.records:
        assert record.label_path
        with parsed.collect_errors(record.label_path):
            regions_by_record.append((record, record.label_path, _parse_rows(parsed, record, record.label_path)))
    # In the benchmark, a detection of any class in a DontCare region is not a false positive.
    class_names = sorted({name for record in parsed.records for name, _, _ in record.objects})
    for record, path, regions in regions_by_record:
        with parsed.collect_errors(path):
            for region in regions:
                for class_name in class_names:
                    record.add_object(class_name, region, ignored=True)
    # The lists have bare ids, which also match the other camera and the unlabeled testing directory.
    labeled_directories = {record.image_path.parent for record in parsed.records if record.image_path}
    apply_split_lists(parsed)
    parsed.records = [
        record
        for record in parsed.records
        if record.label_path or (record.image_path and record.image_path.parent in labeled_directories)
    ]
    return parsed


def _parse_rows(parsed: ParsedAnnotations, record: ImageRecord, path: Path) -> list[Shape]:
    """Add the objects in ``path`` to ``record``, and return its ``DontCare`` regions."""
    regions = []
    for fields in map(str.split, iter_rows(parsed, path)):
        name_length = max(1, len(fields) - _VALUE_COUNT - 1)  # CVAT writes class names with their spaces
        if name_length < len(fields) and not _NUMBER.fullmatch(fields[name_length]):
            name_length += 1
        if len(fields) - name_length < _VALUE_COUNT:
            raise LabelError(f'has {len(fields)} values, expected a class name and {_VALUE_COUNT} numbers. Correct it.')
        class_name = ' '.join(fields[:name_length])
        _, _, _, x1, y1, x2, y2, *_ = map(parse_number, fields[name_length:])
        shape = Shape.from_points((x1, x2), (y1, y2))
        if class_name.lower() == 'dontcare':
            regions.append(shape)
        else:
            record.add_object(class_name, shape)
    return regions
