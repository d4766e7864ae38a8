"""Muon (Jordan et al. 2024): momentum with an orthogonalized update, which equalizes its singular values."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from mmyolo.registry import OPTIMIZERS
from torch import Tensor

from mmagri.engine.precision import use_tf32

_NEWTON_SCHULZ_COEFFICIENTS = 3.4445, -4.7750, 2.0315
_NEWTON_SCHULZ_STEPS = 5
_MIN_MATRIX_SIZE = 16  # excludes depthwise kernels and the output layers of a head


@OPTIMIZERS.register_module()
class MuonAdamW(torch.optim.AdamW):
    """Muon for kernels and matrices, and AdamW for other parameters, with a shared learning rate and weight decay.

    Muon's update is scaled to the RMS of AdamW's (Liu et al. 2025). PyTorch's Muon rejects convolution kernels, and
    both it and timm's always compute in bfloat16, which is very slow on a CPU without native support.

    Args:
        params: Parameters or parameter groups.
        momentum: Muon's Nesterov momentum.
        **kwargs: As for ``AdamW``.
    """

    def __init__(self, params: Any, momentum: float = 0.95, **kwargs: Any) -> None:
        super().__init__(params, **kwargs)
        self.momentum = momentum
        self._step_supports_amp_scaling = False  # so that GradScaler itself skips a step that overflowed

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every parameter that has a gradient."""
        muon_grads = {}
        for group in self.param_groups:
            if weights := [weight for weight in group['params'] if weight.grad is not None and _is_matrix(weight)]:
                self._update_matrices(weights, group['lr'], group['weight_decay'])
            for weight in weights:
                muon_grads[weight], weight.grad = weight.grad, None  # so that AdamW skips it
        super().step()
        for weight, grad in muon_grads.items():
            weight.grad = grad

    def _update_matrices(self, weights: list[Any], lr: float, weight_decay: float) -> None:
        for weight in weights:
            if not self.state[weight]:
                self.state[weight].update(step=torch.zeros(()), momentum_buffer=torch.zeros_like(weight))
        grads = [weight.grad for weight in weights]
        buffers = [self.state[weight]['momentum_buffer'] for weight in weights]
        torch._foreach_lerp_(buffers, grads, 1 - self.momentum)
        updates = torch._foreach_lerp(grads, buffers, self.momentum)
        torch._foreach_mul_(weights, 1 - lr * weight_decay)
        torch._foreach_add_(weights, _compute_directions(updates), alpha=-lr)


def _is_matrix(weight: Tensor) -> bool:
    return min(weight.shape[:1].numel(), weight.shape[1:].numel()) >= _MIN_MATRIX_SIZE


def _compute_directions(updates: Sequence[Tensor]) -> list[Tensor]:
    """Return each update orthogonalized, and scaled to the RMS of an update of AdamW."""
    directions = []
    with use_tf32(updates[0].device, False):
        for update in updates:
            rows = update.movedim(1, -1)  # in channels_last, this flattens without a copy
            matrix = rows.flatten(1)
            direction = orthogonalize_matrix(matrix, 0.2 * max(matrix.shape) ** 0.5)
            directions.append(direction.reshape(rows.shape).movedim(-1, 1))
    return directions


def orthogonalize_matrix(matrix: Tensor, scale: float = 1) -> Tensor:
    """Return ``matrix`` with its singular values near ``scale``, by Muon's quintic Newton-Schulz iteration.

    It iterates on the Gram matrix, which for a 3x3 kernel takes two fifths of the operations. That squares the
    condition number, so it needs full float32.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.mT, scale).mT
    norm = matrix.norm().clamp(min=1e-7)
    gram, factors = matrix @ matrix.mT / norm**2, []
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    for remaining_count in reversed(range(_NEWTON_SCHULZ_STEPS)):
        factor = torch.addmm(gram, gram, gram, beta=b, alpha=c)
        factor.diagonal().add_(a)
        factors.append(factor)
        if remaining_count:
            gram = factor @ gram @ factor
    return reduce(torch.mm, reversed(factors)) * (scale / norm) @ matrix
