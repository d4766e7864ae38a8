"""Set one key of a rig file, and keep every other line, the encoding and the file's permissions."""

import codecs
import copy
import re
import shutil
import textwrap
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mmagri.core.errors import ConfigError
from mmagri.io.files import write_atomically
from mmagri.io.network_streams import redact_urls
from mmagri.io.yaml_files import read_yaml_file

_ENCODING_BY_BOM = {codecs.BOM_UTF16_LE: 'utf-16-le', codecs.BOM_UTF16_BE: 'utf-16-be'}
_REPLACED_NOTE = '# Replaced by mmagri calibrate:\n'


def read_rig_document(path: Path) -> dict[Any, Any]:
    """Return the unvalidated content of a rig file, which is empty if the file does not exist."""
    try:
        document = read_yaml_file(path) if path.exists() else None
        if isinstance(document, dict | None):
            return document or {}
        message = f'{path} is not a rig file: it has no top-level keys. Name a rig file or a new path.'
    except ConfigError as error:
        message = redact_urls(str(error))
    raise ConfigError(message)  # outside the handler, because the original exception quotes the file


def find_key(section: dict[Any, Any], name: str) -> Any:
    """Return the spelling of the lowercase ``name`` in ``section``, or ``name`` if it is absent."""
    return next((key for key in section if str(key).lower() == name), name)


def set_rig_value(path: Path, key_path: Sequence[str | int], value: Any) -> None:
    """Set a value, creating the file if necessary. The lines of the previous value remain as a comment.

    Args:
        path: The rig file, or a link to it.
        key_path: Lowercase keys and list indices. All but the last must exist.
        value: Built-in types only.
    """
    path = path.resolve()
    expected = read_rig_document(path)
    section: Any = expected
    for key in key_path[:-1]:
        key = find_key(section, key) if isinstance(key, str) else key
        section[key] = section = copy.copy(section[key])  # an alias of this section keeps the previous value
    section[find_key(section, str(key_path[-1]))] = value

    content = path.read_bytes() if path.exists() else b''
    encoding = _ENCODING_BY_BOM.get(content[:2], 'utf-8')
    text = content.decode(encoding)
    bom, newline = '\ufeff' * text.startswith('\ufeff'), '\r\n' if '\r\n' in text else '\n'
    text = re.sub(r'\r\n?', '\n', text.removeprefix(bom))
    text += '\n' if text and not text.endswith('\n') else ''
    # Flow style, or an anchor inside the previous value, cannot be edited line by line.
    rewritten = _dump_block(expected) + _REPLACED_NOTE + _comment_out(text)
    with write_atomically(path) as staging_path:
        for candidate in _replace_lines(text, key_path, value), rewritten:
            staging_path.write_bytes((bom + candidate.replace('\n', newline)).encode(encoding))
            with suppress(ConfigError):
                if read_yaml_file(staging_path) == expected:
                    break
        else:
            raise ConfigError(f'{path} cannot be edited. Add this by hand:\n{_dump_block({key_path[-1]: value})}')
        if path.exists():
            shutil.copymode(path, staging_path)


def _replace_lines(text: str, key_path: Sequence[str | int], value: Any) -> str:
    """Return ``text`` with the entry at ``key_path`` replaced or appended. The result must be verified."""
    node: Any = yaml.compose(text, yaml.SafeLoader)
    if not isinstance(node, yaml.MappingNode):
        return text + _dump_block({key_path[-1]: value})
    for key in key_path[:-1]:
        children = [node.value[key]] if isinstance(key, int) else [child for _, child in _find_entries(node, key)]
        if not children:  # it comes from a merge key
            return text
        node = children[0]
    if node.flow_style:
        return text
    entries = _find_entries(node, str(key_path[-1]))
    key_node, value_node = (entries or node.value)[-1]
    indent, start = ' ' * key_node.start_mark.column, key_node.start_mark.index
    end = text.index('\n', max(_find_end_index(value_node), key_node.end_mark.index) - 1) + 1
    entry = textwrap.indent(_dump_block({key_node.value if entries else key_path[-1]: value}), indent)
    if not entries:
        return text[:end] + entry + text[end:]
    comment = textwrap.indent(_REPLACED_NOTE + _comment_out(textwrap.dedent(indent + text[start:end])), indent)
    return text[:start] + entry.lstrip() + comment + text[end:]


def _find_entries(mapping: yaml.Node, name: str) -> list[tuple[yaml.Node, yaml.Node]]:
    return [(key, value) for key, value in mapping.value if str(key.value).lower() == name]


def _find_end_index(node: Any) -> int:
    """Return where the text of ``node`` ends. A block's own end mark includes the comments that follow it."""
    while isinstance(node, yaml.CollectionNode) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return node.end_mark.index


def _dump_block(mapping: dict[Any, Any]) -> str:
    """Serialize in block style, with each list of numbers on one line."""
    is_flat = not any(isinstance(value, dict | list) for value in mapping.values())
    return yaml.safe_dump(mapping, sort_keys=False, allow_unicode=True, default_flow_style=False if is_flat else None)


def _comment_out(text: str) -> str:
    return textwrap.indent(text, '# ')
