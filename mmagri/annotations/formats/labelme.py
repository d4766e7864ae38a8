"""LabelMe JSON, one file per image, as LabelMe, AnyLabeling and X-AnyLabeling write it."""

import base64
import hashlib
import math
from pathlib import Path
from typing import Any

from mmagri.annotations.formats import MODEL_LABEL_MARK
from mmagri.annotations.parsing.documents import (
    LabelError,
    parse_flag,
    parse_image_size,
    parse_number,
    parse_text,
    read_json,
)
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.groups import Part, add_parts
from mmagri.annotations.parsing.keypoints import HIDDEN, VISIBLE
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape
from mmagri.annotations.parsing.split_lists import apply_split_lists
from mmagri.io.files import get_cache_directory, write_atomically

_ZERO_AREA_TYPES = ('point', 'points', 'line', 'linestrip')
_POLYGON_TYPES = ('polygon', 'rotation', 'oriented_rectangle', 'quadrilateral', None)  # old versions omit shape_type
_RESERVED_LABELS = ('__ignore__', '_background_')


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every JSON file in ``file_index`` that has ``shapes``."""
    documents = {
        path: document
        for path, document in file_index.json_documents
        if isinstance(document, dict) and 'shapes' in document
    }
    if not documents:
        return None
    parsed, records = ParsedAnnotations(file_index), []
    for path, document in documents.items():
        with parsed.collect_errors(path):
            size = parse_image_size(document.get('imageWidth'), document.get('imageHeight'))
            reference = file_index.get_image_reference(path, parse_text(document.get('imagePath')))
            record = ImageRecord(reference, path, size, file_index.get_split(path))
            record.is_model_labeled = (
                isinstance(flags := document.get('flags'), dict) and flags.get(MODEL_LABEL_MARK) is True
            )
            records.append(record)
            parts = []
            for number, item in enumerate(document['shapes'] or (), 1):
                parsed.location = f'shape {number}'
                parts.append(_parse_part(item))
            add_parts(parsed, record, parts)
    parsed.add_records(records)
    for record in records:
        if record.image_path is None and record.label_path and documents[record.label_path].get('imageData'):
            with parsed.collect_errors(record.label_path):
                record.image_path = _extract_embedded_image(record.label_path)
                record.name = file_index.get_name(record.label_path.with_suffix(record.image_path.suffix))
    apply_split_lists(parsed)
    return parsed


def _parse_part(item: dict[str, Any]) -> Part:
    """Parse a shape. A point in a group is a keypoint, which X-AnyLabeling marks as ``difficult`` if it is hidden."""
    label, group = parse_text(item.get('label')), parse_text(item.get('group_id')) or None
    shape_type, points = item.get('shape_type'), [(parse_number(x), parse_number(y)) for x, y, *_ in item['points']]
    is_difficult = parse_flag(item.get('difficult'))
    if label in _RESERVED_LABELS:
        return Part('', None)
    if shape_type == 'point':
        return Part(
            label, None, group, keypoints=[(label, x, y, HIDDEN if is_difficult else VISIBLE) for x, y in points]
        )
    return Part(label, _parse_shape(shape_type, points), group, is_difficult)


def _parse_shape(shape_type: str | None, points: list[tuple[float, float]]) -> Shape | None:
    if shape_type in _ZERO_AREA_TYPES or not points:
        return None
    if shape_type == 'circle':  # the center and a point on the circumference
        if len(points) != 2:
            raise LabelError(f'a circle must have 2 points, got {len(points)}. Draw it again.')
        diameter = 2 * math.dist(*points)
        return Shape.from_center(*points[0], diameter, diameter, is_ellipse=True)
    xs, ys = zip(*points, strict=True)
    if shape_type == 'mask':  # the indices of the first and last pixel
        return Shape((min(xs), min(ys), max(xs) + 1, max(ys) + 1), is_reduced=True)
    return Shape.from_points(xs, ys, is_polygon=shape_type in _POLYGON_TYPES)


def _extract_embedded_image(label_path: Path) -> Path:
    """Decode the ``imageData`` of ``label_path`` into the cache, and return the image path."""
    content = base64.b64decode(read_json(label_path)[0]['imageData'])
    suffix = '.png' if content.startswith(b'\x89PNG') else '.jpg'
    path = get_cache_directory('embedded') / (hashlib.sha256(bytes(label_path) + content).hexdigest()[:32] + suffix)
    if not path.is_file():
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)
    return path
