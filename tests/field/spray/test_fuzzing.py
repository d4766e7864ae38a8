"""Seeded mutation fuzzing of the rig and speed log parsers: any input gives a result or a user-facing error."""

import math
import random

import pytest

from mmagri.core.errors import ConfigError, DataError
from mmagri.field.samples import RIG_TEXT
from mmagri.field.spray.rig_file import read_rig
from mmagri.field.spray.speed import SpeedLog

pytestmark = pytest.mark.slow

CALIBRATED_RIG = """\
camera: {image_size: [856, 480], ground_points: [[290, 440, -0.38, 1], [620, 440, 0.38, 1], [545, 215, 0.38, 2.6],
  [365, 215, -0.38, 2.6]]}
nozzles: {count: 4, spacing_m: 0.1, open_delay_s: 2e-2, close_delay_s: &delay 0.01, fall_s: *delay, max_open_s: 5}
speed_m_s: 1
min_speed_m_s: 0.1
output: {type: json_lines, path: commands.jsonl}
"""
SPEED_LOGS = 'time_s,speed_m_s\n0,1.5\n0.5,1.6\n1,2e0\n', 'Title\r\nTime (ms);Speed [km/h]\r\n0;5,4\r\n500;"6,0"\r\n'
TOKENS = [
    *(bytes([byte]) for byte in b'\0\t\n\r "\'#,-.:;?[]{}|()e09\xff'),
    *b'!!int !!float !!bool !!set !!omap !!binary !!timestamp <<: &a *a null true .nan .inf 1e999 0x --- %YAML'.split(),
    *(b'\xef\xbb\xbf', b'\xff\xfe', b'"\\U99999999"', b'9' * 400, b'9' * 5000, b'[' * 50, b'time_s', b'speed_m_s'),
]


def iter_mutations(samples, count, path):
    rng = random.Random(0)
    for _ in range(count):
        content = bytearray(rng.choice(samples).encode())
        for _ in range(rng.randint(1, 3)):
            start, source = rng.randint(0, len(content)), rng.randint(0, len(content))
            replacements = b'', rng.choice(TOKENS), b' %s ' % rng.choice(TOKENS), content[source : source + 30]
            content[start : start + rng.choice([0, 1, 4])] = rng.choice(replacements)
        path.write_bytes(content)
        yield path


def test_mutated_rig_is_valid_or_rejected(tmp_path):
    rejected_count = 0
    for path in iter_mutations([RIG_TEXT, CALIBRATED_RIG], 5000, tmp_path / 'rig.yaml'):
        try:
            rig = read_rig(path)
            assert rig.validate_timing(rig.camera.compute_view(856, 480), 1 / 30, rig.speed_m_s) >= rig.speed_m_s
        except ConfigError:
            rejected_count += 1
    assert 0 < rejected_count < 5000


def test_mutated_speed_log_is_valid_or_rejected(tmp_path):
    rejected_count = 0
    for path in iter_mutations(SPEED_LOGS, 20_000, tmp_path / 'speed.csv'):
        try:
            assert math.isfinite(SpeedLog(path).get_speed(0.25) or 0)
        except DataError:
            rejected_count += 1
    assert 0 < rejected_count < 20_000
