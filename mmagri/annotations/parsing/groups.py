"""Merge the shapes that an annotator grouped, such as the visible parts of an occluded plant and its keypoints."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from mmagri.annotations.parsing.keypoints import NamedKeypoint
from mmagri.annotations.parsing.records import ImageRecord, ParsedAnnotations
from mmagri.annotations.parsing.shapes import Shape
from mmagri.structures.classes import normalize_class_name


class Part(NamedTuple):
    """One shape as it was drawn.

    Attributes:
        class_name: Its label, which may be empty.
        shape: Its geometry. None for a point or line; for a skeleton, the bounding box of its keypoints.
        group: The id of its group within the image, or None.
        ignored: Whether it is a crowd or ``difficult`` object.
        keypoints: The points of a point or skeleton.
    """

    class_name: str
    shape: Shape | None
    group: Hashable = None
    ignored: bool = False
    keypoints: Sequence[NamedKeypoint] = ()


def enclose_keypoints(keypoints: Sequence[NamedKeypoint]) -> Shape | None:
    """Return the bounding box of the labeled ``keypoints``, or None if there are none."""
    points = [(x, y) for _, x, y, visibility in keypoints if visibility]
    return Shape.from_points((x for x, _ in points), (y for _, y in points)) if points else None


def add_parts(parsed: ParsedAnnotations, record: ImageRecord, parts: Iterable[Part]) -> None:
    """Add ``parts`` to ``record``. Those of one class and group are one object.

    Keypoints belong to the object of their class in their group, or else to the only object in their group.
    """
    parts = list(parts)
    keys = [(part.group, normalize_class_name(part.class_name)) for part in parts]
    object_keys = defaultdict(set)
    for part, key in zip(parts, keys, strict=True):
        if part.group is not None and part.class_name and part.shape and not part.keypoints:
            object_keys[part.group].add(key)
    members_by_key: dict[Hashable, list[Part]] = defaultdict(list)
    for index, (part, key) in enumerate(zip(parts, keys, strict=True)):
        candidates = object_keys.get(part.group, set())
        if part.keypoints and len(candidates) == 1:
            (key,) = candidates
        members_by_key[key if key in candidates and (part.shape or part.keypoints) else index].append(part)
    for members in members_by_key.values():
        outlines = [part for part in members if not part.keypoints] or members
        shapes = [part.shape for part in outlines if part.shape]
        shape, class_name = Shape.merge(shapes) if shapes else None, outlines[0].class_name
        if shape and (keypoints := [keypoint for part in members for keypoint in part.keypoints]):
            shape = replace(shape, keypoints=parsed.get_keypoint_schema(class_name).arrange_keypoints(keypoints))
        record.add_object(class_name, shape, any(part.ignored for part in members))
