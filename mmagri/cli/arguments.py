"""Derive command-line arguments from the signature and docstring of a function in :mod:`mmagri.apis`."""

import argparse
import inspect
import re
from annotationlib import Format, call_evaluate_function
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAliasType, Union, get_args, get_origin, get_type_hints

import docstring_parser

from mmagri.core.errors import ConfigError
from mmagri.core.packages import require_training_stack

type Options = dict[str, Any]
"""The arguments that the user passed, by parameter name. The others keep the function's defaults."""


def add_function_arguments(
    parser: argparse.ArgumentParser | argparse._ArgumentGroup,
    function: Callable[..., object],
    positional: Collection[str] = (),
    exclude: Collection[str] = (),
    **overrides: Mapping[str, Any],
) -> None:
    """Add an argument for each parameter of ``function``: ``img_size: int`` becomes ``--img-size N``.

    Args:
        parser: The command's parser, created with ``argument_default=argparse.SUPPRESS``, or a group of it.
        function: Its annotations give the types, and its ``Args:`` section gives the help.
        positional: The parameters that are positional on the command line.
        exclude: The parameters that get no argument.
        **overrides: By parameter, keyword arguments of ``add_argument``, and ``flags`` to spell the option otherwise.
    """
    annotations = get_type_hints(function, format=Format.FORWARDREF)
    documented = docstring_parser.parse(function.__doc__ or '', docstring_parser.DocstringStyle.GOOGLE).params
    descriptions = {item.arg_name.lstrip('*'): item.description or '' for item in documented}
    for name, parameter in inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.items():
        if name in exclude:
            continue
        settings = _infer_settings(annotations[name])
        if name == 'tile':
            settings['metavar'] = 'auto|off|N'
        settings['help'] = _format_help(descriptions.get(name, ''), parameter)
        if name in positional:
            flags, settings['metavar'] = [name], name.upper().removesuffix('S')
        else:
            flags = [f'--{name.replace("_", "-")}']
            settings |= {'dest': name, 'required': parameter.default is parameter.empty}
        settings |= overrides.get(name, {})
        parser.add_argument(*settings.pop('flags', flags), **settings)


def list_parameters(function: Callable[..., object]) -> set[str]:
    """Return the names of the parameters of ``function``."""
    return set(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters)


def parse_cfg_options(pairs: Sequence[str]) -> dict[str, Any]:
    """Parse ``KEY=VALUE`` words as MMDetection's tools do."""
    if invalid_pairs := [pair for pair in pairs if '=' not in pair]:
        raise ConfigError(f'--cfg-options takes KEY=VALUE, got {invalid_pairs[0]!r}. Put other arguments before it.')
    require_training_stack('--cfg-options')
    from mmengine.config import DictAction

    namespace = argparse.Namespace()
    try:
        DictAction([], 'options')(argparse.ArgumentParser(), namespace, pairs)
    except AssertionError as error:
        raise ConfigError(f'--cfg-options {" ".join(pairs)} cannot be parsed: {error}') from error
    return namespace.options


def _list_union_members(annotation: Any) -> list[Any]:
    if isinstance(annotation, TypeAliasType):
        return _list_union_members(call_evaluate_function(annotation.evaluate_value, Format.FORWARDREF))
    if get_origin(annotation) is Union:
        return [member for argument in get_args(annotation) for member in _list_union_members(argument)]
    return [annotation]


def _infer_settings(annotation: Any) -> dict[str, Any]:
    """Return the ``add_argument`` keywords for a type. Where a string is accepted, the function parses it."""
    members = _list_union_members(annotation)
    if members == [bool]:
        return {'action': 'store_true'}
    for member in members:
        if get_origin(member) is Sequence:
            settings = _infer_settings(get_args(member)[0])
            return settings | {'nargs': '+', 'action': 'store' if 'type' in settings else 'extend'}
    if get_origin(members[0]) is Mapping:
        return {'nargs': '+', 'action': 'extend', 'metavar': 'KEY=VALUE'}
    if members[0] in (int, float) and str not in members:
        return {'type': members[0], 'metavar': 'N' if members[0] is int else 'X'}
    return {}


def _format_help(description: str, parameter: inspect.Parameter) -> str:
    text = re.sub(r':\w+:|`', '', description).replace('%', '%%')
    if parameter.default in (parameter.empty, None, ()) or isinstance(parameter.default, bool):
        return text
    values = parameter.default if isinstance(parameter.default, tuple) else [parameter.default]
    return f'{text} Default: {" ".join(map(str, values))}.'
