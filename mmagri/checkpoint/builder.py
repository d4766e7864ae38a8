"""Build a network from a model config."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from mmengine.config import ConfigDict
from mmengine.registry import DefaultScope
from mmyolo.registry import MODELS
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

import mmagri.models  # noqa: F401
from mmagri.compat.l2_norm import initialize_l2_norms
from mmagri.config.model_expansion import expand_model
from mmagri.config.schema import Settings
from mmagri.config.statistics import DatasetStatistics
from mmagri.core.errors import ConfigError
from mmagri.core.framework_lock import lock_framework

_RANDOM_INITIALIZERS = {nn.init.kaiming_uniform_, nn.init.normal_, nn.init.uniform_}
# A constructor may allocate layers that it then deletes, such as the classifier of a timm backbone.
_EXTRA_BYTES = 2**30
_EXTRA_TENSOR_COUNT = 2000


class _UninitializedAllocation(TorchFunctionMode):
    """In this thread, skips random initialization and limits the weights that layers allocate with ``torch.empty``."""

    def __init__(self, max_bytes: int, max_tensor_count: int) -> None:
        self.remaining_bytes, self.remaining_tensor_count = max_bytes, max_tensor_count

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _RANDOM_INITIALIZERS:
            return kwargs['tensor']
        result = func(*args, **kwargs or {})
        if func is torch.empty:  # its pages take no memory until they are written
            self.remaining_bytes -= result.nbytes
            self.remaining_tensor_count -= 1
            if min(self.remaining_bytes, self.remaining_tensor_count) < 0:
                raise ValueError('the model config describes a much larger network than the weights.')
        return result


def build_model_from_cfg(model_cfg: dict[str, Any]) -> nn.Module:
    """Build a network without calling ``init_weights``, so that nothing is downloaded.

    Args:
        model_cfg: An expanded model config. It is trusted: pass a checkpoint's through ``sanitize_model_cfg`` first.
    """
    try:
        with lock_framework(), DefaultScope.overwrite_default_scope('mmyolo'):
            model = MODELS.build(ConfigDict(copy.deepcopy(model_cfg)))
    except (TypeError, ValueError, KeyError, AssertionError, RuntimeError) as error:
        raise ConfigError(f'The model cannot be built. {type(error).__name__}: {error}') from error
    initialize_l2_norms(model)
    return model


def build_uninitialized_model(model_cfg: dict[str, Any], state_dict: Mapping[str, Tensor]) -> nn.Module:
    """Build a network whose weights are undefined until they are loaded. The random generator keeps its state.

    Args:
        model_cfg: As for :func:`build_model_from_cfg`.
        state_dict: The weights to be loaded. Building stops as soon as the network is much larger than they are.
    """
    storages = (tensor.untyped_storage() for tensor in state_dict.values())  # a view can be larger than its storage
    stored_bytes = sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())
    allocation = _UninitializedAllocation(2 * stored_bytes + _EXTRA_BYTES, len(state_dict) + _EXTRA_TENSOR_COUNT)
    with lock_framework(), torch.random.fork_rng(devices=[]), allocation:
        return build_model_from_cfg(model_cfg)


def build_model(settings: Settings, num_classes: int | None = None) -> nn.Module:
    """Build a config's network without a dataset.

    Args:
        settings: The config.
        num_classes: The class count; by default, that of the config's default data.
    """
    class_count = settings.default_class_count if num_classes is None else num_classes
    return build_model_from_cfg(expand_model(settings, DatasetStatistics(tuple(map(str, range(class_count))))))
