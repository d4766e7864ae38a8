"""Draw text in any script on images."""

import importlib.util
import os
import threading
import unicodedata
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

_BUILT_IN_FONT = 'sans'  # Latin, Cyrillic, Arabic and Hebrew
_FONT_PACKAGE = 'noto_cjk_sans_jp_regular'  # simplified and traditional Chinese, Japanese and Korean
_FONT_DIRECTORIES = (
    *('/usr/share/fonts', '/usr/local/share/fonts', '~/.local/share/fonts', '~/.fonts'),
    *('/System/Library/Fonts', '/Library/Fonts', '$WINDIR/Fonts'),
)
_FONT_SUFFIXES = '.ttf', '.otf', '.ttc'
_FONT_WEIGHT = 400
_PROBE_SIZE_PX = 16
_FONT_LOCK = threading.RLock()  # a FontFace holds its current size


def measure_text(text: str, size_px: int) -> tuple[int, int]:
    """Return the (width, height) of the line that :func:`draw_text` draws, in pixels."""
    font, text = select_font(text)
    with _FONT_LOCK:
        width = cv2.getTextSize((0, 0), text, (0, 0), _load_font(font), size_px, _FONT_WEIGHT)[2] if text else 0
    return width, round(1.3 * size_px)


def draw_text(
    image: np.ndarray, text: str, top_left: tuple[int, int], size_px: int, color: tuple[int, int, int] = (0, 0, 0)
) -> None:
    """Draw one line of text in place.

    Args:
        image: (H, W, 3) uint8 BGR, contiguous.
        text: In any script.
        top_left: (x, y) of the line's corner, in pixels.
        size_px: The font size.
        color: BGR.
    """
    font, text = select_font(text)
    with _FONT_LOCK:
        cv2.putText(image, text, (top_left[0], top_left[1] + size_px), color, _load_font(font), size_px, _FONT_WEIGHT)


@lru_cache(maxsize=4096)
def select_font(text: str) -> tuple[str, str]:
    """Return a font that has every glyph of ``text``, and the text to draw with it.

    The font is OpenCV's built-in one, or else a file. If no font has the glyphs, the text is transliterated to ASCII.
    """
    # A file name may contain surrogates, which OpenCV cannot encode.
    text = unicodedata.normalize('NFC', ' '.join(text.encode(errors='backslashreplace').decode().split()))
    if font := _find_font(frozenset(character for character in text if not character.isascii())):
        return font, text
    from anyascii import anyascii

    return _BUILT_IN_FONT, anyascii(text)


@cache
def _load_font(font: str) -> cv2.FontFace:
    return cv2.FontFace(font)


def _iter_fonts() -> Iterator[str]:
    yield _BUILT_IN_FONT
    package_directories = [
        directory
        for name in (_FONT_PACKAGE, 'matplotlib')
        if (spec := importlib.util.find_spec(name))
        for directory in spec.submodule_search_locations or ()
    ]
    for directory in (*package_directories, *_FONT_DIRECTORIES):
        paths = Path(os.path.expandvars(os.path.expanduser(directory))).rglob('*')
        # The regular sans-serif style has the shortest name of its family. LastResort has only placeholder glyphs.
        for path in sorted(paths, key=lambda path: ('Sans' not in path.name, len(path.name), path)):
            if path.suffix.lower() in _FONT_SUFFIXES and not path.name.startswith(('LastResort', 'cm', 'STIX')):
                yield str(path)


@cache
def _find_font(characters: frozenset[str]) -> str | None:
    if not characters:
        return _BUILT_IN_FONT
    for font in _iter_fonts():
        face = cv2.FontFace()
        if face.set(font):
            placeholder = _render_glyph(face, '\uffff')  # a noncharacter, which no font has
            if all(_render_glyph(face, character) != placeholder for character in characters):
                return font
    return None


def _render_glyph(face: cv2.FontFace, character: str) -> bytes:
    image = np.zeros((3 * _PROBE_SIZE_PX, 3 * _PROBE_SIZE_PX), np.uint8)
    cv2.putText(image, character, (_PROBE_SIZE_PX, 2 * _PROBE_SIZE_PX), (255,), face, _PROBE_SIZE_PX)
    return image.tobytes()
