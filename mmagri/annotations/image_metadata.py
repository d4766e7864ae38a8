"""The file beside a written dataset that holds the fields of ``AnnotatedImage`` that no label format stores."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from mmagri.annotations.formats import FileNames, OutputFiles
from mmagri.annotations.parsing.documents import LabelError, parse_json, read_text
from mmagri.annotations.parsing.paths import normalize_file_name
from mmagri.core.errors import DataError
from mmagri.structures.classes import normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset, Problem

METADATA_FILE_NAME = 'mmagri_images.json'
_FIELD_NAMES = 'unlabeled_classes', 'origin', 'is_model_labeled'
_MAX_DEPTH = 3  # a written image is at most at images/SPLIT/NAME


def generate_metadata_file(dataset: Dataset, file_names: FileNames) -> OutputFiles:
    """Yield the metadata file for ``dataset``, with one line per image, unless it would be empty."""
    lines = [
        f'{json.dumps(str(file_names[image.name]))}: {json.dumps(fields)}'
        for image in dataset.images
        if (fields := {name: value for name in _FIELD_NAMES if (value := getattr(image, name))})
    ]
    if lines:
        yield METADATA_FILE_NAME, f'{{"format_version": 1, "images": {{\n{",\n".join(lines)}\n}}}}\n'


def apply_image_metadata(dataset: Dataset) -> Dataset:
    """Return ``dataset`` with the metadata of the file above each image, and report its model-labelled images.

    The file is found from the images, so it also applies to one split, one label file or a parent directory.
    """
    class_keys = list(map(normalize_class_name, dataset.classes))
    read_metadata = cache(_read_metadata)

    @cache
    def find_metadata(directory: Path) -> dict[str, dict]:
        paths = [parent / METADATA_FILE_NAME for parent in (directory, *directory.parents)[:_MAX_DEPTH]]
        return next((read_metadata(path) for path in paths if path.is_file()), {})

    def update_image(image: AnnotatedImage) -> AnnotatedImage:
        if not (metadata := find_metadata(image.path.parent)):
            return image
        image = replace(image, **metadata.get(normalize_file_name(image.path.name), {}))
        boxed_keys = {class_keys[label] for label in image.labels.tolist()}  # labeled since the file was written
        names = tuple(name for name in image.unlabeled_classes if normalize_class_name(name) not in boxed_keys)
        return replace(image, unlabeled_classes=names)

    images = tuple(map(update_image, dataset.images))
    problems = [
        Problem('model_labelled', image.name, 'has only the boxes of a model.')
        for image in images
        if image.is_model_labeled
    ]
    return replace(dataset, images=images, problems=(*dataset.problems, *problems))


def _read_metadata(path: Path) -> dict[str, dict]:
    """Return the fields of each image in the metadata file ``path``, by normalized file name."""
    from mmagri.core.validation import Schema, parse_schema  # pydantic is slow to import, and few datasets need it

    class ImageMetadata(Schema):
        unlabeled_classes: tuple[str, ...] = ()
        origin: str | None = None
        is_model_labeled: bool = False

    class MetadataFile(Schema):
        format_version: Literal[1]
        images: dict[str, ImageMetadata]

    try:
        document = parse_schema(MetadataFile, parse_json(read_text(path)), path, DataError)
    except LabelError as error:
        raise DataError(f'{path} {error}') from error
    return {
        normalize_file_name(name): fields.model_dump(exclude_unset=True) for name, fields in document.images.items()
    }
