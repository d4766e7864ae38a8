"""A drive over a field, and the ground-truth positions of its plants."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mmagri.synthetic.dataset import IMAGE_SIZE_PX
from mmagri.synthetic.field import WEEDS, Bounds, Field
from mmagri.synthetic.rendering import PIXEL_M, Scene, render_scene
from mmagri.synthetic.shapes import Shapes, build_crop_shapes, build_weed_shapes


def get_plant_boxes(field: Field, bounds_m: Bounds) -> dict[str, np.ndarray]:
    """Return the (N, 4) west, south, east and north of each ``crop`` and ``weed`` whose stem is in ``bounds_m``."""
    weeds = [
        _compute_object_boxes(build_weed_shapes(field, kind, field.sample_scattered(kind, bounds_m))) for kind in WEEDS
    ]
    return {
        'crop': _compute_object_boxes(build_crop_shapes(field, field.sample_crop(bounds_m))),
        'weed': np.concatenate(weeds),
    }


def _compute_object_boxes(shapes: Shapes) -> np.ndarray:
    starts = np.unique(shapes.owner, return_index=True)[1]
    points = np.stack([shapes.outlines_m.real, shapes.outlines_m.imag], axis=-1)
    return np.c_[np.minimum.reduceat(points.min(axis=1), starts), np.maximum.reduceat(points.max(axis=1), starts)]


@dataclass(frozen=True, eq=False)
class Drive:
    """A camera that starts above the origin and travels north, with the field of view of a dataset image.

    Attributes:
        field: A field whose rows run north, for a drive along a ridge.
        times_s: (F,), of each frame, from 0.
        speeds_m_s: (F,), at each frame. The speed changes linearly in between.
    """

    field: Field
    times_s: np.ndarray
    speeds_m_s: np.ndarray

    @cached_property
    def distances_m(self) -> np.ndarray:
        """(F,), the distance traveled at each frame."""
        return np.r_[0, np.cumsum((self.speeds_m_s[1:] + self.speeds_m_s[:-1]) / 2 * np.diff(self.times_s))]

    @property
    def bounds_m(self) -> Bounds:
        """West, south, east and north of the ground that the frames show."""
        half_m = IMAGE_SIZE_PX * PIXEL_M / 2
        return -half_m, self.distances_m.min() - half_m, half_m, self.distances_m.max() + half_m

    def render_frame(self, index: int) -> Scene:
        """Render frame ``index``, at the nearest whole pixel of travel."""
        corner = -IMAGE_SIZE_PX // 2
        return render_scene(
            self.field, corner, corner - round(self.distances_m[index] / PIXEL_M), IMAGE_SIZE_PX, IMAGE_SIZE_PX
        )
