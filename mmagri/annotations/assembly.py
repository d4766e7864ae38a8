"""Build a dataset from a reader's records, applying the rules that are common to all formats."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmagri.annotations.class_names import resolve_classes
from mmagri.annotations.orientation import detect_stored_coordinates, get_orientation_matrix
from mmagri.annotations.parsing.paths import split_path
from mmagri.annotations.parsing.predictions import is_in_overlay_directory
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import MAX_NORMALIZED_COORDINATE, Shape
from mmagri.core.errors import DataError, MissingPackageError
from mmagri.core.progress import track_progress
from mmagri.io.images import ImageHeader, read_header
from mmagri.structures.boxes import box_area, box_iou, clip_boxes
from mmagri.structures.classes import ClassSelection, normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import NO_KEYPOINTS, Instances, to_object_array

_BACKGROUND_DIRECTORY = re.compile(r'(background|negative|empty|bg|neg)s?([\W_].*)?', re.IGNORECASE)
_SAME_OBJECT_IOU = 0.5


def assemble_dataset(parsed: ParsedAnnotations, source: str, format: str, class_selection: ClassSelection) -> Dataset:
    """Validate records against their image headers. Everything dropped or unusable is listed in ``problems``.

    Args:
        parsed: The output of a format reader. It is modified.
        source: The value of ``Dataset.source``.
        format: The name of the format.
        class_selection: See :func:`resolve_classes`.
    """
    records = _filter_resolved_records(parsed)
    records = _resolve_splits(parsed, records + _create_background_records(parsed, records))
    for path, message in parsed.unlabeled_images.items():
        parsed.add_problem('unlisted', path, message)
    records = [record for record in records if record.image_path not in parsed.unlabeled_images]
    _check_for_overlays(parsed, records)
    classes = resolve_classes(parsed, records, class_selection)
    label_by_key = {normalize_class_name(name): label for label, name in enumerate(classes)}
    headers = []
    for record in track_progress(records, 'Reading labels'):
        assert record.image_path
        try:
            headers.append((record, read_header(record.image_path)))
        except (DataError, MissingPackageError) as error:
            parsed.add_problem(
                'bad_image', record.image_path, str(error).removeprefix(f'{record.image_path} '), fatal=True
            )
    images = [
        _build_image(parsed, record, header, is_stored_frame, label_by_key)
        for (record, header), is_stored_frame in zip(headers, detect_stored_coordinates(headers), strict=True)
    ]
    images.sort(key=lambda image: image.name)
    box_arrays = [image.boxes_xyxy for image in images if len(image.labels)]
    if box_arrays and all(boxes.max() <= MAX_NORMALIZED_COORDINATE for boxes in box_arrays):
        message = 'every box is within one pixel, so the coordinates are fractions. Multiply them by the image size.'
        parsed.add_problem(
            'bad_label', parsed.file_index.annotation_file or parsed.file_index.root, message, fatal=True
        )
    return Dataset(source, format, classes, tuple(images), tuple(dict.fromkeys(parsed.problems)))


def _check_for_overlays(parsed: ParsedAnnotations, records: Sequence[ImageRecord]) -> None:
    """Reject images with drawn boxes: a model would learn to detect the drawing."""
    directories = {record.image_path.parent for record in records if record.image_path}
    if directory := min(filter(is_in_overlay_directory, directories), default=None):
        message = (
            'is output of `mmagri predict`, whose images have the predicted boxes drawn on them. Copy the original '
            'images to a directory named images beside labels, or rename it if it has the originals.'
        )
        parsed.add_problem('bad_image', directory, message, fatal=True)


def _unlink_cross_directory_matches(parsed: ParsedAnnotations) -> None:
    """Undo name-only matches to an unrelated image directory that has its own labels: the intended image is missing."""
    get_key = parsed.file_index.get_directory_key
    matches = [
        (record, record.image_path.parent, record.label_path.parent)
        for record in parsed.records
        if record.image_path and record.label_path
    ]
    labeled_directories = {
        image_directory
        for _, image_directory, label_directory in matches
        if get_key(image_directory) == get_key(label_directory)
    }
    for record, image_directory, label_directory in matches:
        token_pairs = zip(get_key(image_directory), get_key(label_directory), strict=False)
        is_unrelated = any(image_token != label_token for image_token, label_token in token_pairs)
        if is_unrelated and image_directory in labeled_directories and len(split_path(record.reference)) == 1:
            record.image_path = None


def _filter_resolved_records(parsed: ParsedAnnotations) -> list[ImageRecord]:
    """Return the records whose image exists, and report the others."""
    if not parsed.is_complete:
        _unlink_cross_directory_matches(parsed)
    root = parsed.file_index.root
    orphans = [record for record in parsed.records if record.image_path is None and record.label_path]
    if orphans and len(orphans) == len(parsed.records):
        box_count = sum(len(record.objects) for record in orphans)
        message = (
            f'labels {len(orphans)} images{f" with {box_count} boxes" * bool(box_count)}, but none of the images was '
            f'found (the first is {orphans[0].reference!r}). Copy the images to {root}, or export again with images.'
        )
        parsed.add_problem('no_images', orphans[0].label_path or root, message, fatal=True)
        return []
    for record in orphans:
        parsed.add_problem('no_image', record.label_path or root, f'labels {record.reference!r}, which was not found.')
    return [record for record in parsed.records if record.image_path]


def _create_background_records(parsed: ParsedAnnotations, records: Sequence[ImageRecord]) -> list[ImageRecord]:
    """Treat unlabeled images as background if they are among labeled images. Elsewhere they may be masks."""
    file_index = parsed.file_index
    if parsed.is_complete or file_index.annotation_file or not records:
        return []
    labeled_images = {record.image_path for record in records} | parsed.unlabeled_images.keys()
    split_by_directory = {record.image_path.parent: record.split for record in records if record.image_path}
    splits = {record.split or file_index.get_split(record.image_path) for record in records if record.image_path}
    background_records = []
    for path in file_index.images:
        if path in labeled_images or not (path.parent in split_by_directory or path.is_relative_to(file_index.root)):
            continue
        split = file_index.get_split(path)
        is_background = path.parent in split_by_directory or _BACKGROUND_DIRECTORY.fullmatch(path.parent.name)
        if parsed.has_split_lists or parsed.lists_background:
            parsed.add_problem(
                'unlisted', path, f'is not in any {"split list" if parsed.has_split_lists else "label file"}.'
            )
        elif is_background or (split == 'val' and 'val' not in splits):
            background_records.append(
                ImageRecord(path.name, None, split=split or split_by_directory.get(path.parent), image_path=path)
            )
        else:
            parsed.add_problem('unlisted', path, 'is in a directory without labels.')
    return background_records


def _resolve_splits(parsed: ParsedAnnotations, records: Sequence[ImageRecord]) -> list[ImageRecord]:
    """Return one record per image. Either all of them have a split or none has."""
    records_by_image = defaultdict(list)
    for record in records:
        assert record.image_path
        if not (record.split or parsed.has_split_lists or record.name):
            record.split = parsed.file_index.get_split(record.image_path)
        records_by_image[record.image_path].append(record)
    splits_by_image = {
        path: {record.split for record in group if record.split} for path, group in records_by_image.items()
    }
    train_memberships = [splits for splits in splits_by_image.values() if 'train' in splits]
    is_train_held_out = bool(train_memberships) and all(len(splits) > 1 for splits in train_memberships)
    if is_train_held_out:
        parsed.add_problem(
            'both_sides', parsed.file_index.root, 'every training image is also held out, so the split is ignored.'
        )
    merged_records = []
    for path, group in records_by_image.items():
        splits = set() if is_train_held_out else splits_by_image[path]
        split = next((name for name in ('val', 'test', 'train') if name in splits), None)
        if len(splits) > 1:
            parsed.add_problem(
                'both_sides', path, f'is listed in {" and ".join(sorted(splits))}; it is used in {split}.'
            )
        merged_records.append(
            replace(group[0] if len(group) == 1 else _merge_records(parsed, path, group), split=split)
        )
    if not any(record.split for record in merged_records):
        return merged_records
    if not (train_memberships or parsed.has_split_lists):
        return [replace(record, split=record.split or 'train') for record in merged_records]
    for record in merged_records:
        if record.split is None and record.image_path:
            parsed.add_problem('unlisted', record.image_path, 'is not in any split.')
    return [record for record in merged_records if record.split]


def _merge_records(parsed: ParsedAnnotations, image_path: Path, records: list[ImageRecord]) -> ImageRecord:
    """Combine the records of one image. They must be equal, or be in one label file and describe different objects."""
    merged = max(records, key=lambda record: record.label_path is not None)
    merged_contents = {frozenset(Counter(merged.objects).items())}
    for record in records:
        contents = frozenset(Counter(record.objects).items())
        if record.label_path is None or merged.label_path is None or contents in merged_contents:
            continue
        files = [parsed.file_index.get_name(path) for path in (merged.label_path, record.label_path)]
        if record.label_path != merged.label_path:
            message = f'in {" and ".join(files)}. Remove one, or pass the correct file or directory as the data.'
        elif parsed.has_exhaustive_records or _have_common_object(merged, record):
            message = (
                f'in two records of {files[0]}, as from two annotators. Remove one or, in Label Studio, mark one as '
                'ground truth and export JSON.'
            )
        else:
            merged = replace(merged, objects=merged.objects + record.objects)
            merged_contents.add(contents)
            continue
        parsed.add_problem('two_labels', image_path, f'has different labels {message}', fatal=True)
    return merged


def _have_common_object(first: ImageRecord, second: ImageRecord) -> bool:
    boxes = np.reshape(first.boxes_xyxy, (-1, 4))
    return any((box_iou(np.array([box]), boxes) > _SAME_OBJECT_IOU).any() for box in second.boxes_xyxy)


def _build_image(
    parsed: ParsedAnnotations,
    record: ImageRecord,
    header: ImageHeader,
    is_stored_frame: bool,
    label_by_key: dict[str, int],
) -> AnnotatedImage:
    """Convert ``record`` to pixels of the EXIF-oriented image, and drop and report its unusable objects."""
    path = record.image_path
    assert path
    name = record.name or parsed.file_index.get_name(path)
    if record.label_path is None:
        parsed.add_problem('no_label', path, 'has no labels.')

    def report_dropped(kind: str, count: int, reason: str) -> None:
        if count:
            message = f'{name} has {count} {"shape" if count == 1 else "shapes"} {reason}.'
            parsed.add_problem(kind, record.label_path or path, message)

    report_dropped('no_class', sum(not class_name for class_name, _, _ in record.objects), 'without a class')
    report_dropped(
        'no_area',
        sum(bool(class_name) and not shape for class_name, shape, _ in record.objects),
        'of type point or line',
    )
    objects = [
        (label_by_key[normalize_class_name(class_name)], shape, ignored)
        for class_name, shape, ignored in record.objects
        if class_name and shape
    ]
    instances = _build_instances(list(dict.fromkeys(objects)))
    report_dropped('duplicate_box', len(objects) - len(instances), 'identical to another')
    size = header.width, header.height
    # Two exact steps: the rounding of a combined matrix would change the fingerprints of existing runs.
    if record.is_normalized:
        width, height = header.stored_size if is_stored_frame else size
        instances = instances.transform(np.array([[width, 0, 0], [0, height, 0]], float), enclose_corners=True)
    if is_stored_frame:
        instances = instances.transform(get_orientation_matrix(header), enclose_corners=True)
        if len(instances) and record.size != header.stored_size:
            parsed.add_problem('turned', path, 'has boxes that were drawn without its EXIF orientation.')
    if record.size and record.size not in (size, header.stored_size):
        cause = 'are swapped, and the image has no EXIF rotation' if record.size == size[::-1] else 'differ'
        message = (
            f'is {size[0]}x{size[1]}, but its labels record {record.size[0]}x{record.size[1]}: width and height '
            f'{cause}. Use the image that was labeled, or remove it.'
        )
        parsed.add_problem('wrong_size', path, message, fatal=True)
    clipped = replace(instances, boxes_xyxy=clip_boxes(instances.boxes_xyxy, *size).astype(np.float32))
    keep = box_area(clipped.boxes_xyxy) > 0
    if not keep.all():
        is_degenerate = box_area(instances.boxes_xyxy) <= 0
        report_dropped('no_area', int(is_degenerate.sum()), 'of zero width or height')
        report_dropped('outside', int((~keep & ~is_degenerate).sum()), 'entirely outside the image')
        clipped = clipped[keep]
    return AnnotatedImage(path, name, *size, clipped, record.split, is_model_labeled=record.is_model_labeled)


def _build_instances(objects: Sequence[tuple[int, Shape, bool]]) -> Instances:
    polygons = [shape.polygons for _, shape, _ in objects]
    keypoints = [NO_KEYPOINTS if shape.keypoints is None else shape.keypoints for _, shape, _ in objects]
    return Instances(
        np.array([shape.box_xyxy for _, shape, _ in objects], np.float64).reshape(-1, 4),
        np.array([label for label, _, _ in objects], np.int64),
        np.array([ignored for _, _, ignored in objects], bool),
        to_object_array(polygons) if any(polygons) else None,
        to_object_array(keypoints) if any(map(len, keypoints)) else None,
    )
