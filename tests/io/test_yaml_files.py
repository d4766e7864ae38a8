import pytest

from mmagri.core.errors import ConfigError
from mmagri.io.yaml_files import read_yaml_file


def load_text(directory, text, encoding='utf-8'):
    (directory / 'settings.yaml').write_bytes(text.encode(encoding))
    return read_yaml_file(directory / 'settings.yaml')


def test_numbers_follow_yaml_1_2(tmp_path):
    actual = load_text(tmp_path, '[012, 09, -010, 0x10, 1_000, 2e-2, 1E3, -.5, 00.5, 1., 1:30, 1.2.3, 2024-13-45]')
    assert repr(actual) == repr([12, 9, -10, 16, 1000, 0.02, 1000.0, -0.5, 0.5, 1.0, '1:30', '1.2.3', '2024-13-45'])


@pytest.mark.parametrize('encoding', ['utf-8-sig', 'utf-16'])
def test_windows_file_with_merge_key_is_read(tmp_path, encoding):
    actual = load_text(tmp_path, 'a: &a {x: é, y: 1}\r\nb:\r\n  <<: *a\r\n  y: 2\r\n', encoding)
    assert actual['b'] == {'x': 'é', 'y': 2}


@pytest.mark.parametrize(
    ('text', 'message'),
    [
        ('a:\n  b: 1\n  "b": 2', 'b is given twice, on lines 2 and 3'),
        ('&a [*a]', 'aliases'),
        ('[&a0 [1]' + ''.join(f', &a{index + 1} [*a{index}, *a{index}]' for index in range(40)) + ']', 'aliases'),
        ('- ' * 2000, 'nested'),
        ('!!bool maybe', 'not valid YAML'),
        ('!!python/name:os.getcwd', 'not valid YAML'),
        ('a: 1 # 60°', 'UTF-8'),
        ('#' * 2**21, '1 MB'),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_file_is_rejected(tmp_path, text, message):
    with pytest.raises(ConfigError, match=message):
        load_text(tmp_path, text, 'latin-1')
