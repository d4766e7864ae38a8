"""Load label files as text, JSON, XML or YAML, with size limits and errors that name the line."""

import json
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, ParseError

import yaml
from defusedxml import DefusedXmlException, ElementTree

from mmagri.core.errors import DataError

MAX_FILE_BYTES = 1 << 30
MAX_YAML_BYTES = 1 << 20
MAX_COORDINATE = 1e9
_WHITESPACE = re.compile(r'\s*')
_CONTROL_CHARACTER = re.compile(r'[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]')
_NESTING_MESSAGE = 'is nested deeper than the recursion limit. Export the labels again.'


class LabelError(DataError):
    """A label file is invalid. The message omits the file name, which the handler adds."""


def _read_bytes(path: Path, max_bytes: int) -> bytes:
    try:
        if (size := path.stat().st_size) > max_bytes:
            raise LabelError(f'has {size >> 20} MB; the limit is {max_bytes >> 20} MB. Split it into several files.')
        return path.read_bytes()
    except OSError as error:
        raise LabelError(f'cannot be opened: {error.strerror}.') from error


def read_text(path: Path, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Read a UTF-8, UTF-16 or UTF-32 file of at most ``max_bytes``, without its byte-order mark."""
    content = _read_bytes(path, max_bytes)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line_number = content.count(b'\n', 0, error.start) + 1
        raise LabelError(f'line {line_number} is not UTF-8 text. Save the file as UTF-8.') from error


def read_lines(path: Path) -> list[str]:
    """Return the non-empty lines of ``path``, stripped."""
    return [text for line in read_text(path).splitlines() if (text := line.strip())]


def build_mapping[K, V](pairs: Sequence[tuple[K, V]]) -> dict[K, V]:
    """Return the key-value ``pairs`` as a dict, or raise LabelError if a key has two different values."""
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        for key, value in pairs:
            if value is not mapping[key] and value != mapping[key]:
                raise LabelError(f'has {key!r:.40} twice, as {value!r:.40} and as {mapping[key]!r:.40}. Remove one.')
    return mapping


def read_json(path: Path) -> list[Any]:
    """Return every JSON document in ``path``. Concatenated exports contain several."""
    return _decode_json(read_text(path))


def parse_json(text: str) -> Any:
    """Return the JSON value in ``text``, such as a cell of a table."""
    return _decode_json(text)[0]


def _decode_json(text: str) -> list[Any]:
    documents, offset = list[Any](), 0
    decoder = json.JSONDecoder(strict=False, object_pairs_hook=build_mapping)
    try:
        while (offset := _WHITESPACE.match(text, offset).end()) < len(text) or not documents:  # type: ignore[union-attr]
            document, offset = decoder.raw_decode(text, offset)
            documents.append(document)
    except LabelError:
        raise
    except ValueError as error:
        raise LabelError(f'is not valid JSON ({error}). Correct it, or export it again.') from error
    except RecursionError as error:
        raise LabelError(_NESTING_MESSAGE) from error
    return documents


def read_xml(path: Path) -> Element:
    """Return the root element of ``path``, with lowercase tags and without namespaces."""
    try:
        root = ElementTree.fromstring(_read_bytes(path, MAX_FILE_BYTES).lstrip())
    except DefusedXmlException as error:
        raise LabelError('declares XML entities, which are not supported. Remove its DOCTYPE.') from error
    except (ParseError, ValueError, LookupError) as error:
        raise LabelError(f'is not valid XML ({error}). Correct it, and save it as UTF-8.') from error
    for element in root.iter():
        element.tag = element.tag.rpartition('}')[2].lower()
    return root


class _StringLoader(yaml.BaseLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            build_mapping(self.construct_pairs(node, deep))
        return mapping


def read_yaml(path: Path) -> Any:
    """Read ``path`` with every scalar as a string, so that ``no`` and ``007`` are valid class names."""
    try:
        return yaml.load(read_text(path, MAX_YAML_BYTES), _StringLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise LabelError(f'is not valid YAML ({" ".join(str(error).split())}). Correct it.') from error
    except RecursionError as error:
        raise LabelError(_NESTING_MESSAGE) from error


def parse_number(value: Any) -> float:
    """Convert a number or numeric string to a finite float, or raise LabelError."""
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        if isinstance(value, str) and re.fullmatch(r'\s*-?\d+,\d+\s*', value):
            raise LabelError(f'{value!r} has a decimal comma. Use a decimal point.') from None
        number = math.nan
    if not abs(number) < MAX_COORDINATE or isinstance(value, bool):
        actual = 'an empty value' if value in (None, '') else f'{value!r:.40}'
        raise LabelError(f'expected a number, got {actual}. Correct it.')
    return number


def parse_flag(value: Any) -> bool:
    """Return whether ``value`` is 1, ``true`` or ``yes``, in any type or case."""
    return parse_text(value).lower() in ('1', '1.0', 'true', 'yes')


def parse_text(value: Any) -> str:
    """Convert a name or id to a string. 7, 7.0 and "7" are equal, and None is the empty string."""
    if isinstance(value, dict | list):
        raise LabelError(f'expected a name or id, got a {type(value).__name__}. Correct it.')
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return '' if value is None else _CONTROL_CHARACTER.sub(' ', str(value)).strip()


def parse_image_size(width: Any, height: Any) -> tuple[int, int] | None:
    """Return a recorded ``width`` and ``height`` in pixels, or None if either is 0 or empty, which means unknown."""
    size = round(parse_number(parse_text(width) or 0)), round(parse_number(parse_text(height) or 0))
    return size if min(size) > 0 else None
