"""A second device whose tensors are on the CPU, for finding device mismatches and host synchronizations.

Fake and meta tensors have no values, so they cannot run NMS or most assigners. Here values are computed as usual, and
each storage is marked with its device. Calls are intercepted in Python, so operators of the backward pass are not seen.
"""

from unittest.mock import patch

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

DEVICE = torch.device('cpu', 1)

_VALUE_READERS = {'item', 'tolist', 'equal', 'allclose', '__bool__', '__float__', '__int__', '__index__', '__format__'}
_DYNAMIC_SHAPE_FUNCTIONS = {'nonzero', 'argwhere', 'masked_select', 'unique', 'unique_consecutive', 'bincount', 'nms'}
_DATA_CONSTRUCTORS = {'tensor', 'as_tensor', 'new_tensor'}


def _list_tensors(value):
    if isinstance(value, Tensor):
        return [value]
    return [tensor for item in value for tensor in _list_tensors(item)] if isinstance(value, list | tuple) else []


def _is_on_device(tensor):
    return getattr(tensor.untyped_storage(), 'is_on_device', False)


_group_tensors = torch._C._group_tensors_by_device_and_dtype


def _group_device_tensors(tensor_lists, with_indices):
    """Group as PyTorch's optimizers do in C++, where the mode is not called and every tensor is on the CPU."""
    device = tensor_lists[0][0].device
    return {(device, dtype): group for (_, dtype), group in _group_tensors(tensor_lists, with_indices).items()}


class SimulatedDevice(TorchFunctionMode):
    """Applies CUDA's rules to the tensors of ``DEVICE``, and MPS's rule against float64.

    Attributes:
        synchronizations: The name of each call that would block the host: a read of a value, an output shape that
            depends on values, or a blocking copy in either direction.
    """

    def __init__(self):
        super().__init__()
        self.synchronizations = []

    def __enter__(self):
        self._patch = patch.object(torch._C, '_group_tensors_by_device_and_dtype', _group_device_tensors)
        self._patch.start()
        return super().__enter__()

    def __exit__(self, *exception):
        self._patch.stop()
        return super().__exit__(*exception)

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        tensors = _list_tensors([args, list(kwargs.values())])
        has_device_input = any(map(_is_on_device, tensors))
        if name == '__get__' and has_device_input and function.__self__.__name__ in ('device', 'is_cpu'):
            return DEVICE if function.__self__.__name__ == 'device' else False
        if name in ('to', 'cpu', 'type_as'):
            return self._copy_tensor(function, args, kwargs)
        device = kwargs.get('device')
        is_device_output = has_device_input if device is None else torch.device(device) == DEVICE
        result = function(*args, **(kwargs if device is None else kwargs | dict(device='cpu')))
        if not (has_device_input or is_device_output) or name == '__set__':
            return result

        assert name not in ('numpy', '__array__'), 'NumPy cannot read a tensor on the device'
        has_host_input = any(tensor.ndim and not _is_on_device(tensor) for tensor in tensors)
        if name in ('__getitem__', '__setitem__'):
            assert _is_on_device(args[0]), f'{name} of a host tensor has an argument on the device'
            indices = args[1] if isinstance(args[1], tuple) else (args[1],)
            is_mask = any(tensor.dtype == torch.bool or not tensor.ndim for tensor in _list_tensors(indices))
            is_blocking = has_host_input or is_mask or any(isinstance(index, list) for index in indices)
        elif name in _DATA_CONSTRUCTORS:
            result, is_blocking = result.clone(), True
        elif name == 'copy_':
            if _is_on_device(args[0]) != _is_on_device(args[1]):
                self.synchronizations.append(name)
            return result
        else:
            is_mixed = has_device_input and has_host_input and _list_tensors(result)
            assert not is_mixed, f'{name} has arguments on both devices'
            is_blocking = name in _VALUE_READERS | _DYNAMIC_SHAPE_FUNCTIONS or (name == 'where' and len(args) == 1)
        if is_blocking:
            self.synchronizations.append(name)
        if is_device_output:
            self._mark_tensors(result)
        return result

    def _copy_tensor(self, function, args, kwargs):
        def replace_device(value):
            return torch.device('cpu') if isinstance(value, torch.device | str) else value

        source = args[0]
        to_device = _is_on_device(source) and function.__name__ != 'cpu'
        for value in (*args[1:], *kwargs.values()):
            if isinstance(value, torch.device | str | Tensor):
                to_device = _is_on_device(value) if isinstance(value, Tensor) else torch.device(value) == DEVICE
        result = function(*map(replace_device, args), **{key: replace_device(value) for key, value in kwargs.items()})
        if to_device != _is_on_device(source):
            result = result.clone()
            self.synchronizations.append('to')
        if to_device:
            self._mark_tensors(result)
        return result

    def _mark_tensors(self, value):
        for tensor in _list_tensors(value):
            assert tensor.dtype != torch.float64, 'MPS has no float64'
            tensor.untyped_storage().is_on_device = True
