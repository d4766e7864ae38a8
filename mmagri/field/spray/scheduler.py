"""Compute when each valve opens and closes.

Plants are stored as intervals of each nozzle's lane, in meters traveled. Detections of one plant in many frames
therefore merge without a tracker, and each command is timed with the speed at the moment when it is due.
"""

import math
from dataclasses import dataclass

import numpy as np

from mmagri.field.spray.intervals import Intervals, has_overlap
from mmagri.field.spray.lane import Lane
from mmagri.field.spray.odometer import Odometer
from mmagri.field.spray.outputs import ValveCommand
from mmagri.field.spray.rig import Rig
from mmagri.field.spray.speed import SpeedSource

FAULT_REASONS = 'stale', 'no speed', 'too fast'
_POLL_INTERVAL_S = 0.01
_RETENTION_M = 5.0  # behind the boom, so that a plant that is still in view there is not treated as new
_MAX_TARGET_DRIFT_M = 0.1  # targets are discarded after this distance at an unreliable speed
_MAX_REPEAT_TRAVEL_M = 0.05  # within this distance of the latest new frame, a repeated one still protects
_EPSILON_S = 1e-6
_TIMESTAMP_RESOLUTION_S = 1e-4  # added to minimum durations, so that they also hold between rounded timestamps


@dataclass(frozen=True)
class Observation:
    """The plants in one frame.

    Attributes:
        exposure_s: The frame's exposure time.
        targets_m: (N, 4) as left, near, right and far, relative to the boom at ``exposure_s``.
        protected_m: (M, 4), likewise.
        is_repeated: Whether the frame repeats an earlier one, and so does not show the ground at ``exposure_s``.
        is_saturated: Whether the model reached its detection limit, so that plants may be missing.
        camera_index: The camera that took the frame.
    """

    exposure_s: float
    targets_m: np.ndarray
    protected_m: np.ndarray
    is_repeated: bool = False
    is_saturated: bool = False
    camera_index: int = 0


@dataclass
class SchedulerTotals:
    """What a scheduler has done so far.

    Attributes:
        pulse_count: Number of times that a valve opened.
        late_count: Number of lane intervals first detected after their valve should have opened.
        safety_stop_count: Number of times that one of ``FAULT_REASONS`` closed all valves.
        max_open_count: Number of times that ``max_open_s`` closed a valve.
        was_speed_in_range: Whether the speed has permitted spraying at any time.
        sprayed_m: Distance traveled with an open valve, summed over the nozzles.
        traveled_m: Distance traveled forward.
    """

    pulse_count: int = 0
    late_count: int = 0
    safety_stop_count: int = 0
    max_open_count: int = 0
    was_speed_in_range: bool = False
    sprayed_m: float = 0.0
    traveled_m: float = 0.0


class ValveScheduler:
    """A state machine from detections to valve commands. It has no clock, thread or output of its own.

    Args:
        rig: The sprayer.
        speed_source: The ground speed.
        visible_ranges_m: (cameras, nozzles, 2), the distances ahead of the boom between which a frame shows each lane.
            For one camera, the first axis is optional.
        max_speed_m_s: All valves close above this speed.
        has_protected_classes: Whether ground without reliable detections may contain a protected plant.

    Attributes:
        odometer: The position of the boom.
        is_open: (nozzles,) bool, the commanded state of each valve.
        totals: The counts and distances of the run.
    """

    def __init__(
        self,
        rig: Rig,
        speed_source: SpeedSource,
        visible_ranges_m: np.ndarray,
        max_speed_m_s: float,
        has_protected_classes: bool,
    ) -> None:
        nozzles = rig.nozzles
        self._rig, self._speed_source, self._has_protected_classes = rig, speed_source, has_protected_classes
        self._visible_ranges_m: list[list[list[float]]] = visible_ranges_m.reshape(-1, nozzles.count, 2).tolist()
        self._min_speed_m_s, self._max_speed_m_s = rig.get_min_speed(), max_speed_m_s
        self._open_lead_s = nozzles.open_delay_s + nozzles.fall_s
        self._close_lead_s = nozzles.close_delay_s + nozzles.fall_s
        self._min_on_s = nozzles.open_delay_s + _TIMESTAMP_RESOLUTION_S
        self._min_off_s = max(nozzles.min_off_s, nozzles.close_delay_s) + _TIMESTAMP_RESOLUTION_S
        self.odometer, self.is_open = Odometer(), np.zeros(nozzles.count, bool)
        self.totals = SchedulerTotals()
        self._last_exposures_s = [-math.inf for _ in self._visible_ranges_m]
        self._last_origins_m, self._drift_applied_s = self._last_exposures_s.copy(), -math.inf
        self._now_s = 0.0
        self._halt_reason: str | None = 'start'
        self._commands: list[ValveCommand] = []
        self._switched_s = np.full(nozzles.count, -np.inf)
        self._next_switch_m = np.full(nozzles.count, np.inf)
        self._forced_close_m = np.full(nozzles.count, np.inf)  # takes precedence over the minimum on time
        self._is_locked_out = np.zeros(nozzles.count, bool)  # closed by max_open_s until its pulse ends
        self._clear_lanes()

    def _clear_lanes(self) -> None:
        unobserved_margin_m = self._rig.margin_m if self._has_protected_classes else 0
        self._lanes = [Lane(unobserved_margin_m) for _ in self.is_open]
        self._backward_drift_m = self._forward_drift_m = 0.0
        for index in range(len(self._lanes)):
            self._update_next_switch(index)

    def pop_commands(self) -> list[ValveCommand]:
        """Remove and return the commands that have become due, in order."""
        commands, self._commands = self._commands, []
        return commands

    def compute_spray_intervals(self) -> list[Intervals]:
        """Return each lane's recently sprayed and planned intervals, in meters traveled."""
        return [lane.compute_spray_intervals() for lane in self._lanes]

    def has_recent_frame(self, now_s: float) -> bool:
        """Return whether the latest new frame of every camera is at most ``stale_s`` old."""
        return now_s - min(self._last_exposures_s) <= self._rig.stale_s

    def add_observation(self, now_s: float, observation: Observation) -> None:
        """Add the plants of one frame, at the current time ``now_s``."""
        self._update_odometer(now_s)
        camera_index, exposure_s, speed_m_s = observation.camera_index, observation.exposure_s, self.odometer.speed_m_s
        is_stopped = speed_m_s is not None and abs(speed_m_s) < self._min_speed_m_s
        if is_stopped or not observation.is_repeated:  # at rest, a working camera also repeats its image
            self._last_exposures_s[camera_index] = exposure_s
        origin_m = self.odometer.interpolate_distance(exposure_s)
        if origin_m is None or speed_m_s is None:
            return
        if not observation.is_repeated:
            self._last_origins_m[camera_index] = origin_m
        elif abs(origin_m - self._last_origins_m[camera_index]) > _MAX_REPEAT_TRAVEL_M:
            return
        # A frame from before the latest drift correction has an uncertain origin, so it can only protect.
        is_origin_reliable = exposure_s >= self._drift_applied_s
        drift_m = 0 if is_origin_reliable else self.odometer.distance_m - origin_m
        changed_indices = self._add_protected(observation.protected_m, origin_m, drift_m)
        if observation.is_repeated:  # at a low speed, it may be a new frame that differs too little
            for index in changed_indices:
                self._plan_pulses(index)
            return
        is_incomplete = observation.is_saturated and self._has_protected_classes
        if is_origin_reliable and not is_incomplete:
            changed_indices |= self._add_targets(observation.targets_m, origin_m, speed_m_s)
        visible_ranges_m = self._visible_ranges_m[camera_index]
        for index, (lane, (near_m, far_m)) in enumerate(zip(self._lanes, visible_ranges_m, strict=True)):
            if near_m >= far_m and index not in changed_indices:
                continue
            if is_incomplete:
                lane.protected.append((origin_m + near_m - self._rig.margin_m, origin_m + far_m + self._rig.margin_m))
            elif is_origin_reliable:
                lane.mark_observed(origin_m + near_m, origin_m + far_m, self.odometer.distance_m - _RETENTION_M)
            has_target_ahead = lane.targets and lane.targets[-1][1] > self.odometer.distance_m
            if index in changed_indices or is_incomplete or has_target_ahead:
                self._plan_pulses(index)

    def _add_protected(self, boxes_m: np.ndarray, origin_m: float, drift_m: float) -> set[int]:
        nozzles, margin_m, changed_indices = self._rig.nozzles, self._rig.margin_m, set()
        lateral_padding_m = margin_m + nozzles.overspray_m
        for left, near, right, far in boxes_m.tolist():
            interval = origin_m + near - margin_m + min(0, drift_m), origin_m + far + margin_m + max(0, drift_m)
            for index in nozzles.find_lanes(left - lateral_padding_m, right + lateral_padding_m):
                self._lanes[index].protected.append(interval)
                changed_indices.add(index)
        return changed_indices

    def _add_targets(self, boxes_m: np.ndarray, origin_m: float, speed_m_s: float) -> set[int]:
        nozzles, margin_m, changed_indices = self._rig.nozzles, self._rig.margin_m, set()
        earliest_start_m = self.odometer.distance_m + speed_m_s * (self._open_lead_s - _EPSILON_S)
        for left, near, right, far in boxes_m.tolist():
            # A shorter pulse would end before the valve has opened.
            padding_m = max(margin_m, (speed_m_s * nozzles.close_delay_s - (far - near)) / 2)
            start, end = origin_m + near - padding_m, origin_m + far + padding_m
            for index in nozzles.find_lanes(left - margin_m, right + margin_m):
                targets = self._lanes[index].targets
                if start < earliest_start_m and not has_overlap(targets, start, end):
                    self.totals.late_count += 1
                targets.append((start, end))
                changed_indices.add(index)
        return changed_indices

    def _plan_pulses(self, index: int) -> None:
        self._lanes[index].plan_pulses(self.odometer.distance_m - _RETENTION_M)
        self._update_next_switch(index)

    def _predict_position(self, delay_s: float) -> float:
        """Return the boom's position after ``delay_s`` at the current speed."""
        return self.odometer.distance_m + (self.odometer.speed_m_s or 0) * delay_s

    def _update_next_switch(self, index: int) -> None:
        lane = self._lanes[index]
        if not self.is_open[index]:
            self._is_locked_out[index] &= bool(lane.pulses)
            self._next_switch_m[index] = lane.pulses[0][int(self._is_locked_out[index])] if lane.pulses else np.inf
            self._forced_close_m[index] = np.inf
            return
        # Half of the margin absorbs changes of speed and of box edges while the valve opens.
        tolerance_m = self._rig.margin_m / 2 + 1e-4
        landing_delay_s = max(self._close_lead_s, self._switched_s[index] + self._open_lead_s - self._now_s)
        block_m = lane.find_next_block(self._predict_position(landing_delay_s) + tolerance_m)
        self._forced_close_m[index] = block_m + tolerance_m
        # The valve stays open across a gap in which it could not close and reopen.
        may_stay_open = lane.pulses and lane.pulses[0][0] <= self._predict_position(self._min_off_s + self._open_lead_s)
        self._next_switch_m[index] = min(lane.pulses[0][1], block_m) if may_stay_open else -np.inf

    def _is_speed_reliable(self, speed_m_s: float) -> bool:
        return self._min_speed_m_s <= abs(speed_m_s) <= self._max_speed_m_s

    def _update_odometer(self, now_s: float) -> None:
        previous_m, previous_speed_m_s = self.odometer.distance_m, self.odometer.speed_m_s
        if was_suspended := now_s - self._now_s > self._rig.stale_s:  # the speed was not polled in between
            self.odometer.add_reading(now_s, None)
        self._now_s = now_s
        self.odometer.add_reading(now_s, self._speed_source.get_speed(now_s))
        step_m, speed_m_s = self.odometer.distance_m - previous_m, self.odometer.speed_m_s
        self.totals.traveled_m += max(0, step_m)
        self.totals.sprayed_m += max(0, step_m) * int(np.count_nonzero(self.is_open))
        if previous_speed_m_s is None:
            return
        if speed_m_s is None or was_suspended:
            self._clear_lanes()
        elif not (self._is_speed_reliable(previous_speed_m_s) and self._is_speed_reliable(speed_m_s)):
            self._backward_drift_m += max(0, -step_m)
            self._forward_drift_m += max(0, step_m)
            exceeds_limit = self._backward_drift_m + self._forward_drift_m > _MAX_TARGET_DRIFT_M
            if exceeds_limit or self._is_speed_reliable(speed_m_s):
                self._apply_drift(discard_targets=exceeds_limit)

    def _apply_drift(self, discard_targets: bool) -> None:
        """Allow for the distance integrated outside the speed range, which may be sensor noise or real travel."""
        for index, lane in enumerate(self._lanes):
            far_m = max(ranges_m[index][1] for ranges_m in self._visible_ranges_m)
            limit_m = self.odometer.distance_m + far_m + self._rig.margin_m
            lane.widen_blocked(self._backward_drift_m, self._forward_drift_m, limit_m)
            if discard_targets:
                lane.targets.clear()
            self._plan_pulses(index)
        self._backward_drift_m = self._forward_drift_m = 0.0
        self._drift_applied_s = self._now_s

    def advance_to(self, now_s: float) -> float:
        """Queue the commands that are due at ``now_s``, and return the time of the next call."""
        self._update_odometer(now_s)
        speed_m_s, position_m = self.odometer.speed_m_s, self.odometer.distance_m
        if speed_m_s is None:
            return self._halt_spraying('no speed')
        if speed_m_s < self._min_speed_m_s:
            return self._halt_spraying('stopped')
        if speed_m_s > self._max_speed_m_s:
            return self._halt_spraying('too fast')
        self.totals.was_speed_in_range = True
        if not self.has_recent_frame(now_s):
            return self._halt_spraying('stale' if math.isfinite(min(self._last_exposures_s)) else 'start')
        self._halt_reason = None
        while True:
            lead_s = np.where(self.is_open, self._close_lead_s, self._open_lead_s)
            elapsed_s = now_s - self._switched_s
            delays_s = np.maximum(
                (self._next_switch_m - position_m) / speed_m_s - lead_s,
                np.where(self.is_open, self._min_on_s, self._min_off_s) - elapsed_s,
            )
            delays_s = np.minimum(delays_s, (self._forced_close_m - position_m) / speed_m_s - lead_s)
            delays_s = np.minimum(delays_s, np.where(self.is_open, self._rig.nozzles.max_open_s - elapsed_s, np.inf))
            if (min_delay_s := float(delays_s.min())) > _EPSILON_S:
                return now_s + min(min_delay_s, _POLL_INTERVAL_S)
            for index in np.flatnonzero(delays_s <= _EPSILON_S).tolist():
                (self._close_due_valve if self.is_open[index] else self._open_due_valve)(index)
                self._update_next_switch(index)

    def _open_due_valve(self, index: int) -> None:
        """Open the valve, or drop its next pulse if that has passed or leaves no time to close before a block."""
        lane = self._lanes[index]
        landing_m = self._predict_position(self._open_lead_s + 2 * _EPSILON_S)
        if lane.complete_pulses(landing_m):
            self._is_locked_out[index] = False
        elif lane.find_next_block(landing_m) < self._predict_position(self._min_on_s + self._close_lead_s):
            lane.complete_pulses(lane.pulses[0][1])
        else:
            self.totals.pulse_count += 1
            self._queue_command(index, True, 'target')

    def _close_due_valve(self, index: int) -> None:
        """Close the valve, unless its pulse continues into the next."""
        spray_end_m = self._predict_position(self._close_lead_s + 2 * _EPSILON_S)
        if self._lanes[index].complete_pulses(spray_end_m):
            return  # the caller plans the next switch, which may be due at once
        open_s = self._now_s - self._switched_s[index] + 2 * _EPSILON_S
        if open_s >= self._rig.nozzles.max_open_s:
            self.totals.max_open_count += 1
            self._is_locked_out[index] = True
            self._queue_command(index, False, 'max open')
        else:
            self._queue_command(index, False, 'target' if open_s >= self._min_on_s else 'blocked')

    def _queue_command(self, index: int, is_open: bool, reason: str) -> None:
        self.is_open[index], self._switched_s[index] = is_open, self._now_s
        self._commands.append(ValveCommand(round(self._now_s, 4), index, 'open' if is_open else 'close', reason))

    def _halt_spraying(self, reason: str) -> float:
        if reason != self._halt_reason:
            self.totals.safety_stop_count += reason in FAULT_REASONS
            self.close_valves(self._now_s, reason)
        return self._now_s + _POLL_INTERVAL_S

    def close_valves(self, now_s: float, reason: str) -> None:
        """Queue a ``close`` command with ``reason`` for every valve, including those already closed."""
        self._halt_reason = reason
        self.is_open[:], self._switched_s[:] = False, now_s
        self._commands += [ValveCommand(round(now_s, 4), index, 'close', reason) for index in range(len(self._lanes))]
        for index in range(len(self._lanes)):
            self._update_next_switch(index)
