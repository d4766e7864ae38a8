"""Interpret a config's ``train_pipeline`` and ``test_pipeline``."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.config.schema import Settings
from mmagri.core.errors import ConfigError
from mmagri.core.logging import logger
from mmagri.structures.letterbox import PAD_VALUE

# mmagri loads and packs samples itself.
_IO_TYPES = {'LoadImageFromFile', 'LoadAnnotations', 'PackDetInputs'}
_IO_TYPES |= {'LoadPhoto', 'LoadScaledPhoto', 'LoadWindowGrid', 'PackPhoto'}
_UNSUPPORTED_IO_ARGUMENTS = 'with_mask', 'with_seg', 'with_keypoints', 'mask2bbox'
_RANDOM_RESIZE_TYPES = {'RandomResize', 'RandomChoiceResize', 'RandomShortestSize', 'ResizeShortestEdge'}


def _get_type_name(transform_cfg: dict[str, Any]) -> str:
    """Return the transform's ``type`` without its scope."""
    return str(transform_cfg.get('type')).rpartition('.')[2]


def _remove_io_steps(tree: Any) -> Any:
    """Copy a pipeline without its load and pack steps, including those of a ``pre_transform``."""
    if isinstance(tree, dict):
        return {key: _remove_io_steps(value) for key, value in tree.items()}
    if not isinstance(tree, list | tuple):
        return tree
    items = []
    for item in tree:
        if not (isinstance(item, dict) and _get_type_name(item) in _IO_TYPES):
            items.append(_remove_io_steps(item))
        elif any(map(item.get, _UNSUPPORTED_IO_ARGUMENTS)) or item.get('color_type', 'color') != 'color':
            raise ConfigError(f'The pipeline step {item} cannot be used: samples hold a color image and its boxes.')
    return type(tree)(items)


def adapt_train_pipeline(
    settings: Settings, transform_cfgs: Sequence[dict[str, Any]], load_cfg: dict[str, Any]
) -> list[dict[str, Any]]:
    """Return a pipeline that loads a sample, applies a user's transforms and fits the result to the network input.

    Args:
        settings: The config.
        transform_cfgs: Its ``train_pipeline``, or the pipeline that one of its hooks switches to.
        load_cfg: The transform that loads an image at the training scale, or a window of it.
    """
    type_names = set(map(_get_type_name, iter_nested_dicts(transform_cfgs)))
    if 'Normalize' in type_names:
        raise ConfigError(
            'train_pipeline has a Normalize step, which prediction would not apply. Set mean and std in '
            'model.data_preprocessor.'
        )
    if settings.tile_size is None and 'LoadImageFromFile' in map(_get_type_name, transform_cfgs):
        load_cfg = dict(type='LoadPhoto', white_level=load_cfg.get('white_level'))
    return [
        dict(
            type='StockPipeline',
            load=load_cfg,
            transforms=_remove_io_steps(list(transform_cfgs)),
            size=settings.img_size,
            centered=settings.family.centered,
            allow_scale_up=type_names.isdisjoint(_RANDOM_RESIZE_TYPES),
        )
    ]


def _reject_test_step(step: object, reason: str) -> NoReturn:
    raise ConfigError(
        f'test_pipeline cannot have {step}: {reason}. Validation, predictions and exports all letterbox the image, so '
        'it may hold only load and pack steps, YOLOv5KeepRatioResize, Resize(keep_ratio=True), LetterResize and Pad.'
    )


def parse_test_pipeline(transform_cfgs: Any) -> tuple[int, bool]:
    """Return the input size in pixels, and whether the image is centered, for a pipeline that is a letterbox.

    Raises:
        ConfigError: If the predictor cannot reproduce the pipeline.
    """
    if not (isinstance(transform_cfgs, list | tuple) and all(isinstance(step, dict) for step in transform_cfgs)):
        raise ConfigError(f'test_pipeline must be a list of transform configs, got {transform_cfgs!r:.80}.')
    edge_lengths, centered, scales_up, pad_value = set[int](), False, False, None
    for step in _remove_io_steps(transform_cfgs):
        name = _get_type_name(step)
        if name not in ('YOLOv5KeepRatioResize', 'Resize', 'LetterResize', 'Pad'):
            _reject_test_step(step, 'the predictor does not apply it')
        if step.get('stretch_only') or (name == 'Resize' and not step.get('keep_ratio')):
            _reject_test_step(step, 'it changes the aspect ratio')
        if name != 'Pad':
            if not step.get('scale'):
                _reject_test_step(step, 'it has no scale')
            scales_up |= step.get('allow_scale_up', True)
        edge_lengths.update(np.ravel(step.get('size' if name == 'Pad' else 'scale') or ()).tolist())
        centered |= name == 'LetterResize'
        pads_to_square = name == 'LetterResize' or step.get('size') or step.get('pad_to_square')
        if pads_to_square and not step.get('use_mini_pad') and pad_value is None:
            pad_value = step.get('pad_val', 0)
    if len(edge_lengths) != 1:
        _reject_test_step(f'the edge lengths {sorted(edge_lengths)}', 'it must resize to one square size')
    if not scales_up:
        _reject_test_step('only steps that never enlarge', 'the predictor enlarges a small image')
    if isinstance(pad_value, dict):
        pad_value = pad_value.get('img', 0)
    if pad_value is None or set(np.ravel(pad_value)) != {PAD_VALUE}:
        logger.warning(f'Unlike test_pipeline, validation and predictions pad to a square with the value {PAD_VALUE}.')
    return edge_lengths.pop(), centered
