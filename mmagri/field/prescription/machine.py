"""Fit a prescription to a sprayer's sections and to its terminal. Fitting only ever adds to the sprayed area."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import shapely
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import Delaunay

from mmagri.core.errors import ConfigError
from mmagri.field.geometry.survey import Survey
from mmagri.field.prescription.zones import Prescription, intersect_polygons

_TOLERANCE_M = 0.001
_MAX_SEGMENT_M = 20  # a straight edge is curved in longitude and latitude
_SEARCH_STEP_COUNT = 7


class MachineFitter:
    """Works in meters, with x to the right of the driving direction and y along it.

    Args:
        survey: Gives the projection.
        prescription: The unfitted map. Its protected area and the ground outside its field stay unsprayed.
        section_width_m: The width of a lane, or None to keep the outlines. Lanes start at the left edge of the field.
        min_run_m: The minimum length of a sprayed run in a lane.
        heading_deg: Clockwise from north; by default along the longer side of the field.

    Attributes:
        heading_deg: As given or determined.
    """

    def __init__(
        self,
        survey: Survey,
        prescription: Prescription,
        section_width_m: float | None,
        min_run_m: float,
        heading_deg: float | None,
    ) -> None:
        self._survey, self._prescription = survey, prescription
        self._section_width_m, self._min_run_m = section_width_m, min_run_m
        if heading_deg is None:
            rectangle = shapely.oriented_envelope(shapely.transform(prescription.boundary, survey.to_meters))
            east, north = max(np.diff(shapely.get_coordinates(rectangle), axis=0), key=np.linalg.norm)
            heading_deg = round(math.degrees(math.atan2(east, north)), 2) % 180
        self.heading_deg = heading_deg
        cosine, sine = math.cos(math.radians(heading_deg)), math.sin(math.radians(heading_deg))
        self._rotation = np.array([[cosine, sine], [-sine, cosine]])
        self._sprayed, field, protected, boundary = map(
            self._to_machine, (prescription.sprayed, prescription.field, prescription.protected, prescription.boundary)
        )
        surroundings = shapely.envelope(boundary).buffer((section_width_m or 0) + 1, join_style='mitre')
        self._excluded = surroundings.difference(field).union(protected)
        shapely.prepare(self._excluded)
        self._left_m, _, right_m, _ = boundary.bounds
        self._lane_count = math.ceil((right_m - self._left_m) / section_width_m) if section_width_m else 0
        self._blocked_by_lane = dict(self._project_onto_lanes(self._excluded, 0, self._lane_count))

    def _to_machine(self, geometry: shapely.Geometry) -> shapely.Geometry:
        return _repair(shapely.transform(geometry, lambda lonlat: self._survey.to_meters(lonlat) @ self._rotation))

    def fit_prescription(self, max_polygons: int | None, min_width_m: float) -> tuple[Prescription, float]:
        """Return the fitted prescription, and the square meters of it that are not in a run of a whole section.

        Args:
            max_polygons: The limit for the shapefile, zero-rate polygons included.
            min_width_m: The width of a strip that joins two patches, if there are no sections.
        """
        fitted, sprayed, unfitted_m2 = self._fit_area(self._sprayed)
        if max_polygons is None or len(fitted.to_polygons()) <= max_polygons:
            return fitted, unfitted_m2
        additions = self._list_additions(sprayed, self._section_width_m or min_width_m)
        best, min_count, low, high = None, len(fitted.to_polygons()), 0, len(additions)
        for step in range(_SEARCH_STEP_COUNT + 1):  # a bisection on the number of additions, which starts with all
            middle = (low + high + 1) // 2 if step else high
            candidate, _, unfitted_m2 = self._fit_area(shapely.union_all([self._sprayed, *additions[:middle]]))
            min_count = min(min_count, count := len(candidate.to_polygons()))
            if count <= max_polygons:
                best, high = (candidate, unfitted_m2), middle
            else:
                low = middle
            if high - low <= 1:
                break
        if best is None:
            raise ConfigError(
                f'--max-polygons is {max_polygons}, but the map needs {min_count} polygons to cover every target and '
                'spare the protected and unimaged ground. Raise the limit, split the field with --boundary, or use '
                'the ISOXML grid.'
            )
        return best

    def _fit_area(self, needed: shapely.Geometry) -> tuple[Prescription, shapely.Geometry, float]:
        """Return the prescription that covers ``needed``, its sprayed area in this frame, and the area outside runs."""
        sprayed, unfitted_m2 = needed, 0.0
        if width_m := self._section_width_m:
            runs = shapely.disjoint_subset_union_all(
                [
                    shapely.box(self._left_m + lane * width_m, start_m, self._left_m + (lane + 1) * width_m, end_m)
                    for lane, intervals in self._project_onto_lanes(needed, 0, self._lane_count)
                    for start_m, end_m in _plan_runs(intervals, self._blocked_by_lane[lane], self._min_run_m)
                ]
            )
            sprayed = runs.union(needed).simplify(1e-6)
            unfitted_m2 = max(0, sprayed.area - runs.area)
        lonlat = shapely.transform(
            sprayed.segmentize(_MAX_SEGMENT_M), lambda points: self._survey.from_meters(points @ self._rotation.T)
        )
        original = self._prescription
        lonlat = intersect_polygons(_repair(lonlat).difference(original.protected), original.field)
        return replace(original, sprayed=lonlat), sprayed, unfitted_m2

    def _project_onto_lanes(self, area: shapely.Geometry, first: int, end: int) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each lane from ``first`` to ``end`` that ``area`` enters, with the (K, 2) intervals where it does."""
        if area.is_empty or not self._section_width_m:
            return
        left_m, right_m = (self._left_m + lane * self._section_width_m for lane in (first, end))
        _, bottom_m, _, top_m = area.bounds
        area = intersect_polygons(area, shapely.box(left_m + 1e-6, bottom_m - 1, right_m - 1e-6, top_m + 1))
        if end - first > 1:  # halving keeps the time near linear in the number of vertices
            yield from self._project_onto_lanes(area, first, (first + end) // 2)
            yield from self._project_onto_lanes(area, (first + end) // 2, end)
        elif not area.is_empty:
            padding = (-_TOLERANCE_M, _TOLERANCE_M)
            yield first, _merge_intervals(shapely.bounds(shapely.get_parts(area))[:, 1::2] + padding)

    def _list_additions(self, sprayed: shapely.Geometry, width_m: float) -> np.ndarray:
        """Return the strips that join two patches and the holes that may be filled, from the smallest area up."""
        parts = shapely.get_parts(sprayed)
        holes = shapely.polygons(np.array([ring for part in parts for ring in part.interiors], object))
        first, second = _list_adjacent_pairs(shapely.get_coordinates(shapely.point_on_surface(parts))).T
        # The square caps reach into both patches.
        strips = shapely.buffer(shapely.shortest_line(parts[first], parts[second]), width_m / 2, cap_style='square')
        is_allowed = ~shapely.intersects(self._excluded, strips)
        strips = strips[is_allowed][order := np.argsort(shapely.area(strips[is_allowed]))]
        edges = first[is_allowed][order], second[is_allowed][order]
        tree = minimum_spanning_tree(sparse.coo_array((np.arange(len(strips)) + 1, edges), (len(parts), len(parts))))
        holes = holes[~shapely.intersects(self._excluded, holes)]
        additions = np.r_[strips[tree.data.astype(int) - 1], shapely.buffer(holes, _TOLERANCE_M, join_style='mitre')]
        return additions[np.argsort(shapely.area(additions))]


def _repair(geometry: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(geometry, method='structure', keep_collapsed=False)


def _merge_intervals(intervals: np.ndarray) -> np.ndarray:
    """Return the union of (K, 2) ``intervals``, sorted."""
    intervals = intervals[np.argsort(intervals[:, 0])]
    ends = np.maximum.accumulate(intervals[:, 1])
    is_gap = intervals[1:, 0] > ends[:-1]
    return np.c_[intervals[np.r_[True, is_gap], 0], ends[np.r_[is_gap, True]]]


def _plan_runs(needed: np.ndarray, blocked: np.ndarray, min_run_m: float) -> Iterator[tuple[float, float]]:
    """Yield runs of at least ``min_run_m`` that cover ``needed`` between the ``blocked`` intervals of one lane."""
    free_starts_m, free_ends_m = blocked[:-1, 1], blocked[1:, 0]
    for start_m, end_m in needed.tolist():
        for index in range(np.searchsorted(free_ends_m, start_m, 'right'), np.searchsorted(free_starts_m, end_m)):
            lower_m, upper_m = free_starts_m[index], free_ends_m[index]
            if upper_m - lower_m >= min_run_m:
                run_start_m, run_end_m = max(start_m, lower_m), min(end_m, upper_m)
                length_m = max(run_end_m - run_start_m, min_run_m)
                run_start_m = min(max((run_start_m + run_end_m - length_m) / 2, lower_m), upper_m - length_m)
                yield run_start_m, run_start_m + length_m


def _list_adjacent_pairs(points: np.ndarray) -> np.ndarray:
    """Return the (E, 2) indices of the Delaunay edges of (N, 2) ``points``."""
    # Three distant points make the triangulation possible for fewer than three points, and for collinear ones.
    triangles = Delaunay(np.r_[points, 1e5 * np.array([(-1, -1), (1, -1), (0, 1)])]).simplices
    edges = np.unique(np.sort(triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    return edges[edges[:, 1] < len(points)]
