"""A spray run, from frames to valve commands."""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.core.packages import import_optional
from mmagri.field.spray.cameras import CameraArray, CameraSetup, compute_lane_ranges
from mmagri.field.spray.clocks import Clock, EventListener, LiveClock, ReplayClock
from mmagri.field.spray.devices import Devices
from mmagri.field.spray.outputs import MemoryOutput
from mmagri.field.spray.overlay import OverlayWriter, draw_spray_overlay
from mmagri.field.spray.record import AppliedRecord
from mmagri.field.spray.repeated_frames import RepeatedFrameDetector
from mmagri.field.spray.rig import Rig
from mmagri.field.spray.scheduler import Observation, SchedulerTotals
from mmagri.field.spray.speed import SpeedLog
from mmagri.field.spray.timing_process import ProcessClock, TimingProcess, TimingSettings
from mmagri.field.targets import Targets
from mmagri.inference.predictor import Predictor
from mmagri.inference.tiling import detect_exhaustively, reaches_detection_limit
from mmagri.io.video import VideoWriter
from mmagri.structures.detections import Detections
from mmagri.structures.results.spray import CommandRecord, SprayResult


@dataclass
class _FrameTotals:
    """Frame counts of a run, and the seconds spent in the model, in scheduling and overall."""

    frame_counts: list[int]
    repeated_count: int = 0
    saturated_count: int = 0
    model_s: float = 0.0
    control_s: float = 0.0
    elapsed_s: float = 0.0


@dataclass
class _FrameLoop:
    """Detect the plants in each frame, and pass them to the clock."""

    detect_plants: Callable[[np.ndarray], Detections]
    max_detections: int
    targets: Targets
    setups: Sequence[CameraSetup]
    clock: Clock
    overlay: OverlayWriter | None
    record: AppliedRecord | None
    totals: _FrameTotals = field(init=False)

    def run_until_end(self, cameras: CameraArray, is_live: bool) -> None:
        """Process the frames of ``cameras``. However that ends, all valves are closed."""
        self.totals, stop_reason = _FrameTotals([0] * len(self.setups)), 'exit'
        try:
            self.clock.start_run()
            self._process_frames(cameras)
            self.clock.finish_frames()
        except KeyboardInterrupt:
            if not is_live:  # an interrupt is the normal end of a live run
                raise
        except Exception:
            stop_reason = 'error'
            raise
        finally:
            self.clock.stop_run(stop_reason)

    def _process_frames(self, cameras: CameraArray) -> None:
        totals, repeat_detectors = self.totals, [RepeatedFrameDetector() for _ in self.setups]
        loop_start_s = time.perf_counter()
        for camera_index, frame, exposure_s in cameras:
            setup, start_s = self.setups[camera_index], time.perf_counter()
            detections = self.detect_plants(frame.image)
            detected_s = time.perf_counter()
            boxes_m, is_in_view = setup.view.project_boxes(detections.boxes_xyxy)
            boxes_m[:, ::2] += setup.right_m
            is_target, is_protected = (mask & is_in_view for mask in self.targets.compute_masks(detections))
            is_repeated = repeat_detectors[camera_index].is_repeated(frame)
            is_saturated = reaches_detection_limit(detections, self.max_detections)
            plants_m = boxes_m[is_target], boxes_m[is_protected]
            self.clock.add_observation(Observation(exposure_s, *plants_m, is_repeated, is_saturated, camera_index))
            totals.frame_counts[camera_index] += 1
            totals.repeated_count += is_repeated
            totals.saturated_count += is_saturated
            totals.model_s += detected_s - start_s
            totals.control_s += time.perf_counter() - detected_s
            totals.elapsed_s = time.perf_counter() - loop_start_s
            if self.record:
                self.record.raise_error()
            if self.overlay:
                edges_m, snapshot = setup.rig.nozzles.edges_m - setup.right_m, self.clock.take_snapshot(exposure_s)
                plants = detections[is_target], detections[is_protected]
                image = draw_spray_overlay(frame.image, frame.time_s, setup.view, edges_m, snapshot, *plants)
                self.overlay.add_image(camera_index, image, frame.time_s)


def run_sprayer(
    predictor: Predictor, devices: Devices, rig: Rig, targets: Targets, overlay_path: Path | None = None
) -> SprayResult:
    """Spray from live sources, or replay recorded ones. However the run ends, all valves are closed.

    Args:
        predictor: The model.
        devices: The frames, the speed and the valve output. Without an output, a replay returns its commands.
        rig: The sprayer.
        targets: The classes to spray and to protect.
        overlay_path: A new video file for the annotated frames.
    """
    if overlay_path and overlay_path.expanduser().exists():
        raise ConfigError(f'--overlay {overlay_path} exists. Give the path of a new file.')
    if overlay_path and devices.sources[0].is_live:
        import_optional('av', 'The overlay of a live run')  # the other encoder is too slow
    predictor = predictor.without_detection_limit(separate_classes=bool(targets.protect))
    # The merged result of several tiles would not show that one of them is saturated.
    run_model = partial(detect_exhaustively, predictor) if predictor.info.tile_size else predictor
    is_live, memory = devices.sources[0].is_live, MemoryOutput(rig.heartbeat_records)

    def detect_plants(image: np.ndarray) -> Detections:
        return run_model(image, targets.min_score)

    with ExitStack() as stack:
        # Started first, because its imports would disturb the measurement of the model's latency.
        has_process = is_live and devices.uses_rig_output and rig.output and rig.output.uses_timing_process
        process = stack.enter_context(closing(TimingProcess())) if has_process else None
        cameras = stack.enter_context(closing(CameraArray(devices.sources, rig)))
        setups = cameras.start_cameras(detect_plants)
        max_speed_m_s = _validate_timing(setups, devices, rig)
        visible_ranges_m = compute_lane_ranges(setups, bool(targets.protect))
        settings = TimingSettings(rig, visible_ranges_m, max_speed_m_s, bool(targets.protect))
        overlay = None
        if overlay_path:
            writer = stack.enter_context(VideoWriter(overlay_path, 1 / setups[0].frame_interval_s))
            overlay = OverlayWriter(writer, len(setups))
        record = _open_record(stack, devices, rig, cameras.origin_s)
        on_event = record.add_event if record else None
        clock = (
            ProcessClock(process, settings, devices.speed_source, on_event, cameras.origin_s)
            if process
            else _open_local_clock(stack, devices, settings, memory, on_event, cameras.origin_s)
        )
        loop = _FrameLoop(detect_plants, predictor.info.max_detections, targets, setups, clock, overlay, record)
        loop.run_until_end(cameras, is_live)
    (valve_totals, lateness), totals = clock.get_totals(), loop.totals
    _log_run_warnings(rig, valve_totals, totals, bool(targets.protect))
    frame_count, lane_length_m = sum(totals.frame_counts), valve_totals.traveled_m * rig.nozzles.count
    has_output = devices.output is not None or devices.uses_rig_output
    return SprayResult(
        frames=frame_count,
        frame_rates=[round(count / (totals.elapsed_s or 1), 2) for count in totals.frame_counts] if is_live else None,
        model_ms=round(1000 * totals.model_s / max(frame_count, 1), 2),
        control_ms=round(1000 * totals.control_s / max(frame_count, 1), 3),
        distance_m=round(valve_totals.traveled_m, 3),
        pulses=valve_totals.pulse_count,
        late=valve_totals.late_count,
        safety_stops=valve_totals.safety_stop_count + valve_totals.max_open_count,
        repeated_frames=totals.repeated_count,
        saturated_frames=totals.saturated_count,
        area_sprayed=round(valve_totals.sprayed_m / lane_length_m, 4) if lane_length_m else 0.0,
        highest_speed_m_s=max_speed_m_s,
        lateness_ms=lateness,
        tile_size=predictor.info.tile_size,
        record=str(record.path) if record else None,
        applied=record.get_totals() if record else None,
        overlay=str(overlay_path) if overlay_path else None,
        commands=None if has_output else [CommandRecord(**vars(command)) for command in memory.commands],
    )


def _validate_timing(setups: Sequence[CameraSetup], devices: Devices, rig: Rig) -> float:
    """Return the maximum speed that all cameras allow."""
    speed_source = devices.speed_source
    run_speed_m_s = rig.speed_m_s if speed_source.max_speed_m_s is None else speed_source.max_speed_m_s
    if isinstance(speed_source, SpeedLog):  # a replay shows where the valves closed because of a speed peak
        run_speed_m_s = min(run_speed_m_s, rig.speed_m_s)
    return min(setup.rig.validate_timing(setup.view, setup.frame_interval_s, run_speed_m_s) for setup in setups)


def _open_record(stack: ExitStack, devices: Devices, rig: Rig, origin_s: float) -> AppliedRecord | None:
    if devices.record_path is None or (positions := devices.positions) is None:
        return None
    offset_s = origin_s if devices.has_live_positions else 0
    record = AppliedRecord(devices.record_path, rig, lambda time_s, speed: positions.get_pose(offset_s + time_s, speed))
    return stack.enter_context(closing(record))


def _open_local_clock(
    stack: ExitStack,
    devices: Devices,
    settings: TimingSettings,
    memory: MemoryOutput,
    on_event: EventListener | None,
    origin_s: float,
) -> Clock:
    """Open the valve output, which defaults to ``memory``, and return the clock that sends to it."""
    rig, is_live, output = settings.rig, devices.sources[0].is_live, devices.output
    if devices.uses_rig_output and rig.output:
        output = rig.output.open_output(rig.nozzles.count)
    output = stack.enter_context(closing(memory if output is None else output))
    scheduler = settings.build_scheduler(devices.speed_source)
    if is_live:
        return LiveClock(scheduler, output, rig, on_event, origin_s)
    return ReplayClock(scheduler, output, rig, on_event)


def _log_run_warnings(rig: Rig, valves: SchedulerTotals, totals: _FrameTotals, has_protected_classes: bool) -> None:
    if valves.late_count:
        logger.warning(f'{valves.late_count} pulses were late: their targets were first detected too near the boom.')
    if valves.max_open_count:
        logger.warning(
            f'{valves.max_open_count} pulses were cut off at nozzles.max_open_s ({rig.nozzles.max_open_s:g} s). '
            'Check the lens for debris, or increase it for continuous targets.'
        )
    if totals.saturated_count:
        effect = 'their ground was not sprayed' if has_protected_classes else 'targets may have been missed'
        logger.warning(f'{totals.saturated_count} frames reached the detection limit of the model, so {effect}.')
    if not valves.was_speed_in_range:
        logger.warning(
            f'Nothing was sprayed, because the speed was unknown, below min_speed_m_s ({rig.get_min_speed():g}) or '
            'above the maximum speed throughout.'
        )
