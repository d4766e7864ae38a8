import pytest

from mmagri.core.errors import ConfigError
from mmagri.field.samples import RIG_TEXT
from mmagri.field.spray.rig_file import read_camera, read_rig

GROUND_POINTS = [[290, 440, -0.38, 1.0], [620, 440, 0.38, 1.0], [545, 215, 0.38, 2.6], [365, 215, -0.38, 2.6]]


def test_all_validation_errors_are_listed(rig):
    rig['nozzles'] |= {'open_delay_s': 20, 'fall': rig['nozzles'].pop('fall_s'), 'count': 2.5, 'band_m': 0.05}
    rig |= {'camera': rig['camera'] | {'height_m': True}, 'output': {'type': 'json_lines', 'pth': 'commands.jsonl'}}
    del rig['speed_m_s']
    with pytest.raises(ConfigError) as error:
        read_rig(rig)
    for expected in (
        'camera.height_m must be',
        'nozzles.open_delay_s must be',
        "did you mean 'fall_s'",
        'nozzles.count must be',
        'nozzles.band_m: must be at least spacing_m (0.1)',
        'speed_m_s is missing',
        "did you mean 'path'",
    ):
        assert expected in str(error.value)
    assert 'ground_points' not in str(error.value)


@pytest.mark.parametrize(
    ('changes', 'message'),
    [
        ({'output': {'type': 'relay'}}, r"output: .*\['json_lines'.*relay"),
        ({'output': 'json_lines'}, 'output: must be a mapping'),
        ({'camera': None}, 'camera must be a mapping'),
        ({'camera': {'image_size': [856, 480], 'ground_points': GROUND_POINTS[:3]}}, 'ground_points .*at least 4'),
        ({'min_speed_m_s': 3}, r'min_speed_m_s: must be at most speed_m_s \(2\)'),
        ({'stale_s': float('nan')}, 'stale_s must be'),
    ],
)
def test_invalid_section_is_rejected(rig, changes, message):
    with pytest.raises(ConfigError, match=message):
        read_rig(rig | changes)


@pytest.mark.parametrize(('text', 'message'), [('camera: [', 'not valid YAML'), ('', 'not a rig file')])
def test_invalid_file_is_rejected(tmp_path, text, message):
    (tmp_path / 'rig.yaml').write_text(text)
    with pytest.raises(ConfigError, match=message):
        read_rig(tmp_path / 'rig.yaml')


def test_camera_section_is_read_without_the_other_sections():
    camera = read_camera({'camera': {'image_size': [856, 480], 'ground_points': GROUND_POINTS}, 'nozzles': None})
    assert camera.compute_view(856, 480).far_m == 2.6


def test_max_speed_is_limited_by_latency_and_by_frame_interval(rig):
    rig = read_rig(rig)
    view = rig.camera.compute_view(640, 640)  # from 0.16 to 1.44 m
    with pytest.raises(ConfigError, match=r'maximum speed is 8\.18 m/s'):  # 1.31 m / (50 + 50 + 20 + 40 ms)
        rig.validate_timing(view, 1 / 30, 8.2)
    assert rig.validate_timing(view, 1 / 30, 8.18) == 8.18
    with pytest.raises(ConfigError, match=r'0\.30 m long.* 1\.50 m/s'):
        rig.validate_timing(rig.camera.compute_view(640, 150), 0.199, 2)
    with pytest.raises(ConfigError, match='stale_s'):
        rig.validate_timing(view, 1, 0.1)


def test_letter_case_is_ignored_and_cannot_hide_a_repeated_key(rig, tmp_path):
    (tmp_path / 'rig.yaml').write_text(RIG_TEXT.upper())
    assert read_rig(tmp_path / 'rig.yaml') == read_rig(rig)
    (tmp_path / 'rig.yaml').write_text(RIG_TEXT + 'Speed_m_s: 1')
    with pytest.raises(ConfigError, match='speed_m_s twice'):
        read_rig(tmp_path / 'rig.yaml')
