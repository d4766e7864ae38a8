"""The module types that a checkpoint may build.

A config is trusted code, but a checkpoint is not. MMEngine's registries import any dotted name that they receive, and
some registered classes evaluate strings or download files, so a checkpoint's types are checked against an allow-list.
"""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import entry_points
from typing import Any

from mmyolo.registry import MODELS, TASK_UTILS

import mmagri.models  # noqa: F401
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.core.errors import ModelError, format_suggestion

_DROPPED_KEYS = ('init_cfg', 'pretrained', 'custom_imports')
_SCOPES = ('mmdet', 'mmyolo')
# Besides type, these are the arguments that a class in the packages below passes to a registry.
_TYPE_KEYS = ('type', 'conv_type', 'padding_mode')
_BUILT_IN_PADDING = ('padding_mode', 'zeros'), ('padding_mode', 'circular')
# The OpenMMLab releases are frozen. Outside _UNSAFE_MODULES, no constructor in these packages evaluates a string,
# reads a file or downloads one.
_SAFE_PACKAGES = (
    'mmagri.models.',
    'mmyolo.models.',
    'mmcv.cnn.bricks.',
    'torch.nn.modules.',
    *(f'mmdet.models.{name}.' for name in ('backbones', 'necks', 'dense_heads', 'roi_heads', 'layers', 'losses')),
    *(f'mmdet.models.task_modules.{name}.' for name in ('assigners', 'coders', 'prior_generators', 'samplers')),
    'mmdet.models.data_preprocessors.',
    'mmdet.models.detectors.',
    'mmdet.structures.bbox.',
)
_UNSAFE_MODULES = (
    'mmdet.models.dense_heads.atss_vlfusion_head',
    *(f'mmdet.models.detectors.{name}' for name in ('d2_wrapper', 'glip', 'grounding_dino', 'kd_one_stage', 'lad')),
)
allowed_types = {'nms', 'soft_nms', 'RoIAlign'}


@cache
def _load_entry_points() -> None:
    for entry_point in entry_points(group='mmagri.parts'):
        entry_point.load()


def _list_allowed_types() -> set[str]:
    """Return the listed types, those that installed projects add, and those of the safe packages."""
    _load_entry_points()
    safe_names, unsafe_names = set[str](), set[str]()
    for root in MODELS.root, TASK_UTILS.root:
        for registry in root, *(root.children[scope] for scope in _SCOPES):
            registry.import_from_location()
            for name, cls in registry.module_dict.items():
                is_safe = cls.__module__.startswith(_SAFE_PACKAGES) and cls.__module__ not in _UNSAFE_MODULES
                (safe_names if is_safe else unsafe_names).add(name)
    # Which class a name selects depends on the scope, so it must be safe in all of them.
    return allowed_types | {
        f'{prefix}{name}' for name in safe_names - unsafe_names for prefix in ('', *(f'{scope}.' for scope in _SCOPES))
    }


def _iter_type_names(tree: Any) -> Iterator[str]:
    """Yield each value in a model config that can reach a registry."""
    if isinstance(tree, dict):
        yield from (str(tree[key]) for key in _TYPE_KEYS if key in tree and (key, tree[key]) not in _BUILT_IN_PADDING)
        tree = list(tree.values())
    elif isinstance(tree, list | tuple) and len(tree) == 2 and tree[0] in (*_TYPE_KEYS, *_DROPPED_KEYS, '_scope_'):
        yield str(tree)  # dict.update() would read it as an item
    if isinstance(tree, list | tuple):
        for item in tree:
            yield from _iter_type_names(item)


def _copy_as_builtins(tree: Any) -> Any:
    """Copy a tree into exact built-in types. An unpickled ``OrderedDict`` can have attributes that hide its items."""
    if isinstance(tree, dict):
        return {_copy_as_builtins(key): _copy_as_builtins(value) for key, value in dict.items(tree)}
    if type(tree) in (list, tuple):
        return type(tree)(map(_copy_as_builtins, tree))
    if tree is None or type(tree) in (bool, int, float, str):
        return tree
    raise ModelError(
        f'The model config holds a value of type {type(tree).__name__}, which a checkpoint cannot store. Use only '
        'None, bool, int, float, str, list, tuple and dict.'
    )


def strip_model_cfg(model_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return a copy of a model config in built-in types, without the keys that download files or import modules."""
    stripped_cfg = _copy_as_builtins(model_cfg)
    for module_cfg in iter_nested_dicts(stripped_cfg):
        for key in _DROPPED_KEYS:
            module_cfg.pop(key, None)
    return stripped_cfg


def sanitize_model_cfg(model_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return a :func:`strip_model_cfg` copy of a model config that is safe to build.

    Args:
        model_cfg: An expanded model config, which may be untrusted.

    Raises:
        ModelError: If it has a ``type`` that is not in the allow-list, or a value that is not of a built-in type.
    """
    sanitized_cfg, allow_list = strip_model_cfg(model_cfg), _list_allowed_types()
    for module_cfg in iter_nested_dicts(sanitized_cfg):
        if module_cfg.get('_scope_') not in _SCOPES:
            module_cfg.pop('_scope_', None)
    if rejected_types := sorted(set(_iter_type_names(sanitized_cfg)) - allow_list):
        raise ModelError(
            f'Module type {", ".join(f"{name!r}{format_suggestion(name, allow_list)}" for name in rejected_types)} '
            'is not in the checkpoint allow-list. If you trust the module, pass the config that it was trained with '
            'as --config, or install a project that passes it to mmagri.engine.allowed_parts.allow_model_part '
            '(see docs/extending.md).'
        )
    return sanitized_cfg


def is_allowed(model_cfg: dict[str, Any]) -> bool:
    """Return whether a checkpoint that is opened alone may build ``model_cfg``."""
    return _list_allowed_types().issuperset(_iter_type_names(strip_model_cfg(model_cfg)))


def merge_trusted_cfg(trusted_cfg: dict[str, Any], stored_cfg: dict[str, Any]) -> dict[str, Any]:
    """Return ``trusted_cfg`` with each module that ``stored_cfg`` also has, and may build, taken from there.

    Only the checkpoint has the values that were fitted to the training data, such as anchors.

    Args:
        trusted_cfg: The expanded model config of the user.
        stored_cfg: The model config of a checkpoint.
    """
    merged_cfg, stored_cfg = strip_model_cfg(trusted_cfg), strip_model_cfg(stored_cfg)
    for key, trusted in merged_cfg.items():
        stored = stored_cfg.get(key)
        if isinstance(trusted, dict) and isinstance(stored, dict) and trusted.get('type') == stored.get('type'):
            use_stored = 'type' in stored and is_allowed(stored)
            merged_cfg[key] = sanitize_model_cfg(stored) if use_stored else merge_trusted_cfg(trusted, stored)
    return merged_cfg
