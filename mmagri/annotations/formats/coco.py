"""COCO JSON: one file per split, with boxes as x, y, width and height in pixels."""

import itertools
import json
import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.annotations.formats import FileNames, OutputFiles
from mmagri.annotations.formats.labelstudio import exclude_empty_records, is_converter_output, orient_coco_record
from mmagri.annotations.parsing.documents import (
    MAX_COORDINATE,
    LabelError,
    parse_flag,
    parse_image_size,
    parse_text,
)
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.keypoints import KeypointSchema, KeypointSchemas
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import MIN_POLYGON_VERTICES, OUTLINE_TOLERANCE_PX, Shape
from mmagri.core.logging import logger
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import Dataset
from mmagri.structures.instances import Instances

_OTHER_TASK_PREFIXES = ('captions_', 'person_keypoints_', 'panoptic_', 'stuff_', 'image_info_')


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read every COCO document in ``file_index``."""
    documents = [
        (path, document)
        for path, document in file_index.json_documents
        if isinstance(document, dict)
        and isinstance(document.get('images'), list)
        and ('annotations' in document or 'categories' in document)
    ]
    document_by_path = dict(documents)
    documents = [
        (path, document) for path, document in documents if not path.name.startswith(_OTHER_TASK_PREFIXES)
    ] or documents
    if not documents:
        return None
    parsed = ParsedAnnotations(file_index, lists_background=True)
    for path, document in sorted(
        documents, key=lambda item: file_index.get_split(item[0], use_file_name=True) != 'train'
    ):
        with parsed.collect_errors(path):
            keypoints_path = path.with_name(path.name.replace('instances_', 'person_keypoints_', 1))
            keypoints_document = document_by_path.get(keypoints_path) if keypoints_path != path else None
            if keypoints_document and (count := _join_keypoints(document, keypoints_document)):
                message = f'{count} annotations with keypoints match no box in {path.name}.'
                parsed.add_problem('bad_geometry', keypoints_path, message)
            _parse_document(parsed, path, document)
    return parsed


def _join_keypoints(document: dict[str, Any], keypoints_document: dict[str, Any]) -> int:
    """Copy keypoints to the annotations of ``document`` with the same box. Return the number that match none."""
    annotation_by_box = {repr((item['image_id'], item.get('bbox'))): item for item in document.get('annotations') or ()}
    categories = {category['name']: category for category in keypoints_document.get('categories') or ()}
    for category in document.get('categories') or ():
        category |= {key: value for key, value in categories.get(category['name'], {}).items() if key not in category}
    unmatched_count = 0
    for item in keypoints_document.get('annotations') or ():
        if item.get('keypoints'):
            if annotation := annotation_by_box.get(repr((item['image_id'], item.get('bbox')))):
                annotation['keypoints'] = item['keypoints']
            else:
                unmatched_count += 1
    return unmatched_count


def _parse_document(parsed: ParsedAnnotations, path: Path, document: dict[str, Any]) -> None:
    names_by_id: dict[str, str] = {}
    categories = document.get('categories') or []
    is_label_studio = is_converter_output(document)
    keypoint_rows: dict[str, list[int]] = {}
    for category in categories:
        category_id, name = parse_text(category['id']), parse_text(category['name'])
        if (first_name := names_by_id.setdefault(category_id, name)) != name:
            raise LabelError(f'category id {category_id} is both {first_name!r} and {name!r}. Make the ids unique.')
        if category.get('keypoints'):
            keypoint_rows[category_id] = _parse_keypoint_schema(parsed, path, category)
    split = parsed.file_index.get_label_file_split(path)
    records: dict[str, ImageRecord] = {}
    for number, image in enumerate(document['images'], 1):
        parsed.location = f'image {number}'
        reference = parse_text(image.get('file_name') or image.get('coco_url') or image['file_name'])
        record = ImageRecord(reference, path, parse_image_size(image.get('width'), image.get('height')), split)
        if (first := records.setdefault(parse_text(image['id']), record)).reference != reference:
            raise LabelError(f'{first.reference!r} and {reference!r} have the same id. Make the ids unique.')
    orphan_count = invalid_count = 0
    for number, annotation in enumerate(document.get('annotations') or [], 1):
        parsed.location = f'annotation {number}'
        category_id = parse_text(annotation.get('category_id'))
        if category_id and names_by_id and category_id not in names_by_id:
            raise LabelError(
                f'category id {category_id} is not among the categories ({", ".join(names_by_id)}). Add it.'
            )
        if (image_id := parse_text(annotation['image_id'])) not in records:
            orphan_count += 1
            continue
        shape = None if is_label_studio and annotation.get('keypoints') else _parse_box(annotation)
        try:
            shape = shape and _add_geometry(shape, annotation, keypoint_rows.get(category_id))
        except ValueError, TypeError, OverflowError:
            invalid_count += 1
        if shape and shape.polygons and annotation.get('bbox') and not _has_cvat_attributes(annotation):
            _validate_box(shape, annotation['bbox'], records[image_id].size)
        records[image_id].add_object(names_by_id.get(category_id, category_id), shape, _is_ignored(annotation))
    if orphan_count:
        parsed.add_problem('no_image', path, f'{orphan_count} annotations have an image_id that is not in images.')
    if invalid_count:
        parsed.add_problem('bad_geometry', path, f'{invalid_count} annotations have invalid segmentation or keypoints.')
    if not names_by_id:
        parsed.add_problem('no_names', path, 'lists no categories, so classes are named by their ids.')
    # Roboflow adds an unused category as the parent of all others.
    used_names = {name for record in records.values() for name, _, _ in record.objects}
    unused_parents = {
        parse_text(category.get('supercategory'))
        for category in categories
        if category.get('supercategory') != category['name']
    } - used_names
    if is_label_studio:  # it puts all keypoints of an image in one annotation, whose category is not a class
        unused_parents |= {names_by_id[category_id] for category_id in keypoint_rows}
    names = (names_by_id[key] for key in sorted(names_by_id, key=lambda key: (len(key), key)))
    parsed.class_lists.append([name for name in names if name not in unused_parents])
    parsed.add_records(list(records.values()))
    if is_label_studio:  # it writes one image record per annotator
        parsed.has_exhaustive_records = True
        exclude_empty_records(parsed, list(records.values()))
        for record in records.values():
            orient_coco_record(record)


def _parse_keypoint_schema(parsed: ParsedAnnotations, path: Path, category: dict[str, Any]) -> list[int]:
    """Add the keypoints of ``category`` to the schema of its class, and return the row of each."""
    schema = parsed.get_keypoint_schema(parse_text(category['name']))
    try:
        edges = np.array(category.get('skeleton') or [], int).reshape(-1, 2)
        # COCO numbers keypoints from 1, but some tools from 0.
        return schema.add_names(map(parse_text, category['keypoints']), (edges - edges.all()).tolist())
    except LabelError, ValueError, TypeError, OverflowError:
        parsed.add_problem('bad_geometry', path, f'the category {category["name"]!r} has invalid keypoint definitions.')
        return []


def _has_cvat_attributes(annotation: dict[str, Any]) -> bool:
    """Return whether CVAT wrote ``annotation``. For a box grouped with a polygon, its ``bbox`` has priority."""
    return isinstance(attributes := annotation.get('attributes'), dict) and 'occluded' in attributes


def _is_ignored(annotation: dict[str, Any]) -> bool:
    is_crowd = parse_flag(annotation.get('iscrowd'))
    if _has_cvat_attributes(annotation) and isinstance(annotation.get('segmentation'), dict):
        is_crowd = parse_flag(annotation['attributes'].get('is_crowd'))  # CVAT sets iscrowd on every mask and ellipse
    return is_crowd or parse_flag(annotation.get('ignore'))


def _validate_box(shape: Shape, bbox: list[Any], size: tuple[int, int] | None) -> None:
    """Raise LabelError if the box of ``shape``, which was read from ``bbox``, contradicts its polygons."""
    vertices = np.concatenate(shape.polygons)
    outline = Shape(tuple(vertices.min(axis=0).tolist() + vertices.max(axis=0).tolist()))
    if math.dist(shape.box_xyxy, outline.box_xyxy) <= OUTLINE_TOLERANCE_PX:
        return
    layouts = {'two corners': Shape.from_points(bbox[::2], bbox[1::2]), 'center and size': Shape.from_center(*bbox)}
    for layout, other in layouts.items():
        if math.dist(other.box_xyxy, outline.box_xyxy) <= 1:
            raise LabelError(
                f'bbox is {bbox}, but its polygon spans {outline.format_box()}, so bbox has {layout}. '
                'Convert it to x, y, width and height.'
            )
    shape.validate_outline(outline, 'bbox', size)


def _parse_box(annotation: dict[str, Any]) -> Shape | None:
    """Return ``bbox``, or the bounding box of ``segmentation`` if ``bbox`` is missing or has no area."""
    bbox, segmentation = annotation.get('bbox'), annotation.get('segmentation')
    if bbox:
        if not isinstance(bbox, list) or len(bbox) != 4:
            raise LabelError(f'bbox must be four numbers (x, y, width, height), got {bbox!r:.60}. Correct it.')
        shape = Shape.from_xywh(*bbox)
        attributes = annotation.get('attributes')
        if isinstance(attributes, dict) and attributes.get('rotation') and not segmentation:  # a mask is rotated
            return shape.rotate_box(attributes['rotation'])
        x1, y1, x2, y2 = shape.box_xyxy
        if (x2 > x1 and y2 > y1) or not isinstance(segmentation, list) or not segmentation:
            return shape
    if isinstance(segmentation, dict):
        raise LabelError('has a run-length mask and no bbox. Export the labels with boxes.')
    values = [value for ring in _list_rings(segmentation) for value in ring]
    return Shape.from_points(values[::2], values[1::2]) if values else None


def _list_rings(segmentation: Any) -> list[Any]:
    """Return the flat coordinate list of each polygon. Some tools omit the outer list."""
    if not segmentation or isinstance(segmentation, dict):
        return []
    return segmentation if isinstance(segmentation[0], list) else [segmentation]


def _add_geometry(shape: Shape, annotation: dict[str, Any], keypoint_rows: list[int] | None) -> Shape:
    segmentation = annotation.get('segmentation')
    rings = [_parse_points(ring, 2) for ring in _list_rings(segmentation)]
    keypoints = _parse_points(annotation['keypoints'], 3) if annotation.get('keypoints') else None
    if keypoints is not None and keypoint_rows and len(keypoint_rows) == len(keypoints):
        keypoints, unordered = np.zeros((max(keypoint_rows) + 1, 3)), keypoints
        keypoints[keypoint_rows] = unordered
    polygons = tuple(ring for ring in rings if len(ring) >= MIN_POLYGON_VERTICES) or shape.polygons
    return Shape(shape.box_xyxy, polygons, keypoints, is_reduced=bool(segmentation) and isinstance(segmentation, dict))


def _parse_points(values: Any, column_count: int) -> np.ndarray:
    points = np.array(values, float).reshape(-1, column_count)
    if not np.abs(points).max(initial=0) < MAX_COORDINATE:
        raise ValueError('coordinates must be finite')
    return points


def generate_files(dataset: Dataset, file_names: FileNames, keypoint_schemas: KeypointSchemas) -> OutputFiles:
    """Yield ``annotations/instances_SPLIT.json`` and ``images/SPLIT/*`` for ``dataset``."""
    keypoint_counts = Counter[int]()  # COCO requires the same number for all objects of a category
    for image in dataset.images:
        if image.instances.keypoints is not None:
            for label, keypoints in zip(image.labels.tolist(), image.instances.keypoints, strict=True):
                keypoint_counts[label] = max(keypoint_counts[label], len(keypoints))
    categories: list[dict[str, Any]] = [
        {'id': index, 'name': name, 'supercategory': ''} for index, name in enumerate(dataset.classes, 1)
    ]
    flipped_count = 0
    for label, count in (+keypoint_counts).items():
        schema = keypoint_schemas.get(normalize_class_name(dataset.classes[label]), KeypointSchema())
        keypoint_counts[label] = count = max(count, len(schema.indices))
        skeleton = [[start + 1, end + 1] for start, end in schema.edges]
        categories[label] |= {'keypoints': schema.list_names(count), 'skeleton': skeleton}
        flipped_count += bool(schema.flip_indices)
    if flipped_count:
        logger.warning(f'coco cannot store flip_idx, so {flipped_count} classes lose it. Use --to yolo to keep it.')
    annotation_ids = itertools.count(1)  # pycocotools does not match an annotation with id 0
    for split in dataset.splits or (None,):
        images, annotations = [], []
        for image_id, image in enumerate(dataset.images, 1):
            if image.split == split:
                file_name = str(file_names[image.name])
                yield f'images/{split or "."}/{file_name}', image.path
                images.append({'id': image_id, 'file_name': file_name, 'width': image.width, 'height': image.height})
                for annotation in _serialize_instances(image.instances, keypoint_counts):
                    annotations.append({'id': next(annotation_ids), 'image_id': image_id, **annotation})
        document = {'info': {}, 'licenses': [], 'images': images, 'annotations': annotations, 'categories': categories}
        yield f'annotations/instances{f"_{split}" if split else ""}.json', json.dumps(document)


def _serialize_instances(instances: Instances, keypoint_counts: Counter[int]) -> Iterator[dict[str, Any]]:
    boxes = instances.boxes_xyxy.astype(float).round(3).tolist()
    for index, (label, (x1, y1, x2, y2)) in enumerate(zip(instances.labels.tolist(), boxes, strict=True)):
        width, height = round(x2 - x1, 3), round(y2 - y1, 3)
        rings = instances.get_polygons(index)
        annotation = {
            'category_id': label + 1,
            'bbox': [x1, y1, width, height],
            'area': round(sum(map(_compute_polygon_area, rings)) or width * height, 3),
            'iscrowd': int(instances.ignored[index]),
            'segmentation': [ring.round(3).ravel().tolist() for ring in rings],
        }
        if keypoint_counts[label]:
            keypoints = instances.get_keypoints(index, keypoint_counts[label]).round(3).tolist()
            annotation['keypoints'] = [
                value for x, y, visibility in keypoints for value in (x, y, math.ceil(visibility))
            ]
            annotation['num_keypoints'] = sum(visibility > 0 for _, _, visibility in keypoints)
        yield annotation


def _compute_polygon_area(ring: np.ndarray) -> float:
    """Apply the shoelace formula to (K, 2) vertices."""
    x, y = ring.T
    return abs(float(x @ np.roll(y, 1) - y @ np.roll(x, 1))) / 2
