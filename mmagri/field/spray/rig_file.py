"""Read a rig from YAML, reporting all validation errors in one message."""

import os
from collections.abc import Mapping
from typing import Any

from mmagri.core.errors import ConfigError
from mmagri.core.validation import Schema, parse_schema
from mmagri.field.geometry.camera import Camera
from mmagri.field.spray.rig import Rig
from mmagri.io.network_streams import redact_urls
from mmagri.io.yaml_files import read_yaml_file

type RigSource = str | os.PathLike[str] | Mapping[str, Any] | Rig


class _CameraSection(Schema, extra='ignore'):
    camera: Camera


def read_rig(source: RigSource) -> Rig:
    """Read and validate ``source``: a rig file, a mapping with the same keys, or a rig."""
    return source if isinstance(source, Rig) else _parse_source(Rig, source)


def read_camera(source: RigSource) -> Camera:
    """Read and validate only the ``camera`` section of ``source``."""
    return source.camera if isinstance(source, Rig) else _parse_source(_CameraSection, source).camera


def _parse_source[T: Schema](schema: type[T], source: str | os.PathLike[str] | Mapping[str, Any]) -> T:
    try:
        if isinstance(source, Mapping):
            return parse_schema(schema, dict(source), 'The rig')
        document = read_yaml_file(source)
        if isinstance(document, dict):
            return parse_schema(schema, _lowercase_keys(document, source), source)
        message = f'{source} is not a rig file: it has no top-level keys. `mmagri generate` writes a template.'
    except ConfigError as error:
        message = redact_urls(str(error))
    raise ConfigError(message)  # outside the handler, because the original exception quotes the file


def _lowercase_keys(section: Any, source: object) -> Any:
    """Lowercase the keys of a rig. Those inside ``output`` are defined by its type and are kept."""
    if not isinstance(section, dict):
        return [_lowercase_keys(item, source) for item in section] if isinstance(section, list) else section
    lowercased: dict[str, Any] = {}
    for key, value in section.items():
        if (name := str(key).lower()) in lowercased:
            raise ConfigError(f'{source} gives {name} twice, in different letter case. Remove one.')
        lowercased[name] = value if name == 'output' else _lowercase_keys(value, source)
    return lowercased
