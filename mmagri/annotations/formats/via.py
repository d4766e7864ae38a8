"""VGG Image Annotator: JSON exports and projects of versions 1 to 3, CSV, and CottonWeedDet12's per-image files."""

import csv
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mmagri.annotations.parsing.documents import (
    LabelError,
    parse_flag,
    parse_json,
    parse_number,
    parse_text,
    read_lines,
)
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.records import DEFAULT_CLASS_NAME, ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape
from mmagri.annotations.parsing.tables import Table

type JsonObject = dict[str, Any]

# Region attributes are user-defined. If there are several, the first in this list is the class.
_CLASS_ATTRIBUTES = (
    *('class', 'classes', 'classname', 'label', 'labels', 'category', 'species', 'cottonweed', 'classid'),
    *('type', 'object', 'objects', 'name', 'names'),
)
_VIA3_SHAPES = {
    2: ('rect', 'x', 'y', 'width', 'height'),
    3: ('circle', 'cx', 'cy', 'r'),
    4: ('ellipse', 'cx', 'cy', 'rx', 'ry'),
}
_VIA3_POINT_LISTS = {7: 'polygon', 8: 'extreme_points', 9: 'extreme_circle'}


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every VIA file in ``file_index``."""
    parsed = ParsedAnnotations(file_index)
    documents: list[tuple[Path, list[JsonObject]]] = []
    for path, document in file_index.json_documents:
        with parsed.collect_errors(path):
            documents.append((path, list(_iter_json_items(document))))
    for path, table in file_index.tables.items():
        if 'regionshapeattributes' in table.header:
            with parsed.collect_errors(path):
                documents.append((path, _list_csv_items(parsed, table)))
        elif any('spatial_coordinates' in cell for _, cells in (table.first_row, *table.rows[:12]) for cell in cells):
            with parsed.collect_errors(path):
                documents.append((path, _convert_via3_project(_read_via3_csv(parsed, path))))
    documents = [(path, items) for path, items in documents if items]
    if not documents:
        return parsed if parsed.problems else None
    parsed.lists_background = any(len(items) > 1 for _, items in documents)
    regions: list[tuple[ImageRecord, Shape | None, JsonObject]] = []
    records = []
    for path, items in documents:
        with parsed.collect_errors(path):
            for item in items:
                name = parse_text(item['filename'])
                parsed.location = f'image {name!r}'
                reference = file_index.get_image_reference(path, name) if len(items) == 1 else name
                record = ImageRecord(reference, path, split=file_index.get_label_file_split(path))
                records.append(record)
                for region in _list_regions(item):
                    attributes = {
                        parse_text(key): value
                        for key, value in (region.get('region_attributes') or {}).items()
                        if value not in ('', None, {})
                    }
                    regions.append((record, _parse_shape(region['shape_attributes']), attributes))
    class_key = _select_class_attribute(
        parsed, documents[0][0], {key for _, _, attributes in regions for key in attributes}
    )
    for record, shape, attributes in regions:
        with parsed.collect_errors(record.label_path or file_index.root):
            parsed.location = f'image {record.reference!r}'
            class_value = next((value for key, value in attributes.items() if _normalize_key(key) == class_key), None)
            record.add_object(_get_class_name(class_value) if class_key else DEFAULT_CLASS_NAME, shape)
    parsed.add_records(records)
    parsed.report_empty_records('VIA')
    return parsed


def _iter_json_items(document: Any) -> Iterator[JsonObject]:
    """Yield one VIA 2 item, with ``filename`` and ``regions``, for each image in ``document``."""
    if isinstance(document, dict) and {'file', 'metadata', 'attribute'} <= document.keys():
        yield from _convert_via3_project(document)
        return
    definitions = {}
    if isinstance(document, dict):
        definitions = document.get('_via_attributes', {}).get('region', {})
        document = document.get('_via_img_metadata', document)
        document = [document] if 'regions' in document else list(document.values())
    for item in document if isinstance(document, list) else ():
        if isinstance(item, dict) and 'filename' in item and 'regions' in item:
            for region in _list_regions(item) if definitions else ():
                region['region_attributes'] = {
                    key: _resolve_option(value, definitions.get(key, {}))
                    for key, value in region['region_attributes'].items()
                }
            yield item


def _resolve_option(value: Any, definition: JsonObject) -> Any:
    """Replace a numeric option id by its description in the attribute ``definition``."""
    if isinstance(value, dict):
        return {parse_text(_resolve_option(key, definition)): is_checked for key, is_checked in value.items()}
    if definition.get('options') and re.fullmatch(r'\d+(,\d+)+', parse_text(value)):  # VIA 3 checkboxes
        return {_resolve_option(key, definition): True for key in value.split(',')}
    return (parse_text(value).isdecimal() and definition.get('options', {}).get(parse_text(value))) or value


def _convert_via3_project(project: JsonObject) -> list[JsonObject]:
    items = {file_id: {'filename': file['fname'], 'regions': []} for file_id, file in project['file'].items()}
    for metadata in project['metadata'].values():
        if not metadata['xy']:
            continue
        if metadata.get('z'):
            raise LabelError('annotates a video. Annotate its frames as images.')
        shape_id, *values = metadata['xy']
        if shape_id in _VIA3_SHAPES:
            name, *keys = _VIA3_SHAPES[shape_id]
            shape = dict(zip(keys, values, strict=False), name=name)
        else:
            shape = dict(
                name=_VIA3_POINT_LISTS.get(shape_id, 'point'), all_points_x=values[::2], all_points_y=values[1::2]
            )
        definitions = project['attribute']
        attributes = {
            definitions[key]['aname']: _resolve_option(metadata['av'][key], definitions[key]) for key in metadata['av']
        }
        file_id = parse_text(project['view'][parse_text(metadata['vid'])]['fid_list'][0])
        items[file_id]['regions'].append({'shape_attributes': shape, 'region_attributes': attributes})
    return list(items.values())


def _read_via3_csv(parsed: ParsedAnnotations, path: Path) -> JsonObject:
    """Return a VIA 3 CSV export as a project. Its attribute definitions and header are in comments."""
    lines, parsed.location = read_lines(path), 'the ATTRIBUTE comment'
    comments = dict(line[1:].strip().partition(' = ')[::2] for line in lines if line.startswith('#'))
    project = {'attribute': parse_json(comments.get('ATTRIBUTE', '{}')), 'file': {}, 'view': {}, 'metadata': {}}
    parsed.location = ''
    header = comments['CSV_HEADER'].split(',')
    try:
        rows = list(csv.DictReader((line for line in lines if not line.startswith('#')), header))
    except csv.Error as error:
        raise LabelError(f'is not valid CSV ({error}). Export the labels again.') from error
    for number, row in enumerate(rows, 1):
        parsed.location = f'row {number}'
        name = parse_text(parse_json(row['file_list'])[0])
        project['file'][name], project['view'][name] = {'fname': name}, {'fid_list': [name]}
        columns = {'xy': 'spatial_coordinates', 'z': 'temporal_coordinates', 'av': 'metadata'}
        project['metadata'][number] = {key: parse_json(row[column]) for key, column in columns.items()} | {'vid': name}
    return project


def _list_csv_items(parsed: ParsedAnnotations, table: Table) -> list[JsonObject]:
    items: dict[str, JsonObject] = {}
    for line_number, cells in table.rows:
        parsed.location = f'line {line_number}'
        row = dict(zip(table.header, cells, strict=False))
        item = items.setdefault(row['filename'], {'filename': row['filename'], 'regions': []})
        shape, attributes = (parse_json(row[key] or '{}') for key in ('regionshapeattributes', 'regionattributes'))
        item['regions'].append({'shape_attributes': shape, 'region_attributes': attributes})
    return list(items.values())


def _list_regions(item: JsonObject) -> list[JsonObject]:
    """Normalize ``regions``: a list in VIA 2, a mapping in VIA 1, and possibly a single region in CottonWeedDet12."""
    regions = item['regions'] or []
    if isinstance(regions, dict):
        regions = [regions] if 'shape_attributes' in regions else list(regions.values())
    return [region for region in regions if region and region['shape_attributes']]


def _parse_shape(values: JsonObject) -> Shape | None:
    match name := values['name']:
        case 'rect':
            return Shape.from_xywh(values['x'], values['y'], values['width'], values['height'])
        case 'polygon' | 'extreme_points':
            return Shape.from_points(values['all_points_x'], values['all_points_y'], is_polygon=name == 'polygon')
        case 'circle' | 'ellipse':
            width, height = (2 * parse_number(values['r' if name == 'circle' else key]) for key in ('rx', 'ry'))
            angle_deg = math.degrees(parse_number(values.get('theta', 0)))
            return Shape.from_center(values['cx'], values['cy'], width, height, angle_deg, is_ellipse=True)
        case 'extreme_circle':
            return _enclose_circle(values['all_points_x'], values['all_points_y'])
        case 'point' | 'polyline':
            return None
    raise LabelError(f'{name!r:.40} is not a VIA shape type. Correct it.')


def _enclose_circle(xs: list[Any], ys: list[Any]) -> Shape | None:
    """Return the box of the circle through three points, or None if they are collinear."""
    first, second, third = (complex(parse_number(x), parse_number(y)) for x, y in zip(xs, ys, strict=True))
    if second == first or not (ratio := (third - first) / (second - first)).imag:
        return None
    offset = (second - first) * (ratio - abs(ratio) ** 2) / (2j * ratio.imag)
    center, diameter = first + offset, 2 * abs(offset)
    return Shape.from_center(center.real, center.imag, diameter, diameter, is_ellipse=True)


def _normalize_key(attribute: str) -> str:
    return ''.join(filter(str.isalnum, attribute.lower())) or attribute


def _select_class_attribute(parsed: ParsedAnnotations, path: Path, attributes: set[str]) -> str | None:
    keys = sorted(set(map(_normalize_key, attributes)))
    if not keys:
        parsed.add_problem('no_names', path, f'has no region attributes, so every class is {DEFAULT_CLASS_NAME!r}.')
        return None
    class_key = next((key for key in _CLASS_ATTRIBUTES if key in keys), keys[0])
    if len(keys) > 1:
        is_ambiguous = class_key not in _CLASS_ATTRIBUTES
        outcome = "rename the class attribute to 'class'." if is_ambiguous else f'{class_key!r} is used as the class.'
        parsed.add_problem('class_attribute', path, f'has the attributes {sorted(attributes)}; {outcome}', is_ambiguous)
    return class_key


def _get_class_name(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    checked_names = [name for name, flag in value.items() if parse_flag(flag)]
    if len(checked_names) > 1:
        raise LabelError(f'a shape must have one class, got {checked_names}. Uncheck the others.')
    return checked_names[0] if checked_names else None
