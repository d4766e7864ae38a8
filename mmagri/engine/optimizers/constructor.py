"""The construction of an optimizer and its parameter groups."""

from collections import defaultdict
from typing import Any

from mmengine.optim import OptimWrapper, build_optim_wrapper
from mmyolo.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIMIZERS
from torch import nn

from mmagri.core.errors import ConfigError

_FAST_PATH_OPTIONS = {name: dict(fused=True) for name in ('Adam', 'AdamW', 'MuonAdamW')} | dict(SGD=dict(foreach=True))


@OPTIM_WRAPPER_CONSTRUCTORS.register_module(name='DecayingWeightsConstructor')
class MatrixDecayConstructor:
    """Optimize every trainable parameter, and apply weight decay only to kernels and matrices.

    MMYOLO's constructor selects parameters by attribute name, so it omits ``in_proj_weight`` and decays LayerNorm.

    Args:
        optim_wrapper_cfg: Has the ``optimizer`` config. Its optional ``lr_mult`` maps parameter name prefixes to
            learning rate factors. Names are relative to the detector, or for a task's other modules, to the task.
        paramwise_cfg: Unused; MMEngine passes it.
    """

    def __init__(self, optim_wrapper_cfg: dict[str, Any], paramwise_cfg: None = None) -> None:
        self.optimizer_cfg = dict(optim_wrapper_cfg['optimizer'])
        self.lr_mult = self.optimizer_cfg.pop('lr_mult', {})
        if not isinstance(self.lr_mult, dict) or {type(factor) for factor in self.lr_mult.values()} - {int, float}:
            raise ConfigError(
                f"optimizer.lr_mult must map name prefixes to numbers, like {{'backbone': 0.1}}; got {self.lr_mult!r}."
            )

    def __call__(self, model: nn.Module) -> OptimWrapper:
        """Build the optimizer of ``model``, which is a task or a detector."""
        parameters = [
            (name.removeprefix('model.'), value) for name, value in model.named_parameters() if value.requires_grad
        ]
        for prefix in self.lr_mult:
            if not any(name.startswith(prefix) for name, _ in parameters):
                raise ConfigError(f'optimizer.lr_mult would have no effect: no parameter starts with {prefix!r}.')
        parameters_by_group = defaultdict(list)
        for name, parameter in parameters:
            lr_mult = next((factor for prefix, factor in self.lr_mult.items() if name.startswith(prefix)), 1.0)
            is_matrix = name.endswith('weight') and parameter.ndim > 1
            parameters_by_group[lr_mult, is_matrix].append(parameter)
        groups = [
            dict(params=members, lr_mult=lr_mult) | ({} if is_matrix else dict(weight_decay=0.0))
            for (lr_mult, is_matrix), members in sorted(parameters_by_group.items(), reverse=True)
        ]
        defaults = _FAST_PATH_OPTIONS.get(self.optimizer_cfg['type'], {})
        try:
            return OptimWrapper(OPTIMIZERS.build(defaults | self.optimizer_cfg | dict(params=groups)))
        except (TypeError, ValueError, KeyError) as error:
            raise ConfigError(
                f'optimizer {self.optimizer_cfg} cannot be built: {error}. When changing its type, add _delete_=True.'
            ) from error


def build_task_optimizer(task: Any, optim_wrapper_cfg: dict[str, Any]) -> OptimWrapper:
    """Build the optimizer of a training task with any registered constructor. Each group gets an ``lr_mult``."""
    # Stock constructors look for attributes of the detector, such as backbone.
    trains_other_modules = any(
        value.requires_grad and not name.startswith('model.') for name, value in task.named_parameters()
    )
    try:
        wrapper = build_optim_wrapper(task if trains_other_modules else task.model, optim_wrapper_cfg)
    except (TypeError, ValueError, KeyError, AssertionError, NotImplementedError) as error:
        raise ConfigError(f'optim_wrapper {optim_wrapper_cfg} cannot be built: {error}') from error
    base_lr = wrapper.optimizer.defaults.get('lr')
    for group in wrapper.optimizer.param_groups:
        group.setdefault('lr_mult', group['lr'] / base_lr if base_lr else 1.0)
    wrapper.base_param_settings = None  # an extra group for the log, which would show a constant rate
    return wrapper
