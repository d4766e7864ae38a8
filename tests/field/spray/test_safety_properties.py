"""Random drives, checked against a simulation of the valves that shares no code with the scheduler."""

from itertools import pairwise

import numpy as np
import pytest

import mmagri
from mmagri.inference.predictor import Predictor
from mmagri.io.video import Frame
from mmagri.structures.detections import Detections
from mmagri.structures.model_info import ModelInfo

DURATION_S, STEP_S = 7.0, 0.001
NEAR_M, FAR_M, HALF_WIDTH_M, PIXEL_M = 0.3, 1.3, 0.5, 1 / 64
MAX_ACCELERATION_M_S2 = 2.0  # over the longest delay, 0.11 s, this displaces the spray by under half of margin_m
CROP, WEED = 0, 1


class RandomDrive(Predictor):
    """The rig, speed sensor, frame source and model of one seeded drive."""

    is_live, frame_count = False, None

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.info = ModelInfo('simulated', ('crop', 'weed'), (64, 64), 32, max_detections=int(rng.choice([25, 300])))
        self.frame_rate = float(rng.choice([10, 30]))
        spacing_m = float(rng.choice([0.1, 0.22]))
        self.nozzles = dict(count=5, spacing_m=spacing_m, band_m=spacing_m * rng.uniform(1, 1.5))
        self.nozzles |= {key: float(rng.choice([0, 0.01, 0.03, 0.06])) for key in ('open_delay_s', 'close_delay_s')}
        self.nozzles |= dict(fall_s=rng.uniform(0, 0.05), min_off_s=float(rng.choice([0, 0.05])))
        self.nozzles |= dict(max_open_s=float(rng.choice([0.4, 10])))
        self.rig = dict(camera=dict(height_m=0.5, fov_deg=90, offset_m=0.8), nozzles=self.nozzles, speed_m_s=1.0)
        self.rig |= dict(camera_delay_s=rng.uniform(0, 0.1), processing_s=rng.uniform(0, 0.1))
        self._generate_motion()
        plant_count, length_m = int(rng.choice([4, 12, 40]) * (np.ptp(self.positions_m) + 2)), self.positions_m.max()
        corners_m = rng.uniform((-0.8, self.positions_m.min()), (0.7, length_m + 2), (plant_count, 2))
        self.labels = (rng.random(plant_count) > 0.2).astype(int)
        sizes_m = rng.uniform(0.01, 0.15, (plant_count, 2))
        sizes_m[(self.labels == WEED) & (rng.random(plant_count) < 0.2), 1] *= 15
        self.plants_m = np.c_[corners_m, corners_m + sizes_m]  # left, near, right, far
        self.was_fully_detected, self.boxes_by_image, self.observed_ranges_m = np.zeros(plant_count, bool), {}, []

    def _generate_motion(self):
        rng, times_s, speeds_m_s = self.rng, [0], [self.rng.uniform(0, 3)]
        while times_s[-1] < DURATION_S + 2:
            speed_m_s = rng.choice([0, 0.1, -0.8, 1, 2, 3, 5]) * rng.uniform(0.8, 1.2)
            ramp_end_s = times_s[-1] + abs(speed_m_s - speeds_m_s[-1]) / MAX_ACCELERATION_M_S2 + STEP_S
            times_s += [ramp_end_s, ramp_end_s + rng.uniform(0.1, 2)]
            speeds_m_s += [speed_m_s] * 2
        self.times_s = np.arange(0, DURATION_S + 2, STEP_S)
        self.speeds_m_s = np.interp(self.times_s, times_s, speeds_m_s)
        self.positions_m = np.r_[0, np.cumsum(self.speeds_m_s[1:] + self.speeds_m_s[:-1]) * STEP_S / 2]
        self.readings_m_s = np.where(self.speeds_m_s == 0, rng.uniform(-0.15, 0.15), self.speeds_m_s)
        self.has_dropout = rng.random() < 0.3
        if self.has_dropout:
            self.readings_m_s[(self.times_s - rng.uniform(0, 3)) % 3 < rng.uniform(0.02, 0.5)] = np.nan

    def get_speed(self, time_s):
        return float(self.readings_m_s[round(time_s / STEP_S)])

    def __iter__(self):
        fault, fault_end_s = None, 0.5
        for index in range(int(DURATION_S * self.frame_rate)):
            if (time_s := index / self.frame_rate) > fault_end_s:
                fault = self.rng.choice([None, 'dropped', 'frozen'], p=[0.6, 0.2, 0.2])
                fault_end_s = time_s + self.rng.uniform(0, 0.8)
            if fault is None:
                image = self.rng.integers(0, 256, (64, 64, 3), np.uint8)
                self.boxes_by_image[image.tobytes()] = self._detect_plants(time_s)
            if fault != 'dropped':
                yield Frame(index, time_s, image)

    def _detect_plants(self, time_s):
        """Return the plants in view. One that was detected whole may be missed later, unless the speed can fail."""
        position_m = np.interp(time_s, self.times_s, self.positions_m)
        relative_m = self.plants_m - (0, position_m, 0, position_m)
        clipped_m = relative_m.clip((-HALF_WIDTH_M, NEAR_M) * 2, (HALF_WIDTH_M, FAR_M) * 2)
        is_missed = self.was_fully_detected & (self.rng.random(len(clipped_m)) < 0.5) & (not self.has_dropout)
        is_detected = (clipped_m[:, 2:] > clipped_m[:, :2]).all(axis=1) & ~is_missed
        indices = self.rng.permutation(np.flatnonzero(is_detected))[: self.info.max_detections]
        self.was_fully_detected[indices] |= (clipped_m == relative_m).all(axis=1)[indices]
        self.observed_ranges_m.append((position_m + NEAR_M, position_m + FAR_M))
        left, near, right, far = clipped_m[indices].T
        boxes_xyxy = np.c_[left + HALF_WIDTH_M, FAR_M - far, right + HALF_WIDTH_M, FAR_M - near] / PIXEL_M
        return Detections(boxes_xyxy, np.full(len(indices), 0.9), self.labels[indices], self.info.classes)

    def detect(self, images, score):
        return [self.boxes_by_image[image.tobytes()] for image in images]


def check_nozzle(drive, nozzle, commands, max_speed_m_s):
    """Assert the safety properties for one nozzle's ``commands``."""
    settings = drive.nozzles
    assert commands[0].action == commands[-1].action == 'close'
    center_m = (nozzle - 2) * settings['spacing_m']
    left, near, right, far = drive.plants_m[drive.labels == CROP].T
    is_in_band = (left < center_m + settings['band_m'] / 2) & (right > center_m - settings['band_m'] / 2)
    view_starts_m, view_ends_m = np.array(drive.observed_ranges_m).T
    is_saturated = max(map(len, drive.boxes_by_image.values())) == drive.info.max_detections
    for command, successor in pairwise(commands):
        duration_s = successor.time_s - command.time_s
        if successor.action == 'open':
            assert command.action == 'close'
            assert duration_s >= max(settings['close_delay_s'], settings['min_off_s']) - 1e-9
        if command.action == 'close':
            continue
        assert duration_s <= settings['max_open_s'] + 2e-4
        # Only a saturated frame, which protects all of its ground, can block a pulse that has begun.
        is_planned = successor.reason == 'target' or (successor.reason == 'blocked' and not is_saturated)
        assert duration_s >= settings['open_delay_s'] - 1e-9 or not is_planned
        readings_m_s = drive.readings_m_s[round(command.time_s / STEP_S) + 1 : round(successor.time_s / STEP_S)][:-11]
        assert ((readings_m_s > 0.19) & (readings_m_s < max_speed_m_s + 0.01)).all()
        flow_s = np.arange(
            command.time_s + settings['open_delay_s'], successor.time_s + settings['close_delay_s'], STEP_S
        )
        landings_m = np.interp(flow_s + settings['fall_s'], drive.times_s, drive.positions_m)[:, None]
        assert not (is_in_band & (near < landings_m) & (landings_m < far)).any()
        assert ((view_starts_m < landings_m) & (landings_m < view_ends_m)).any(axis=1).all()


@pytest.mark.parametrize(
    'seeds', [range(15), pytest.param(range(15, 300), marks=pytest.mark.slow)], ids=['quick', 'long']
)
def test_random_drives_wet_no_crop_and_respect_the_valve_timing(seeds):
    reasons, pulse_count = set(), 0
    for seed in seeds:
        drive = RandomDrive(seed)
        result = mmagri.spray(drive, drive, drive.rig, target='weed', protect='crop', speed=drive.get_speed)
        print(f'{seed=}')
        for nozzle in range(5):
            commands = [command for command in result.commands if command.nozzle == nozzle]
            check_nozzle(drive, nozzle, commands, result.highest_speed_m_s)
        reasons |= {command.reason for command in result.commands}
        pulse_count += result.pulses
    assert reasons >= {'start', 'target', 'stopped', 'too fast', 'no speed', 'stale', 'max open', 'exit'}
    assert pulse_count > 5 * len(seeds)
