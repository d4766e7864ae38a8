import sys
import time

import numpy as np
import pytest

import mmagri
from mmagri.core.errors import ConfigError, DataError
from mmagri.field.calibration.delay import estimate_delay, open_gpio_light, open_terminal_light
from tests.field.calibration.scenes import LiveSource


def simulate_recording(delay_s, exposure_s, light_level=120):
    """Return 12 s at 30 frames a second. The light covers 3 of 200 cells, and automatic exposure dims the others."""
    rng = np.random.default_rng(1)
    switch_times_s, arrival_times_s = rng.uniform(0.12, 0.4, 46).cumsum(), np.arange(0, 12, 1 / 30)
    exposure_times_s = arrival_times_s[:, None] - delay_s + np.linspace(-0.5, 0.5, 21) * exposure_s
    light = ((exposure_times_s[..., None] > switch_times_s).sum(axis=2) % 2).mean(axis=1)
    brightness = rng.normal(100, 3, (len(light), 200))
    brightness[:, :3] += light_level * light[:, None]
    return switch_times_s, arrival_times_s, brightness - 0.1 * light_level * np.roll(light, 3)[:, None]


@pytest.mark.parametrize(('delay_s', 'exposure_s'), [(0.012, 0.001), (0.087, 0.03), (1.3, 0.01)])
def test_delay_is_resolved_within_the_frame_interval(delay_s, exposure_s):
    actual_s, uncertainty_s = estimate_delay(*simulate_recording(delay_s, exposure_s))
    assert actual_s == pytest.approx(delay_s, abs=0.004)
    assert uncertainty_s == pytest.approx(0.0028, abs=1e-4)  # 2 / 30 / sqrt(12 * 46)


def test_invisible_light_raises():
    with pytest.raises(DataError, match='No part of the image follows the light'):
        estimate_delay(*simulate_recording(0.05, 0.01, light_level=0))


def test_live_measurement_writes_the_rig(tmp_path):
    switches = [(0.0, False)]

    def iter_frames():
        while True:
            time.sleep(0.01)
            now_s = time.monotonic()
            is_on = next(state for time_s, state in reversed(switches) if time_s <= now_s - 0.15)
            yield now_s, np.full((48, 64, 3), 200 * is_on, np.uint8)

    result = mmagri.measure_camera_delay(
        LiveSource(iter_frames()),
        rig=tmp_path / 'rig.yaml',
        switch_light=lambda is_on: switches.append((time.monotonic(), is_on)),
        light_delay_s=0.05,
        duration_s=3,
    )
    assert result.camera_delay_s == pytest.approx(0.1, abs=0.02)
    assert (tmp_path / 'rig.yaml').read_text() == f'camera_delay_s: {result.camera_delay_s}\n'
    assert switches[-1][1] is False


def test_valve_pin_is_never_flashed(tmp_path):
    (tmp_path / 'rig.yaml').write_text('output: {type: gpio, pins: [17, 27]}')
    with pytest.raises(ConfigError, match='is a valve'):
        mmagri.measure_camera_delay(LiveSource([]), rig=tmp_path / 'rig.yaml', light_pin=27)


def test_gpio_light_drives_its_pin(monkeypatch):
    gpiozero, mock = pytest.importorskip('gpiozero'), pytest.importorskip('gpiozero.pins.mock')
    monkeypatch.setattr(gpiozero.Device, 'pin_factory', factory := mock.MockFactory())
    with open_gpio_light(4) as switch_light:
        switch_light(True)
        assert factory.pin(4).state == 1
        switch_light(False)
        assert factory.pin(4).state == 0


def test_terminal_light_needs_a_terminal_and_restores_it(capsys, monkeypatch):
    with pytest.raises(ConfigError, match='--light-pin'), open_terminal_light():
        pass
    monkeypatch.setattr(sys.stderr, 'isatty', lambda: True)
    with open_terminal_light() as switch_light:
        switch_light(True)
    assert capsys.readouterr().err == '\x1b[?1049h\x1b[107m\x1b[2J\x1b[0m\x1b[?1049l'
