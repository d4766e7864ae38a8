from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mmagri.field.spray.clocks import ReplayClock
from mmagri.field.spray.intervals import merge_intervals, subtract_intervals
from mmagri.field.spray.outputs import MemoryOutput
from mmagri.field.spray.rig_file import read_rig
from mmagri.field.spray.scheduler import Observation, ValveScheduler
from mmagri.field.spray.speed import CallbackSpeed


def replay_frames(frames, speed=lambda _: 2.0, stale_s=2.0, view_m=(0, 4), **nozzle_settings):
    """Replay (exposure time, targets, protected) on four nozzles with lane boundaries at -0.2, 0 and 0.2 m."""
    nozzles = dict(count=4, spacing_m=0.2, open_delay_s=0.02, close_delay_s=0.01, fall_s=0.04) | nozzle_settings
    camera = dict(height_m=1, fov_deg=60, offset_m=0.5)
    rig = read_rig(dict(camera=camera, nozzles=nozzles, speed_m_s=2.0, margin_m=0.03, stale_s=stale_s))
    scheduler = ValveScheduler(rig, CallbackSpeed(speed), np.tile(view_m, (4, 1)), 5.0, True)
    output = MemoryOutput()
    clock = ReplayClock(scheduler, output, rig)
    for exposure_s, *plants in frames:
        clock.add_observation(Observation(exposure_s, *(np.array(boxes, float).reshape(-1, 4) for boxes in plants)))
    clock.finish_frames()
    return list(map(astuple, output.commands)), scheduler


def make_box(near_m, far_m):
    """A plant in lane 2."""
    return 0.08, near_m, 0.12, far_m


def list_switches(commands):
    return [(time_s, action) for time_s, nozzle, action, _ in commands if nozzle == 2]


def test_worked_example_opens_at_225_ms_and_closes_at_295_ms():
    commands, scheduler = replay_frames([(0, [make_box(0.5 + 0.10, 0.5 + 0.16)], [])])
    assert commands == [(0.225, 2, 'open', 'target'), (0.295, 2, 'close', 'target')]
    assert (scheduler.totals.late_count, scheduler.totals.pulse_count, scheduler.totals.sprayed_m) == (
        0,
        1,
        pytest.approx(0.14),
    )


def test_repeated_detections_give_one_pulse():
    frames = [(time_s, [make_box(0.6 - 2 * time_s, 0.66 - 2 * time_s)], []) for time_s in np.arange(0, 0.6, 0.04)]
    commands, scheduler = replay_frames(frames)
    assert list_switches(commands) == [(0.225, 'open'), (0.295, 'close')] and scheduler.totals.late_count == 0


def test_margin_extends_into_adjacent_lane():
    assert {nozzle for _, nozzle, *_ in replay_frames([(0, [(0.02, 0.6, 0.1, 0.7)], [])])[0]} == {1, 2}


def test_target_first_detected_too_near_is_late():
    commands, scheduler = replay_frames([(0, [make_box(0.2, 0.4)], [])])
    assert list_switches(commands) == [(0.05, 'open'), (0.165, 'close')] and scheduler.totals.late_count == 1


def test_pulses_merge_if_valve_cannot_close_and_reopen():
    commands, _ = replay_frames([(0, [make_box(0.6, 0.7), make_box(0.77, 0.9)], [])])
    assert list_switches(commands) == [(0.225, 'open'), (0.415, 'close')]


def test_protected_plant_interrupts_every_band_that_overlaps_it():
    frames = [(0, [make_box(0.6, 1.4)], [(0.24, 0.9, 0.3, 1.0)])]
    assert len(replay_frames(frames)[0]) == 2
    expected = [(0.225, 'open'), (0.385, 'close'), (0.455, 'open'), (0.665, 'close')]
    assert list_switches(replay_frames(frames, band_m=0.26)[0]) == expected


def test_protected_plant_under_open_valve_closes_it_immediately():
    commands, _ = replay_frames([(0, [make_box(0.6, 1.4)], []), (0.3, [], [make_box(0.1, 0.4)])])
    assert list_switches(commands)[:3] == [(0.225, 'open'), (0.35, 'close'), (0.455, 'open')]


@pytest.mark.parametrize(
    ('reason', 'settings'),
    [
        ('stale', {'stale_s': 0.3}),
        ('no speed', {'speed': lambda time_s: None if 0.3 < time_s < 0.4 else 2}),
        ('too fast', {'speed': lambda time_s: 6 if time_s > 0.3 else 2}),
        ('stopped', {'speed': lambda time_s: 0.15 if time_s > 0.3 else 2}),
        ('stopped', {'speed': lambda time_s: 0 if time_s > 0.3 else 2}),
        ('stopped', {'speed': lambda time_s: -1 if time_s > 0.3 else 2}),
    ],
)
def test_all_valves_close_when_frames_or_speed_fail(reason, settings):
    commands, _ = replay_frames([(0, [make_box(0.6, 3)], []), (1.9, [], [])], **settings)
    assert commands[0][2] == 'open'
    assert [command[1:] for command in commands[1:]] == [(nozzle, 'close', reason) for nozzle in range(4)]
    assert 0.3 <= commands[1][0] <= 0.311


def test_permanently_unknown_speed_is_reported_once_and_opens_no_valve():
    commands, scheduler = replay_frames([(0, [make_box(0.6, 3)], [])], speed=lambda _: None)
    assert (
        commands == [(0, nozzle, 'close', 'no speed') for nozzle in range(4)]
        and scheduler.totals.safety_stop_count == 1
    )


def test_ground_between_two_views_is_not_sprayed():
    frames = [(0, [make_box(0.5, 1)], []), (0.3, [make_box(0.5, 1)], [])]  # 0.5 to 1 m, and 1.1 to 1.6 m
    commands, _ = replay_frames(frames, view_m=(0.5, 1))
    assert list_switches(commands) == [(0.205, 'open'), (0.435, 'close'), (0.505, 'open'), (0.735, 'close')]


def test_gap_around_small_protected_plant_is_widened_to_the_minimum_off_time():
    commands, _ = replay_frames([(0, [make_box(0.6, 1.4)], [make_box(0.9, 0.91)])], min_off_s=0.1)
    assert list_switches(commands) == [(0.225, 'open'), (0.385, 'close'), (0.4851, 'open'), (0.665, 'close')]


def test_pulse_too_short_for_the_valve_between_protected_plants_is_dropped():
    frame = 0, [make_box(0.6, 0.9)], [make_box(0.5, 0.7), make_box(0.77, 1)]
    assert replay_frames([frame])[0] == []


def test_valve_stays_closed_after_max_open_s_until_its_target_ends():
    commands, scheduler = replay_frames([(0, [make_box(0.6, 2), make_box(2.6, 2.7)], [])], max_open_s=0.2)
    assert list_switches(commands) == [(0.225, 'open'), (0.425, 'close'), (1.225, 'open'), (1.315, 'close')]
    assert commands[1][3] == 'max open' and scheduler.totals.max_open_count == 1


def test_speed_noise_at_rest_does_not_move_the_spray_onto_a_protected_plant():
    """The odometer gains 0.08 m in a standstill of 0.8 s, so the crop ends at 1.08 m, not at 1 m."""
    frame = 0, [make_box(0.6, 1.4)], [make_box(0.9, 1)]
    commands, _ = replay_frames([frame], speed=lambda time_s: 0.1 if 0.1 < time_s < 0.9 else 2)
    reopen_s = [time_s for time_s, action in list_switches(commands) if action == 'open'][1]
    assert 1.02 < 2 * (reopen_s + 0.06 - 0.8) < 1.08


interval_lists = st.lists(
    st.tuples(st.integers(40, 300), st.integers(2, 40)).map(lambda pair: (pair[0] / 100, sum(pair) / 100))
)


def pad_intervals(intervals, padding_m):
    return merge_intervals((start - padding_m, end + padding_m) for start, end in intervals)


@given(interval_lists, interval_lists, st.sampled_from([(0.02, 0.01), (0.01, 0.01), (0.06, 0.01), (0.01, 0.03)]))
def test_spray_covers_targets_and_never_protected_plants(targets, protected, delays_s):
    frame = 0, [make_box(*interval) for interval in targets], [make_box(*interval) for interval in protected]
    commands, _ = replay_frames([frame], open_delay_s=delays_s[0], close_delay_s=delays_s[1])
    assert [action for _, action in list_switches(commands)] == ['open', 'close'] * (len(commands) // 2)
    landings_m = [2 * (time_s + 0.04 + delays_s[action == 'close']) for time_s, action in list_switches(commands)]
    pulses = zip(landings_m[::2], landings_m[1::2], strict=True)
    sprayed = merge_intervals((start, end) for start, end in pulses if start < end)
    assert subtract_intervals(sprayed, pad_intervals(protected, 0.029)) == sprayed
    assert not subtract_intervals(subtract_intervals(merge_intervals(targets), pad_intervals(protected, 0.15)), sprayed)
