import pytest

from mmagri.core.errors import DataError


@pytest.mark.parametrize(
    ('path', 'expected'),
    [
        ('rtsp://admin:secret@camera/stream', 'rtsp://...'),
        ('/home/rtsp:/admin:sec@ret@camera/stream', '/home/rtsp:/...'),
        ('HTTP:/camera/video?user=admin&password=secret', 'HTTP:/...'),
        ('https://example.org/model.pth', 'https://example.org/model.pth'),
        ('images/plot@2x.png', 'images/plot@2x.png'),
    ],
)
def test_message_omits_a_url_with_a_password(path, expected):
    assert str(DataError(f'{path} does not exist.')) == f'{expected} does not exist.'
