"""The geometry of one object, in the coordinates of its label file."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from mmagri.annotations.parsing.documents import LabelError, parse_number
from mmagri.structures.boxes import box_iou

OUTLINE_TOLERANCE_PX = 4  # over all four coordinates: tools round a box and its polygon differently
_MIN_OUTLINE_IOU = 0.5
MIN_POLYGON_VERTICES = 3
MAX_NORMALIZED_COORDINATE = 1.5  # if no coordinate is larger, they are fractions of the image size
_UNIT_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])


@dataclass(frozen=True, slots=True)
class Shape:
    """A bounding box with optional polygons and keypoints. Shapes with equal boxes are equal.

    The constructors accept numbers or numeric strings, and raise LabelError for anything else.

    Attributes:
        box_xyxy: The axis-aligned bounding box, with x1 <= x2 and y1 <= y2.
        polygons: (K, 2) vertex arrays.
        keypoints: (K, 3) x, y and COCO visibility, or None.
        is_reduced: Whether the label has geometry that these fields cannot hold: a mask, an ellipse or a hole.
    """

    box_xyxy: tuple[float, float, float, float]
    polygons: tuple[np.ndarray, ...] = field(default=(), compare=False)
    keypoints: np.ndarray | None = field(default=None, compare=False)
    is_reduced: bool = field(default=False, compare=False)

    @classmethod
    def merge(cls, shapes: Sequence[Self]) -> Self:
        """Return the shape that encloses one or more ``shapes``, with all of their polygons."""
        if len(shapes) == 1:
            return shapes[0]
        x1, y1, x2, y2 = zip(*(shape.box_xyxy for shape in shapes), strict=True)
        polygons = tuple(ring for shape in shapes for ring in shape.polygons)
        return cls((min(x1), min(y1), max(x2), max(y2)), polygons, is_reduced=any(item.is_reduced for item in shapes))

    @classmethod
    def from_points(cls, xs: Iterable[Any], ys: Iterable[Any], is_polygon: bool = False) -> Self:
        """Create the bounding box of some points, such as two opposite corners in any order.

        Args:
            xs: The x coordinates.
            ys: The y coordinates.
            is_polygon: Also keep the points as a polygon, if there are at least three.
        """
        x, y = [parse_number(value) for value in xs], [parse_number(value) for value in ys]
        if not x or len(x) != len(y):
            raise LabelError(f'a shape has {len(x)} x and {len(y)} y coordinates. Correct it.')
        polygons = (np.array([x, y]).T,) if is_polygon and len(x) >= MIN_POLYGON_VERTICES else ()
        return cls((min(x), min(y), max(x), max(y)), polygons)

    @classmethod
    def from_xywh(cls, x: Any, y: Any, width: Any, height: Any) -> Self:
        """Create a box from its top-left corner ``x``, ``y`` and its ``width`` and ``height``."""
        x, y = parse_number(x), parse_number(y)
        return cls.from_points((x, x + parse_number(width)), (y, y + parse_number(height)))

    @classmethod
    def from_center(cls, x: Any, y: Any, width: Any, height: Any, angle_deg: Any = 0, is_ellipse: bool = False) -> Self:
        """Create the bounding box of a rotated rectangle or ellipse. An oblique rectangle is also kept as a polygon.

        Args:
            x: Center x.
            y: Center y.
            width: Width before rotation.
            height: Height before rotation.
            angle_deg: Rotation about the center.
            is_ellipse: Enclose the inscribed ellipse instead of the rectangle.
        """
        x, y, width, height, angle_deg = map(parse_number, (x, y, width, height, angle_deg))
        cos, sin = math.cos(math.radians(angle_deg)), math.sin(math.radians(angle_deg))
        half_width, half_height = (
            (math.hypot(*extents) if is_ellipse else abs(extents[0]) + abs(extents[1])) / 2
            for extents in ((width * cos, height * sin), (width * sin, height * cos))
        )
        polygons: tuple[np.ndarray, ...] = ()
        if angle_deg % 90 and not is_ellipse:
            polygons = (_UNIT_CORNERS * (width, height) @ np.array([[cos, sin], [-sin, cos]]) + (x, y),)
        return cls((x - half_width, y - half_height, x + half_width, y + half_height), polygons, is_reduced=is_ellipse)

    def validate_outline(self, outline: Self, field_name: str, size: tuple[int, int] | None = None) -> None:
        """Raise LabelError if this box and the polygon ``outline`` of the same object contradict each other.

        Args:
            outline: The polygon.
            field_name: The name of the box in the label file.
            size: The image width and height, if known. Tools may clip only one of the two to the image.
        """
        limits = (size or (math.inf, math.inf)) * 2
        box, bounds = (
            [min(max(value, 0), limit) for value, limit in zip(shape.box_xyxy, limits, strict=True)]
            for shape in (self, outline)
        )
        if math.dist(box, bounds) <= OUTLINE_TOLERANCE_PX:
            return
        if not box_iou(np.array([box]), np.array([bounds])).item() >= _MIN_OUTLINE_IOU:
            raise LabelError(
                f'{field_name} spans {self.format_box()}, but its polygon spans {outline.format_box()}. '
                'Correct or remove the wrong one.'
            )

    def format_box(self) -> str:
        """Return the two corners as text, for a message."""
        return '({:g}, {:g}) to ({:g}, {:g})'.format(*self.box_xyxy)

    def rotate_box(self, angle_deg: Any) -> Self:
        """Return the bounding box of this box rotated by ``angle_deg`` about its center, which is CVAT's convention."""
        x1, y1, x2, y2 = self.box_xyxy
        return (
            self.from_center((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, angle_deg)
            if parse_number(angle_deg)
            else self
        )
