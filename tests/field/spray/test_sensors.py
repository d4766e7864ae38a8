import json
import os
import socket
from contextlib import closing

import can
import pytest

from mmagri.core.errors import ConfigError
from mmagri.field.spray.rig_file import read_rig
from mmagri.field.spray.sensors import Sensor
from tests.field.spray.conftest import wait_until
from tools.benchmarks.simulated_devices import format_rmc, open_terminal


@pytest.fixture
def open_sensor(rig):
    return lambda **section: closing(Sensor(read_rig(rig | {'speed_source': section}).speed_source))


def wait_for_speed(sensor, expected, send_message=lambda: None):
    """With ``timeout_s`` 3, an unknown speed must come from a message and not from the timeout."""
    wait_until(
        lambda: send_message() is NotImplemented or sensor.get_speed(0) == pytest.approx(expected, abs=1e-3), 2.5
    )


def test_serial_receiver_loses_its_fix_and_is_reopened_after_unplugging(open_sensor, tmp_path):
    link = tmp_path / 'receiver'
    with open_terminal() as (second_controller, second_device):
        first_terminal = open_terminal()
        controller, device = first_terminal.__enter__()
        link.symlink_to(device)
        with open_sensor(type='nmea', device=str(link), timeout_s=3) as sensor:
            assert sensor.get_speed(0) is None
            for status, expected in ('A', 1.5), ('V', None), ('A', 1.5):
                os.write(controller, format_rmc(0, 1.5, status=status))
                wait_for_speed(sensor, expected)
            link.unlink()
            first_terminal.__exit__(None, None, None)
            wait_for_speed(sensor, None)
            link.symlink_to(second_device)
            os.set_blocking(second_controller, False)
            wait_for_speed(sensor, 2, lambda: os.write(second_controller, format_rmc(1, 2)[:80]))


def test_gpsd_reports_and_reconnects(open_sensor):
    fix = {'class': 'TPV', 'mode': 3, 'speed': 1.25, 'track': 10, 'lat': 52, 'lon': 13, 'time': '2026-06-01T10:00:00Z'}
    with socket.create_server(('127.0.0.1', 0)) as server:
        server.settimeout(30)
        with open_sensor(type='gpsd', port=server.getsockname()[1], timeout_s=3) as sensor:
            for lost_fix in fix | {'mode': 1}, fix | {'status': 5}:
                with server.accept()[0] as connection:
                    assert connection.recv(100) == b'?WATCH={"enable": true, "json": true}\n'
                    connection.sendall(b'{"class":"VERSION"}\r\n[]\nnoise\n{"class":"TPV","mode":3,"speed":"x"}\n')
                    for message, expected in (fix, 1.25), (lost_fix, None), (fix, 1.25):
                        connection.sendall(json.dumps(message).encode() + b'\r\n')
                        wait_for_speed(sensor, expected)
                wait_for_speed(sensor, None)


@pytest.mark.parametrize(
    ('settings', 'can_id', 'data', 'expected'),
    [
        ({}, 0x0CFE48F0, 'D007 00000000 FF F5', 2.0),
        ({}, 0x0CFE48F0, 'D007 00000000 FF F4', -2.0),
        ({}, 0x0CFE48F0, 'D007 00000000 FF FF', None),
        ({}, 0x0CFE48F0, '0000 00000000 FF FF', 0),
        ({}, 0x0CFE48F0, 'FFFF 00000000 FF F5', None),
        ({'assume_forward': True}, 0x0CFE48F0, 'D007 00000000 FF FF', 2.0),
        ({'message': 'ground', 'source_address': 0xF0}, 0x18FE49F0, '3930 00000000 FF FD', 12.345),
    ],
)
def test_isobus_speed_and_direction(open_sensor, tmp_path, settings, can_id, data, expected):
    section = dict(type='isobus', interface='virtual', channel=str(tmp_path), timeout_s=3) | settings
    with open_sensor(**section) as sensor, can.Bus(str(tmp_path), 'virtual') as bus:
        one_m_s = bytes.fromhex('E803 00000000 FF F5')
        bus.send(can.Message(arbitration_id=can_id, data=one_m_s))
        wait_for_speed(sensor, 1)
        bus.send(can.Message(arbitration_id=can_id, data=bytes.fromhex(data)))
        for other_id in can_id ^ 0x100, can_id ^ 1:  # the other speed message, and another sender
            bus.send(can.Message(arbitration_id=other_id, data=one_m_s))
        wait_for_speed(sensor, expected)


def test_silent_sensor_times_out(open_sensor, tmp_path):
    message = can.Message(arbitration_id=0x0CFE48F0, data=bytes.fromhex('E803 00000000 FF F5'))
    with open_sensor(type='isobus', interface='virtual', channel=str(tmp_path)) as sensor:
        with can.Bus(str(tmp_path), 'virtual') as bus:
            wait_for_speed(sensor, 1, lambda: bus.send(message))
        wait_for_speed(sensor, None)


def test_missing_device_fails_at_the_start(open_sensor, tmp_path):
    with pytest.raises(ConfigError, match='missing cannot be opened'):
        open_sensor(type='nmea', device=str(tmp_path / 'missing'))
