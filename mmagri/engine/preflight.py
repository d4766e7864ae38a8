"""Check a run's components, which the runner builds only after it has written to the work dir."""

import copy
import inspect
from annotationlib import Format
from typing import Any

from mmengine.config import Config
from mmengine.hooks import ParamSchedulerHook
from mmengine.optim import OptimWrapper
from mmengine.registry import DefaultScope
from mmyolo.registry import DATASETS, HOOKS, PARAM_SCHEDULERS, RUNNERS, VISBACKENDS, VISUALIZERS

from mmagri.config.nested_dicts import iter_nested_dicts
from mmagri.config.schema import Settings
from mmagri.core.errors import ConfigError, MmagriError, format_suggestion
from mmagri.core.logging import logger
from mmagri.core.packages import import_optional
from mmagri.engine.optimizers.constructor import build_task_optimizer
from mmagri.engine.tasks import build_task
from mmagri.structures.dataset import Dataset

# The modules of the stock heads that sum their loss over a batch. The others average it.
_SUMMING_HEAD_MODULES = 'yolo_head', 'yolov5_head', 'yolov7_head', 'yolov8_head'


def fit_family(settings: Settings, model: Any) -> Settings:
    """Return ``settings`` with the ``family`` values of a stock head, which may have replaced the family's own."""
    head, family = getattr(model, 'roi_head', None) or getattr(model, 'bbox_head', None), settings.family.to_dict()
    head = getattr(head, 'bbox_head', head)
    loss_module, predict_module = (
        getattr(getattr(type(head), name, None), '__module__', '') for name in ('loss_by_feat', 'predict_by_feat')
    )
    if loss_module.startswith(('mmdet.', 'mmyolo.')):
        family['loss_reduction'] = 'sum' if loss_module.rpartition('.')[2] in _SUMMING_HEAD_MODULES else 'mean'
    if predict_module.startswith('mmdet.'):
        family['centred'] = False  # these heads do not undo a letterbox's padding
    return settings.replace_values(family=family)


def validate_components(runner_cfg: Config, model: Any, dataset: Dataset, steps_per_epoch: int) -> None:
    """Raise ConfigError unless the hooks, visualizer, task, optimizer, schedulers and pipelines can be used.

    Args:
        runner_cfg: The expanded config.
        model: A disposable instance of its model.
        dataset: The run's dataset.
        steps_per_epoch: The number of optimizer steps in an epoch.
    """
    cfg = runner_cfg.to_dict()
    with DefaultScope.overwrite_default_scope(cfg['default_scope']):
        _validate_registered_types(cfg)
        step_cfg = cfg['train_cfg']['step']
        task = build_task(step_cfg['task'], model, step_cfg['loss_reduction'])
        optim_wrapper = build_task_optimizer(task, cfg['optim_wrapper'])
        optimized_ids = {id(value) for group in optim_wrapper.param_groups for value in group['params']}
        if names := [
            name for name, value in task.named_parameters() if value.requires_grad and id(value) not in optimized_ids
        ]:
            logger.warning(f'optim_wrapper.constructor leaves {len(names)} parameters untrained, such as {names[0]}.')
        _validate_schedule(cfg, optim_wrapper, steps_per_epoch)
        for transform_cfg in iter_nested_dicts([cfg['train_dataloader'], cfg['custom_hooks']]):
            if transform_cfg.get('type') == 'StockPipeline':
                _validate_pipeline(cfg['train_dataloader']['dataset'] | dict(pipeline=[transform_cfg]), dataset)


def _validate_registered_types(cfg: dict[str, Any]) -> None:
    visualizer_cfg = cfg['visualizer'] or dict(type='Visualizer')
    components = [
        ('runner_type', RUNNERS, dict(type=cfg['runner_type'])),
        ('visualizer', VISUALIZERS, visualizer_cfg),
        *(('visualizer', VISBACKENDS, backend_cfg) for backend_cfg in visualizer_cfg.get('vis_backends') or []),
        *(('custom_hooks', HOOKS, hook_cfg) for hook_cfg in cfg['custom_hooks'] or []),
    ]
    for key, registry, component_cfg in components:
        type_name = component_cfg.get('type') if isinstance(component_cfg, dict) else None
        if not (isinstance(type_name, str) and (component_type := registry.get(type_name))):
            suggestion = format_suggestion(str(type_name), registry.root.module_dict)
            raise ConfigError(
                f'{key} holds {component_cfg!r}, whose type{suggestion} is not registered. Correct it, or add its '
                'module to custom_imports.'
            )
        if type_name == 'TensorboardVisBackend':
            import_optional('tensorboard', type_name)
        if registry is HOOKS:
            argument_names = component_cfg.keys() - {'type', 'priority', '_scope_'}
            try:
                inspect.signature(component_type, annotation_format=Format.FORWARDREF).bind(
                    **dict.fromkeys(argument_names)
                )
            except TypeError as error:
                raise ConfigError(f'The hook {component_cfg!r} cannot be built: {error}.') from error


def _validate_schedule(cfg: dict[str, Any], optim_wrapper: OptimWrapper, steps_per_epoch: int) -> None:
    hook_types = [HOOKS.get(hook_cfg['type']) for hook_cfg in cfg['custom_hooks'] or []]
    if 'time_budget' in cfg['default_hooks'] and any(ParamSchedulerHook in inspect.getmro(cls) for cls in hook_types):
        raise ConfigError('time_budget cannot shorten a param_scheduler, whose length is fixed. Remove one of them.')
    for scheduler_cfg in cfg['param_scheduler'] or []:
        end = cfg['train_cfg']['max_epochs'] * (1 if scheduler_cfg.get('by_epoch', True) else steps_per_epoch)
        defaults = dict(optimizer=optim_wrapper, epoch_length=steps_per_epoch, end=end)
        try:
            PARAM_SCHEDULERS.build(copy.deepcopy(scheduler_cfg), default_args=defaults)
        except (TypeError, ValueError, KeyError, AssertionError) as error:
            raise ConfigError(f'param_scheduler {scheduler_cfg} cannot be built: {error}') from error


def build_planned_dataset(dataset_cfg: dict[str, Any], dataset: Dataset) -> Any:
    """Build a loader's dataset from ``dataset``, in place of the snapshot that the work dir does not have yet."""
    try:
        samples = DATASETS.build(dataset_cfg | dict(lazy_init=True))
    except MmagriError:
        raise
    except Exception as error:  # a transform is the user's code, and can raise any exception
        raise ConfigError(f'train_pipeline cannot be built. {type(error).__name__}: {error}') from error
    samples.annotations = dataset
    return samples


def _validate_pipeline(dataset_cfg: dict[str, Any], dataset: Dataset) -> None:
    sample = build_planned_dataset(dataset_cfg, dataset)[0]
    (height, width), size = sample['pipeline_shape'], sample['img'].shape[0]
    if max(height, width) != size:
        logger.info(f'train_pipeline yields images such as {width}x{height} px, which are letterboxed to {size} px.')
