"""Traverse the nested dicts of a config."""

from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any


def flatten_dict(tree: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of every leaf. A list is a leaf."""
    for key, value in tree.items():
        if isinstance(value, Mapping):
            yield from ((f'{key}.{nested_key}', leaf) for nested_key, leaf in flatten_dict(value))
        else:
            yield key, value


def set_nested_value(tree: Any, dotted_key: str, value: Any) -> None:
    """Set a value whose parent dicts exist, in place."""
    *parent_keys, key = dotted_key.split('.')
    reduce(getitem, parent_keys, tree)[key] = value


def iter_nested_dicts(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every dict in a tree of dicts, lists and tuples, parents first. The caller may modify a yielded dict."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        for item in tree:
            yield from iter_nested_dicts(item)
