"""Label Studio JSON, JSON-MIN and CSV: a list of tasks, with coordinates as percentages of the image size."""

import base64
import math
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from mmagri.annotations.parsing.documents import LabelError, parse_image_size, parse_json, parse_number, parse_text
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.groups import Part, add_parts
from mmagri.annotations.parsing.keypoints import VISIBLE
from mmagri.annotations.parsing.masks import enclose_brush_mask, enclose_png_mask
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape
from mmagri.annotations.parsing.tables import Table
from mmagri.core.errors import DataError, MissingPackageError
from mmagri.io.images import IMAGE_SUFFIXES, ImageHeader, read_header

type JsonObject = dict[str, Any]

_GEOMETRY_KEYS = ('x', 'y', 'width', 'height', 'radiusX', 'radiusY', 'points', 'vertices', 'rle', 'imageDataURL')
_JSON_CELL = re.compile(r'^\[\s*[{"]|"original_width"')
_CURVE_STEPS = np.linspace(0, 1, 16, endpoint=False)[:, None]


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every JSON file and table of tasks in ``file_index``."""
    parsed = ParsedAnnotations(file_index, lists_background=True, has_exhaustive_records=True)
    documents = [(path, tasks) for path, document in file_index.json_documents if (tasks := _list_tasks(document))]
    for path, table in file_index.tables.items():
        if {'annotationid', 'annotator'} <= set(table.header):
            with parsed.collect_errors(path):
                documents.append((path, _parse_table(parsed, table)))
    if not documents:
        return parsed if parsed.problems else None
    annotations: list[tuple[ImageRecord, str, list[JsonObject]]] = []
    for path, tasks in documents:
        split = file_index.get_split(path, use_file_name=True)
        with parsed.collect_errors(path):
            for number, task in enumerate(tasks, 1):
                parsed.location = f'task {number}'
                for regions in _list_annotations(task):
                    for index, reference in enumerate(_list_image_references(task.get('data', task), regions)):
                        page_regions = [region for region in regions if (region.get('item_index') or 0) == index]
                        annotations.append((ImageRecord(reference, path, split=split), parsed.location, page_regions))
    parsed.add_records([record for record, _, _ in annotations])
    for record, location, regions in annotations:
        with parsed.collect_errors(record.label_path or file_index.root):
            parsed.location = location
            _parse_regions(parsed, record, regions)
    return parsed


def _list_tasks(document: Any) -> list[JsonObject]:
    match document:
        case {'result': list(), 'task': {'data': task_data}}:  # one annotation, as a target storage saves it
            return [{'data': task_data, 'annotations': [document]}]
        case {'data': dict()} if _is_task(document):
            return [document]
    return document if isinstance(document, list) and any(map(_is_task, document)) else []


def has_only_predictions(document: Any) -> bool:
    """Return whether ``document`` is a list of tasks to import, as ``mmagri prelabel`` writes it."""
    match document:
        case [{'data': dict(), 'predictions': list()}, *_]:
            return not _list_tasks(document)
    return False


def _is_task(item: Any) -> bool:
    return isinstance(item, dict) and (
        'annotation_id' in item or ('data' in item and ('annotations' in item or 'completions' in item))
    )


def _parse_table(parsed: ParsedAnnotations, table: Table) -> list[JsonObject]:
    """Return the rows as JSON-MIN tasks. A cell holds the regions of one control tag as JSON."""
    tasks = []
    for line_number, cells in table.rows:
        parsed.location = f'line {line_number}'
        row = dict(zip(table.header, cells, strict=False))
        values = {key: parse_json(cell) if _JSON_CELL.search(cell) else cell for key, cell in row.items()}
        tasks.append(values | {'annotation_id': row.get('annotationid') or None})
    return tasks


def _list_annotations(task: JsonObject) -> list[list[JsonObject]]:
    """Return the regions of each valid annotation: none for an unlabeled task. Predictions and drafts are not read."""
    if 'data' not in task:
        results = [item for value in task.values() if isinstance(value, list) for item in value]
        regions = _merge_results([item for item in results if isinstance(item, dict)])
        return [regions] if regions or task.get('annotation_id') is not None else []
    annotations = [
        annotation
        for annotation in task.get('annotations') or task.get('completions') or ()
        if not (annotation.get('was_cancelled') or annotation.get('skipped'))
        and annotation.get('last_action') != 'rejected'
    ]
    annotations = [annotation for annotation in annotations if annotation.get('ground_truth')] or annotations
    return [
        _merge_results([result | result['value'] for result in annotation['result'] or () if 'value' in result])
        for annotation in annotations
    ]


def _merge_results(results: list[JsonObject]) -> list[JsonObject]:
    """Return the image regions. A shape and its class may be two results, with one id or, in JSON-MIN, one geometry."""
    regions: dict[Any, JsonObject] = {}
    for index, result in enumerate(results):
        if result.keys() & {'x', 'points', 'vertices', 'rle', 'imageDataURL'}:
            key = result.get('id') or repr([result.get(name) for name in _GEOMETRY_KEYS])
            is_repeated = 'id' not in result and _list_labels(result) and _list_labels(regions.get(key, {}))
            regions.setdefault(index if is_repeated else key, {}).update(result)
    return list(regions.values())


def _list_image_references(task_data: JsonObject, regions: list[JsonObject]) -> list[str]:
    """Return the image that ``regions`` are drawn on, or the pages of a multi-image task."""
    references_by_key = {}
    for key, value in task_data.items():
        urls = [url for url in (value if isinstance(value, list) else [value]) if isinstance(url, str)]
        references = [unquote(url.partition('?d=')[2] or url.partition('?')[0]) for url in urls]
        if references and all(Path(reference).suffix.lower() in IMAGE_SUFFIXES for reference in references):
            references_by_key[key] = references
    if not references_by_key:
        raise LabelError('has no image path. Export an image project.')
    tag_names = {region['to_name'] for region in regions if 'to_name' in region}
    if len(tag_names) > 1 and len(references_by_key) > 1:
        raise LabelError(f'has regions on the images {sorted(tag_names)}. Use one Image tag per task.')
    return references_by_key[next(key for key in (*tag_names, *references_by_key) if key in references_by_key)]


def _parse_regions(parsed: ParsedAnnotations, record: ImageRecord, regions: list[JsonObject]) -> None:
    parts = []
    for region in regions:
        if size := parse_image_size(region.get('original_width'), region.get('original_height')):
            if (record.size or size) != size:
                raise LabelError(f'its regions record the image sizes {record.size} and {size}. Draw them again.')
            record.size = size
    if regions and not record.size and (header := _read_image_header(record)):  # imported regions may have no size
        record.size = header.width, header.height
    width, height = record.size or (100, 100)
    for region in regions:
        class_name, shape = _get_class_name(region), _parse_shape(region, width, height)
        if shape is None and 'x' in region:
            x, y = parse_number(region['x']) * width / 100, parse_number(region['y']) * height / 100
            parts.append(Part(class_name, None, region.get('parentID'), keypoints=[(class_name, x, y, VISIBLE)]))
        else:
            parts.append(Part(class_name, shape, region.get('id')))
    add_parts(parsed, record, parts)


def _read_image_header(record: ImageRecord) -> ImageHeader | None:
    with suppress(DataError, MissingPackageError):  # reported when the dataset is assembled
        return read_header(record.image_path) if record.image_path else None
    return None


def _list_labels(region: JsonObject) -> list[Any]:
    return [name for key, value in region.items() if key.endswith('labels') for name in value]


def _get_class_name(region: JsonObject) -> str:
    """Return the label of ``region`` or, for a shape tag without labels, its per-region choice."""
    names = _list_labels(region) or region.get('choices') or [branch[-1] for branch in region.get('taxonomy', ())]
    if len(names) > 1:
        raise LabelError(f'a shape must have one class, got {names}. Remove the others.')
    return parse_text(names[0]) if names else ''


def _parse_shape(region: JsonObject, image_width: int, image_height: int) -> Shape | None:
    if 'rle' in region:
        return enclose_brush_mask(region['rle'], image_width, image_height)
    if 'imageDataURL' in region:
        return enclose_png_mask(base64.b64decode(region['imageDataURL'].partition(',')[2]))
    scale_x, scale_y = image_width / 100, image_height / 100
    if 'points' in region or 'vertices' in region:
        if 'vertices' in region and not region.get('closed'):
            return None
        points = region['points'] if 'points' in region else _flatten_path(region['vertices'])
        xs = (parse_number(x) * scale_x for x, _ in points)
        return Shape.from_points(xs, (parse_number(y) * scale_y for _, y in points), is_polygon=True)
    x, y = parse_number(region['x']) * scale_x, parse_number(region['y']) * scale_y
    angle_deg = parse_number(region.get('rotation') or 0)
    if 'radiusX' in region:
        width, height = 2 * parse_number(region['radiusX']) * scale_x, 2 * parse_number(region['radiusY']) * scale_y
        return Shape.from_center(x, y, width, height, angle_deg, is_ellipse=True)
    if 'height' not in region:
        return None
    # A rectangle rotates about its top-left corner.
    width, height = parse_number(region['width']) * scale_x, parse_number(region['height']) * scale_y
    cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
    center = x + (width * cos - height * sin) / 2, y + (width * sin + height * cos) / 2
    return Shape.from_center(*center, width, height, angle_deg)


def _flatten_path(vertices: list[JsonObject]) -> list[Any]:
    """Return the points of a closed vector path, with each cubic Bezier segment sampled."""
    points, t = list[Any](), _CURVE_STEPS
    for start, end in zip(vertices, vertices[1:] + vertices[:1], strict=True):
        outgoing = start.get('isBezier') and start.get('controlPoint2')
        incoming = end.get('isBezier') and end.get('controlPoint1')
        nodes = start, outgoing or start, incoming or end, end
        p0, p1, p2, p3 = np.array([(parse_number(node['x']), parse_number(node['y'])) for node in nodes])
        curve = (1 - t) ** 3 * p0 + 3 * (1 - t) ** 2 * t * p1 + 3 * (1 - t) * t**2 * p2 + t**3 * p3
        points += curve.tolist() if outgoing or incoming else [p0.tolist()]
    return points


def is_converter_output(document: Any) -> bool:
    """Return whether ``document`` is the ``result.json`` of a COCO export or the ``notes.json`` of a YOLO export."""
    match document:
        case {'info': {'contributor': 'Label Studio'}}:
            return True
    return False


def exclude_empty_records(parsed: ParsedAnnotations, records: list[ImageRecord]) -> None:
    """Mark the ``records`` of a COCO or YOLO export that have no shapes as unlabeled.

    The converter writes the same for a task that nobody labeled as for one that was submitted without shapes.
    """
    boxed_images = {record.image_path for record in records if record.objects}
    message = 'has no shapes, and may be a task that nobody labeled. Export as JSON to keep background images.'
    for record in records:
        if record.image_path and record.image_path not in boxed_images:
            parsed.unlabeled_images[record.image_path] = message


def orient_coco_record(record: ImageRecord) -> None:
    """Convert the ``record`` of a COCO export to the EXIF-oriented image, which is what the annotator saw.

    The converter records the stored size and scales polygons by it, but scales rectangles by the oriented size.
    """
    header = _read_image_header(record)
    if header is None or record.size != header.stored_size or record.size == (header.width, header.height):
        return
    record.size, scale = (header.width, header.height), (header.width / header.height, header.height / header.width)
    for index, item in enumerate(record.objects):
        if item.shape and item.shape.polygons:
            shapes = [
                Shape.from_points(xs, ys, is_polygon=True)
                for xs, ys in ((ring * scale).T for ring in item.shape.polygons)
            ]
            record.objects[index] = item._replace(shape=replace(Shape.merge(shapes), keypoints=item.shape.keypoints))
