"""Read hand-written YAML settings: a repeated key is an error, and numbers follow YAML 1.2."""

import os
import re
from pathlib import Path
from typing import Any

import yaml

from mmagri.core.errors import ConfigError

MAX_SETTINGS_BYTES = 1 << 20
_MAX_NODE_COUNT = 100_000
_INT_TAG, _FLOAT_TAG, _TIMESTAMP_TAG = (f'tag:yaml.org,2002:{name}' for name in ('int', 'float', 'timestamp'))


class _StrictLoader(yaml.SafeLoader):
    """PyYAML follows YAML 1.1, in which ``012`` is 10, ``1:30`` is 90 and ``1e-3`` is a string."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        character: [resolver for resolver in resolvers if resolver[0] not in (_INT_TAG, _FLOAT_TAG, _TIMESTAMP_TAG)]
        for character, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        _validate_nodes(node)
        return super().construct_document(node)

    def construct_integer(self, node: yaml.ScalarNode) -> int:
        text = self.construct_scalar(node)
        return int(text, 0 if text.startswith(('0x', '0o')) else 10)


_StrictLoader.add_constructor(_INT_TAG, _StrictLoader.construct_integer)
_StrictLoader.add_implicit_resolver(
    _INT_TAG, re.compile(r'([-+]?[0-9]+(_[0-9]+)*|0o[0-7]{1,32}|0x[0-9a-fA-F]{1,32})$'), list('-+0123456789')
)
_StrictLoader.add_implicit_resolver(
    _FLOAT_TAG,
    re.compile(r'([-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$'),
    list('-+.0123456789'),
)


def _validate_nodes(root: yaml.Node) -> None:
    """Reject a repeated key, and aliases that are cyclic or expand to more than ``_MAX_NODE_COUNT`` nodes."""
    nodes = [root]
    for node in nodes:
        if isinstance(node, yaml.SequenceNode):
            nodes += node.value
        elif isinstance(node, yaml.MappingNode):
            nodes += [child for pair in node.value for child in pair]
            line_by_key: dict[str, int] = {}
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                line_number = key.start_mark.line + 1
                if key.value in line_by_key:
                    raise ValueError(f'{key.value} is given twice, on lines {line_by_key[key.value]} and {line_number}')
                line_by_key[key.value] = line_number
        if len(nodes) > _MAX_NODE_COUNT:
            raise ValueError(f'it has more than {_MAX_NODE_COUNT} values with its aliases expanded')


def read_yaml_file(path: str | os.PathLike[str]) -> Any:
    """Return the document in ``path``, a UTF-8 or UTF-16 file, or None if it is empty.

    Raises:
        ConfigError: If the file cannot be read or is invalid. The message names the file and the cause.
    """
    try:
        with Path(path).open('rb') as file:
            content = file.read(MAX_SETTINGS_BYTES + 1)
    except OSError as error:
        raise ConfigError(f'{path} cannot be read: {error.strerror}.') from error
    if len(content) > MAX_SETTINGS_BYTES:
        raise ConfigError(f'{path} exceeds the limit of {MAX_SETTINGS_BYTES >> 20} MB for a settings file.')
    try:
        return yaml.load(content, _StrictLoader)
    except yaml.reader.ReaderError as error:
        raise ConfigError(f'{path} is not UTF-8 text at offset {error.position}. Save it as UTF-8.') from error
    except RecursionError as error:
        raise ConfigError(f'{path} is not valid YAML: it is nested deeper than the recursion limit.') from error
    # PyYAML's constructors raise the built-in exceptions for a value that does not match its explicit tag.
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError, OverflowError) as error:
        cause = ' '.join(str(error).replace('in "<byte string>", ', 'at ').split())
        raise ConfigError(f'{path} is not valid YAML: {cause}') from error
