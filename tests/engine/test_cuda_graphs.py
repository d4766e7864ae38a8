"""CUDA graphs, emulated on the CPU: a replay repeats the recorded operators on the same tensors, without Python."""

import copy
import warnings
from contextlib import nullcontext

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmagri.checkpoint.builder import build_model
from mmagri.config.loader import load_config
from mmagri.datasets.batch import Batch
from mmagri.engine.cuda_graphs import GraphedFunction
from mmagri.engine.runner.step import TrainStep


class RecordedGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        output = operator(*args, **kwargs or {})
        self.calls.append((operator, args, kwargs or {}, output))
        return output

    def pool(self):
        return None

    @torch.no_grad()
    def replay(self):
        for operator, args, kwargs, output in self.calls:
            if not operator.is_view and torch.Tag.inplace_view not in operator.tags:
                for target, value in zip(tree_leaves(output), tree_leaves(operator(*args, **kwargs)), strict=True):
                    if isinstance(target, torch.Tensor) and target.data_ptr() != value.data_ptr():
                        target.data.copy_(value)


@pytest.fixture(autouse=True)
def emulate_cuda(monkeypatch):
    replacements = dict(
        CUDAGraph=RecordedGraph,
        graph=lambda graph, *args, **kwargs: graph,
        device=lambda device: nullcontext(),
        Stream=object,
        get_sync_debug_mode=lambda: 0,
        set_sync_debug_mode=lambda mode: None,
    )
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)


def create_batch(box_count):
    corners = 32 * torch.rand(2, box_count, 2)
    boxes = torch.cat([corners, corners + 12 + 20 * torch.rand_like(corners)], dim=2)
    images = torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8)
    return Batch.from_ragged(images, list(boxes), list(torch.randint(2, (2, box_count))))


def test_replayed_steps_equal_eager_steps():
    torch.manual_seed(0)
    # A real capture runs no kernel, and this one does, so the loss must not depend on a running mean.
    model = build_model(load_config('sprout_quick', {'model.bbox_head.loss_bbox.momentum': 0}), 2).train()
    steps = [TrainStep(copy.deepcopy(model), 'float32', 2, 'sum', 10, static_shapes=True) for _ in range(2)]
    steps[1]._graphed_pass = GraphedFunction(steps[1]._compute_gradients)
    optimizers = [torch.optim.SGD(step.parameters, lr=0.01) for step in steps]
    for box_count in 3, 5, 2, 8, 9, 12, 16, 1, 10:  # two buckets
        batch = create_batch(box_count)
        for step, optimizer in zip(steps, optimizers, strict=True):
            step(batch, optimizer)
    assert steps[1]._graphed_pass.graph_count == 2
    torch.testing.assert_close(steps[1].parameters, steps[0].parameters)


def test_function_that_synchronizes_is_never_captured():
    def read_sum(values):
        warnings.warn('called a synchronizing CUDA operation', stacklevel=1)
        return values.sum().item()

    function = GraphedFunction(read_sum)
    with warnings.catch_warnings(action='ignore'):
        assert [function([torch.full((2,), index)]) for index in range(5)] == [0, 2, 4, 6, 8]
    assert function.graph_count == 0
