"""Validate the records of a predictions file, and match them to a dataset's images."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict

import numpy as np
from pydantic import ConfigDict, Field, RootModel

from mmagri.core.errors import DataError
from mmagri.core.logging import logger
from mmagri.core.validation import Schema, parse_schema
from mmagri.structures.classes import match_classes
from mmagri.structures.dataset import AnnotatedImage
from mmagri.structures.detections import Detections

_EXPECTED_FORMAT = 'expected a JSON list of {file, width, height, detections: [{class, score, box_xyxy}]}'

# A TypedDict validates faster than a model, which matters for hundreds of thousands of detections.
_Detection = TypedDict(
    '_Detection',
    {
        'class': str,
        'score': Annotated[float, Field(ge=0, le=1)],
        'box_xyxy': Annotated[list[Annotated[float, Field(gt=-1e30, lt=1e30)]], Field(min_length=4, max_length=4)],
    },
)


class _FileReference(TypedDict):
    file: str


class _ImageRecord(Schema):
    """The detections of one image. Other tools may add keys, and may omit the image size."""

    model_config = ConfigDict(extra='ignore', strict=True)

    width: float
    height: float
    detections: Annotated[list[_Detection], Field(fail_fast=True)]


def read_json_file(path: Path) -> Any:
    """Return the JSON document in the predictions file at ``path``."""
    try:
        return json.loads(path.read_bytes())  # unlike pydantic's parser, it accepts the UTF-16 of Windows shells
    except (ValueError, RecursionError) as error:
        raise DataError(
            f'{path} is not JSON ({error}); {_EXPECTED_FORMAT}. For YOLO text files, pass their directory.'
        ) from error


def validate_records(path: Path, records: Any) -> None:
    """Raise DataError unless ``records``, read from ``path``, is a list of objects with a ``file`` key."""
    schema = RootModel[Annotated[list[_FileReference], Field(fail_fast=True)]]
    parse_schema(schema, records, f'{path} ({_EXPECTED_FORMAT})', DataError)


def parse_record(path: Path, record: dict[str, Any], image: AnnotatedImage, classes: tuple[str, ...]) -> Detections:
    """Validate one record and return its detections.

    Args:
        path: The predictions file, for error messages.
        record: An item that :func:`validate_records` accepts.
        image: The image that the record refers to.
        classes: The dataset's class names, which the returned labels index.
    """
    source = f'{path}, record {record["file"]!r}'
    parsed = parse_schema(_ImageRecord, {'width': image.width, 'height': image.height} | record, source, DataError)
    if (parsed.width, parsed.height) != (image.width, image.height):
        raise DataError(
            f'{source}: width x height is {parsed.width:g} x {parsed.height:g}, but the EXIF-oriented image is '
            f'{image.width} x {image.height}. Convert the boxes to pixels of that image.'
        )
    boxes = np.array([item['box_xyxy'] for item in parsed.detections], dtype=np.float32).reshape(-1, 4)
    if len(inverted_indices := np.flatnonzero((boxes[:, 2:] < boxes[:, :2]).any(axis=1))):
        raise DataError(
            f'{source}: detections.{inverted_indices[0]}.box_xyxy must have x1 <= x2 and y1 <= y2, got '
            f'{record["detections"][inverted_indices[0]]["box_xyxy"]}. Convert (x, y, width, height) to two corners.'
        )
    size = np.array([image.width, image.height])
    # Detectors that do not clip their boxes exceed the border, but only by a part of an object.
    is_disjoint = ((boxes[:, :2] >= size) | (boxes[:, 2:] <= 0)) & (boxes[:, 2:] > boxes[:, :2])
    is_outside = is_disjoint | (boxes[:, :2] < -size / 2) | (boxes[:, 2:] > 1.5 * size)
    if len(outside_indices := np.flatnonzero(is_outside.any(axis=1))):
        raise DataError(
            f'{source}: detections.{outside_indices[0]}.box_xyxy lies outside the {image.width} x {image.height} '
            f'image, got {record["detections"][outside_indices[0]]["box_xyxy"]}. Convert the boxes to pixels of the '
            'EXIF-oriented image, and clip them to it.'
        )
    names = sorted({item['class'] for item in parsed.detections})
    label_by_name = dict(zip(names, match_classes(names, classes, str(path), 'the data'), strict=True))
    labels = np.array([label_by_name[item['class']] for item in parsed.detections], dtype=np.int64)
    return Detections(boxes, np.array([item['score'] for item in parsed.detections], dtype=np.float64), labels, classes)


def _split_path_reversed(path: str | Path) -> tuple[str, ...]:
    """Return the components of a POSIX or Windows path, file name first."""
    components = unicodedata.normalize('NFC', str(path)).replace('\\', '/').split('/')
    return tuple(component for component in reversed(components) if component not in ('', '.', '..'))


def match_records_to_images(path: Path, files: Sequence[str], images: Sequence[AnnotatedImage]) -> dict[int, int]:
    """Return the record index for each image index that has a record.

    Args:
        path: The predictions file, for error messages.
        files: Each record's ``file``: a path, or a path suffix that identifies one image.
        images: The images to evaluate.
    """
    indices_by_suffix, indices_by_name = defaultdict(set), defaultdict(set)
    for image_index, image in enumerate(images):
        components = _split_path_reversed(image.path)
        indices_by_name[_split_path_reversed(image.name)].add(image_index)
        for length in range(1, len(components) + 1):
            indices_by_suffix[components[:length]].add(image_index)

    candidates_by_image = defaultdict(list)
    for record_index, file in enumerate(files):
        components = _split_path_reversed(file)
        suffixes = [components[:length] for length in range(len(components), 0, -1)]
        # If the dataset has moved, only the image's name remains as a suffix of the recorded path.
        relocated = (indices_by_name[suffix] for suffix in suffixes if suffix in indices_by_name)
        image_indices = indices_by_name.get(components) or indices_by_suffix.get(components) or next(relocated, set())
        if len(image_indices) > 1:
            names = ' and '.join(sorted(images[index].name for index in image_indices)[:2])
            raise DataError(f'{path}: file {file!r} matches both {names}. Include its directory.')
        for image_index in image_indices:
            common_length = sum(image_index in indices_by_suffix.get(suffix, ()) for suffix in suffixes)
            candidates_by_image[image_index].append((-common_length, record_index))

    record_indices = {}
    for image_index, candidates in candidates_by_image.items():
        (best_rank, record_index), *others = sorted(candidates)
        if others and others[0][0] == best_rank:
            raise DataError(
                f'{path} has two records for {images[image_index].name}: {files[record_index]!r} and '
                f'{files[others[0][1]]!r}. Remove one.'
            )
        record_indices[image_index] = record_index
    return record_indices


def validate_coverage(
    path: Path, files: Sequence[str], images: Sequence[AnnotatedImage], record_indices: dict[int, int]
) -> None:
    """Warn about records for other images, or about images without a record.

    Both together indicate that the names do not correspond, which raises DataError.

    Args:
        path: The predictions file, for messages.
        files: Each record's ``file``.
        images: The images to evaluate.
        record_indices: The result of :func:`match_records_to_images`.
    """
    extra_files = [files[index] for index in sorted(set(range(len(files))) - set(record_indices.values()))]
    missing_names = [image.name for index, image in enumerate(images) if index not in record_indices]
    if extra_files and missing_names:
        raise DataError(
            f'{path} has {len(extra_files)} records for files outside the split, such as {extra_files[0]!r}, and no '
            f'record for {len(missing_names)} images in it, such as {missing_names[0]!r}. Check --data and --split, '
            'and include every image.'
        )
    if extra_files:
        logger.warning(f'{path}: skipping {len(extra_files)} records outside the split, such as {extra_files[0]!r}.')
    if missing_names:
        logger.warning(
            f'{path} has no record for {len(missing_names)} images, such as {missing_names[0]!r}. Their boxes count '
            'as false negatives.'
        )
