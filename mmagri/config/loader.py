"""Find a config file, apply a recipe and overrides to it, and validate the result."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.utils import import_modules_from_strings

from mmagri.config.nested_dicts import flatten_dict, set_nested_value
from mmagri.config.schema import PlanSettings, Settings, round_input_size
from mmagri.config.stock_keys import (
    apply_stock_options,
    normalize_stock_values,
    pop_stock_options,
    remove_helper_variables,
    translate_stock_keys,
)
from mmagri.core.arguments import normalize_value
from mmagri.core.errors import ConfigError, DataError, MmagriError, format_suggestion
from mmagri.core.logging import logger
from mmagri.core.validation import parse_schema
from mmagri.io.files import get_resource_directory
from mmagri.io.run_files import SETTINGS_FILE

_QUICK_RECIPE = 'quick'
_SECONDS_BY_UNIT = dict(s=1, m=60, min=60, h=3600)


def list_shipped_configs() -> dict[str, Path]:
    """Return the path of every shipped config, by name."""
    return {
        path.stem: path
        for path in sorted(get_resource_directory('configs').rglob('*.py'))
        if '_base_' not in path.parts
    }


def read_config(config: str | os.PathLike[str], path_by_name: Mapping[str, Path] | None = None) -> Config:
    """Read a config file without validating it. If it inherits a model family, its stock keys are translated.

    Args:
        config: A path, or a name in ``path_by_name``.
        path_by_name: The configs that can be selected by name; by default, the shipped configs.
    """
    path_by_name = list_shipped_configs() if path_by_name is None else path_by_name
    config = os.path.expanduser(config)
    path = Path(config) if Path(config).is_file() else path_by_name.get(str(config).removesuffix('.py'))
    if path is None:
        raise ConfigError(
            f'{str(config)!r}{format_suggestion(Path(config).stem, path_by_name)} is neither a file nor one of: '
            f'{", ".join(path_by_name)}.'
        )
    try:
        cfg = Config.fromfile(path, lazy_import=False)
    except MmagriError:
        raise
    except Exception as error:  # a config is a program, and can raise any exception
        raise ConfigError(f'{path} cannot be read as a config. {type(error).__name__}: {error}') from error
    if 'family' in cfg:
        remove_helper_variables(cfg)
        translate_stock_keys(cfg)
    return cfg


def load_config(
    config: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None, recipe: str | None = None
) -> Settings:
    """Read and validate a config, import its custom modules, and round ``img_size`` up to a valid input size.

    Args:
        config: A path, or a shipped config's name.
        overrides: Values by dotted key, such as ``{'optimizer.lr': 0.001}``. They take precedence over the recipe.
        recipe: The name or path of a recipe that replaces the config's own.

    Raises:
        ConfigError: If a setting is unknown, missing, out of range or without effect.
    """
    cfg = read_config(config)
    if 'train_dataloader' in cfg:
        raise ConfigError(
            f'{cfg.filename} is a full MMEngine config, and mmagri derives loaders and hooks itself. To repeat a run, '
            f'pass the {SETTINGS_FILE} in its work dir. Otherwise inherit from a shipped config, or run it with '
            "MMYOLO's own script (see docs/openmmlab.md)."
        )
    if recipe is not None:
        _apply_recipe(cfg, recipe)
    for key in [key for key in cfg if key.startswith('_') or key == 'quick_lr']:
        cfg.pop(key)
    overrides, base_batch_size = overrides or {}, cfg.get('batch_size')
    apply_overrides(cfg, overrides)
    translate_stock_keys(cfg)
    normalize_stock_values(cfg, overrides)
    stock_options = pop_stock_options(cfg)
    _normalize_planned_values(cfg)
    settings = Settings.from_dict(normalize_value(cfg.to_dict()), Path(cfg.filename))
    settings = apply_stock_options(settings, stock_options, overrides, base_batch_size)
    import_custom_modules(settings)  # reading the file did not import those of an override or a recipe
    family = settings.family
    img_size = round_input_size(settings.img_size, family.stride, family.min_size)
    if img_size == settings.img_size:
        return settings
    logger.info(
        f'{settings.name} takes multiples of {family.stride} px, at least {family.min_size} px: '
        f'img_size {settings.img_size} is rounded up to {img_size}.'
    )
    return settings.replace_values(img_size=img_size)


def _normalize_planned_values(cfg: Config) -> None:
    """Move data-dependent values into ``plan``, and convert ``tile_size='off'`` and a ``time_budget`` with a unit."""
    plan, leaves = cfg.pop('plan', {}), dict(flatten_dict(cfg.to_dict()))
    values: dict[str, dict[str, Any]] = dict(tiled_values={}, few_box_values={})
    for key in [key.removesuffix('.whole_images') for key in leaves if key.endswith('.whole_images')]:
        for section, case in ('tiled_values', 'tiles'), ('few_box_values', 'few_boxes'):
            values[section][key] = leaves.get(f'{key}.{case}', leaves[f'{key}.whole_images'])
        set_nested_value(cfg, key, leaves[f'{key}.whole_images'])
    auto_keys = [key for key in ('epochs', 'tile_size') if cfg.get(key) == 'auto']
    if auto_keys or values['tiled_values']:
        cfg.plan = parse_schema(PlanSettings, plan, 'plan').to_dict() | dict(auto=auto_keys, **values)
    if 'epochs' in auto_keys:
        cfg.epochs = PlanSettings(**cfg.plan).min_epochs
    if cfg.get('tile_size') in ('auto', 'off'):
        cfg.pop('tile_size')
    if isinstance(duration := cfg.get('time_budget'), str):
        if not (match := re.fullmatch(r'(\d+(?:\.\d+)?) ?(s|m|min|h)', duration)):
            raise ConfigError(f'time_budget must be a duration with a unit, such as 90s, 6m or 1.5h, got {duration!r}.')
        cfg.time_budget = float(match[1]) * _SECONDS_BY_UNIT[match[2]]


def import_custom_modules(settings: Settings) -> None:
    """Import ``settings.custom_imports``, which registers the config's own modules in this process."""
    try:
        import_modules_from_strings(**settings.custom_imports or dict(imports=None))
    except (ImportError, TypeError) as error:
        raise ConfigError(f'custom_imports cannot be imported: {error}. Check the name and PYTHONPATH.') from error


def check_default_data(settings: Settings) -> None:
    """Raise DataError, with download instructions, if the config's default dataset is missing."""
    instructions = settings.default_data and settings.default_data.download_instructions
    if instructions and not Path(settings.data).exists():
        raise DataError(
            f'{settings.name} trains on {settings.data}, which does not exist. Download it, or pass --data. '
            f'{instructions}'
        )


def _apply_recipe(cfg: Config, recipe: str) -> None:
    path_by_name = {path.stem: path for path in get_resource_directory('configs').glob('_base_/recipes/*.py')}
    recipe_cfg = read_config(recipe, path_by_name)
    is_quick = path_by_name[_QUICK_RECIPE].samefile(recipe_cfg.filename)
    if is_quick and cfg.get('family', {}).get('keeps_optimizer'):
        recipe_cfg.optimizer, recipe_cfg.schedule.max_grad_norm = cfg.optimizer, cfg.schedule.max_grad_norm
    if 'tile_size' in cfg and recipe_cfg.get('tile_size') == 'auto':
        recipe_cfg.tile_size = cfg.tile_size
    for section in cfg, cfg.get('default_hooks') or {}:
        if section.pop('param_scheduler', None) is not None:
            logger.info(f"The schedule of the recipe {recipe} replaces the config's param_scheduler.")
    for key, value in recipe_cfg.items():  # update() would merge the arguments of two optimizers
        cfg[key] = value
    if is_quick and 'quick_lr' in cfg:
        cfg.optimizer.lr = cfg.quick_lr


def convert_tile_argument(tile: int | str | None) -> int | str | None:
    """Return the ``tile_size`` setting for a ``--tile`` argument, whose pixel count arrives as text."""
    return int(tile) if isinstance(tile, str) and tile.isdecimal() else tile


def merge_options(arguments: Mapping[str, Any], cfg_options: Mapping[str, Any]) -> dict[str, Any]:
    """Merge a command's arguments and its ``--cfg-options`` into overrides for :func:`load_config`.

    Args:
        arguments: The settings that have an argument of their own. None means that it was not passed.
        cfg_options: Other values, by dotted key.
    """
    overrides = {key: value for key, value in arguments.items() if value is not None}
    if duplicate_keys := sorted(overrides.keys() & cfg_options.keys()):
        raise ConfigError(f'{duplicate_keys[0]} is given twice, by its own argument and in --cfg-options. Remove one.')
    return overrides | dict(cfg_options)


def apply_overrides(cfg: Config, overrides: Mapping[str, Any]) -> None:
    """Merge overrides into an unvalidated config.

    Args:
        cfg: The config, which is modified in place.
        overrides: Values by dotted key.

    Raises:
        ConfigError: If a key in ``model.train_cfg`` or ``model.test_cfg`` would have no effect.
    """
    valid_keys = {
        f'model.{key}' for key, _ in flatten_dict(cfg.get('model', {})) if key.startswith(('train_cfg.', 'test_cfg.'))
    }
    valid_keys |= {key.replace('nms.iou_threshold', 'nms.class_agnostic') for key in valid_keys}
    # Heads ignore unknown keys, but a registered module validates its own arguments.
    module_prefixes = tuple(
        key.removesuffix('type') for key in valid_keys if key.endswith('.type') and '.nms.' not in key
    )
    for key in overrides:
        if not key.startswith(('model.train_cfg.', 'model.test_cfg.')) or f'{key}.'.startswith(module_prefixes):
            continue
        if key not in valid_keys:
            raise ConfigError(f'{key}{format_suggestion(key, valid_keys)} would have no effect on this model.')
        if key.endswith('.score_thr'):
            raise ConfigError(f'{key} would have no effect: scoring takes every detection, and predict has --score.')
    if 'data' in overrides and overrides['data'] != cfg.get('data'):
        cfg.pop('default_data', None)
    try:
        cfg.merge_from_dict(dict(overrides))
    except (TypeError, KeyError) as error:
        raise ConfigError(f'The options {dict(overrides)} cannot be merged into the config: {error}') from error
