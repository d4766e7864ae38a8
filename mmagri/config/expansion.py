"""Derive a complete MMEngine config from the settings: data loaders, loops and hooks."""

import copy
import sys
from dataclasses import dataclass
from typing import Any

from mmengine.config import Config

from mmagri.config.model_expansion import build_model_info, expand_model
from mmagri.config.pipelines import Pipeline, build_evaluation_pipeline, build_train_pipeline
from mmagri.config.schema import Settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.config.stock_pipelines import adapt_train_pipeline
from mmagri.core.errors import ConfigError
from mmagri.io.run_files import LABELS_FILE, UNLABELED_FILE

_RUNNER_IMPORTS = ('mmagri.engine.runner',)
_SPAWN_CFG = dict(mp_cfg=dict(mp_start_method='spawn'))
# The types in MMYOLO's configs, which an entry of default_hooks usually inherits.
_STOCK_HOOK_TYPES = dict(
    timer='IterTimerHook',
    logger='LoggerHook',
    param_scheduler='YOLOv5ParamSchedulerHook',
    checkpoint='CheckpointHook',
    sampler_seed='DistSamplerSeedHook',
    visualization='mmdet.DetVisualizationHook',
)


@dataclass(frozen=True)
class RunEnvironment:
    """The location and the resources of a run.

    Attributes:
        work_dir: The run's directory, which holds ``labels.json``.
        world_size: The number of processes.
        cached_fraction: The fraction of each split that fits in the image cache.
        start_time_s: The ``time.time()`` at which the command started, for a time budget.
        unlabeled_image_count: The number of unlabeled images, which share the cache.
    """

    work_dir: str = '.'
    world_size: int = 1
    cached_fraction: float = 1
    start_time_s: float = 0
    unlabeled_image_count: int = 0


def _build_sampler(settings: Settings, statistics: DatasetStatistics, environment: RunEnvironment) -> dict[str, Any]:
    sampling = settings.sampling.to_dict() if settings.sampling else {}
    if settings.tile_size is not None:
        image_count = statistics.train_image_count + environment.unlabeled_image_count
        if 0 < environment.cached_fraction < 1:
            sampling['cached_count'] = max(1, int(environment.cached_fraction * image_count))
        return dict(type='WindowSampler', batch_size=settings.batch_size, **sampling)
    if window_keys := sorted(sampling.keys() - {'repeats', 'balance'}):
        raise ConfigError(
            f'sampling.{window_keys[0]} would have no effect on whole images. Remove it, or pass --tile N.'
        )
    return dict(type='EpochSampler', batch_size=settings.batch_size, **sampling)


def _build_optional_hooks(
    settings: Settings, statistics: DatasetStatistics, environment: RunEnvironment
) -> dict[str, Any]:
    hooks: dict[str, Any] = {}
    if settings.sampling and settings.sampling.hard_negatives:
        hooks['hard_negatives'] = dict(type='HardNegativeHook')
    if settings.unlabeled:
        snapshot = f'{environment.work_dir}/{UNLABELED_FILE}'
        hooks['pseudo_labels'] = dict(
            type='PseudoLabelHook', snapshot=snapshot, teacher=settings.teacher, is_timed=bool(settings.time_budget)
        )
    if settings.time_budget is not None:
        pixel_counts = statistics.scored_pixel_counts
        input_count = sum(pixel_counts) / settings.tile_size**2 if settings.tile_size else len(pixel_counts)
        hooks['time_budget'] = dict(
            type='TimeBudgetHook',
            budget_s=settings.time_budget,
            start_time_s=environment.start_time_s,
            scored_steps=input_count / settings.batch_size,
            scored_pixels=sum(pixel_counts),
        )
        hooks['image_budget'] = dict(type='ImageBudgetHook', end_time_s=environment.start_time_s + settings.time_budget)
    return hooks


def _build_task(settings: Settings, statistics: DatasetStatistics) -> dict[str, Any] | None:
    if not settings.teacher:
        return copy.deepcopy(settings.task)
    task_cfg = copy.deepcopy(settings.task or dict(type='DetectionTask'))
    if task_cfg['type'] not in ('DetectionTask', 'DistillationTask'):
        raise ConfigError(f"--teacher would replace the config's task, {task_cfg['type']}. Remove one of them.")
    sizes = dict(img_size=settings.img_size, tile_size=settings.tile_size, image_size=statistics.image_size)
    return task_cfg | dict(type='DistillationTask', teacher=settings.teacher, **sizes)


def _build_load_cfg(settings: Settings, statistics: DatasetStatistics, environment: RunEnvironment) -> dict[str, Any]:
    return dict(
        type='LoadScaledPhoto',
        long_side=settings.img_size,
        cached_share=environment.cached_fraction,
        tile_size=settings.tile_size,
        **({} if statistics.white_level is None else dict(white_level=statistics.white_level)),
    )


def _adapt_pipeline(settings: Settings, transform_cfgs: Pipeline, load_cfg: dict[str, Any]) -> Pipeline:
    train_load_cfg = build_train_pipeline(settings.replace_values(augment={}), load_cfg)[
        0
    ]  # it loads a window, if tiled
    return adapt_train_pipeline(settings, transform_cfgs, train_load_cfg)


def _build_custom_hooks(settings: Settings, load_cfg: dict[str, Any]) -> list[Any] | None:
    """Return the config's hooks. Those of ``default_hooks`` are added, since mmagri's own must still run."""
    hook_cfgs = copy.deepcopy(settings.custom_hooks or [])
    for name, hook_cfg in (settings.default_hooks or {}).items():
        if hook_cfg is not None:
            hook_cfgs.append(dict(type=_STOCK_HOOK_TYPES.get(name)) | copy.deepcopy(hook_cfg))
    if settings.param_scheduler is not None and not any('ParamSchedulerHook' in str(cfg) for cfg in hook_cfgs):
        hook_cfgs.append(dict(type='ParamSchedulerHook'))
    for hook_cfg in hook_cfgs:
        for key in 'switch_pipeline', 'new_train_pipeline':
            if isinstance(hook_cfg, dict) and key in hook_cfg:
                hook_cfg[key] = _adapt_pipeline(settings, hook_cfg[key], load_cfg)
    return hook_cfgs or None


def _build_optim_wrapper(settings: Settings) -> dict[str, Any]:
    grouping = dict(constructor='DecayingWeightsConstructor')
    if settings.optim_wrapper:
        grouping = dict(type='OptimWrapper', **settings.optim_wrapper.to_dict())
    return dict(**grouping, optimizer=copy.deepcopy(settings.optimizer))


def _build_dataloaders(
    settings: Settings, statistics: DatasetStatistics, environment: RunEnvironment, micro_batch: int
) -> dict[str, Any]:
    workers = 0 if settings.machine.workers == 'auto' else settings.machine.workers
    snapshot = f'{environment.work_dir}/{LABELS_FILE}'

    def build_dataloader(split: str, pipeline: Pipeline, batch_size: int, sampler: dict[str, Any]) -> dict[str, Any]:
        return dict(
            dataset=dict(type='LabelledDataset', snapshot=snapshot, split=split, pipeline=pipeline),
            sampler=sampler,
            batch_size=batch_size,
            num_workers=workers,
            persistent_workers=workers > 0,
        )

    scale_cfg = {} if statistics.white_level is None else dict(white_level=statistics.white_level)
    load_cfg = _build_load_cfg(settings, statistics, environment)
    if settings.train_pipeline is None:
        train_pipeline = build_train_pipeline(settings, load_cfg)
    else:
        train_pipeline = _adapt_pipeline(settings, settings.train_pipeline, load_cfg)
    test_pipeline = build_evaluation_pipeline(settings, dict(type='LoadPhoto', **scale_cfg))
    sequential = dict(type='DefaultSampler', shuffle=False)
    train_dataloader = build_dataloader(
        'train',
        train_pipeline,
        settings.batch_size // environment.world_size,
        _build_sampler(settings, statistics, environment),
    )
    train_dataloader['sampler']['seed'] = settings.seed  # for hooks that build the loader again
    train_dataloader['dataset'] |= dict(tile_size=settings.tile_size, polygons=settings.tile_size is not None)
    if settings.unlabeled:
        train_dataloader['persistent_workers'] = False  # a worker would keep the pseudo-labels that it started with
    if settings.machine.static_shapes and settings.machine.device.startswith('cuda'):
        train_dataloader['pin_memory'] = True  # a copy from pageable memory can block the host
    if settings.tile_size is not None:
        micro_batch = 1  # an evaluation sample is a whole image of many tiles
    return dict(
        train_dataloader=train_dataloader | dict(collate_fn=dict(type='collate_batch')),
        val_dataloader=build_dataloader('val', build_evaluation_pipeline(settings, load_cfg), micro_batch, sequential),
        test_dataloader=build_dataloader(statistics.reported_split, test_pipeline, micro_batch, sequential),
    )


def expand_config(
    settings: Settings, statistics: DatasetStatistics, environment: RunEnvironment | None = None
) -> Config:
    """Derive the class count, pipelines, warm-up, schedule and hooks. It reads no file and modifies no argument.

    Args:
        settings: The config. A ``machine`` setting that is still ``auto`` means the CPU, float32, no workers and no
            gradient accumulation.
        statistics: The dataset.
        environment: The run's work dir, process count and image cache.
    """
    environment = environment or RunEnvironment()
    machine, schedule = settings.machine, settings.schedule
    micro_batch = (
        settings.batch_size // environment.world_size if machine.micro_batch == 'auto' else machine.micro_batch
    )
    steps_per_epoch = settings.count_epoch_steps(statistics.train_image_count)
    warmup_epochs = min(schedule.warmup_epochs, settings.epochs / 5)
    imports = (settings.custom_imports or {}).get('imports', [])
    snapshot = f'{environment.work_dir}/{LABELS_FILE}'
    visualizer_cfg = copy.deepcopy(settings.visualizer or {})
    visualizer_cfg.pop('name', None)  # MMEngine would reuse the instance and the directory of an earlier run
    return Config(
        dict(
            runner_type=settings.runner_type,
            default_scope=settings.default_scope,
            custom_imports=dict(imports=[*_RUNNER_IMPORTS, *([imports] if isinstance(imports, str) else imports)]),
            work_dir=environment.work_dir,
            launcher='pytorch' if environment.world_size > 1 else 'none',
            device='cpu' if machine.device == 'auto' else machine.device,
            # MMEngine would force fork on macOS too, where it is unsafe.
            env_cfg=dict(cudnn_benchmark=True, **({} if sys.platform == 'linux' else _SPAWN_CFG)),
            randomness=dict(seed=settings.seed),
            model=expand_model(settings, statistics),
            **_build_dataloaders(settings, statistics, environment, micro_batch),
            optim_wrapper=_build_optim_wrapper(settings),
            param_scheduler=copy.deepcopy(settings.param_scheduler),
            train_cfg=dict(
                type='AgriTrainLoop',
                max_epochs=settings.epochs,
                # Under a time budget, validation runs only where it has to select the checkpoint.
                val_interval=None if settings.time_budget and not statistics.has_test_split else schedule.val_interval,
                step=dict(
                    precision='float32' if machine.precision == 'auto' else machine.precision,
                    micro_batch=micro_batch,
                    loss_reduction=settings.family.loss_reduction,
                    max_grad_norm=schedule.max_grad_norm,
                    task=_build_task(settings, statistics),
                    **(dict(static_shapes=True) if machine.static_shapes else {}),
                ),
            ),
            val_cfg=dict(type='WholeImageValLoop'),
            test_cfg=dict(type='WholeImageTestLoop'),
            val_evaluator=dict(type='AgriMetric', snapshot=snapshot, split='val'),
            test_evaluator=dict(type='AgriMetric', snapshot=snapshot, split=statistics.reported_split),
            default_hooks=dict(
                param_scheduler=dict(
                    type='WarmupDecayHook',
                    warmup_steps=round(warmup_epochs * steps_per_epoch),
                    decay=schedule.decay,
                    final_lr_ratio=schedule.final_lr_ratio,
                ),
                average=dict(type='AveragedWeightsHook', decay=schedule.ema_decay),
                checkpoint=dict(type='RunRecordHook', keep_best=statistics.has_test_split),
                progress=dict(type='ProgressHook', warn_if_slow=settings.time_budget is None),
                **_build_optional_hooks(settings, statistics, environment),
            ),
            custom_hooks=_build_custom_hooks(settings, _build_load_cfg(settings, statistics, environment)),
            visualizer=visualizer_cfg or None,
            model_info=build_model_info(settings, statistics).to_dict(),
        )
    )
