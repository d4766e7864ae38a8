"""Translate the keys of MMDetection's and MMYOLO's configs into settings."""

import ast
from collections.abc import Collection
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config

from mmagri.config.nested_dicts import flatten_dict, iter_nested_dicts
from mmagri.config.schema import Settings, StockOptions
from mmagri.config.stock_pipelines import parse_test_pipeline
from mmagri.core.errors import ConfigError, format_suggestion
from mmagri.core.logging import logger
from mmagri.core.validation import parse_schema

_SETTING_BY_KEY = {
    'train_cfg.max_epochs': 'epochs',
    'train_cfg.val_interval': 'schedule.val_interval',
    'train_dataloader.batch_size': 'batch_size',
    'train_dataloader.num_workers': 'machine.workers',
    'train_dataloader.dataset.pipeline': 'train_pipeline',
    'val_dataloader.dataset.pipeline': 'test_pipeline',
    'test_dataloader.dataset.pipeline': 'test_pipeline',
    'randomness.seed': 'seed',
    'clip_grad': 'schedule.max_grad_norm',  # None
    'clip_grad.max_norm': 'schedule.max_grad_norm',
}
# Keys and values that state what mmagri does anyway.
_IMPLIED_VALUES = {
    'train_cfg.type': 'EpochBasedTrainLoop',
    'train_cfg.by_epoch': True,
    'val_cfg.type': 'ValLoop',
    'test_cfg.type': 'TestLoop',
    'clip_grad.type': 'norm',
    'clip_grad.norm_type': 2,
}
_SECTIONS = sorted({key.partition('.')[0] for key in _SETTING_BY_KEY | _IMPLIED_VALUES})
_OPTIONS = 'optim_wrapper', 'auto_scale_lr'
_METRIC_BY_COCO_NAME = {'coco/bbox_mAP': 'mAP50_95', 'coco/bbox_mAP_50': 'mAP50'}
# These differ from DetDataPreprocessor only in that they take the batches of yolov5_collate.
_COLLATED_PREPROCESSORS = 'YOLOv5DetDataPreprocessor', 'PPYOLOEDetDataPreprocessor'


def remove_helper_variables(cfg: Config) -> None:
    """Remove each top-level variable that is no setting, if every file that assigns it also reads it.

    A file that only overrides a variable of its base changes nothing, so that variable stays and is reported.

    Raises:
        ConfigError: If one file sets both ``augment`` and ``train_pipeline``.
    """
    # MMEngine's text has each file's path on a line before its content.
    paths = [Path(line) for line in cfg.text.splitlines() if line.endswith('.py') and Path(line).is_absolute()]
    read_names, unread_names = set[str](), set[str]()
    for path in filter(Path.is_file, paths):
        nodes = [node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Name)]
        assigned = {node.id for node in nodes if isinstance(node.ctx, ast.Store)}
        read = {node.id for node in nodes if isinstance(node.ctx, ast.Load)}
        if {'augment', 'train_pipeline'} <= assigned and cfg.get('train_pipeline') is not None:
            raise ConfigError(f'{path} sets train_pipeline, which replaces augment. Remove one of them.')
        read_names |= read
        unread_names |= assigned - read
    setting_names = {*Settings.model_fields, *_SECTIONS, *_OPTIONS, 'vis_backends', 'quick_lr'}
    for name in read_names - unread_names - setting_names:
        cfg.pop(name, None)


def translate_stock_keys(cfg: Config) -> None:
    """Move each value that has a setting of its own to that setting, in place.

    Raises:
        ConfigError: If a key of a loader or a loop cannot be set.
    """
    if isinstance(wrapper_cfg := cfg.get('optim_wrapper'), dict):
        _merge_optimizer(cfg, wrapper_cfg.pop('optimizer', {}), wrapper_cfg.pop('_delete_', False))
        if 'clip_grad' in wrapper_cfg:
            cfg.clip_grad = wrapper_cfg.pop('clip_grad')
    values: dict[str, Any] = {}
    for key, value in flatten_dict({name: cfg.pop(name) for name in _SECTIONS if name in cfg}):
        if setting := _SETTING_BY_KEY.get(key):
            if values.setdefault(setting, value) != value:
                raise ConfigError(f'{key} differs from another key that also sets {setting}. Give both one value.')
        elif not key.endswith('._delete_') and (key, value) not in _IMPLIED_VALUES.items():
            raise ConfigError(
                f'{key}={value!r:.80}{format_suggestion(key, _SETTING_BY_KEY)} cannot be set: mmagri derives loaders '
                f'and loops from --data and the settings. These keys can: {", ".join(_SETTING_BY_KEY)}.'
            )
    if 'vis_backends' in cfg:
        values['visualizer'] = (cfg.get('visualizer') or dict(type='Visualizer')) | dict(
            vis_backends=cfg.pop('vis_backends')
        )
    cfg.merge_from_dict(values)


def _merge_optimizer(cfg: Config, optimizer_cfg: Any, replace: bool) -> None:
    if not isinstance(optimizer_cfg, dict):
        raise ConfigError(f'optim_wrapper.optimizer must be a dict, got {optimizer_cfg!r:.80}.')
    if optimizer_cfg:
        inherited = cfg.get('optimizer', {})
        replace |= optimizer_cfg.pop('_delete_', False)
        replace |= optimizer_cfg.get('type') not in (None, inherited.get('type'))
        cfg.optimizer = {**({} if replace else inherited), **optimizer_cfg}


def normalize_stock_values(cfg: Config, overridden_keys: Collection[str]) -> None:
    """Convert the remaining stock values into the form that the schema validates, in place.

    Args:
        cfg: The config, after its overrides and :func:`translate_stock_keys`.
        overridden_keys: The dotted keys of the overrides.
    """
    names = *_OPTIONS, 'param_scheduler', 'default_hooks', 'custom_hooks', 'visualizer'
    for section in iter_nested_dicts([cfg.get(name) for name in names]):
        section.pop('_delete_', None)
        for key in section.keys() & {'monitor', 'save_best'}:
            section[key] = _METRIC_BY_COCO_NAME.get(str(section[key]), section[key])
    if isinstance(cfg.get('param_scheduler'), dict):
        cfg.param_scheduler = [cfg.param_scheduler]
    if cfg.get('resume') is False:
        cfg.pop('resume')
    preprocessor_cfg = cfg.model.get('data_preprocessor') if isinstance(cfg.get('model'), dict) else None
    if isinstance(preprocessor_cfg, dict) and preprocessor_cfg.get('type') in _COLLATED_PREPROCESSORS:
        preprocessor_cfg['type'] = 'mmdet.DetDataPreprocessor'
    if cfg.get('train_pipeline') is not None:
        if keys := [key for key in overridden_keys if key.partition('.')[0] == 'augment']:
            raise ConfigError(f'{keys[0]} would have no effect, because train_pipeline replaces augment.')
        cfg.augment = {}
    if cfg.get('test_pipeline') is not None:
        _apply_test_pipeline(cfg, overridden_keys)


def _apply_test_pipeline(cfg: Config, overridden_keys: Collection[str]) -> None:
    size, centered = parse_test_pipeline(cfg.test_pipeline)
    cfg.merge_from_dict({'family.centred': centered})
    if cfg.get('tile_size') == 'auto' and 'tile_size' not in overridden_keys:
        cfg.tile_size = 'off'  # the pipeline resizes whole images
    if size == cfg.get('img_size'):
        return
    if 'img_size' in overridden_keys:
        logger.warning(f'img_size={cfg.img_size} replaces the {size} px of test_pipeline.')
        cfg.pop('test_pipeline')
    else:
        logger.info(f'test_pipeline sets img_size to {size}.')
        cfg.img_size = size


def pop_stock_options(cfg: Config) -> StockOptions:
    """Remove ``optim_wrapper`` and ``auto_scale_lr`` from ``cfg``, and return them validated."""
    values = {name: value for name in _OPTIONS if (value := cfg.pop(name, None)) is not None}
    return parse_schema(StockOptions, Config(values).to_dict(), cfg.filename)


def apply_stock_options(
    settings: Settings, options: StockOptions, overridden_keys: Collection[str], base_batch_size: Any
) -> Settings:
    """Return ``settings`` with the learning rate, batch size, precision and constructor that ``options`` imply.

    Args:
        settings: The config without those options.
        options: The result of :func:`pop_stock_options`.
        overridden_keys: The dotted keys of the overrides.
        base_batch_size: The batch size before the overrides.
    """
    wrapper = options.optim_wrapper
    if options.auto_scale_lr.enable:
        settings = _scale_learning_rate(settings, options.auto_scale_lr.base_batch_size or base_batch_size)
    if wrapper.accumulative_counts > 1:
        machine = settings.machine.fill_auto(dict(micro_batch=settings.batch_size))
        settings = settings.replace_values(
            batch_size=settings.batch_size * wrapper.accumulative_counts, machine=machine.to_dict()
        )
    if wrapper.constructor or wrapper.paramwise_cfg:
        grouping = dict(constructor=wrapper.constructor or 'DefaultOptimWrapperConstructor')
        settings = settings.replace_values(optim_wrapper=grouping | dict(paramwise_cfg=wrapper.paramwise_cfg))
    if wrapper.type == 'AmpOptimWrapper':
        if 'machine.precision' not in overridden_keys:
            settings = settings.replace_machine(precision=wrapper.dtype or _select_16_bit_precision(settings))
        elif 'optim_wrapper.type' in overridden_keys and settings.machine.precision in ('auto', 'float32'):
            raise ConfigError(f'--amp conflicts with machine.precision={settings.machine.precision}. Remove one.')
    return settings


def _scale_learning_rate(settings: Settings, base_batch_size: Any) -> Settings:
    if not (isinstance(lr := settings.optimizer.get('lr'), int | float) and isinstance(base_batch_size, int)):
        raise ConfigError('auto_scale_lr needs a number in optimizer.lr and in auto_scale_lr.base_batch_size.')
    scaled_lr = lr * settings.batch_size / base_batch_size
    logger.info(f'The learning rate is {lr:g} at batch {base_batch_size}, so {scaled_lr:g} at {settings.batch_size}.')
    if scaled_lr != lr and settings.optimizer['type'] == 'SGD' and settings.family.loss_reduction == 'sum':
        logger.warning(
            f'The loss of {settings.name} is summed over the batch, so its SGD updates already scale with the batch '
            'size. auto_scale_lr scales them a second time.'
        )
    return settings.replace_values(optimizer=settings.optimizer | dict(lr=scaled_lr))


def _select_16_bit_precision(settings: Settings) -> str:
    if settings.machine.precision in ('bfloat16', 'float16'):
        return settings.machine.precision
    uses_cuda = settings.machine.device != 'cpu' and torch.cuda.is_available()
    return 'float16' if uses_cuda and not torch.cuda.is_bf16_supported(including_emulation=False) else 'bfloat16'
