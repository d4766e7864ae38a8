"""Run the target assignment, losses and box decoding of OpenMMLab's heads in float32.

The heads compute in the dtype of their input. In bfloat16, a coordinate near 640 has a resolution of 4 px.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import torch
from torch import Tensor, nn


def _cast_to_float32(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.float() if value.is_floating_point() else value
    return type(value)(map(_cast_to_float32, value)) if type(value) in (list, tuple) else value


def _wrap_in_float32(method: Callable[..., Any], device_type: str) -> Callable[..., Any]:
    @wraps(method)
    def call_in_float32(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device_type, enabled=False):
            return method(*_cast_to_float32(args), **{name: _cast_to_float32(value) for name, value in kwargs.items()})

    return call_in_float32


def keep_losses_in_float32(model: nn.Module) -> None:
    """Wrap ``loss_by_feat`` and ``predict_by_feat`` of every head in ``model``, which must be on its final device."""
    device_type = next(model.parameters()).device.type
    for module in model.modules():
        for name in ('loss_by_feat', 'predict_by_feat'):
            if hasattr(module, name):
                setattr(module, name, _wrap_in_float32(getattr(module, name), device_type))
