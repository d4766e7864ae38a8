"""Choose the device, precision, thread count, worker count and micro-batch size for this machine."""

import ctypes
import inspect
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import psutil
import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from torch import Tensor, nn

from mmagri.compat.float32_heads import keep_losses_in_float32
from mmagri.config.schema import Settings
from mmagri.core.errors import ConfigError
from mmagri.core.threads import get_cpu_count
from mmagri.engine.precision import autocast, has_bfloat16
from mmagri.structures.results.training import ResolvedMachine

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # mallopt parameters, from malloc.h
# The rest of the memory is for gradients, scratch space, fragmentation and other programs.
_ACTIVATION_MEMORY_FRACTION = dict(cpu=0.25, cuda=0.6, mps=0.4)


def configure_allocator() -> None:
    """Make glibc reuse freed memory. By default it unmaps each large activation, which page-faults in the next step."""
    if platform.libc_ver()[0] == 'glibc':
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def select_device(name: str) -> torch.device:
    """Return the device for ``auto``, ``cpu``, ``mps``, ``cuda`` or ``cuda:N``.

    ``auto`` is CUDA, else Apple's MPS, else the CPU. The default GPU index is ``LOCAL_RANK``.
    """
    if name == 'auto' and not torch.cuda.is_available():
        name = 'mps' if torch.backends.mps.is_available() else 'cpu'
    if name == 'mps' and not torch.backends.mps.is_available():
        raise ConfigError('PyTorch detects no MPS device, which needs Apple silicon. Set machine.device=cpu.')
    if name in ('cpu', 'mps'):
        return torch.device(name)
    index = int(name.partition(':')[2] or os.environ.get('LOCAL_RANK', '0'))
    if index >= torch.cuda.device_count():
        raise ConfigError(
            f'There is no GPU {index}: PyTorch detects {torch.cuda.device_count()} GPUs. Set machine.device=cpu.'
        )
    return torch.device('cuda', index)


@contextmanager
def convert_memory_errors() -> Iterator[None]:
    """Raise ``torch.OutOfMemoryError``, as CUDA does, in place of the plain ``RuntimeError`` of MPS."""
    try:
        yield
    except RuntimeError as error:
        if 'MPS backend out of memory' not in str(error):
            raise
        raise torch.OutOfMemoryError(str(error)) from error


def _can_start_workers() -> bool:
    """Return False if a worker would run the user's script again, as ``spawn`` does without a ``__main__`` guard."""
    main_module = sys.modules['__main__']
    if sys.platform == 'linux' or not hasattr(main_module, '__file__'):
        return True
    with suppress(OSError):
        return '__main__' in inspect.getsource(main_module)
    return False


def _select_worker_count(device: torch.device, thread_count: int, world_size: int) -> int:
    if not _can_start_workers():
        return 0
    if device.type == 'cpu':  # the network costs about 50 times as much as loading, so workers compete for its cores
        return thread_count // 8
    return max(0, min(8 if device.type == 'cuda' else 2, get_cpu_count() // world_size - 1))


def _select_precision(device: torch.device) -> Literal['float32', 'bfloat16', 'float16']:
    if has_bfloat16(device):
        return 'bfloat16'
    return 'float16' if device.type == 'cuda' else 'float32'


def _get_total_memory_bytes(device: torch.device) -> int:
    """Return one process's total memory. Free memory varies, and would make the micro-batch size irreproducible."""
    if device.type == 'cuda':
        return torch.cuda.get_device_properties(device).total_memory
    if device.type == 'mps':
        return torch.mps.recommended_max_memory()
    total_bytes = psutil.virtual_memory().total
    for limit_path in ('/sys/fs/cgroup/memory.max', '/sys/fs/cgroup/memory/memory.limit_in_bytes'):
        with suppress(OSError, ValueError):
            total_bytes = min(total_bytes, int(Path(limit_path).read_text()))
    return total_bytes // int(os.environ.get('LOCAL_WORLD_SIZE', 1))


def measure_activation_bytes(model: Any, img_size: int, device: torch.device, precision: str) -> int:
    """Measure the bytes per image that a forward pass saves for the backward pass.

    Args:
        model: A detector. It is moved to ``device``, and its BatchNorm statistics change.
        img_size: The input size in pixels.
        device: The device to measure on.
        precision: The autocast data type.
    """
    model.to(device).train()
    keep_losses_in_float32(model)
    gt_instances = InstanceData(
        bboxes=torch.tensor([[0.25, 0.25, 0.75, 0.75]]) * img_size, labels=torch.zeros(1).long()
    )
    metainfo = dict(img_shape=(img_size, img_size))
    batch = dict(
        inputs=[torch.zeros(3, img_size, img_size, dtype=torch.uint8)] * 2,
        data_samples=[DetDataSample(metainfo=metainfo, gt_instances=gt_instances) for _ in range(2)],
    )
    weight_shapes = {parameter.shape for parameter in model.parameters()}  # their casts do not grow with the batch
    bytes_by_address: dict[int, int] = {}

    def record_tensor(tensor: Tensor) -> Tensor:
        if tensor.shape not in weight_shapes:
            bytes_by_address[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor), autocast(device, precision):
        model(**model.data_preprocessor(batch, True), mode='loss')
    return sum(bytes_by_address.values()) // 2


def compute_micro_batch_size(batch_size: int, max_size: int) -> int:
    """Return the size that divides ``batch_size`` most evenly into the fewest micro-batches of at most ``max_size``."""
    micro_batch_count = -(-batch_size // max(1, max_size))
    return -(-batch_size // micro_batch_count)


def resolve_machine_settings(settings: Settings, probe_model: nn.Module, world_size: int) -> ResolvedMachine:
    """Resolve every ``auto`` in ``settings.machine``.

    Args:
        settings: The config.
        probe_model: A disposable instance of its model: the trial pass changes its device and BatchNorm statistics.
        world_size: The number of processes.
    """
    machine = settings.machine
    device = select_device(machine.device)
    if device.type == 'mps' and world_size > 1:
        if machine.device == 'mps':
            raise ConfigError('machine.device=mps supports only one process. Remove --launcher, or select the CPU.')
        device = torch.device('cpu')
    precision = _select_precision(device) if machine.precision == 'auto' else machine.precision
    threads = torch.get_num_threads() if machine.threads == 'auto' else machine.threads
    workers = _select_worker_count(device, threads, world_size) if machine.workers == 'auto' else machine.workers
    max_size = machine.micro_batch
    if max_size == 'auto':
        budget_bytes = _get_total_memory_bytes(device) * _ACTIVATION_MEMORY_FRACTION[device.type]
        try:
            max_size = int(budget_bytes / measure_activation_bytes(probe_model, settings.img_size, device, precision))
        except (RuntimeError, TypeError, ValueError, IndexError, AssertionError) as error:
            raise ConfigError(
                f'The model fails on a trial batch at {settings.img_size} px on {device}. {type(error).__name__}: '
                f'{error}\nCheck that the channels and strides of its backbone, neck and head agree.'
            ) from error
    micro_batch = compute_micro_batch_size(settings.batch_size // world_size, max_size)
    return ResolvedMachine(
        device=str(device), precision=precision, micro_batch=micro_batch, workers=workers, threads=threads
    )
