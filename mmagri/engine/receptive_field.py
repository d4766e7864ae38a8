"""Determine whether a detector's output at a position depends only on the pixels around that position."""

import weakref
from typing import Any

import mmagri.compat  # noqa: F401

# isort: split
import torch
from mmdet.models.dense_heads import YOLOV3Head
from mmyolo.models.dense_heads import YOLOv5Head
from torch.overrides import TorchFunctionMode

_GLOBAL_OPERATIONS = frozenset(
    {'adaptive_avg_pool2d', 'adaptive_max_pool2d', 'amax', 'max', 'mean', 'std', 'sum', 'var'}
    | {'bmm', 'einsum', 'matmul', 'multi_head_attention_forward', 'scaled_dot_product_attention', 'softmax'}
    | {'group_norm', 'instance_norm'}
)
_BOX_DISTRIBUTION_OPERATIONS = frozenset({'matmul', 'softmax'})  # in a head, these run over the bins of one box edge
_result_by_model = weakref.WeakKeyDictionary[torch.nn.Module, bool]()


class _OperationRecorder(TorchFunctionMode):
    def __init__(self) -> None:
        self.names: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.names.add(getattr(func, '__name__', '').strip('_'))
        return func(*args, **kwargs or {})


def is_convolutional(model: Any, input_size: tuple[int, int]) -> bool:
    """Return whether ``model`` has a dense YOLO head, and no attention, global pooling or per-image normalization.

    Such a network finds the same objects in one large input as in many inputs of the training size.

    Args:
        model: A detector in eval mode. It is run once, and the result is cached.
        input_size: A (height, width) that it accepts.
    """
    if not isinstance(getattr(model, 'bbox_head', None), YOLOv5Head | YOLOV3Head):
        return False
    if model not in _result_by_model:
        inputs = torch.zeros(1, 3, *input_size, device=next(model.parameters()).device)
        with torch.no_grad():
            with _OperationRecorder() as feature_recorder:
                features = model.extract_feat(inputs)
            with _OperationRecorder() as head_recorder:
                model.bbox_head(features)
        names = feature_recorder.names | (head_recorder.names - _BOX_DISTRIBUTION_OPERATIONS)
        _result_by_model[model] = names.isdisjoint(_GLOBAL_OPERATIONS)
    return _result_by_model[model]
