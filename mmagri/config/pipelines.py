"""Derive the data pipelines from the settings."""

from typing import Any

import numpy as np

from mmagri.config.schema import Settings

type Pipeline = list[dict[str, Any]]


def build_train_pipeline(settings: Settings, load_cfg: dict[str, Any]) -> Pipeline:
    """Build the training transforms, starting from the transform ``load_cfg``. Disabled augmentations are omitted."""
    augment = settings.augment.to_dict()
    until_epoch = settings.epochs - min(settings.augment.plain_epochs, settings.epochs // 3)

    def build_transform(type_name: str, *names: str) -> Pipeline:
        arguments = {name: augment[name] for name in names if np.any(augment.get(name))}
        return [dict(type=type_name, **arguments)] if arguments else []

    def append_mixing(type_name: str, name: str, pipeline: Pipeline) -> Pipeline:
        mixing = dict(type=type_name, probability=augment.get(name), until_epoch=until_epoch, pre_transform=pipeline)
        return [*pipeline, mixing] if augment.get(name) else pipeline

    affine = dict(type='RandomPlacement', size=settings.img_size, centred=settings.family.centered)
    affine |= {name: augment[name] for name in ('scale', 'shift', 'rotate') if name in augment}
    mosaic = append_mixing('PhotoMosaic', 'mosaic', [load_cfg, *build_transform('RandomZoomCrop', 'crop')])
    geometry = [*mosaic, affine]
    if settings.tile_size is not None:
        grid_cfg = {**load_cfg, 'type': 'LoadWindowGrid'} | settings.augment.model_dump(include={'scale', 'rotate'})
        grid_cfg['store'] = grid_cfg.pop('cached_share') > 0  # the sampler keeps the cache within its limit
        geometry = [grid_cfg]
    return [
        *append_mixing('PhotoMixUp', 'mixup', geometry),
        *build_transform('RandomHSV', 'hsv'),
        *build_transform('RandomBrightness', 'brightness'),
        *build_transform('RandomNoise', 'noise'),
        *build_transform('RandomCutout', 'cutout'),
        *build_transform('RandomFlips', 'flip_horizontal', 'flip_vertical', 'flip_diagonal'),
    ]


def build_evaluation_pipeline(settings: Settings, load_cfg: dict[str, Any]) -> Pipeline:
    """Build the validation and test transforms, starting from the transform ``load_cfg``."""
    return [
        load_cfg,
        dict(
            type='LetterboxPhoto',
            size=settings.img_size,
            centred=settings.family.centered,
            tile_size=settings.tile_size,
        ),
        dict(
            type='mmdet.PackDetInputs',
            meta_keys=('img_id', 'img_path', 'ori_shape', 'img_shape', 'scale_factor', 'pad_param'),
        ),
    ]
