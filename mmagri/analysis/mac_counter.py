"""Count a network's multiply-accumulates (MACs) at the level of PyTorch's operators.

Counting operators instead of modules includes functional matrix products, such as those in attention.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

_NORM_MACS = 2  # per element: one to standardize it, and one to scale and shift it
_NORM_OPERATORS = {
    'native_batch_norm',
    '_native_batch_norm_legit_no_training',
    'native_layer_norm',
    'native_group_norm',
}
# By convention these cost nothing, nor do element-wise operators and views, which PyTorch marks as such.
_ZERO_COST_OPERATORS = {
    *('arange', 'empty', 'eye', 'fill', 'full', 'full_like', 'linspace', 'ones', 'ones_like', 'zeros', 'zeros_like'),
    *('new_empty', 'new_full', 'new_ones', 'new_zeros', 'scalar_tensor', 'local_scalar_dense', 'empty_like'),
    *('cat', 'constant_pad_nd', 'copy', 'flip', 'repeat', 'roll', 'stack', 'to_copy', 'unsafe_view', 'unsafe_split'),
    *('embedding', 'gather', 'index', 'index_put', 'index_select', 'masked_fill', 'nonzero', 'sort', 'topk'),
    *('all', 'amax', 'any', 'argmax', 'max', 'mean', 'min', 'sum', 'softmax', 'safe_softmax', 'upsample_nearest2d'),
    *('adaptive_avg_pool2d', 'adaptive_max_pool2d', 'avg_pool2d', 'max_pool2d_with_indices'),
    *('gelu', 'hardsigmoid', 'hardswish', 'hardtanh', 'leaky_relu', 'mish', 'relu', 'silu', 'floor_divide'),
}


class MacCounter(TorchDispatchMode):
    """The counts that :func:`count_macs` collects.

    Attributes:
        macs: MACs by the dotted name of the innermost module that was running.
        uncounted: The operators that ran and are neither counted nor known to be free.
        module_stack: Names of the modules whose ``forward`` is executing, innermost last.
    """

    def __init__(self) -> None:
        super().__init__()
        self.macs: Counter[str] = Counter()
        self.uncounted: set[str] = set()
        self.module_stack = ['']

    def __torch_dispatch__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs, operator = kwargs or {}, func.overloadpacket
        if operator is torch.ops.aten.convolution:
            # Convolutions dominate the run time. Only the output shape is needed, and an empty batch gives it.
            images, *conv_args = args
            result = images.new_zeros(len(images), *func(images[:0], *conv_args).shape[1:])
        else:
            result = func(*args, **kwargs)
        if operator in flop_registry:
            self.macs[self.module_stack[-1]] += flop_registry[operator](*args, **kwargs, out_val=result) // 2
        elif operator.__name__ in _NORM_OPERATORS:
            self.macs[self.module_stack[-1]] += _NORM_MACS * args[0].numel()
        elif not (
            func.is_view or torch.Tag.pointwise in func.tags or operator.__name__.strip('_') in _ZERO_COST_OPERATORS
        ):
            self.uncounted.add(operator.__name__)
        return result


@contextmanager
def count_macs(model: nn.Module) -> Iterator[MacCounter]:
    """Count the MACs that ``model`` executes in the ``with`` block.

    Convolutions are skipped and return zeros, so the model's outputs are not valid inside the block.
    """
    counter = MacCounter()

    def push_module(name: str, *_: Any) -> None:
        counter.module_stack.append(name)

    def pop_module(*_: Any) -> None:
        counter.module_stack.pop()

    with ExitStack() as stack:
        for name, module in model.named_modules():
            stack.enter_context(module.register_forward_pre_hook(partial(push_module, name)))
            stack.enter_context(module.register_forward_hook(pop_module))
        # Fused attention kernels would hide their matrix products.
        stack.callback(torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled())
        torch.backends.mha.set_fastpath_enabled(False)
        with sdpa_kernel(SDPBackend.MATH), torch.no_grad(), counter:
            yield counter
