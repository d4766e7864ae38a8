"""Store the labels and split of a run as one JSON file, and fingerprint them.

Existing work dirs resume only if both encodings stay byte-identical, so newer fields are omitted while they are empty.
Neither includes polygons or keypoints.
"""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from mmagri.core.errors import DataError
from mmagri.core.progress import track_progress
from mmagri.io.cache import get_or_compute_cached
from mmagri.io.files import (
    write_json,
)
from mmagri.structures.classes import ClassSelection
from mmagri.structures.dataset import AnnotatedImage, Dataset, Problem
from mmagri.structures.instances import Instances

FORMAT_VERSION = 1
SNAPSHOT_SUFFIX = '.snapshot.json'  # of a snapshot that is accepted as a dataset


def save_snapshot(dataset: Dataset, path: Path) -> None:
    """Write ``dataset`` to the JSON file ``path``. Images are stored as paths."""
    images = [{'path': str(image.path)} | _serialize_image(image) for image in dataset.images]
    problems = [asdict(problem) for problem in dataset.problems]
    fields: dict[str, Any] = vars(dataset) | {'images': images, 'problems': problems}
    if class_selection := fields.pop('class_selection'):
        fields['class_selection'] = asdict(class_selection)
    write_json(path, {'snapshot_version': FORMAT_VERSION, **fields}, None)


def load_snapshot(path: Path) -> Dataset:
    """Read the dataset that :func:`save_snapshot` wrote to ``path``.

    Raises:
        DataError: If the file is missing, corrupt or of another version.
    """
    try:
        fields = json.loads(Path(path).read_bytes())
        if (version := fields.pop('snapshot_version')) != FORMAT_VERSION:
            raise DataError(f'{path} has format version {version}, expected {FORMAT_VERSION}. Upgrade mmagri.')
        fields['images'] = map(_deserialize_image, fields['images'])
        fields['problems'] = (Problem(**problem) for problem in fields['problems'])
        if selection := fields.get('class_selection'):
            fields['class_selection'] = ClassSelection(**selection | {'classes': tuple(selection['classes'])})
        return Dataset(
            **fields | {key: tuple(fields[key]) for key in ('classes', 'images', 'problems', 'leaked_images')}
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f'{path} cannot be read as a label snapshot ({error}). Restore it, or start a new run.'
        ) from error


def compute_fingerprint(dataset: Dataset) -> str:
    """Return a SHA-256 digest of the names, splits, classes, boxes and images of ``dataset``, but not its location."""
    content_digest = compute_content_digest([image.path for image in dataset.images])
    images = [_serialize_image(image) for image in dataset.images]
    return hashlib.sha256(json.dumps([dataset.classes, images, content_digest]).encode()).hexdigest()


def compute_content_digest(paths: list[Path]) -> str:
    """Return a SHA-256 digest of the content of the files ``paths``, from the disk cache if they are unchanged."""
    return get_or_compute_cached('contents', paths, lambda: _hash_files(paths))


def _hash_files(paths: list[Path]) -> str:
    digest = hashlib.sha256()
    for path in track_progress(paths, 'Fingerprinting images'):
        with path.open('rb') as file:
            digest.update(hashlib.file_digest(file, 'sha256').digest())
    return digest.hexdigest()


def _serialize_image(image: AnnotatedImage) -> dict[str, Any]:
    arrays = {name: getattr(image, name).tolist() for name in ('boxes_xyxy', 'labels', 'ignored')}
    fields = {
        'name': image.name,
        'width': int(image.width),
        'height': int(image.height),
        **arrays,
        'split': image.split,
    }
    return fields | ({'unlabeled_classes': image.unlabeled_classes} if image.unlabeled_classes else {})


def _deserialize_image(fields: dict[str, Any]) -> AnnotatedImage:
    boxes_xyxy = np.array(fields['boxes_xyxy'], np.float32).reshape(-1, 4)
    instances = Instances(boxes_xyxy, np.array(fields['labels'], np.int64), np.array(fields['ignored'], bool))
    return AnnotatedImage(
        Path(fields['path']),
        fields['name'],
        fields['width'],
        fields['height'],
        instances,
        fields['split'],
        tuple(fields.get('unlabeled_classes', ())),
    )
