import json
import os

import pytest
import yaml

from mmagri.core.errors import ConfigError
from mmagri.field.calibration.rig_editor import set_rig_value
from mmagri.io.yaml_files import read_yaml_file

SECTION = {'image_size': [640, 480], 'ground_points': [[1.5, 2, -1e-05, 4]]}
HEAD = '# Sprayer für Rüben\n\nspeed_m_s:   2   # 7.2 km/h\n'
CAMERA = 'Camera:   # left\n    height_m: 1.1  # measured\n\n    forward: up\n'
TAIL = "\n# The boom\nnozzles: {count: 012, name: 'a # b'}\n"


@pytest.mark.parametrize('newline', ['\n', '\r\n'])
@pytest.mark.parametrize('encoding', ['utf-8', 'utf-8-sig', 'utf-16'])
def test_other_lines_are_kept_and_replaced_lines_become_comments(tmp_path, encoding, newline):
    (path := tmp_path / 'rig.yaml').write_text(HEAD + CAMERA + TAIL, encoding, newline=newline)
    set_rig_value(path, ['camera'], SECTION)
    assert read_yaml_file(path) == {'speed_m_s': 2, 'Camera': SECTION, 'nozzles': {'count': 12, 'name': 'a # b'}}
    assert path.read_bytes().startswith(HEAD.replace('\n', newline).encode(encoding))
    assert path.read_text(encoding).endswith(
        '# Camera:   # left\n#     height_m: 1.1  # measured\n\n#     forward: up\n' + TAIL
    )


@pytest.mark.parametrize(
    'text',
    [
        '',
        '# only a comment',
        'speed_m_s: 2',
        'camera:\nspeed_m_s: 2\n',
        '---\n  speed_m_s: 2\n  camera: {height_m: 1,\n    fov_deg: 60}\n...\n',
        'note: |\n  two\n  lines\n\n',
        'camera:\n  height_m: &height 1.1\nnozzles: {height: *height}\n',
        'spare: &spare {height_m: 1}\ncamera: *spare\n',
        json.dumps({'camera': {'height_m': 1}, 'speed_m_s': 2}, indent=1),
    ],
)
def test_any_layout_keeps_its_values_and_its_text(tmp_path, text):
    (path := tmp_path / 'rig.yaml').write_text(text)
    set_rig_value(path, ['camera'], SECTION)
    set_rig_value(path, ['camera_delay_s'], 0.05)
    assert read_yaml_file(path) == (yaml.safe_load(text) or {}) | {'camera': SECTION, 'camera_delay_s': 0.05}
    assert all(line.strip() in path.read_text() for line in text.splitlines())


def test_nested_value_changes_only_its_list_item(tmp_path):
    (path := tmp_path / 'rig.yaml').write_text('cameras:\n  - camera: {a: 1}\n    source: 0  # left\n  - source: 1\n')
    set_rig_value(path, ['cameras', 0, 'camera'], SECTION)
    set_rig_value(path, ['cameras', 1, 'camera_delay_s'], 0.1)
    assert read_yaml_file(path) == {'cameras': [{'camera': SECTION, 'source': 0}, {'source': 1, 'camera_delay_s': 0.1}]}
    assert '\n    source: 0  # left\n' in path.read_text()


@pytest.mark.skipif(os.name != 'posix', reason='links and permissions')
def test_link_and_permissions_are_kept(tmp_path):
    (tmp_path / 'rig.yaml').touch(0o600)
    (tmp_path / 'link.yaml').symlink_to('rig.yaml')
    set_rig_value(tmp_path / 'link.yaml', ['camera_delay_s'], 0.05)
    assert (tmp_path / 'rig.yaml').read_text() == 'camera_delay_s: 0.05\n'
    assert (tmp_path / 'rig.yaml').stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize('text', ['a: [', '- 1\n', 'a: 1\na: 2\n'])
def test_invalid_file_is_left_unchanged(tmp_path, text):
    (path := tmp_path / 'rig.yaml').write_text(text)
    with pytest.raises(ConfigError):
        set_rig_value(path, ['camera'], SECTION)
    assert path.read_text() == text


def test_syntax_error_does_not_quote_a_password(tmp_path):
    (path := tmp_path / 'rig.yaml').write_text('cameras: [{source: rtsp://admin:Sesame42@camera}]]')
    with pytest.raises(ConfigError, match='not valid YAML') as error:
        set_rig_value(path, ['camera'], SECTION)
    assert 'Sesame' not in str(error.value) and error.value.__context__ is None
