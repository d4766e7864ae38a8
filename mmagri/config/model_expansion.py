"""Derive a model's complete config and its metadata from the settings and the dataset statistics."""

import copy
from typing import Any

from mmagri.config.model_fitting import fit_model
from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.config.schema import Settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError
from mmagri.structures.model_info import ModelInfo


def expand_model(settings: Settings, statistics: DatasetStatistics) -> dict[str, Any]:
    """Return a copy of ``settings.model`` with its class count, detection limits and ``family.fit`` steps applied.

    Args:
        settings: The config.
        statistics: The dataset that the model is for.

    Raises:
        ConfigError: If the config sets a ``num_classes`` that differs from the dataset's class count.
    """
    model_cfg, class_count = copy.deepcopy(settings.model), len(statistics.classes)
    for module_cfg in iter_nested_dicts(model_cfg):
        if module_cfg.get('num_classes') not in (None, class_count):
            raise ConfigError(
                f'{module_cfg.get("type")} has num_classes={module_cfg["num_classes"]}, but the data has '
                f'{class_count} classes. Set num_classes=None to take the count from the data.'
            )
        if 'num_classes' in module_cfg:
            module_cfg['num_classes'] = class_count
    raise_detection_limits(model_cfg.get('test_cfg'), 2 * statistics.max_box_count)
    fit_model(model_cfg, settings.family.fit, statistics, settings.img_size)
    if isinstance(backbone_cfg := model_cfg.get('backbone'), dict) and backbone_cfg.get('plugins'):
        from mmagri.models.backbones.output_plugins import route_plugins  # imports all models, which takes seconds

        model_cfg['backbone'] = route_plugins(backbone_cfg)
    return model_cfg


def raise_detection_limits(test_cfg: dict[str, Any] | None, min_limit: int) -> None:
    """Raise each ``max_per_img`` and ``nms_pre`` in ``test_cfg`` to at least ``min_limit``, in place."""
    for section in iter_nested_dicts(test_cfg):
        for key in section.keys() & {'max_per_img', 'nms_pre'}:
            if section[key] > 0:  # -1 means no limit
                section[key] = max(section[key], min_limit)


def build_model_info(settings: Settings, statistics: DatasetStatistics) -> ModelInfo:
    """Build a checkpoint's metadata. Training adds the score threshold and the data source.

    Args:
        settings: The config.
        statistics: The dataset that the model is for.
    """
    return ModelInfo(
        settings.name,
        statistics.classes,
        (settings.img_size, settings.img_size),
        settings.family.stride,
        settings.family.centered,
        max_detections=statistics.max_detections,
        min_size=settings.family.min_size,
        tile_size=settings.tile_size,
        white_level=statistics.white_level,
        ground_sample_distance=settings.ground_sample_distance,
    )
