"""Measure a model's parameters, operations and file size, before and after fusion. No dataset is needed."""

import io
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import nn

import mmagri.compat  # noqa: F401
from mmagri.analysis.mac_counter import count_macs
from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config, merge_options
from mmagri.config.schema import Settings
from mmagri.core.errors import ConfigError
from mmagri.core.progress import track_progress
from mmagri.models.fusion import fuse_model
from mmagri.structures.results.complexity import ComplexityResult, ModuleComplexity

# isort: split
from mmdet.models import TwoStageDetector
from mmdet.structures import DetDataSample

# Measurement allocates the feature maps, which take gigabytes above these limits.
MAX_SHAPE = 2560
MAX_CLASSES = 10_000


def measure_complexity(cfg: Settings, num_classes: int | None = None, breakdown: int = 0) -> ComplexityResult:
    """Measure a config's model at its input size.

    Args:
        cfg: A loaded config.
        num_classes: Number of classes; by default that of the config's default dataset.
        breakdown: Module depth of the per-module breakdown; 0 disables it.
    """
    if num_classes is None:
        num_classes = cfg.default_class_count
    if cfg.img_size > MAX_SHAPE:
        raise ConfigError(f'img_size {cfg.img_size} is too large to measure. Pass a --shape of at most {MAX_SHAPE}.')
    if not 1 <= num_classes <= MAX_CLASSES:
        raise ConfigError(f'--num-classes must be from 1 to {MAX_CLASSES}, got {num_classes}.')
    if breakdown < 0:
        raise ConfigError(f'--breakdown must not be negative, got {breakdown}.')

    with torch.random.fork_rng(devices=[]):  # preserve the caller's RNG state
        model = build_model(cfg, num_classes).eval()
    trainable_params = Counter[str]()
    for name, parameter in model.named_parameters():
        trainable_params[name.rpartition('.')[0]] += parameter.numel() * parameter.requires_grad
    size_mb = _measure_size_mb(model)
    macs, uncounted = _count_operations(model, cfg)
    fused_macs, _ = _count_operations(fuse_model(model), cfg)
    return ComplexityResult(
        config=cfg.name,
        shape=cfg.img_size,
        num_classes=num_classes,
        params=trainable_params.total(),
        gmacs=macs.total() / 1e9,
        gflops=2 * macs.total() / 1e9,
        size_mb=size_mb,
        folded_params=sum(parameter.numel() for parameter in model.parameters()),
        folded_gmacs=fused_macs.total() / 1e9,
        folded_gflops=2 * fused_macs.total() / 1e9,
        folded_size_mb=_measure_size_mb(model),
        uncounted=sorted(uncounted),
        parts=_group_by_module(trainable_params, macs, breakdown) if breakdown else [],
    )


def measure_configs(
    configs: Sequence[str | os.PathLike[str]],
    shape: int | None,
    num_classes: int | None,
    breakdown: int,
    cfg_options: Mapping[str, Any] | None,
) -> list[ComplexityResult]:
    """Implement :func:`mmagri.flops`. All configs are loaded first, so that an invalid one fails early."""
    if shape is not None and not 1 <= shape <= MAX_SHAPE:
        raise ConfigError(f'--shape must be from 1 to {MAX_SHAPE}, got {shape}.')
    overrides = merge_options(dict(img_size=shape), cfg_options or {})
    loaded_configs = [load_config(config, overrides) for config in configs]
    return [measure_complexity(cfg, num_classes, breakdown) for cfg in track_progress(loaded_configs, 'Measuring')]


def _count_operations(model: nn.Module, cfg: Settings) -> tuple[Counter[str], set[str]]:
    with count_macs(model) as counter:
        try:
            _run_network(model, cfg.img_size)
        except (RuntimeError, AssertionError) as error:
            raise ConfigError(
                f'{cfg.name}: the forward pass failed in {counter.module_stack[-1] or "the model"} ({error}). '
                "Each module's in_channels must equal the output channels of the previous module."
            ) from error
    return counter.macs, counter.uncounted


def _run_network(model: Any, input_size: int) -> None:
    images = torch.zeros(1, 3, input_size, input_size)
    samples = [
        DetDataSample(metainfo=dict.fromkeys(('img_shape', 'batch_input_shape', 'pad_shape'), (input_size, input_size)))
    ]
    if isinstance(model, TwoStageDetector):
        # The second stage's cost depends on the image, so it is measured at the maximum number of proposals.
        features = model.extract_feat(images)
        model.rpn_head(features)
        boxes = torch.tensor([0.0, 0.0, 32.0, 32.0]).repeat(model.test_cfg.rpn.max_per_img, 1)
        model.roi_head(features, [InstanceData(bboxes=boxes)], samples)
    else:
        model(images, samples, mode='tensor')


def _measure_size_mb(model: nn.Module) -> float:
    buffer = io.BytesIO()
    torch.save(model.state_dict(), buffer)
    return buffer.tell() / 1e6


def _group_by_module(params: Counter[str], macs: Counter[str], depth: int) -> list[ModuleComplexity]:
    """Sum per-module counts by the first ``depth`` components of the dotted module names."""
    group_params, group_macs = Counter[str](), Counter[str]()
    for name in {**params, **macs}:
        group = '.'.join(name.split('.')[:depth]) or 'other'
        group_params[group] += params[name]
        group_macs[group] += macs[name]
    return [
        ModuleComplexity(part=group, params=group_params[group], gmacs=mac_count / 1e9, gflops=2 * mac_count / 1e9)
        for group, mac_count in group_macs.items()
        if group_params[group] or mac_count
    ]
