"""One contract for the serial, CAN and GPIO outputs, each observed at the valves of the reference receiver."""

import itertools
import select
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress

import psutil
import pytest

import mmagri
from mmagri.core.errors import ConfigError
from mmagri.field.spray.outputs import ValveCommand
from mmagri.field.spray.outputs.base import send_commands
from mmagri.field.spray.receiver import open_can_link, run_receiver
from mmagri.field.spray.rig_file import read_rig
from mmagri.io.frame_sources import VideoFileSource
from tests.field.conftest import MockCamera
from tests.field.spray.conftest import ValveLog, wait_until
from tools.benchmarks.simulated_devices import open_terminal, run_serial_receiver

NOZZLE_COUNT, TIMEOUT_S, SLACK_S = 26, 0.5, 0.25  # two banks
PINS = list(range(2, 2 + NOZZLE_COUNT))
# Runs in the watchdog process, and logs each level that a pin of gpiozero's mock factory is driven to.
PIN_LOGGER = """
import os, time
from gpiozero.pins.mock import MockPin

def output_with_state(pin, state):
    pin.function = 'output'
    pin.state = state

def set_state(pin, level, set_state=MockPin._set_state):
    set_state(pin, level)
    with open(os.environ['PIN_LOG'], 'a') as log:
        print(time.monotonic(), pin.info.name[4:], int(level), file=log)

MockPin._set_state, MockPin.output_with_state = set_state, output_with_state
"""


class PinLog(ValveLog):
    def __init__(self, path, open_level):
        self.path, self.open_level = path, open_level
        path.touch()

    @property
    def switches(self):
        rows = [line.split() for line in self.path.read_text().split('\n')[:-1]]
        return [(float(time_s), PINS.index(int(pin)), int(level) == self.open_level) for time_s, pin, level in rows]


@pytest.fixture
def connect(rig, tmp_path, monkeypatch):
    """Connect the rig's output to a receiver of the given kind, and return the log of its valves."""

    def connect_receiver(kind):
        valves = ValveLog()
        if kind == 'serial':
            section = dict(type='serial', device=stack.enter_context(run_serial_receiver(valves.add_switch)))
        elif kind == 'can':
            section, stop_event = dict(type='can', interface='virtual', channel=str(tmp_path)), threading.Event()
            read_link = stack.enter_context(open_can_link('virtual', str(tmp_path)))

            def read_payloads():
                if stop_event.is_set():
                    raise EOFError
                return read_link()

            arguments = read_payloads, lambda *switch: valves.add_switch(time.monotonic(), *switch)
            (thread := threading.Thread(target=run_receiver, args=arguments)).start()
            stack.callback(thread.join)
            stack.callback(stop_event.set)
        else:
            (tmp_path / 'sitecustomize.py').write_text(PIN_LOGGER)
            monkeypatch.syspath_prepend(tmp_path)
            monkeypatch.setenv('GPIOZERO_PIN_FACTORY', 'mock')
            monkeypatch.setenv('PIN_LOG', str(tmp_path / 'pins.txt'))
            section = dict(type='gpio', pins=PINS, active=kind.removeprefix('gpio_'))
            valves = PinLog(tmp_path / 'pins.txt', open_level=int(kind == 'gpio_high'))
        rig['nozzles']['count'], rig['output'] = NOZZLE_COUNT, section | dict(timeout_s=TIMEOUT_S)
        return valves

    with ExitStack() as stack:
        yield connect_receiver


def switch_valves(output, action, nozzles):
    send_commands(output, [ValveCommand(0, nozzle, action, 'target') for nozzle in nozzles])


def send_heartbeats(output, duration_s):
    end_s = time.monotonic() + duration_s
    wait_until(lambda: output.send_heartbeat(0) or time.sleep(0.02) or time.monotonic() > end_s)


def open_rig_output(rig):
    return closing(read_rig(rig).output.open_output(NOZZLE_COUNT))


@pytest.mark.parametrize('kind', ['serial', 'can', 'gpio_high', 'gpio_low'])
def test_output_contract(rig, connect, kind):
    valves = connect(kind)
    with open_rig_output(rig) as output:
        switch_valves(output, 'close', range(NOZZLE_COUNT))
        assert not any(is_open for *_, is_open in valves.switches)
        switch_valves(output, 'open', [0, 7, 25])
        switch_valves(output, 'close', [7, 8])
        send_heartbeats(output, 1.3 * TIMEOUT_S)
        assert valves.get_open_nozzles() == {0, 25}

        assert TIMEOUT_S / 2 < valves.measure_closing(lambda: output.send_heartbeat(0)) < TIMEOUT_S + SLACK_S
        switch_valves(output, 'open', [3])  # a new pulse starts, but the interrupted ones do not resume
        send_heartbeats(output, 0.15)
        assert valves.get_open_nozzles() == {3}

        assert valves.measure_closing(lambda: output.send_heartbeat(0) or output.close()) < TIMEOUT_S + SLACK_S


@pytest.mark.parametrize('method', ['kill', 'suspend'])
def test_relays_are_switched_off_if_the_watchdog_fails(rig, connect, method):
    valves = connect('gpio_low')
    with open_rig_output(rig) as output:
        switch_valves(output, 'open', [4])
        wait_until(valves.get_open_nozzles)
        getattr(psutil.Process(output._watchdog.pid), method)()
        with pytest.raises(OSError, match='watchdog'):
            send_heartbeats(output, 3)
        assert not valves.get_open_nozzles()


GPIO_SCRIPT = """
import itertools, sys
import mmagri
from tests.field.conftest import MockCamera, ScriptedPredictor
model = ScriptedPredictor(itertools.repeat([0, 0, 64, 64, 1]))
mmagri.spray(model, MockCamera(), eval(sys.argv[1]), target='weed', speed=0.5)
"""


def test_relays_close_at_once_when_the_sprayer_is_killed(rig, connect, pytestconfig):
    valves = connect('gpio_high')
    rig |= dict(camera_delay_s=0, stale_s=5, output=rig['output'] | dict(timeout_s=2.5))
    script = f'import sys; sys.path[:0] = {sys.path[:1]}\n{GPIO_SCRIPT}'
    with psutil.Popen([sys.executable, '-c', script, repr(rig)], cwd=pytestconfig.rootpath) as process:
        try:
            wait_until(lambda: valves.get_open_nozzles() or process.poll(), 90)
            children = process.children(recursive=True)
            assert valves.measure_closing(process.kill) < 1 and len(children) == 2
        finally:
            with suppress(psutil.NoSuchProcess):
                process.kill()

    def has_exited(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(lambda: all(map(has_exited, children)))


@pytest.fixture
def spray_live(rig, scripted):
    def run_sprayer(after_frame, **options):
        model, live_rig = scripted(itertools.repeat([0, 0, 64, 64, 1])), rig | dict(camera_delay_s=0, stale_s=5)
        return mmagri.spray(model, MockCamera(after_frame), live_rig, target='weed', speed=0.5, **options)

    return run_sprayer


def test_timing_process_returns_totals_and_overlay_and_closes_the_valves_at_the_end(connect, spray_live, tmp_path):
    valves = connect('serial')

    def interrupt_once_open():
        if valves.get_open_nozzles():
            raise KeyboardInterrupt

    result = spray_live(interrupt_once_open, overlay=tmp_path / 'overlay.mp4')
    wait_until(lambda: len(valves.switches) == 2 * result.pulses)
    assert result.pulses == 14 and result.lateness_ms.max > 0 and not valves.get_open_nozzles()
    assert next(iter(VideoFileSource(tmp_path / 'overlay.mp4'))).image.shape[1] == 64


def test_unplugged_output_ends_the_run(rig, spray_live):
    with ExitStack() as stack:
        controller, device = stack.enter_context(open_terminal())
        rig['output'] = dict(type='serial', device=device)
        open_descriptors = [controller]

        def unplug_after_first_frame():
            if select.select(open_descriptors, [], [], 0)[0]:
                open_descriptors.clear()
                stack.close()

        with pytest.raises(OSError, match=f'valve output {device} failed'):
            spray_live(unplug_after_first_frame)


def test_valve_test_pulses_each_nozzle_in_turn(rig, connect):
    valves = connect('can')
    rig['nozzles'] |= dict(count=3)
    assert mmagri.pulse_valves(rig, pulse_s=0.1) == {'pulses': 3}
    wait_until(lambda: len(valves.switches) == 6)
    assert [switch[1:] for switch in valves.switches] == [(index, is_open) for index in range(3) for is_open in (1, 0)]


@pytest.mark.parametrize(
    ('section', 'message'),
    [
        (dict(type='gpio', pins=list(range(12))), 'active is missing'),
        (dict(type='gpio', pins=[4] * 12, active='low'), '12 different pins'),
        (dict(type='serial', device='port', baud_rate=9600), 'baud_rate must be at least 18000'),
        (dict(type='can', channel='can0', timeout_s=0.1), '3 times heartbeat_s'),
    ],
)
def test_unsafe_settings_are_rejected(rig, section, message):
    with pytest.raises(ConfigError, match=message):
        read_rig(rig | dict(output=section))


def test_missing_device_is_named(rig, tmp_path):
    with pytest.raises(ConfigError, match=r'missing cannot be opened: No such file'):
        mmagri.pulse_valves(rig | dict(output=dict(type='serial', device=str(tmp_path / 'missing'))))


def test_watchdog_error_is_raised_in_the_sprayer(rig, connect):
    connect('gpio_low')
    rig['output']['pins'] = [*PINS[:-1], 50]
    with pytest.raises(ConfigError, match=r'GPIO pins .* cannot be opened: .*50'):
        mmagri.pulse_valves(rig)


def test_receiver_imports_no_heavy_library():
    script = 'import sys, mmagri.field.spray.receiver; sys.exit(bool({"numpy", "pydantic"} & set(sys.modules)))'
    subprocess.run([sys.executable, '-c', script], check=True)
