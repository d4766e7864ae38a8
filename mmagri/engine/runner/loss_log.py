"""The losses of an epoch's steps, which stay on the device until they are read."""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import islice

import torch
from torch import Tensor


class LossLog:
    """Reads the losses of any number of steps with one host synchronization, and checks that they are finite.

    Attributes:
        latest: The losses of the last step that was read.
        checked_count: The number of steps since :meth:`reset` that were read and are finite.
    """

    def __init__(self) -> None:
        self.latest: dict[str, float] = {}
        self.reset()

    def reset(self) -> None:
        """Start an epoch."""
        self._unread: list[tuple[list[str], int, Tensor]] = []
        self._totals: Counter[str] = Counter()
        self.checked_count = 0

    @property
    def step_count(self) -> int:
        """The number of steps since :meth:`reset`."""
        return self.checked_count + len(self._unread)

    def append(self, losses: Mapping[str, Tensor], divisor: int, grad_norm: Tensor) -> None:
        """Add a step's scalar ``losses``, which are logged divided by ``divisor``, and its gradient norm."""
        values = [value.to(grad_norm.device, torch.float32) for value in (grad_norm, *losses.values())]
        self._unread.append((list(losses), divisor, torch.stack(values)))

    def read(self) -> None:
        """Copy the unread steps to the host.

        Raises:
            FloatingPointError: If a loss or a gradient norm is not finite. ``checked_count`` steps precede that step,
                and it stays unread, so that every later call raises too.
        """
        if not self._unread:
            return
        values = iter(torch.cat([step_values for *_, step_values in self._unread]).tolist())
        while self._unread:
            names, divisor, _ = self._unread[0]
            grad_norm, *totals = islice(values, len(names) + 1)
            losses = {name: total / divisor for name, total in zip(names, totals, strict=True)}
            for name, value in ('loss', losses['loss']), ('gradient norm', grad_norm):
                if not math.isfinite(value):
                    raise FloatingPointError(f'the {name} is {value}')
            del self._unread[0]
            self._totals.update(losses)
            self.latest, self.checked_count = losses, self.checked_count + 1

    def compute_means(self) -> dict[str, float]:
        """Return the mean of each loss over the checked steps."""
        return {name: total / self.checked_count for name, total in self._totals.items()}
