"""A Supervisely image project: ``meta.json``, and ``DATASET/ann/NAME.json`` for each ``DATASET/img/NAME``."""

import base64
import math
import zlib
from dataclasses import replace
from typing import Any

from mmagri.annotations.parsing.documents import LabelError, parse_image_size, parse_number, parse_text
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.groups import Part, add_parts, enclose_keypoints
from mmagri.annotations.parsing.keypoints import VISIBLE
from mmagri.annotations.parsing.masks import enclose_png_mask
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape

type JsonObject = dict[str, Any]

_MAX_MASK_BYTES = 1 << 28
_ZERO_AREA_TYPES = ('point', 'line', 'polyline')


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every JSON file in ``file_index`` that has a ``size`` and a list of ``objects``."""
    documents = [
        (path, document)
        for path, document in file_index.json_documents
        if isinstance(document, dict)
        and isinstance(document.get('size'), dict)
        and isinstance(document.get('objects'), list)
    ]
    if not documents:
        return None
    parsed, records = ParsedAnnotations(file_index, lists_background=True), []
    definitions: dict[str, JsonObject] = {}
    for path, meta in file_index.json_documents:
        if path.name == 'meta.json' and isinstance(meta, dict) and 'classes' in meta:
            with parsed.collect_errors(path):
                definitions |= _parse_classes(parsed, meta['classes'])
    for path, document in documents:
        with parsed.collect_errors(path):
            if 'frames' in document:
                raise LabelError('annotates a video. Convert the project to images in Supervisely, and export that.')
            size = parse_image_size(document['size'].get('width'), document['size'].get('height'))
            record = ImageRecord(path.stem, path, size, file_index.get_split(path))
            records.append(record)
            parts = []
            for number, item in enumerate(document['objects'], 1):
                parsed.location = f'object {number}'
                parts.append(_parse_part(item, definitions.get(parse_text(item.get('classTitle')), {})))
            add_parts(parsed, record, parts)
    parsed.add_records(records)
    parsed.report_empty_records('Supervisely')
    return parsed


def _parse_classes(parsed: ParsedAnnotations, classes: list[JsonObject]) -> dict[str, JsonObject]:
    """Declare the ``classes`` and their keypoint templates in ``parsed``, and return them by title."""
    definitions = {parse_text(definition['title']): definition for definition in classes}
    parsed.class_lists.append(
        [title for title, definition in definitions.items() if definition.get('shape') not in _ZERO_AREA_TYPES]
    )
    for title, definition in definitions.items():
        if names := _get_node_names(definition):
            index_by_id = {node_id: index for index, node_id in enumerate(names)}
            edges = definition['geometry_config'].get('edges') or ()
            parsed.get_keypoint_schema(title).add_names(
                names.values(), [[index_by_id.get(edge[key], -1) for key in ('src', 'dst')] for edge in edges]
            )
    return definitions


def _get_node_names(definition: JsonObject) -> dict[str, str]:
    nodes = (definition.get('geometry_config') or {}).get('nodes') or {}
    return {node_id: parse_text(node.get('label') or node_id) for node_id, node in nodes.items()}


def _parse_part(item: JsonObject, definition: JsonObject) -> Part:
    """Parse an object. Those that are bound together have the same ``instance``."""
    title, group = parse_text(item.get('classTitle')), item.get('instance')
    # Older projects have the type only in meta.json.
    geometry_type = parse_text(item.get('geometryType') or definition.get('shape')).lower()
    if geometry_type == 'graph':
        names = _get_node_names(definition)
        keypoints = [
            (names.get(key, key), parse_number(x), parse_number(y), 0 if node.get('disabled') else VISIBLE)
            for key, node in item['nodes'].items()
            for x, y in [node['loc']]
        ]
        return Part(title, enclose_keypoints(keypoints), group, keypoints=keypoints)
    if geometry_type == 'point':
        keypoints = [(title, parse_number(x), parse_number(y), VISIBLE) for x, y in item['points']['exterior']]
        return Part(title, None, group, keypoints=keypoints)
    return Part(title, _parse_shape(item, geometry_type), group)


def _parse_shape(item: JsonObject, geometry_type: str) -> Shape | None:
    if geometry_type in _ZERO_AREA_TYPES:
        return None
    if item.get('bitmap'):
        left, top = map(parse_number, item['bitmap']['origin'])
        content = base64.b64decode(item['bitmap']['data'])
        try:
            if not content.startswith(b'\x89PNG'):
                content = zlib.decompressobj().decompress(content, _MAX_MASK_BYTES)
        except zlib.error as error:
            raise LabelError('has a corrupt bitmap. Export the project again.') from error
        return enclose_png_mask(content, left, top)
    if geometry_type == 'cuboid_2d':
        xs, ys = zip(*(vertex['loc'] for vertex in item['vertices'].values()), strict=True)
        return replace(Shape.from_points(xs, ys), is_reduced=True)
    if geometry_type not in ('rectangle', 'oriented_bbox', 'polygon', 'any', ''):
        raise LabelError(f'the geometry type {geometry_type!r:.40} is not supported. Convert it to a rectangle.')
    points = item['points'] if isinstance(item['points'], dict) else {'exterior': item['points']}
    xs, ys = zip(*points['exterior'], strict=True)
    if geometry_type == 'polygon' or len(xs) != 2:
        return replace(Shape.from_points(xs, ys, is_polygon=True), is_reduced=bool(points.get('interior')))
    x1, y1, x2, y2 = Shape.from_points(xs, ys).box_xyxy  # the indices of the first and last pixel
    return Shape((x1, y1, x2 + 1, y2 + 1)).rotate_box(math.degrees(parse_number(item.get('angle') or 0)))
