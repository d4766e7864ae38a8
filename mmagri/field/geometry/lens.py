"""Radial lens distortion, in the division model (Fitzgibbon, CVPR 2001).

With few terms it fits both ordinary and wide-angle lenses, and it needs no focal length.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.polynomial.polynomial import polyval

_TABLE_LENGTH = 1024


class Lens:
    """Maps a pixel ``p`` to ``center + (p - center) / (1 + k1 r^2 + k2 r^4 + ...)``, where an ideal lens would put it.

    ``r`` is the distance from the center, in half image diagonals. Beyond the farthest image corner the divisor is
    constant, so that ground outside the view never maps into the image.

    Args:
        image_size: (width, height) in pixels.
        center_px: The center of distortion.
        coefficients: k1, k2 and so on. Barrel distortion is negative.
    """

    def __init__(
        self, image_size: Sequence[float], center_px: Sequence[float] | np.ndarray, coefficients: Sequence[float]
    ) -> None:
        self.center_px, self.coefficients = np.array(center_px, float), list(coefficients)
        self._unit_px = math.hypot(*image_size) / 2
        self._max_radius = np.hypot(*np.maximum(self.center_px, image_size - self.center_px)) / self._unit_px

    def undistort_points(self, pixels_xy: np.ndarray) -> np.ndarray:
        """Map image pixels of shape (..., 2) to ideal pixels."""
        offsets = pixels_xy - self.center_px
        radii = np.linalg.norm(offsets, axis=-1, keepdims=True) / self._unit_px
        return self.center_px + offsets / polyval(np.minimum(radii, self._max_radius) ** 2, [1, *self.coefficients])

    def distort_points(self, ideal_xy: np.ndarray) -> np.ndarray:
        """Invert :meth:`undistort_points`."""
        offsets = ideal_xy - self.center_px
        ideal_radii = np.linalg.norm(offsets, axis=-1, keepdims=True) / self._unit_px
        return self.center_px + offsets * np.interp(ideal_radii, *self._divisor_table)

    def is_invertible(self) -> bool:
        """Return whether the ideal radius grows with the radius throughout the image."""
        return bool((np.diff(self._divisor_table[0]) > 0).all())

    @cached_property
    def _divisor_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Ideal radii, and the divisor at each."""
        radii = np.linspace(0, self._max_radius, _TABLE_LENGTH)
        divisors = polyval(radii**2, [1, *self.coefficients])
        return radii / divisors, divisors
