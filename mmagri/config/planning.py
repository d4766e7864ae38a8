"""Resolve the settings that are planned from the training data."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmagri.annotations.training_plan import choose_step_count, choose_tile_size, count_boxes, describe_scale
from mmagri.config.nested_dicts import flatten_dict, set_nested_value
from mmagri.config.schema import Settings
from mmagri.structures.dataset import AnnotatedImage, Dataset

_WINDOW_SAMPLING = dict(grid=2, balance=0.75, background=0.2, hard_negatives=0.1)
# A grid of randomly positioned windows does the work of these.
_WHOLE_IMAGE_AUGMENTATIONS = 'crop', 'mosaic', 'shift'
_RARE_CLASS_RATIO = 5
_FEW_BOX_COUNT = 300
_UNLABELED_LENGTH_FACTOR = 2


def plan_settings(settings: Settings, dataset: Dataset, recorded: Mapping[str, Any] | None = None) -> Settings:
    """Return ``settings`` without ``plan``, and with ``tile_size``, ``epochs`` and ``sampling`` resolved.

    Planning the result again changes nothing.

    Args:
        settings: The config.
        dataset: A dataset with a training split.
        recorded: The serialized settings of a run that is resumed. Its planned values are kept, whichever release
            chose them.
    """
    images, values = dataset.get_split('train'), settings.to_dict()
    auto_keys = values.pop('plan', {}).get('auto', ())
    if recorded is not None:
        values |= {key: recorded.get(key) for key in auto_keys}
        sampling = recorded.get('sampling', {}) | values.get('sampling', {})
    else:
        if 'tile_size' in auto_keys:
            values['tile_size'] = choose_tile_size(images, settings.img_size)
        sampling = _choose_sampling(images, values.get('tile_size'), 'epochs' in auto_keys)
        if settings.plan and 'epochs' in auto_keys:
            sample_count = choose_step_count(images, settings.plan.max_steps) * settings.batch_size
            sample_count *= _UNLABELED_LENGTH_FACTOR if settings.unlabeled else 1
            repeats = values.get('sampling', {}).get('repeats', sample_count // (len(images) * settings.epochs))
            # Without repeats, the settings of a tiled run would get the default of a fixed epoch count when replanned.
            sampling |= dict(repeats=max(1, repeats)) if repeats > 1 or values.get('tile_size') else {}
            values['epochs'] = max(settings.epochs, sample_count // (len(images) * max(1, repeats)))
        sampling |= values.get('sampling', {})
    if settings.plan:
        has_few_boxes = 'epochs' in auto_keys and count_boxes(images) < _FEW_BOX_COUNT
        planned_values = settings.plan.few_box_values if has_few_boxes else {}
        recorded_values = dict(flatten_dict(recorded or {}))
        for key, value in (settings.plan.tiled_values if values.get('tile_size') else planned_values).items():
            set_nested_value(values, key, recorded_values.get(key, value))
    if values.get('tile_size'):
        values['augment'] = {
            name: value for name, value in values['augment'].items() if name not in _WHOLE_IMAGE_AUGMENTATIONS
        }
    return Settings.from_dict(values | dict(sampling=sampling or None), settings.path)


def _choose_sampling(images: Sequence[AnnotatedImage], tile_size: int | None, has_auto_length: bool) -> dict[str, Any]:
    labels = [image.labels[~image.ignored] for image in images]
    if tile_size is None:
        image_counts = np.bincount(np.concatenate([np.unique(image_labels) for image_labels in labels]), minlength=1)
        has_rare_class = ((image_counts > 0) & (image_counts * _RARE_CLASS_RATIO < image_counts.max())).any()
        return dict(balance=_WINDOW_SAMPLING['balance']) if has_auto_length and has_rare_class else {}
    if has_auto_length:
        return dict(_WINDOW_SAMPLING)
    # An epoch shows about every object, or else every pixel, once.
    tile_count = np.mean([image.width * image.height for image in images]) / tile_size**2
    sample_count = np.mean([len(image_labels) for image_labels in labels]) / _WINDOW_SAMPLING['grid'] ** 2
    return _WINDOW_SAMPLING | dict(repeats=max(1, math.ceil(min(tile_count, sample_count))))


def describe_plan(settings: Settings, dataset: Dataset) -> dict[str, Any]:
    """Return the scale and the length of a run with planned ``settings``, and their ``reason`` as text."""
    images = dataset.get_split('train')
    step_count = settings.epochs * settings.count_epoch_steps(len(images))
    return dict(
        img_size=settings.img_size,
        tile_size=settings.tile_size,
        scale=settings.tile_size and settings.img_size / settings.tile_size,
        steps=step_count,
        reason=(
            f'{describe_scale(images, settings.img_size, settings.tile_size)} {step_count:,} steps for '
            f'{count_boxes(images):,} boxes in {len(images):,} images.'
        ),
    )
