"""Draw the detections, the planned spray and the valve states on a frame."""

import cv2
import numpy as np

from mmagri.field.geometry.camera import GroundView
from mmagri.field.spray.intervals import Intervals
from mmagri.field.spray.scheduler import ValveScheduler
from mmagri.io.drawing import draw_boxes
from mmagri.io.video import VideoWriter
from mmagri.structures.detections import Detections

SPRAY_BGR = (255, 140, 0)
TARGET_BGR = (200, 60, 255)
PROTECTED_BGR = (255, 255, 255)
_POINTS_PER_EDGE = 12


class SpraySnapshot:
    """A copy of the scheduler's state for one frame, so that drawing needs no lock.

    Args:
        scheduler: The scheduler to copy from.
        exposure_s: The frame's exposure time.
    """

    def __init__(self, scheduler: ValveScheduler, exposure_s: float) -> None:
        self.intervals_m: list[Intervals] = scheduler.compute_spray_intervals()
        self.is_open, self.speed_m_s = scheduler.is_open.copy(), scheduler.odometer.speed_m_s
        self.distance_m = scheduler.odometer.interpolate_distance(exposure_s) or 0


class OverlayWriter:
    """Write the latest overlays of all cameras side by side.

    Args:
        writer: The video.
        camera_count: Number of cameras. The last one sets the pace and the height.
    """

    def __init__(self, writer: VideoWriter, camera_count: int) -> None:
        self._writer, self._camera_count = writer, camera_count
        self._image_by_camera: dict[int, np.ndarray] = {}

    def add_image(self, camera_index: int, image: np.ndarray, time_s: float) -> None:
        """Replace the overlay of one camera."""
        self._image_by_camera[camera_index] = image
        if camera_index + 1 == self._camera_count == len(self._image_by_camera):
            panels = [self._image_by_camera[index] for index in range(self._camera_count)]
            sizes = [(panel.shape[1] * len(image) // len(panel), len(image)) for panel in panels]
            self._writer.write(np.hstack(list(map(cv2.resize, panels, sizes, strict=True))), time_s)


def draw_spray_overlay(
    image: np.ndarray,
    time_s: float,
    view: GroundView,
    edges_m: np.ndarray,
    snapshot: SpraySnapshot,
    targets: Detections,
    protected: Detections,
) -> np.ndarray:
    """Return a copy of ``image`` with the sprayed ground tinted, the plants boxed, and a status bar appended below.

    Args:
        image: (H, W, 3) BGR uint8.
        time_s: The frame's timestamp.
        view: The camera's view of the ground.
        edges_m: (nozzles + 1,), the lane boundaries in the lateral coordinate of ``view``.
        snapshot: The scheduler's state.
        targets: The frame's target plants.
        protected: Its protected plants.
    """
    tinted = image.copy()
    for left, right, intervals_m in zip(edges_m[:-1], edges_m[1:], snapshot.intervals_m, strict=True):
        for near, far in (np.array(intervals_m) - snapshot.distance_m).clip(view.near_m, view.far_m):
            if near < far:
                corners_m = np.array([[left, near], [right, near], [right, far], [left, far], [left, near]])
                cv2.fillPoly(tinted, _project_polyline(view, corners_m), SPRAY_BGR)
    for edge_m in edges_m:
        boundary_m = np.array([[edge_m, view.near_m], [edge_m, view.far_m]])
        cv2.polylines(tinted, _project_polyline(view, boundary_m), False, (255, 255, 255), 1, cv2.LINE_AA)
    annotated = draw_boxes(
        cv2.addWeighted(image, 0.6, tinted, 0.4, 0),
        np.concatenate([targets.boxes_xyxy, protected.boxes_xyxy]),
        [TARGET_BGR] * len(targets) + [PROTECTED_BGR] * len(protected),
        targets.names + [f'protect {name}' for name in protected.names],
    )
    speed_text = 'no speed' if snapshot.speed_m_s is None else f'{snapshot.speed_m_s:.2f} m/s'
    caption = f'{time_s:.2f} s   {snapshot.distance_m:.2f} m   {speed_text}'
    return np.vstack([annotated, _draw_status_bar(image.shape[1], snapshot.is_open, caption)])


def _project_polyline(view: GroundView, ground_m: np.ndarray) -> list[np.ndarray]:
    """Return one polyline in OpenCV's format, without the points that the camera model cannot project."""
    # Lens distortion bends straight edges, so each is subdivided.
    pixels = view.to_pixels(np.linspace(ground_m[:-1], ground_m[1:], _POINTS_PER_EDGE, axis=1).reshape(-1, 2))
    pixels = pixels[np.isfinite(pixels).all(axis=1)]
    return [pixels.clip(-1e6, 1e6).round().astype(np.int32)] if len(pixels) else []


def _draw_status_bar(width: int, valve_states: np.ndarray, caption: str) -> np.ndarray:
    row_height = max(12, width // 32)
    bar = np.zeros((2 * row_height, width, 3), np.uint8)
    edges = np.linspace(0, width, len(valve_states) + 1).astype(int)
    for left, right, is_open in zip(edges[:-1], edges[1:], valve_states, strict=True):
        bar[2:row_height, left + 1 : right - 1] = SPRAY_BGR if is_open else (60, 60, 60)
    origin = 4, round(1.75 * row_height)
    cv2.putText(bar, caption, origin, cv2.FONT_HERSHEY_SIMPLEX, row_height / 42, (255, 255, 255), 1, cv2.LINE_AA)
    return bar
