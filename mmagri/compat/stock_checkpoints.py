"""Let MMEngine read its own checkpoints.

They hold ``HistoryBuffer`` objects and NumPy arrays, which ``torch.load`` now refuses by default. That breaks the stock
test script, ``--resume`` and ``init_cfg=dict(type='Pretrained')``.
"""

from collections import OrderedDict
from typing import Any

import numpy as np
import torch
from mmengine.logging import HistoryBuffer
from mmengine.runner.checkpoint import CheckpointLoader, load_from_local


def _get_history_statistic(owner: object, name: str) -> Any:
    """Replace ``getattr``, through which a pickled ``HistoryBuffer`` names its methods."""
    if owner is not HistoryBuffer or name not in ('min', 'max', 'current', 'mean'):
        raise ValueError(f'A checkpoint may not read the attribute {name!r} of {owner!r}.')
    return getattr(owner, name)


def _list_safe_globals() -> list[Any]:
    array_functions = np.empty(0).__reduce__()[0], np.float64().__reduce__()[0]
    return [
        HistoryBuffer,
        np.ndarray,
        np.dtype,
        (OrderedDict, 'mmengine.config.config.ConfigDict'),
        (_get_history_statistic, 'builtins.getattr'),
        *(type(np.dtype(name)) for name in ('bool', 'int32', 'int64', 'float32', 'float64')),
        *(
            (function, f'numpy.{package}.multiarray.{function.__name__}')  # type: ignore[union-attr]
            for package in ('core', '_core')
            for function in array_functions
        ),
    ]


def _load_local_checkpoint(filename: str, map_location: Any) -> Any:
    with torch.serialization.safe_globals(_list_safe_globals()):
        return load_from_local(filename, map_location)


def install_patch() -> None:
    """Replace MMEngine's loader of local files."""
    CheckpointLoader.register_scheme('', _load_local_checkpoint, force=True)
