"""Replay a function of CUDA tensors as one graph, so that the host does not launch its kernels one by one."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_EAGER_CALL_COUNT = 2  # the first call selects kernels and initializes state, which may synchronize
_MAX_GRAPH_COUNT = 16


class _Graph[Output](NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Output


class GraphedFunction[Output]:
    """Calls a function eagerly until its input shapes repeat, and from then on replays a CUDA graph of it.

    A function that synchronizes with the host is never captured. A replay runs none of the function's Python code, so
    it must read other tensors only at fixed addresses, and every host value that may change belongs in ``key``.

    Args:
        function: Takes tensors that are on one CUDA device.
    """

    def __init__(self, function: Callable[..., Output]) -> None:
        self.function = function
        self._call_counts: Counter[Hashable] = Counter()
        self._capturable_keys: set[Hashable] = set()
        self._graphs: dict[Hashable, _Graph[Output]] = {}
        self._stream: torch.cuda.Stream | None = None

    @property
    def graph_count(self) -> int:
        """The number of captured graphs."""
        return len(self._graphs)

    def __call__(self, inputs: Sequence[Tensor], key: Hashable = None) -> Output:
        """Return the function's output. The next call may overwrite its tensors."""
        key = key, *((tensor.shape, tensor.dtype) for tensor in inputs)
        with torch.cuda.device(inputs[0].device):
            if key not in self._graphs:
                self._call_counts[key] += 1
                if self._call_counts[key] == _EAGER_CALL_COUNT:
                    return self._call_and_detect_synchronization(inputs, key)
                if key not in self._capturable_keys or self.graph_count >= _MAX_GRAPH_COUNT:
                    return self.function(*inputs)
                self._graphs[key] = self._capture_graph(inputs)
            graph, static_inputs, output = self._graphs[key]
            torch._foreach_copy_(static_inputs, list(inputs))
            graph.replay()
            return output

    def _call_and_detect_synchronization(self, inputs: Sequence[Tensor], key: Hashable) -> Output:
        previous_mode = torch.cuda.get_sync_debug_mode()
        with warnings.catch_warnings(record=True, action='always') as caught:
            torch.cuda.set_sync_debug_mode('warn')
            try:
                output = self.function(*inputs)
            finally:
                torch.cuda.set_sync_debug_mode(previous_mode)
        if not any('called a synchronizing' in str(warning.message) for warning in caught or ()):
            self._capturable_keys.add(key)
        return output

    def _capture_graph(self, inputs: Sequence[Tensor]) -> _Graph[Output]:
        graph, static_inputs = torch.cuda.CUDAGraph(), [tensor.clone() for tensor in inputs]
        # Only one output is in use at a time, so all graphs can share their memory.
        pool = next((other.graph.pool() for other in self._graphs.values()), None)
        self._stream = self._stream or torch.cuda.Stream()
        # A data loader's thread pins memory during the capture, which the default error mode forbids.
        with torch.cuda.graph(graph, pool, self._stream, capture_error_mode='thread_local'):
            output = self.function(*static_inputs)
        return _Graph(graph, static_inputs, output)
