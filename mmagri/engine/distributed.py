"""Set up the process group for distributed training."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch

from mmagri.core.errors import ConfigError
from mmagri.engine.hardware import select_device

_TIMEOUT = timedelta(hours=2)  # the other ranks wait while rank 0 checks every image; NCCL's default is ten minutes


def select_rank_device(device_name: str) -> torch.device:
    """Return this process's device of the type in ``device_name``. ``LOCAL_RANK`` replaces a GPU index in it."""
    return select_device(device_name.partition(':')[0])


@contextmanager
def join_process_group(launcher: str, device_name: str) -> Iterator[None]:
    """Join torchrun's process group for the duration of the ``with`` block.

    Args:
        launcher: ``pytorch`` under torchrun, or ``none`` for a single process.
        device_name: The ``machine.device`` setting, which selects NCCL or Gloo.
    """
    if launcher == 'none':
        if (world_size := int(os.environ.get('WORLD_SIZE', 1))) > 1:
            raise ConfigError(f'WORLD_SIZE is {world_size}, but launcher is none. Add --launcher pytorch.')
        yield
        return
    if 'RANK' not in os.environ:
        raise ConfigError('--launcher pytorch needs torchrun. Use tools/dist_train.sh CONFIG PROCESSES.')
    device = select_rank_device(device_name)
    if device.type == 'cuda':
        torch.cuda.set_device(device)
    use_nccl = device.type == 'cuda' and torch.distributed.is_nccl_available()  # Windows has only Gloo
    torch.distributed.init_process_group('nccl' if use_nccl else 'gloo', timeout=_TIMEOUT)
    try:
        yield
    finally:
        torch.distributed.destroy_process_group()
