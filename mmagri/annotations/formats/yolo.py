"""YOLO text files: one row per object, with a class id and coordinates as fractions of the image size."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import yaml

from mmagri.annotations.formats import FileNames, OutputFiles
from mmagri.annotations.formats.dota import DOTA_LINE, parse_dota_row
from mmagri.annotations.formats.label_files import find_label_files, iter_rows
from mmagri.annotations.formats.labelstudio import exclude_empty_records
from mmagri.annotations.formats.yolo_classes import find_class_names, find_label_studio_directories
from mmagri.annotations.parsing.documents import (
    LabelError,
    parse_number,
    read_text,
)
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.parsing.keypoints import KeypointSchemas
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape
from mmagri.core.logging import logger
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import Dataset
from mmagri.structures.instances import Instances

_KEYPOINT_ROW = re.compile(r'\S+(\s+\S+){4}(\s+\S+\s+\S+\s+[012](\.0*)?)+')
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS = 5, 200
_POLYGON_TOLERANCE_PX = 1  # tools round a box and its polygon differently


def read_annotations(file_index: FileIndex) -> ParsedAnnotations | None:
    """Read the dataset that a YAML or ``obj.data`` in ``file_index`` defines, or else the per-image text files."""
    parsed, layout = find_label_files(file_index)
    label_directories = {record.label_path.parent for record in parsed.records if record.label_path}
    if file_index.claimed_directories and label_directories <= file_index.claimed_directories:
        return None
    if not parsed.records and not any(problem.fatal for problem in parsed.problems):
        return _read_keras_annotations(parsed)
    label_files = [(record, record.label_path) for record in parsed.records if record.label_path and record.image_path]
    names_by_directory = find_class_names(parsed, dict.fromkeys(path.parent for _, path in label_files), layout)
    keypoint_dims = layout.keypoint_dims or _detect_keypoint_dims(parsed, [path for _, path in label_files])
    for record, path in label_files:
        record.is_normalized = True
        with parsed.collect_errors(path):
            _parse_rows(parsed, record, path, names_by_directory[path.parent], keypoint_dims)
    exported_directories = find_label_studio_directories(names_by_directory)
    exclude_empty_records(parsed, [record for record, path in label_files if path.parent in exported_directories])
    for names in filter(None, names_by_directory.values()):
        parsed.class_lists.append([names[class_id] for class_id in sorted(names)])
    if unnamed := [directory for directory, names in names_by_directory.items() if not names]:
        message = 'has no class list, so classes are named by their ids. Add a classes.txt with one name per line.'
        parsed.add_problem('no_names', unnamed[0], message, fatal=len(unnamed) < len(names_by_directory))
    _check_for_corner_rows(parsed)
    return parsed


def _detect_keypoint_dims(parsed: ParsedAnnotations, paths: list[Path]) -> int | None:
    """Return the values per keypoint if the rows are boxes with keypoints. Such rows also parse as polygons."""

    def iter_all_rows() -> Iterator[str]:
        for path in paths:
            with suppress(LabelError):  # reported when the rows are parsed
                yield from iter_rows(parsed, path)

    if all(map(_KEYPOINT_ROW.fullmatch, iter_all_rows())):
        return 3
    try:
        rows = [row.split()[1:] for row in islice(iter_all_rows(), _MAX_SAMPLE_ROWS)]
        pairs = np.array(rows, float).reshape(len(rows), -1, 2)  # (rows, pairs, 2)
    except ValueError:  # polygons differ in length
        return None
    if len(rows) < _MIN_SAMPLE_ROWS or pairs.shape[1] < 3 or not np.abs(pairs).max() <= 2:
        return None
    # Keypoints lie in their box and its size does not, whereas the second vertex of a polygon is like any other.
    is_inside = (np.abs(pairs - pairs[:, :1]) <= pairs[:, 1:2] / 2 + 0.01).all(axis=2) | (pairs <= 0).all(axis=2)
    return 2 if is_inside[:, 2:].mean() > 0.95 and is_inside[:, 1].mean() < 0.5 else None


def _parse_rows(
    parsed: ParsedAnnotations, record: ImageRecord, path: Path, names: dict[int, str] | None, keypoint_dims: int | None
) -> None:
    for row in iter_rows(parsed, path):
        fields = row.split()
        if len(fields) != 5 and DOTA_LINE.match(row):  # YOLOv5-OBB has these rows below a dataset YAML
            parse_dota_row(record, row)
            continue
        if ',' in row or ';' in row:
            if len(fields) >= 5 and '.' not in row:
                raise LabelError('the numbers have decimal commas. Use a decimal point, as in 0.5.')
            raise LabelError('the values are separated by commas or semicolons. Separate them by spaces.')
        values = [parse_number(value) for value in fields[1:]]
        record.add_object(_get_class_name(fields[0], names), _parse_shape(values, keypoint_dims))


def _get_class_name(text: str, names: dict[int, str] | None) -> str:
    class_id = parse_number(text)
    if class_id < 0 or not class_id.is_integer():
        raise LabelError(f'the class id must be a non-negative integer, got {text}. Correct it.')
    if names and not names.get(int(class_id)):
        raise LabelError(f'class id {class_id:.0f} has no name; the names are {names}. Add it, or correct the id.')
    return names[int(class_id)] if names else str(int(class_id))


def _parse_shape(values: list[float], keypoint_dims: int | None) -> Shape:
    """Parse a box, a box with keypoints, or a polygon. One extra trailing value is a confidence or a track id."""
    if len(values) < 4:
        raise LabelError(
            f'has {len(values) + 1} values, expected 5: class, center x, center y, width, height. Correct it.'
        )
    if keypoint_dims or len(values) <= 5:
        x, y, half_width, half_height = values[0], values[1], abs(values[2]) / 2, abs(values[3]) / 2
        keypoints = _parse_keypoints(values[4:], keypoint_dims) if keypoint_dims else None
        shape = Shape((x - half_width, y - half_height, x + half_width, y + half_height), keypoints=keypoints)
    else:
        shape = Shape.from_points(values[:-1:2], values[1::2], is_polygon=True)
    x1, y1, x2, y2 = shape.box_xyxy
    if max(x2 - x1, y2 - y1) > 2:
        raise LabelError(
            'the coordinates are in pixels, expected fractions from 0 to 1. Divide them by the image size.'
        )
    return shape


def _parse_keypoints(values: list[float], dims: int) -> np.ndarray | None:
    """Return (K, 3) keypoints. Without a visibility flag, a keypoint at (0, 0) or below zero is unlabeled."""
    points = np.reshape(values[: len(values) // dims * dims], (-1, dims))
    if dims == 2:
        points = np.column_stack([points, 2 * (points.any(axis=1) & (points >= 0).all(axis=1))])
    return points if len(points) else None


def _read_keras_annotations(parsed: ParsedAnnotations) -> ParsedAnnotations | None:
    """Read Roboflow's YOLO Keras and PyTorch exports: ``image.jpg x1,y1,x2,y2,class ...`` per line, in pixels."""
    paths = [path for path in parsed.file_index.list_label_files('.txt') if path.name == '_annotations.txt']
    names_by_directory = find_class_names(parsed, (path.parent for path in paths))
    for path in paths:
        names, records = names_by_directory[path.parent], []
        with parsed.collect_errors(path):
            if not names:
                raise LabelError('has no _classes.txt in its directory. Export the dataset again.')
            parsed.class_lists.append(list(names.values()))
            for line_number, line in enumerate(read_text(path).splitlines(), 1):
                parsed.location = f'line {line_number}'
                reference, *boxes = re.split(r'\s+(?=[-\d.]+,)', line.strip())
                if reference:
                    records.append(ImageRecord(reference, path, split=parsed.file_index.get_split(path)))
                for x1, y1, x2, y2, class_id in (box.split(',') for box in boxes):
                    records[-1].add_object(_get_class_name(class_id, names), Shape.from_points((x1, x2), (y1, y2)))
        parsed.add_records(records)
    return parsed if paths else None


def _check_for_corner_rows(parsed: ParsedAnnotations) -> None:
    """Detect rows of x1, y1, x2, y2: every parsed size exceeds its center, and most boxes extend outside the image."""
    boxes = [box for record in parsed.records for box in record.boxes_xyxy]
    is_ordered = all(x2 - x1 > (x1 + x2) / 2 and y2 - y1 > (y1 + y2) / 2 for x1, y1, x2, y2 in boxes)
    if len(boxes) >= 10 and is_ordered and sum(min(box) < -0.05 or max(box) > 1.05 for box in boxes) > len(boxes) / 2:
        message = 'the rows contain two corners, expected center x, center y, width and height. Convert them.'
        parsed.add_problem('bad_label', parsed.file_index.root, message, fatal=True)


def generate_files(dataset: Dataset, file_names: FileNames, keypoint_schemas: KeypointSchemas) -> OutputFiles:
    """Yield ``data.yaml``, ``images/SPLIT/*`` and ``labels/SPLIT/*.txt`` for ``dataset``.

    Ignored objects are omitted. A row stores either keypoints or one polygon, and keypoints have priority. The config
    must have ``train`` and ``val``, so images without a split are written to train, and a missing split is empty.
    """
    all_instances = [image.instances[~image.ignored] for image in dataset.images]
    keypoint_arrays = [instances.keypoints for instances in all_instances if instances.keypoints is not None]
    keypoint_count = max((len(keypoints) for array in keypoint_arrays for keypoints in array), default=0)
    config: dict[str, object] = {split: f'images/{split}' for split in ('train', 'val', *dataset.splits)}
    for split in config.keys() - set(dataset.splits or ['train']):
        yield f'images/{split}/.gitkeep', ''
    config['names'] = dict(enumerate(dataset.classes))
    if keypoint_count:
        config |= _serialize_keypoint_schemas(dataset.classes, keypoint_schemas, keypoint_count)
    yield 'data.yaml', yaml.safe_dump(config, allow_unicode=True, sort_keys=False)
    dropped_count = outside_count = 0
    for image, instances in zip(dataset.images, all_instances, strict=True):
        size, indices = (image.width, image.height), range(len(instances))
        polygons = [None if keypoint_count else _select_polygon(instances, index, size) for index in indices]
        dropped_count += sum(polygons[index] is None and bool(instances.get_polygons(index)) for index in indices)
        keypoints = np.zeros((len(instances), keypoint_count, 3))
        for index in indices if keypoint_count else ():
            keypoints[index] = instances.get_keypoints(index, keypoint_count) / (*size, 1)
        is_outside = (np.abs(keypoints[..., :2] - 0.5) > 0.5).any(axis=2)  # Ultralytics would skip the whole image
        keypoints[is_outside], outside_count = 0, outside_count + int(is_outside.sum())
        file_name, directory = file_names[image.name], image.split or 'train'
        yield f'images/{directory}/{file_name}', image.path
        yield f'labels/{directory}/{file_name.stem}.txt', ''.join(_format_rows(instances, polygons, keypoints, size))
    if dropped_count:
        logger.warning(
            f'The polygons of {dropped_count} objects are dropped: a yolo row stores one polygon that spans the box, '
            'and none in a dataset with keypoints. Use --to coco to keep them.'
        )
    if outside_count:
        logger.warning(f'{outside_count} keypoints outside their image are dropped. Use --to coco to keep them.')


def _serialize_keypoint_schemas(
    classes: Iterable[str], keypoint_schemas: KeypointSchemas, keypoint_count: int
) -> dict[str, object]:
    """Return the keypoint keys of ``data.yaml``. Every class has ``keypoint_count`` keypoints."""
    keys = enumerate(map(normalize_class_name, classes))
    schemas = {label: keypoint_schemas[key] for label, key in keys if key in keypoint_schemas}
    config: dict[str, object] = {'kpt_shape': [keypoint_count, 3]}
    if flip_indices := next((schema.flip_indices for schema in schemas.values() if schema.flip_indices), None):
        config['flip_idx'] = flip_indices
    if names := {label: schema.list_names(keypoint_count) for label, schema in schemas.items() if schema.indices}:
        config['kpt_names'] = names
    if skeleton_count := sum(bool(schema.edges) for schema in schemas.values()):
        logger.warning(
            f'yolo cannot store skeletons, so {skeleton_count} classes lose them. Use --to coco to keep them.'
        )
    return config


def _select_polygon(instances: Instances, index: int, size: tuple[int, int]) -> np.ndarray | None:
    """Return the object's only polygon, clamped to the image, if a reader would derive the same box from it."""
    if len(rings := instances.get_polygons(index)) != 1:
        return None
    ring = rings[0].clip(0, size)
    error_px = np.abs(np.concatenate([ring.min(axis=0), ring.max(axis=0)]) - instances.boxes_xyxy[index]).max()
    return ring if error_px <= _POLYGON_TOLERANCE_PX else None


def _format_rows(
    instances: Instances, polygons: list[np.ndarray | None], keypoints: np.ndarray, size: tuple[int, int]
) -> Iterator[str]:
    # Ultralytics reads every row of a file as a polygon if any row is one, so boxes are then written as four corners.
    has_polygons = any(polygon is not None for polygon in polygons)
    for index, (x1, y1, x2, y2) in enumerate(instances.boxes_xyxy.astype(float).round(3).tolist()):
        points = polygons[index]
        if points is None and has_polygons:
            points = np.array([(x1, y1), (x2, y1), (x2, y2), (x1, y2)])
        elif points is None:
            points = np.array([((x1 + x2) / 2, (y1 + y2) / 2), (x2 - x1, y2 - y1)])
        fields = [f'{value:.7f}' for value in (points / size).flat]
        fields += [f'{x:.7f} {y:.7f} {visibility:g}' for x, y, visibility in keypoints[index]]
        yield f'{instances.labels[index]} {" ".join(fields)}\n'
