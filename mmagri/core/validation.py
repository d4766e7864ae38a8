"""Validate settings and stored metadata with pydantic, and report every error in one message."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from mmagri.core.errors import ConfigError, MmagriError, format_suggestion


class Schema(BaseModel):
    """Base class of frozen settings. An unknown key or a non-finite number is an error."""

    model_config = ConfigDict(frozen=True, extra='forbid', allow_inf_nan=False, defer_build=True)


def parse_schema[T: BaseModel](
    schema: type[T], value: Any, source: object, error_type: type[MmagriError] = ConfigError
) -> T:
    """Validate ``value`` against ``schema``.

    Args:
        schema: The pydantic model.
        value: Nested dicts and lists.
        source: The file or argument that ``value`` came from, for the message.
        error_type: The exception to raise. Its message has one line for each invalid key.
    """
    try:
        return schema.model_validate(value)
    except ValidationError as error:
        lines = dict.fromkeys(_format_error(schema, details) for details in error.errors())
        raise error_type('\n  '.join([f'{source} is invalid:', *lines])) from error


def _iter_models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _iter_models(argument)


def _list_valid_keys(schema: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    """Return the keys of the nested model at ``location``. List indices and union tags in it are skipped."""
    fields = {field.alias or name: field for name, field in schema.model_fields.items()}
    for index, key in enumerate(location):
        if key in fields:
            models = _iter_models(fields[str(key)].annotation)
            return [name for model in models for name in _list_valid_keys(model, location[index + 1 :])]
    return list(fields)


def _format_error(schema: type[BaseModel], details: ErrorDetails) -> str:
    location = details['loc']
    key = '.'.join(map(str, location))
    match details['type']:
        case 'extra_forbidden':
            valid_keys = _list_valid_keys(schema, location[:-1])
            suggestion = format_suggestion(str(location[-1]), valid_keys)
            return f'{key} is unknown and would have no effect{suggestion}. Valid keys: {", ".join(valid_keys)}.'
        case 'missing':
            return f'{key} is missing.'
        case 'value_error':  # a validator's own message, which states the values
            return f'{key}: {details["ctx"]["error"]}'.removeprefix(': ')
        case 'model_type':
            requirement = 'must be a mapping of settings'
        case _:
            requirement = details['msg'].replace('Input should', 'must')
    return f'{key or "The top level"} {requirement}, got {details["input"]!r:.80}.'
