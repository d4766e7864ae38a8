import numpy as np
import pytest

from mmagri.io import text as text_module
from mmagri.io.text import draw_text, measure_text, select_font


def render_text(text):
    image = np.full((40, 200, 3), 255, np.uint8)
    draw_text(image, text, (10, 5), 20)
    return image


@pytest.mark.parametrize('text', ['杂草', 'くさ', '잡초', 'сорняк', 'ζιζάνιο', 'حشائش', 'עשב', 'cỏ dại', 'gypé'])
def test_text_has_its_own_glyphs_inside_the_measured_box(text):
    image, (width, height) = render_text(text), measure_text(text, 20)
    assert select_font(text)[1] == text
    for index in range(len(text)):
        assert not np.array_equal(image, render_text(text[:index] + '?' + text[index + 1 :]))
    image[5 : 5 + height, 9 : 11 + width] = 255
    assert (image == 255).all()


def test_text_without_a_font_is_transliterated(monkeypatch):
    monkeypatch.setattr(text_module, '_find_font', lambda characters: None)
    assert select_font.__wrapped__('杂草 0.9')[1] == 'ZaCao 0.9'


def test_undecodable_file_name_is_escaped():
    assert np.array_equal(render_text('a\udce9'), render_text(r'a\udce9'))
