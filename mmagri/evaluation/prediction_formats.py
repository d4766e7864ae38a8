"""Convert other tools' predictions, as COCO results or YOLO text files, to the records of ``mmagri predict``."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, NotRequired, TypedDict

from pydantic import Field, RootModel

from mmagri.annotations.parsing.documents import LabelError, parse_number, parse_text, read_lines, read_text
from mmagri.annotations.parsing.file_index import FileIndex
from mmagri.annotations.reader import read_dataset
from mmagri.core.errors import DataError
from mmagri.core.validation import parse_schema
from mmagri.evaluation.prediction_records import match_records_to_images, read_json_file, validate_records
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset

type _Record = dict[str, Any]

_CLASS_FILE = 'classes.txt'
_NATIVE_FILE = 'predictions.json'
_MAX_NORMALIZED = 1.5  # a box that is not clipped exceeds the image by a part of an object


class _CocoResult(TypedDict):
    image_id: int | str
    category_id: int
    bbox: Annotated[list[float], Field(min_length=4, max_length=4)]
    score: Annotated[float, Field(ge=0, le=1)]
    file_name: NotRequired[str]


def load_records(
    path: Path, images: Sequence[AnnotatedImage], classes: Sequence[str], dataset: Dataset | None = None
) -> list[_Record]:
    """Read predictions in any supported format. Only the ``file`` keys of the returned records are validated.

    Args:
        path: A JSON file of ``mmagri predict`` or of COCO results, or a directory of YOLO text files.
        images: The images to evaluate.
        classes: The dataset's class names.
        dataset: The dataset, for its other splits, its COCO ids and its class selection.
    """
    if not path.exists():
        raise DataError(f'{path} does not exist. Pass a JSON file, or a directory of YOLO text files.')
    selection = dataset.class_selection if dataset else None
    if dataset and selection:  # a class index refers to the classes before the selection
        classes = read_dataset(dataset.source, dataset.format).classes
    if path.is_dir() and not (path / _NATIVE_FILE).is_file():
        records = _read_yolo_directory(path, images, classes, dataset)
    else:
        document = read_json_file(path / _NATIVE_FILE if path.is_dir() else path)
        is_coco = isinstance(document, list) and any(isinstance(item, dict) and 'image_id' in item for item in document)
        records = _read_coco_results(path, document, images, classes, dataset) if is_coco else document
        validate_records(path, records)
    if selection:
        kept_keys = set(map(normalize_class_name, selection.classes))
        for record in records:
            if isinstance(items := record.get('detections'), list) and all(isinstance(item, dict) for item in items):
                renamed = (item | {'class': selection.rename_class(str(item.get('class')))} for item in items)
                record['detections'] = [
                    item for item in renamed if not kept_keys or normalize_class_name(item['class']) in kept_keys
                ]
    return records


def _match_stems(
    path: Path, stems: Sequence[str], images: Sequence[AnnotatedImage], dataset: Dataset | None
) -> tuple[dict[AnnotatedImage, int | None], list[str]]:
    """Return the index into ``stems``, which are paths without a suffix, for each image, and the unmatched stems.

    These formats omit an image without detections, so every image of a split with a match is returned, with None if it
    has no stem. The evaluated ``images`` have priority over the dataset's other splits.
    """
    evaluated_images, images_by_split = set(images), defaultdict(list)
    for image in dataset.images if dataset else ():
        if image not in evaluated_images:
            images_by_split[image.split].append(image)
    index_by_image: dict[AnnotatedImage, int | None] = {}
    pending = list(range(len(stems)))
    for group in images, *images_by_split.values():
        renamed = [replace(image, path=image.path.with_suffix(''), name=_remove_suffix(image.name)) for image in group]
        matches = match_records_to_images(path, [stems[index] for index in pending], renamed)
        if group is images and not matches:
            raise DataError(
                f'{path} has no prediction for any of the {len(images)} images to evaluate: it names {stems[0]!r}, '
                f'and they are named like {images[0].name!r}. Check --data and --split.'
            )
        if matches:
            for index, image in enumerate(group):
                index_by_image[image] = pending[matches[index]] if index in matches else None
            matched_indices = set(matches.values())
            pending = [index for offset, index in enumerate(pending) if offset not in matched_indices]
    return index_by_image, [stems[index] for index in pending]


def _remove_suffix(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)


def _build_records(detections_by_image: dict[AnnotatedImage, list[_Record]], others: Iterable[str]) -> list[_Record]:
    records = [{'file': str(image.path), 'detections': items} for image, items in detections_by_image.items()]
    return records + [{'file': name, 'detections': []} for name in others]


def _read_yolo_directory(
    directory: Path, images: Sequence[AnnotatedImage], classes: Sequence[str], dataset: Dataset | None
) -> list[_Record]:
    root = directory / 'labels' if (directory / 'labels').is_dir() else directory
    names = {path: path.relative_to(root).as_posix() for path in sorted(root.rglob('*.[tT][xX][tT]'))}
    paths = [path for path, name in names.items() if name != _CLASS_FILE and not re.search(r'(^|/)\.', name)]
    if not paths:
        raise DataError(f'{directory} has neither {_NATIVE_FILE} nor YOLO text files.')
    index_by_image, others = _match_stems(directory, [_remove_suffix(names[path]) for path in paths], images, dataset)
    detections_by_image: dict[AnnotatedImage, list[_Record]] = {image: [] for image in index_by_image}
    try:
        for path in filter(Path.is_file, (directory / _CLASS_FILE, root / _CLASS_FILE)):
            classes = read_lines(path)
        for image, index in index_by_image.items():
            if index is not None:
                path = paths[index]
                detections_by_image[image] = _read_yolo_file(path, image, classes)
    except LabelError as error:
        raise DataError(f'{path}: {error}') from error
    return _build_records(detections_by_image, others)


def _read_yolo_file(path: Path, image: AnnotatedImage, classes: Sequence[str]) -> list[_Record]:
    detections = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.split()):
            continue
        if len(words) != 6:
            raise LabelError(
                f'line {number} has {len(words)} values; expected class, center x, center y, width, height and '
                'confidence. mAP needs confidences: Ultralytics writes them with save_conf=True.'
            )
        label, x, y, width, height, score = map(parse_number, words)
        if not (label.is_integer() and 0 <= label < len(classes)):
            raise LabelError(
                f"line {number} has class {words[0]}; expected 0 to {len(classes) - 1}. List the model's classes in "
                f'{_CLASS_FILE}.'
            )
        if max(x, y, width, height) > _MAX_NORMALIZED or min(width, height) < 0 or not 0 <= score <= 1:
            raise LabelError(f'line {number} is {line.strip()!r}; the box and the confidence must be from 0 to 1.')
        x, y, width, height = x * image.width, y * image.height, width * image.width, height * image.height
        box_xyxy = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
        detections.append({'class': classes[int(label)], 'score': score, 'box_xyxy': box_xyxy})
    return detections


def _read_coco_results(
    path: Path, document: list[Any], images: Sequence[AnnotatedImage], classes: Sequence[str], dataset: Dataset | None
) -> list[_Record]:
    schema = RootModel[Annotated[list[_CocoResult], Field(fail_fast=True)]]
    results = parse_schema(schema, document, f'{path} (COCO results)', DataError).root
    image_ids = {parse_text(item['image_id']) for item in results}
    has_file_names = all('file_name' in item for item in results)
    if annotations := _find_coco_annotations(dataset, images, image_ids):
        name_by_id = {parse_text(item['id']): str(item.get('file_name')) for item in annotations['images']}
        class_by_id = {parse_text(item['id']): parse_text(item['name']) for item in annotations['categories']}
    else:  # an id is a file's stem, and a numeric one loses its leading zeros
        name_by_id = {str(int(image.path.stem)): image.path.name for image in images if image.path.stem.isdecimal()}
        class_by_id = _number_classes(path, classes, {item['category_id'] for item in results}, has_file_names)
    detections_by_stem = defaultdict(list)
    for item in results:
        image_id, (x, y, width, height) = parse_text(item['image_id']), item['bbox']
        if (name := class_by_id.get(str(item['category_id']))) is None:
            raise DataError(f'{path} has category_id {item["category_id"]}; the classes are {class_by_id}.')
        stem = _remove_suffix(item.get('file_name') or name_by_id.get(image_id) or f'{image_id}.jpg')
        detections_by_stem[stem].append(
            {'class': name, 'score': item['score'], 'box_xyxy': [x, y, x + width, y + height]}
        )
    stems = list(detections_by_stem)
    index_by_image, others = _match_stems(path, stems, images, dataset)
    return _build_records(
        {image: [] if index is None else detections_by_stem[stems[index]] for image, index in index_by_image.items()},
        others,
    )


def _find_coco_annotations(
    dataset: Dataset | None, images: Sequence[AnnotatedImage], image_ids: set[str]
) -> dict[str, Any] | None:
    """Return the COCO document that has all ``image_ids`` and the most ``images``. Splits may reuse the same ids."""
    if dataset is None or dataset.format != 'coco' or not Path(dataset.source).exists():
        return None
    names, best_document, best_count = {image.path.name for image in images}, None, 0
    for _, document in FileIndex(Path(dataset.source)).json_documents:
        if isinstance(document, dict) and isinstance(document.get('images'), list) and document.get('categories'):
            items = [item for item in document['images'] if isinstance(item, dict)]
            count = len(names & {re.split(r'[/\\]', str(item.get('file_name')))[-1] for item in items})
            if count > best_count and image_ids <= {parse_text(item.get('id')) for item in items}:
                best_document, best_count = document, count
    return best_document


def _number_classes(path: Path, classes: Sequence[str], category_ids: set[int], has_file_names: bool) -> dict[str, str]:
    """Return the class of each id where no COCO annotations define the ids. Ultralytics adds file names."""
    if 0 not in category_ids and len(classes) not in category_ids and not has_file_names:
        raise DataError(
            f'{path} has category_id {sorted(category_ids)}, which may number the {len(classes)} classes from 0 or '
            'from 1. Pass the COCO annotations that define the ids as --data, or pass YOLO text files.'
        )
    return {str(index): name for index, name in enumerate(classes, 0 if 0 in category_ids else 1)}
