"""A stand of counted plants, and its tables, preview and console summary."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from mmagri.core.logging import logger
from mmagri.field.count.rows import Rows, find_rows
from mmagri.io.drawing import get_class_color
from mmagri.io.tables import format_table
from mmagri.structures.detections import Detections
from mmagri.structures.results.field import CountResult, format_flight_summary

_ROW_BGR, _GAP_BGR = (255, 255, 255), (0, 0, 255)


@dataclass(frozen=True, eq=False)
class Stand:
    """N counted plants.

    Attributes:
        plants: One detection per plant.
        positions: (N, 2), their centers.
        unit: The unit of ``positions``: ``m`` or ``px``.
        rows: The crop rows, with indices into ``plants``.
    """

    plants: Detections
    positions: np.ndarray
    unit: str
    rows: Rows | None

    @classmethod
    def from_plants(cls, plants: Detections, positions: np.ndarray, unit: str, crop_label: int | None) -> Self:
        """Build a stand, detecting rows among the ``plants`` whose label is ``crop_label``."""
        crop_indices = np.flatnonzero(plants.labels == crop_label)
        if rows := find_rows(positions[crop_indices]):
            row_numbers = np.zeros(len(plants), int)
            row_numbers[crop_indices] = rows.row_numbers
            rows = Rows(row_numbers, crop_indices[rows.links], rows.distances)
        elif len(crop_indices):
            logger.warning('The detected crop plants form no rows, so spacing and gaps are not reported.')
        return cls(plants, positions, unit, rows)

    @property
    def row_numbers(self) -> np.ndarray:
        """(N,), each plant's row from 1, or 0 if it is in no row."""
        return self.rows.row_numbers if self.rows else np.zeros(len(self.plants), int)

    def write_tables(self, directory: Path, columns: Sequence[str], coordinates: np.ndarray, decimals: int) -> None:
        """Write ``plants.csv`` and, if there are rows, ``gaps.csv``.

        Args:
            directory: The output directory.
            columns: The names of the two coordinate columns.
            coordinates: (N, 2), the plant positions to write.
            decimals: The precision of the coordinates.
        """

        def write_csv(name: str, header: list[str], records: list[list[Any]]) -> None:
            (directory / name).write_text(format_table(header, records, 'csv') + '\n', encoding='utf-8')

        def format_point(point: np.ndarray) -> list[str]:
            return [f'{value:.{decimals}f}' for value in point]

        row_numbers = self.row_numbers
        plants = zip(self.plants.names, self.plants.scores, coordinates, row_numbers, strict=True)
        records = [[name, f'{score:.3f}', *format_point(point), number or ''] for name, score, point, number in plants]
        write_csv('plants.csv', ['class', 'score', *columns, 'row'], records)
        if rows := self.rows:
            gaps = [
                [row_numbers[link[0]], *format_point(coordinates[link].mean(axis=0)), f'{distance:.3f}', missing_count]
                for link, distance, missing_count in zip(rows.links, rows.distances, rows.missing_counts, strict=True)
                if missing_count
            ]
            write_csv('gaps.csv', ['row', *columns, f'length_{self.unit}', 'missing_plants'], sorted(gaps))

    def draw_preview(self, image: np.ndarray, scale_xy: np.ndarray) -> np.ndarray:
        """Draw the boxes, the rows in white and the gaps in red on a copy of ``image``.

        Args:
            image: (H, W, 3) BGR uint8.
            scale_xy: The scale from box coordinates to the pixels of ``image``.
        """
        boxes_xyxy = self.plants.boxes_xyxy * np.tile(scale_xy, 2)
        preview = image.copy()
        if self.rows:
            segments = compute_box_centers(boxes_xyxy)[self.rows.links].round().astype(np.int32)
            is_gap = self.rows.missing_counts > 0
            cv2.polylines(preview, list(segments[~is_gap]), False, _ROW_BGR, 1, cv2.LINE_AA)
            cv2.polylines(preview, list(segments[is_gap]), False, _GAP_BGR, 3, cv2.LINE_AA)
        # Thin lines without captions, because a plant may span only a few pixels.
        for (x1, y1, x2, y2), label in zip(boxes_xyxy.round().astype(int).tolist(), self.plants.labels, strict=True):
            cv2.rectangle(preview, (x1, y1), (x2, y2), get_class_color(label))
        return preview


def compute_box_centers(boxes_xyxy: np.ndarray) -> np.ndarray:
    """Return the (N, 2) centers of (N, 4) boxes."""
    return (boxes_xyxy[:, :2] + boxes_xyxy[:, 2:]) / 2


def format_count_result(result: CountResult) -> str:
    """Format ``result`` for the console."""
    lines = [format_table(['class', 'plants'], list(result.per_class.items()))]
    if result.area_m2:
        lines.append(f'Area: {result.area_m2:,.1f} m², with {result.count / result.area_m2:.3g} plants per m².')
    if result.position_error_m is not None:
        lines.append(format_flight_summary(result))
    if result.distance is not None:
        lines.append(f'Distance: {result.distance:,.2f} {result.unit} in {result.frames} frames.')
    if result.beside:
        lines.append(f'Not counted: {result.beside} plants that were always truncated by the frame border.')
    if rows := result.rows:
        lines.append(
            f'{rows.rows} rows contain {rows.plants_in_rows} plants, {rows.spacing:.3f} ± {rows.spacing_sd:.3f} '
            f'{result.unit} apart, with {rows.gaps} gaps of {rows.missing_plants} missing plants.'
        )
    if result.plots:
        table = [[plot.plot, *plot.per_class.values(), f'{plot.imaged_fraction:.0%}'] for plot in result.plots]
        lines.append(format_table(['plot', *result.per_class, 'imaged'], table))
    return '\n'.join([*lines, f'Saved in {result.out}'] if result.out else lines)
