"""Remove local paths from a checkpoint's model config and training state, and restore them."""

import os
from collections.abc import Callable, Mapping
from typing import Any

_PLACEHOLDER = '<local path>'


def _map_strings(tree: Any, function: Callable[[str, str], str], key: str = '') -> Any:
    """Copy a tree of dicts, lists and tuples, with each string value replaced by ``function(dotted_key, value)``."""
    if isinstance(tree, str):
        return function(key.removeprefix('.'), tree)
    if isinstance(tree, dict):
        mapped = tree.copy()  # keeps the type, such as Counter
        for name, value in tree.items():
            mapped[name] = _map_strings(value, function, f'{key}.{name}')
        return mapped
    if type(tree) in (list, tuple):
        return type(tree)(_map_strings(value, function, f'{key}.{index}') for index, value in enumerate(tree))
    return tree


def _is_local_path(value: str) -> bool:
    if os.path.isabs(os.path.expanduser(value)):
        return True
    return not value.isidentifier() and os.path.exists(value)  # 'auto' is no path, even beside a file of that name


def remove_paths(tree: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return a copy of ``tree`` with a placeholder for each absolute or existing path, and those by dotted key."""
    paths = {}

    def remove_path(key: str, value: str) -> str:
        if not _is_local_path(value):
            return value
        paths[key] = value
        return _PLACEHOLDER

    return _map_strings(tree, remove_path), paths


def restore_paths(tree: dict[str, Any], paths: Mapping[str, str]) -> dict[str, Any]:
    """Invert :func:`remove_paths`. A placeholder whose key is not in ``paths`` remains."""
    if not paths:
        return tree
    return _map_strings(tree, lambda key, value: paths.get(key, value) if value == _PLACEHOLDER else value)
