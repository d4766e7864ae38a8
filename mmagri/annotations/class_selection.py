"""Rename, join and drop the classes of a dataset."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmagri.annotations.parsing.keypoints import KeypointSchema, KeypointSchemas
from mmagri.structures.classes import ClassSelection, deduplicate_class_names, normalize_class_name
from mmagri.structures.dataset import AnnotatedImage, Dataset
from mmagri.structures.instances import Instances, to_object_array


def select_classes(
    dataset: Dataset, keypoint_schemas: KeypointSchemas, class_selection: ClassSelection
) -> tuple[Dataset, KeypointSchemas]:
    """Return ``dataset`` and its ``keypoint_schemas`` after ``class_selection``. Unknown names have no effect."""
    new_names = list(map(class_selection.rename_class, dataset.classes))
    classes = deduplicate_class_names(new_names)
    if class_selection.classes:
        name_by_key = {normalize_class_name(name): name for name in classes}
        classes = tuple(filter(None, map(name_by_key.get, map(normalize_class_name, class_selection.classes))))
    new_schemas: dict[str, KeypointSchema] = {}
    images = relabel_images(dataset, keypoint_schemas, new_names, classes, new_schemas)
    has_names = not any(name.isdecimal() for name in classes)
    problems = tuple(
        problem for problem in dataset.problems if problem.fatal or problem.kind != 'no_names' or not has_names
    )
    dataset = replace(dataset, classes=classes, images=images, problems=problems, class_selection=class_selection)
    return dataset, new_schemas


def relabel_images(
    dataset: Dataset,
    keypoint_schemas: KeypointSchemas,
    new_names: Sequence[str],
    classes: Sequence[str],
    new_schemas: dict[str, KeypointSchema],
) -> tuple[AnnotatedImage, ...]:
    """Return the images of ``dataset`` with labels that index ``classes``.

    Args:
        dataset: The dataset.
        keypoint_schemas: Those of ``dataset``.
        new_names: The new name of each of ``dataset.classes``. Its objects are dropped if that is not in ``classes``.
        classes: The new classes. One is labeled in an image if any old class with that new name is labeled there.
        new_schemas: The schemas of ``classes``, to which those of ``dataset`` are added.
    """
    label_by_key = {normalize_class_name(name): label for label, name in enumerate(classes)}
    new_keys = list(map(normalize_class_name, new_names))
    new_labels = np.array([label_by_key.get(key, -1) for key in new_keys], np.int64)
    keypoint_rows = {}
    for label, (name, key) in enumerate(zip(dataset.classes, new_keys, strict=True)):
        if schema := keypoint_schemas.get(normalize_class_name(name)):
            new_schema = new_schemas.setdefault(key, KeypointSchema(flip_indices=schema.flip_indices))
            keypoint_rows[label] = new_schema.add_names(schema.indices, schema.edges)
    has_joined_classes = len(set(new_keys)) < len(new_keys)
    unlabeled_classes: dict[tuple[str, ...], tuple[str, ...]] = {}

    def relabel_image(image: AnnotatedImage) -> AnnotatedImage:
        instances = _reorder_keypoints(image.instances, keypoint_rows)
        instances = replace(instances, labels=new_labels[image.labels])[new_labels[image.labels] >= 0]
        if has_joined_classes and len(instances) > 1:  # one box may have had two classes that are now one
            rows = np.column_stack([instances.boxes_xyxy, instances.labels, instances.ignored])
            instances = instances[np.sort(np.unique(rows, axis=0, return_index=True)[1])]
        if image.unlabeled_classes not in unlabeled_classes:
            labels = set(new_labels[image.get_labeled_mask(dataset.classes)].tolist())
            names = tuple(name for label, name in enumerate(classes) if label not in labels)
            unlabeled_classes[image.unlabeled_classes] = names
        return replace(image, instances=instances, unlabeled_classes=unlabeled_classes[image.unlabeled_classes])

    return tuple(map(relabel_image, dataset.images))


def _reorder_keypoints(instances: Instances, rows_by_label: dict[int, list[int]]) -> Instances:
    """Move each named keypoint to its new row."""
    if instances.keypoints is None:
        return instances
    keypoints = list(instances.keypoints)
    for index, (label, points) in enumerate(zip(instances.labels.tolist(), instances.keypoints, strict=True)):
        if 0 < len(points) <= len(rows := rows_by_label.get(label, [])):
            keypoints[index] = np.zeros((max(rows) + 1, 3))
            keypoints[index][rows[: len(points)]] = points
    return replace(instances, keypoints=to_object_array(keypoints))
